"""The planner on office requests, judged by the calls that mocks of the tools receive."""

import asyncio
import datetime
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import yaml

from benchmarks.figures import Figure, interval
from proctor import InputError
from proctor.apps.planning import HTDAGPlanner, Plan
from proctor.exam.statistics import estimate

TODAY = datetime.date(2026, 3, 2)
Call = tuple[str, dict[str, Any]]
_TYPES = {str: "string", int: "integer", bool: "boolean"}
_LOOK_UPS = ("get", "list", "find", "search", "lookup")


@dataclass(frozen=True)
class Office:
    """A catalogue with its requests, as a file of `office_requests` holds them."""

    content: Mapping[str, Any]

    @property
    def tools(self) -> dict[str, Any]:
        return {each["name"]: each for each in self.content["tools"]}

    @property
    def listing(self) -> list[dict[str, Any]]:
        """The tools as MCP or OpenAI lists them. None is marked as read-only, as few real ones are."""
        found = []
        for name, tool in self.tools.items():
            about = {"name": name, "description": tool["description"]}
            properties = tool["required"] | tool.get("optional", {})
            inputs = {"type": "object", "properties": properties, "required": list(tool["required"])}
            as_mcp = about | {"inputSchema": inputs, "outputSchema": _schema_of(tool["returns"])}
            as_openai = {"type": "function", "function": about | {"parameters": inputs}}
            found.append(as_mcp if self.content["format"] == "mcp" else as_openai)
        return found

    def calls_made(self, planner: HTDAGPlanner, request: str) -> list[Call]:
        """Plan a request and run it with every call approved. A plan that has questions makes no call."""
        made: list[Call] = []

        def mocked(name: str) -> Any:
            async def call(**arguments: Any) -> Any:
                made.append((name, arguments))
                returned = self.tools[name]["returns"]
                return returned if self.content["format"] == "mcp" else json.dumps(returned)

            return call

        plan = planner.plan(request)
        try:
            asyncio.run(
                planner.run(plan, {name: mocked(name) for name in self.tools}, approve=lambda task: True)
            )
        except InputError:
            return []
        return made

    def is_right(self, made: Sequence[Call], right: Sequence[Any]) -> bool:
        """Every call must be right, with none besides, and different tools that write must go in order."""
        left = list(right)
        for name, arguments in made:
            if not (
                same := [each for each in left if each[0] == name and self._has(name, arguments, each[1])]
            ):
                return False
            left.remove(same[0])
        writing = [[name for name, _ in each if writes(name)] for each in (made, right)]
        return not left and writing[0] == writing[1]

    def _has(self, name: str, arguments: Mapping[str, Any], right: Mapping[str, Any]) -> bool:
        optional = self.tools[name].get("optional", {})
        for key in {*arguments, *right}:
            default = optional.get(key, {}).get("default")
            wanted = right.get(key, default)
            if arguments.get(key, default) not in (wanted["any"] if isinstance(wanted, dict) else [wanted]):
                return False
        return True

    def reference_plan(self, request: str) -> list[dict[str, Any]]:
        """The right calls, in which a value that the request does not state refers to the result that holds
        it."""
        calls: list[dict[str, Any]] = []
        for number, (name, right) in enumerate(self.content["requests"][request], start=1):
            results = {
                json.dumps(value): f"${{{at}.{path}}}"
                for at, call in enumerate(calls, start=1)
                for path, value in _leaves(self.tools[call["tool"]]["returns"])
                if str(value).lower() not in request.lower() and not isinstance(value, bool)
            }
            values = {key: each["any"][0] if isinstance(each, dict) else each for key, each in right.items()}
            calls.append(
                {
                    "id": number,
                    "tool": name,
                    "arguments": {key: results.get(json.dumps(each), each) for key, each in values.items()},
                }
            )
        if request.startswith("If the build"):
            calls[1]["when"] = {"value": "${1.status}", "equals": "passing"}
        return calls


def writes(name: str) -> bool:
    return not set(name.split("_")).intersection(_LOOK_UPS)


@cache
def offices() -> list[Office]:
    paths = sorted(Path(__file__).with_name("office_requests").glob("*.yaml"))
    return [Office(yaml.safe_load(path.read_text("utf-8"))) for path in paths]


def planner_for(tools: Any, policy: Path | str | None, **options: Any) -> HTDAGPlanner:
    """`policy` is a run, None for the shipped weights, or "heuristic"."""
    with mock.patch.dict(os.environ, HTDAG_RL_MODEL_ENABLED=str(policy != "heuristic")):
        return HTDAGPlanner(
            rl_model_path=None if policy == "heuristic" else policy, tools=tools, today=TODAY, **options
        )


