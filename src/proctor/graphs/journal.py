"""A run's finished work on disk, a JSON line at a time, so that a killed run does none of it again."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import networkx as nx
from filelock import FileLock, Timeout

from proctor.core.errors import InputError
from proctor.graphs.order import precedence
from proctor.graphs.plan import Plan

FORMAT = 1


def fingerprints(plan: Plan) -> dict[str, str]:
    """A hash of each task's call and of all that comes before it. A result holds while that is the same."""
    graph, found = precedence(plan), dict[Any, str]()
    for node in nx.topological_sort(graph):
        call = (plan.by_id[node].tool, plan.by_id[node].arguments) if isinstance(node, str) else None
        found[node] = _digest([node, call, sorted(found[each] for each in graph.pred[node])])
    return {task.id: found[task.id] for task in plan.leaves}


class RunJournal:
    """`results` are by fingerprint. `revisions` are the plans that replanning made of this one, in order."""

    def __init__(self, plan: Plan, file: BinaryIO | None = None, lines: list[Any] | None = None) -> None:
        self.file, self.origin = file, _digest(plan.record())
        self.results = {line["fingerprint"]: line["result"] for line in lines or () if "result" in line}
        self.revisions = [Plan.of(line["plan"]) for line in lines or () if line.get("revises") == self.origin]

    def finished(self, name: str, fingerprint: str, result: Any) -> Any:
        """The result as a resumed run would read it, so that both go on alike."""
        if self.file is None:
            return result
        return json.loads(self._append({"task": name, "fingerprint": fingerprint, "result": result}))[
            "result"
        ]

    def revised(self, plan: Plan) -> None:
        self.revisions.append(plan)
        if self.file is not None:
            self._append({"revises": self.origin, "plan": plan.record()})

    def _append(self, record: dict[str, Any]) -> bytes:
        assert self.file is not None
        self.file.write(line := json.dumps(record).encode() + b"\n")
        self.file.flush()
        return line


@contextmanager
def opened(path: Path | None, plan: Plan) -> Iterator[RunJournal]:
    """Held against other runs. A last line that a kill cut short is dropped."""
    if path is None:
        yield RunJournal(plan)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(path.with_name(f".{path.name}.lock")).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path}: another run is using this journal") from None
    with held, path.open("a+b") as file:
        file.seek(0)
        header, content = json.dumps({"journal": FORMAT}).encode() + b"\n", file.read()
        if not (content.startswith(header) or header.startswith(content)):
            raise InputError(f"{path}: is not a plan's journal of format {FORMAT}; choose another name")
        whole = content[: content.rfind(b"\n") + 1]
        try:
            journal = RunJournal(plan, file, list(map(json.loads, whole.splitlines())))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: damaged ({error})") from None
        file.truncate(len(whole))
        file.write(b"" if whole else header)
        yield journal
        file.flush()
        os.fsync(file.fileno())


def _digest(content: Any) -> str:
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16).hexdigest()
