"""This module defines the `planning-public` task, which trains and evaluates the policy on public data."""

import gzip
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.catalogue import Tool, catalogue
from proctor.apps.planning.training.env import Request, Verifier
from proctor.apps.planning.training.synthetic_requests import generate
from proctor.apps.planning.training.synthetic_tools import services
from proctor.apps.planning.training.task import Planning
from proctor.apps.planning.training.user_data import Splits, split_requests
from proctor.extend import generator, split_of

Source = Literal["agents", "services", "taskbench", "nestful", "seal", "ultratool"]
Corpus = dict[str, tuple[dict[str, Tool], Splits]]
"""A corpus maps each catalogue's name to its tools and its requests."""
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
        corpora: dict[str, Corpus] = {name: _READERS[name](data) for name in sets}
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


def _agents(data: Path) -> Corpus:
    return {"agents": (tools := catalogue(None), split_requests("agents", dict(generate(tools, 1200))))}


def _services(data: Path) -> Corpus:
    made = {f"services-{number}": services(generator("services", number), 200) for number in range(6)}
    return {name: (tools, split_requests(name, answers)) for name, (tools, answers) in made.items()}


def _taskbench(data: Path) -> Corpus:
    def typed(kinds: list[str]) -> dict[str, str]:
        return {kind.lower() + "_2" * (kind in kinds[:at]): kind.lower() for at, kind in enumerate(kinds)}

    corpus = {}
    for name in ("multimedia", "huggingface"):
        listed = [
            {"name": node["id"], "description": node["desc"]}
            | {"inputs": typed(node["input-type"]), "outputs": typed(node["output-type"])}
            for node in _read(data / f"taskbench_{name}_tools.json.gz")["nodes"]
        ]
        corpus[name] = (tools := catalogue(listed), split_requests(name, dict(generate(tools, 400))))
    return corpus


def _nestful(data: Path) -> Corpus:
    corpus = {}
    for part in ("exec", "glaive", "sgd"):
        listed = {}
        answers = {}
        for spec in _read(data / f"nestful_{part}_spec.json.gz"):
            keys = ("query_parameters", "path_parameters", "parameters", "arguments")
            inputs = {name: _optional(each) for key in keys for name, each in spec.get(key, {}).items()}
            own = {"description": spec["description"], "inputs": inputs, "outputs": spec["output_parameters"]}
            listed[spec["name"]] = own
        for case in _read(data / f"nestful_{part}_data.json.gz"):
            calls = [call for call in case["output"] if call["name"] != "var_result"]
            used = [set(re.findall(r"\$(var\d+)", json.dumps(call["arguments"]))) for call in calls]
            after = [
                [at for at in range(step) if calls[at].get("label") in used[step]]
                for step in range(len(calls))
            ]
            answers[case["input"]] = Skeleton.of([call["name"] for call in calls], after)
        name = f"nestful-{part}"
        corpus[name] = (
            catalogue([{"name": key, **own} for key, own in listed.items()]),
            split_requests(name, answers),
        )
    return corpus


def _optional(parameter: Any) -> Any:
    return {"required": False, **parameter} if isinstance(parameter, Mapping) else parameter


def _seal(data: Path) -> Corpus:
    listed = {
        spec["api_name"]: {"name": spec["api_name"], "description": spec["api_description"]}
        | {"inputs": {"properties": spec["parameters"], "required": spec["required"]}}
        | {"outputs": {"properties": spec["responses"]}}
        for spec in _read(data / "seal_tool.jsonl.gz")
    }
    answers = {}
    for case in [*_read(data / "seal_dev.jsonl.gz"), *_read(data / "seal_test_in_domain.jsonl.gz")]:
        calls = case["calling"]
        used = [set(re.findall(r"API_call_\d+", json.dumps(call["parameters"]))) for call in calls]
        after = [
            [at for at in range(step) if used[step] & set(calls[at]["responses"])]
            for step in range(len(calls))
        ]
        answers[case["query"]] = Skeleton.of([call["api"] for call in calls], after)
    return {"seal": (catalogue(list(listed.values())), split_requests("seal", answers))}


def _ultratool(data: Path) -> Corpus:
    """Read UltraTool, evaluating on its published test set. `task_steps` leaks the tools, so it is unread."""
    nodes = _read(data / "ultratool_tools.json.gz")["nodes"]
    tools = catalogue([{"name": node["id"], "description": node["desc"]} for node in nodes])
    examined = set(_read(data / "ultratool_split.json.gz")["test_ids"]["chain"])
    cases = _read(data / "ultratool.jsonl.gz")
    held_out = {case["user_request"] for case in cases if case["id"] in examined}
    splits: Splits = {"train": [], "validation": [], "exam": []}
    for case in cases:
        said = case["user_request"]
        request = Request(said, "ultratool", Skeleton.chain([node["task"] for node in case["task_nodes"]]))
        if case["id"] in examined:
            splits["exam"].append(request)
        elif said not in held_out:
            splits["validation" if split_of(said) == "validation" else "train"].append(request)
    return {"ultratool": (tools, splits)}


def _read(path: Path) -> Any:
    with gzip.open(path) as file:
        return list(map(json.loads, file)) if ".jsonl" in path.suffixes else json.load(file)


_READERS: Mapping[Source, Callable[[Path], Corpus]] = {
    "agents": _agents,
    "services": _services,
    "taskbench": _taskbench,
    "nestful": _nestful,
    "seal": _seal,
    "ultratool": _ultratool,
}
