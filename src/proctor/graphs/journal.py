"""This module records a run's finished tasks as JSON lines, so that a resumed run repeats none of them."""

import asyncio
import hashlib
import json
import os
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import networkx as nx
from filelock import FileLock, Timeout

from proctor.core.errors import InputError
from proctor.graphs.order import precedence
from proctor.graphs.plan import Plan, PlanTask
from proctor.graphs.results import Unstored, decoded, encoded

FORMAT = 2
_HEADERS = [json.dumps({"journal": version}).encode() + b"\n" for version in range(1, FORMAT + 1)]


def fingerprints(plan: Plan) -> dict[str, str]:
    """Hash each task's call with all that comes before it. A result is valid while its hash is unchanged."""
    graph = precedence(plan)
    found = dict[Any, str]()
    for node in nx.topological_sort(graph):
        call = _as_written(plan.by_id[node]) if isinstance(node, str) else None
        found[node] = _digest([node, call, sorted(found[each] for each in graph.pred[node])])
    return {task.id: found[task.id] for task in plan.leaves}


def call_of(task: PlanTask) -> str:
    """Hash a task's own tool and arguments, as they are written."""
    return _digest([task.tool, task.arguments, *[task.for_each] * (task.for_each is not None)])


def _as_written(task: PlanTask) -> list[Any]:
    control = [task.when, task.for_each]
    return [task.tool, task.arguments, *(control if control != [None, None] else [])]


@dataclass(frozen=True)
class Call:
    """This is a call that may have taken effect. Journals of format 1 have no `digest` of what was called."""

    task: str
    digest: str | None
    finished: bool


class RunJournal:
    """A journal holds `results` by fingerprint, and the `revisions` that replanning made, in order.

    `identities` maps the name of each tool that has a result here to a hash of its code.
    """

    def __init__(self, plan: Plan, file: BinaryIO | None = None, lines: list[Any] | None = None) -> None:
        self.file = file
        self.origin = "" if file is None else _origin(plan)
        self.results: dict[str, Any] = {}
        self.revisions: list[Plan] = []
        self.identities: dict[str, str] = {}
        self._finished: list[Call] = []
        self._open: dict[str, Call] = {}
        for line in lines or ():
            self._read(line)

    def earlier_call(self, task: PlanTask, ids: Container[str]) -> Call | None:
        """Return an earlier run's call that this task would repeat, under its own id or a lost one."""
        digest = call_of(task)
        for call in (*self._open.values(), *self._finished):
            if call.task == task.id and (not call.finished or call.digest in (digest, None)):
                return call
            if call.digest == digest and call.task not in ids:
                return call
        return None

    async def started(self, task: PlanTask) -> None:
        """Record that a call which may write is starting, and sync it so that it survives a power cut."""
        if self.file is not None:
            self._append({"started": task.id, "call": call_of(task)})
            await asyncio.to_thread(os.fsync, self.file.fileno())

    def cleared(self, name: str) -> None:
        """Record that the call which a task started has failed, and may be made again."""
        self._append({"cleared": name})

    def finished(self, task: PlanTask, fingerprint: str, result: Any, tools: Mapping[str, str]) -> None:
        """Record a task's result. `tools` holds the identity of the tool that gave it."""
        line = {"task": task.id, "fingerprint": fingerprint, "call": call_of(task), "tools": tools}
        try:
            self._append(line | {"value": encoded(result)})
        except (RecursionError, ValueError):
            self._append(line | {"value": encoded(Unstored(type(result).__name__))})

    def handed_over(self, tools: Mapping[str, str]) -> None:
        """Record that the results now belong to the tools with these identities."""
        self._append({"tools": tools})

    def revised(self, plan: Plan) -> None:
        self.revisions.append(plan)
        self._append({"revises": self.origin, "plan": plan.record()})

    def _read(self, line: Mapping[str, Any]) -> None:
        self.identities |= line.get("tools", {})
        if "fingerprint" in line:
            self.results[line["fingerprint"]] = decoded(line["value"]) if "value" in line else line["result"]
            self._finished.append(Call(line["task"], line.get("call"), finished=True))
            self._open.pop(line["task"], None)
        elif "started" in line:
            self._open[line["started"]] = Call(line["started"], line["call"], finished=False)
        elif "cleared" in line:
            self._open.pop(line["cleared"], None)
        elif line.get("revises") == self.origin:
            self.revisions.append(Plan.of(line["plan"]))

    def _append(self, record: dict[str, Any]) -> None:
        if self.file is not None:
            self.file.write(json.dumps(record).encode() + b"\n")
            self.file.flush()


@contextmanager
def opened(path: Path | None, plan: Plan) -> Iterator[RunJournal]:
    """Open a journal and lock it against other runs. A last line that a kill cut short is dropped."""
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
        content = file.read()
        if not any(content.startswith(header) or header.startswith(content) for header in _HEADERS):
            raise InputError(
                f"{path}: is not a plan's journal of a format up to {FORMAT}; choose another name"
            )
        whole = content[: content.rfind(b"\n") + 1]
        try:
            journal = RunJournal(plan, file, list(map(json.loads, whole.splitlines())))
        except (ValueError, ArithmeticError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}: damaged ({error})") from None
        file.truncate(len(whole))
        file.write(b"" if whole else _HEADERS[-1])
        yield journal
        file.flush()
        os.fsync(file.fileno())


def _origin(plan: Plan) -> str:
    """Hash a plan without its marks, so that marking a tool does not make it another plan."""
    record = plan.record()
    record.pop("tool_effects", None)
    for task in record["tasks"]:
        task.pop("idempotent", None)
    return _digest(record)


def _digest(content: Any) -> str:
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=16).hexdigest()
