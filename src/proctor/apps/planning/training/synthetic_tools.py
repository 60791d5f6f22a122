"""This module generates services that search, create, change and cancel things, to train the policy on.

Real catalogues are full of such families, whose tools differ by one verb. Public ones have few.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.catalogue import Tool, catalogue

_KEPT = """invoice|support case|pull request|customer|shipment|playlist|sales lead|expense
claim|survey|subscription|blog post|sales order|library loan|insurance claim|insurance policy|backup
job|coupon|timesheet|leave request|photo album|parking permit|recipe|contract|lab sample|purchase
order|shipping label|user group|dns record|gift card"""
_BOOKED = """parking space|dentist appointment|gym class|tennis court|campsite|ferry crossing|desk|storage
unit|museum tour|cleaning visit|language course|courier pickup|vet appointment|bike rental|cinema seat|ski
lesson"""
_DETAILS = """for Tuesday|for next week|in the north district|before noon|under my name|for 3 people|from
March 4 to March 9|with priority high|for the Lisbon office|at 10:30 tomorrow|worth 250 euros|called
'spring'|that I added yesterday"""
_ASIDES = """My phone number is 555-0142|It is rather urgent|Our plans have changed|The reference is R-2291|I
am away until Monday|The address is 12 Mill Lane|This is for a project at work"""
_SEPARATORS = (
    ", and ",
    " and ",
    ", then ",
    ". Then ",
    ". Also ",
    ", and then ",
    ". After that, ",
    ", but also ",
)
_LEADS = ("", "", "Please ", "I need to ", "I want to ", "Could you ", "Help me ")


class _Operation(NamedTuple):
    names: str
    said: str
    needs_id: bool
    gives_id: bool


_OPERATIONS = {
    "search": _Operation(
        "search|find|list|query", "find|search for|look for|look up|check for|list", False, True
    ),
    "create": _Operation("create|add|new", "create|add|make|set up|register|open", False, True),
    "book": _Operation("book|reserve|reservation", "book|reserve|get me|arrange|order", True, False),
    "details": _Operation(
        "details|status|info", "check the status of|show me|get details of|view", True, False
    ),
    "change": _Operation("update|modify|change|edit", "change|update|modify|edit|adjust|move", True, False),
    "cancel": _Operation("cancel|delete|remove", "cancel|delete|remove|drop|call off", True, False),
    "share": _Operation("share|send", "share|send|forward", True, False),
    "pay": _Operation("pay|payment", "pay for|settle|pay", True, False),
}


def services(rng: np.random.Generator, count: int) -> tuple[dict[str, Tool], dict[str, Skeleton]]:
    """Generate a catalogue and about `count` requests. A plan looks up any id that its request omits."""
    offered: dict[str, dict[str, str]] = {}
    listed: list[dict[str, Any]] = []
    for opening, nouns in (("create", _KEPT), ("book", _BOOKED)):
        for noun in rng.permutation(_choices(nouns))[:14].tolist():
            kinds = ["search", opening, *(kind for kind in list(_OPERATIONS)[3:] if rng.random() < 0.7)]
            tools = {kind: _tool(noun, _OPERATIONS[kind], rng) for kind in kinds}
            offered[noun] = {kind: tool["name"] for kind, tool in tools.items()}
            listed += tools.values()
    return catalogue(listed), dict(_request(offered, rng) for _ in range(count))


def _tool(noun: str, operation: _Operation, rng: np.random.Generator) -> dict[str, Any]:
    verb = _any(operation.names, rng)
    key = f"{noun.split()[-1]}_id"
    name = _any([f"{verb} {noun}", f"{noun} {verb}"], rng).replace(" ", "_")
    about = _any(
        [f"{noun} {verb} tool", f"{_any(operation.said, rng)} a {noun}", f"Used to {verb} the {noun}"], rng
    )
    inputs = {key: {"type": "string", "description": f"The id of the {noun}"}} if operation.needs_id else {}
    inputs |= {} if operation.needs_id and rng.random() < 0.5 else {_any("date|place|note|title", rng): {}}
    outputs = {key: {"type": "string", "description": f"Identifies the {noun}"}} if operation.gives_id else {}
    outputs |= {_any("status|summary|price|message", rng): {"type": "string"}}
    return {"name": name, "description": about.capitalize(), "inputs": inputs, "outputs": outputs}


def _request(offered: dict[str, dict[str, str]], rng: np.random.Generator) -> tuple[str, Skeleton]:
    said = list[str]()
    tools = list[str]()
    after = list[list[int]]()
    for noun in rng.permutation(list(offered))[: 1 + (rng.random() < 0.35)].tolist():
        own = offered[noun]
        source = list[int]()
        asked = set(rng.permutation(list(own))[: rng.choice([1, 2, 2, 3])].tolist())
        for at, kind in enumerate(each for each in own if each in asked):
            operation = _OPERATIONS[kind]
            thing = _any(["it", f"that {noun.split()[-1]}", f"the {noun}"], rng) if at else f"a {noun}"
            detail = f" {_any(_DETAILS, rng)}" if not at or rng.random() < 0.4 else ""
            if operation.needs_id and not at and kind != "book" and rng.random() < 0.6:
                thing = f"my {noun} with ID {rng.integers(100, 9999)}"
            elif operation.needs_id and not at:
                tools, after, source = [*tools, own["search"]], [*after, []], [len(tools)]
            said.append(f"{_any(operation.said, rng)} {thing}{detail}")
            tools = [*tools, own[kind]]
            after = [*after, source if operation.needs_id else []]
            source = [len(tools) - 1] if operation.gives_id else source
    text = _any(_LEADS, rng) + "".join(
        _any(_SEPARATORS, rng) * bool(at) + each for at, each in enumerate(said)
    )
    text = f"{text[0].upper()}{text[1:]}."
    aside = f"{_any(_ASIDES, rng)}."
    return _any([text, text, f"{text} {aside}", f"{aside} {text}"], rng), Skeleton.of(tools, after)


def _choices(text: str) -> list[str]:
    return [" ".join(each.split()) for each in text.split("|")]


def _any(choices: str | Sequence[str], rng: np.random.Generator) -> str:
    listed = _choices(choices) if isinstance(choices, str) else choices
    return listed[int(rng.integers(len(listed)))]
