"""This module words requests for one call or several from a public tool's own schema, in many layouts."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from proctor.apps.planning.call_training.cases import Case, RightCall
from proctor.apps.planning.language.clauses import spaced
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import Field
from proctor.extend import generator

_ASKING = ("{}", "{}", "Can you {}", "Could you help me {}", "I need to {}", "Please {}")
_PHRASES = (
    "a {label} of {value}",
    "a {label} of {value}",
    "{label} {value}",
    "{label} = {value}",
    "{value} as the {label}",
    "the {label} set to {value}",
)
_SCENES = ("I am working on a project. ", "We are running a study. ", "Imagine you are an analyst. ", "", "")
_SUBJECTS = ("The {} one has", "The {} case has", "In the {} scenario, we have", "For the {} run, I want")
_JOINS = (" and for ", ", and then for ", ", as well as for ", "; also for ", ", and another with ")
_CHANGES = ("Then do the same with {}.", "What about {}?", "Repeat it, but this time with {} instead.")
_SWITCHED = {
    True: (" including {}", ", with {}", " and include the {}", ", with {} enabled", " with {}"),
    False: (" without {}", ", not including {}", ", but no {}", " and leave out the {}", ", excluding {}"),
}
_PREFIX = re.compile(r"^(?:include|is|has|with|use|show|enable|get) ")
_SCARCE = {"integer": 0.7, "number": 0.7, "boolean": 3}
_ORDINALS = ("first", "second", "third", "fourth")
_UNIT = re.compile(r"\bin (\w+s)\b")
_DETAIL = re.compile(r" (?:given|based|using|with|for|from|of a|in|at|that)\b|[,.(]")
_MOST_PARAMETERS = 4
Row = dict[Field, Any]


def described(cases: Sequence[Case]) -> list[Case]:
    """Make a request for each tool that these cases call with plain values. Other calls lend their texts."""
    texts: dict[str, set[str]] = defaultdict(set)
    rows: dict[str, tuple[Case, Row]] = {}
    for case in cases:
        for call in case.calls:
            row = _plain_values(case.tools[call.tool], call)
            for parameter, value in row.items():
                texts[parameter.key] |= {value} if isinstance(value, str) else set()
            switches = any(each.type == "boolean" for each in case.tools[call.tool].parameters)
            if 1 - switches < len(row) <= _MOST_PARAMETERS:
                rows[call.tool] = case, row
    made = (
        _described(case, case.tools[name], row, texts, generator("described", name, turn))
        for turn in range(3)
        for name, (case, row) in rows.items()
        # Texts are far the commonest, so tools with numbers or switches get more turns.
        if not turn or sum(_SCARCE.get(each.type, 0) for each in case.tools[name].parameters) > turn
    )
    return list(made)


def _plain_values(tool: Tool, call: RightCall) -> Row:
    """Return a call's numbers and short texts, or nothing if a required value is of another kind."""
    row = {}
    for parameter in tool.parameters:
        wanted = (int, float) if parameter.type in ("integer", "number") else (str,)
        values = [each for each in call.arguments.get(parameter.key, ()) if type(each) in wanted]
        if values and not parameter.is_list and re.fullmatch(r"[\w.-]+( \w+){0,2}", str(values[0])):
            row[parameter] = values[0]
        elif parameter.required and parameter.type != "boolean":
            return {}
    return row