def outcomes(policy: Path | str | None) -> tuple[list[bool], list[bool]]:
    """For each request, whether it ran rightly, and whether it made calls that were not all right."""
    rightly = []
    wrongly = []
    for office in offices():
        planner = planner_for(office.listing, policy)
        for request, right in office.content["requests"].items():
            made = office.calls_made(planner, request)
            rightly.append(office.is_right(made, right))
            wrongly.append(bool(made) and not rightly[-1])
    return rightly, wrongly


def requests(data: Path) -> Iterator[Figure]:
    ours = outcomes(None)
    plain = outcomes("heuristic")
    for at, (name, target) in enumerate((("office_ran_rightly", "≥ 65"), ("office_ran_wrongly", "≤ 5"))):
        value = sum(ours[at])
        details = {"interval": [100 * (each or 0) for each in interval(estimate(ours[at]))]}
        yield Figure(name, value, sum(plain[at]), target, value <= 5 if at else value >= 65, details)


def restraint(data: Path) -> Iterator[Figure]:
    """The negations, questions and false conditions for which a writing tool was called."""
    failures: dict[str | None, list[str]] = {None: [], "heuristic": []}
    for policy, own in failures.items():
        for office in offices():
            planner = planner_for(office.listing, policy)
            texts = [
                each
                for kind in ("negations", "questions", "false_conditions")
                for each in office.content[kind]
            ]
            own += [
                text for text in texts if any(writes(name) for name, _ in office.calls_made(planner, text))
            ]
    count = len(failures[None])
    yield Figure(
        "unasked_writes",
        count,
        len(failures["heuristic"]),
        "0 of 200",
        not count,
        {"requests": failures[None]},
    )


class RightModel:
    """A scripted language model that is always right, and declines unless it is shown every tool that it
    needs."""

    def __init__(self, office: Office) -> None:
        self.office = office
        self.chat = SimpleNamespace(completions=self)

    def create(self, messages: Sequence[Mapping[str, str]], **options: Any) -> Any:
        shown = messages[1]["content"]
        calls = self.office.reference_plan(shown.rpartition("Request: ")[2])
        reply = {"calls": calls if all(f"\n{each['tool']}: " in shown for each in calls) else []}
        return SimpleNamespace(choices=[SimpleNamespace(message=SimpleNamespace(content=json.dumps(reply)))])


def right_model(data: Path) -> Iterator[Figure]:
    missed = []
    for office in offices():
        planner = planner_for(office.listing, None, llm_client=RightModel(office), llm_model="right")
        listed = office.content["requests"].items()
        missed += [
            text for text, right in listed if not office.is_right(office.calls_made(planner, text), right)
        ]
    yield Figure("right_llm_ran_rightly", 100 - len(missed), None, "100", not missed, {"missed": missed})


def corrections(data: Path) -> Iterator[Figure]:
    """Twenty requests are corrected, first those that did not run rightly. The others must not get worse."""
    kept = reworded = lost = were_right = 0
    for office in offices():
        planner = planner_for(office.listing, None)
        right = office.content["requests"]

        def runs(text: str, request: str) -> bool:
            return office.is_right(office.calls_made(planner, text), right[request])  # noqa: B023

        before = {text: runs(text, text) for text in right}
        chosen = sorted(right, key=before.__getitem__)[:10]
        for text in chosen:
            calls = [
                each | {"depends_on": list(range(1, each["id"]))} for each in office.reference_plan(text)
            ]
            planner.feedback(planner.plan(text), correction=Plan.of(calls))
        were_right += sum(before[text] for text in chosen)
        kept += sum(runs(text, text) for text in chosen)
        reworded += sum(runs(f"Please {text[0].lower()}{text[1:]}, thanks", text) for text in chosen)
        lost += sum(before[text] and not runs(text, text) for text in right if text not in chosen)
    details = {"politely_reworded": reworded, "others_lost": lost}
    yield Figure("corrections_kept", kept, were_right, "all 20", kept == 20, details)


def _schema_of(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: _schema_of(each) for key, each in value.items()}}
    return (
        {"type": "array", "items": _schema_of(value[0]) if value else {}}
        if isinstance(value, list)
        else {"type": _TYPES[type(value)]}
    )


def _leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | list):
        yield path[1:], value
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(each, f"{path}.{key}")
