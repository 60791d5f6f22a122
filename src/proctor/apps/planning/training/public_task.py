"""This module defines the `planning-public` task, which trains and evaluates the step policy on public
data."""

from dataclasses import replace
from pathlib import Path

from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.training.env import Request, Verifier
from proctor.apps.planning.training.public_datasets import READERS, Corpus, Source
from proctor.apps.planning.training.synthetic_requests import generate
from proctor.apps.planning.training.task import Planning
from proctor.apps.planning.training.user_data import Splits, split_requests

_BARE = "-bare"


class PublicPlanning(Planning):
    """This task has a level for each of the `sets` in the folder `data`.

    `seal-made` has generated requests for the tools of Seal-Tools, whose own have few links. That set,
    NESTFUL and the generated services also come as `NAME-bare`, with no schemas. Nothing then shows that two
    steps are independent, so the right plan is a chain.
    """

    def __init__(
        self,
        data: Path,
        sets: tuple[Source, ...] = ("agents", "services", "taskbench", "nestful", "seal"),
        start: str | None = None,
        memory: bool = False,
    ) -> None:
        corpora: dict[str, Corpus] = {name: READERS[name](data) for name in sets}
        corpora |= {
            name + _BARE: _bare(corpora[name]) for name in ("services", "nestful", "seal") if name in corpora
        }
        if "seal" in corpora:
            tools = corpora["seal"]["seal"][0]
            corpora["seal-made"] = {
                "seal": (tools, split_requests("seal", dict(generate(tools, 1000, loose=True))))
            }
        catalogues = {name: tools for corpus in corpora.values() for name, (tools, _) in corpus.items()}
        requests = {level: _joined(corpus) for level, corpus in corpora.items()}
        super().__init__(catalogues, requests, Verifier(), start, memory)


def _joined(corpus: Corpus) -> Splits:
    parts = [splits for _, splits in corpus.values()]
    return {split: [each for part in parts for each in part[split]] for split in parts[0]}


def _bare(corpus: Corpus) -> Corpus:
    def chained(request: Request) -> Request:
        assert request.reference is not None
        return Request(request.text, request.catalogue + _BARE, Skeleton.chain(request.reference.tools))

    return {
        name + _BARE: (
            {key: replace(tool, inputs=None, outputs=()) for key, tool in tools.items()},
            {split: list(map(chained, own)) for split, own in splits.items()},
        )
        for name, (tools, splits) in corpus.items()
    }