def _described(
    case: Case, tool: Tool, first: Row, texts: Mapping[str, set[str]], rng: np.random.Generator
) -> Case:
    def any_of(options: Sequence[Any]) -> Any:
        return options[int(rng.integers(len(options)))]

    def other(parameter: Field) -> Any:
        value = first[parameter]
        if parameter.choices or isinstance(value, str):
            return any_of(parameter.choices or sorted(texts[parameter.key]))
        scaled = abs(value) * rng.uniform(0.5, 3) + rng.integers(1, 9) * (abs(value) >= 1 or not value)
        return round(scaled) if float(value).is_integer() else round(float(scaled), 2)

    def typed(parameter: Field, value: Any) -> str:
        if isinstance(value, str):
            return f"'{value}'" if quotes else value
        return f"{value} {unit[1]}" if (unit := _UNIT.search(parameter.description)) else str(value)

    def stated(row: Row, parameters: Sequence[Field]) -> str:
        return _listed(
            [phrase.format(label=_label(each), value=typed(each, row[each])) for each in parameters]
        )

    parameters = list(first)
    if rng.random() < 0.4:
        parameters = [parameters[at] for at in rng.permutation(len(parameters))]
    drawn = [{each: other(each) for each in first} for _ in range(rng.choice(4, p=[0.25, 0.4, 0.25, 0.1]))]
    varying = [
        each
        for each in parameters
        if rng.random() < 0.75 and len({first[each], *(row[each] for row in drawn)}) > len(drawn)
    ]
    rows = [first, *(first | {each: row[each] for each in varying} for row in drawn if varying)]
    shared = [each for each in parameters if each not in varying]
    phrase = any_of(_PHRASES)
    quotes = rng.random() < 0.3
    verb, *rest = _DETAIL.split(tool.description)[0].split() or [spaced(tool.name)]
    asked = any_of(_ASKING).format(" ".join([re.sub(r"(?<=[^s])s$", "", verb.lower()), *rest]))
    asked = asked[0].upper() + asked[1:]
    both = f", with {stated(first, shared)}" * bool(shared)
    layout = any_of(["story", "story", "inline", "inline", "columns", "changes", "tuples"])
    at = 0
    if not varying or layout == "changes":
        changes = [any_of(_CHANGES).format(stated(row, varying)) for row in rows[1:]]
        request = " ".join([f"{asked} with {stated(first, parameters)}.", *changes])
    elif layout == "story":
        subject = any_of(_SUBJECTS)
        story = [
            f"{subject.format(own)} {stated(row, varying)}."
            for own, row in zip(_ORDINALS, rows, strict=False)
        ]
        story += [f"Each has {stated(first, shared)}."] * bool(shared)
        opening = any_of(_SCENES) + f"{' '.join(story)} " * (is_last := rng.random() < 0.5)
        asked += f" using the {tool.name} function" * (rng.random() < 0.25)
        request = f"{opening}{asked}{any_of('.?')}" + f" {' '.join(story)}" * (not is_last)
        at = len(opening)
    elif layout == "columns":
        columns = [
            f"a {_label(each)} of {_listed([typed(each, row[each]) for row in rows])}" for each in varying
        ]
        request = (
            f"{asked} for {' with '.join(columns)}{', respectively' * (len(varying) > 1 < len(rows))}{both}."
        )
    elif (
        layout == "tuples" and len(varying) > 1 and not any(isinstance(first[each], str) for each in varying)
    ):
        values = [[str(row[each]) for each in first if each in varying] for row in rows]
        tuples = [f"({', '.join(own)})" for own in values] if len(rows) > 1 else values[0]
        request = f"{asked} for {_listed(tuples)}{both}."
    else:
        request = f"{asked} for {any_of(_JOINS).join(stated(row, varying) for row in rows)}{both}."
    switches: Row = {}
    for each in (each for each in tool.parameters if each.type == "boolean"):
        if each.required or rng.random() < 0.6:
            switches[each] = rng.random() < 0.65
            said = any_of(_SWITCHED[switches[each]]).format(_PREFIX.sub("", _label(each)))
            request = f"{request[:-1]}{said}{request[-1]}"
    arguments = [{each.key: [value] for each, value in (row | switches).items()} for row in rows]
    return Case(request, case.tools, [RightCall(tool.name, each, at + 1) for each in arguments])


def _label(parameter: Field) -> str:
    return spaced(parameter.name).lower()


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
