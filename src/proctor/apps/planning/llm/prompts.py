"""This module writes what the language model is told, and the JSON Schema that its reply must follow."""

import json
from collections.abc import Collection, Sequence
from typing import Any

from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import ITEM, Field
from proctor.extend.plans import TESTS

MAX_CALLS = 48
_RESULTS_SHOWN = 25
_BASICS = """\
Choose the tool calls that do what the request asks. Reply with JSON alone:
{"calls": [{"tool": "NAME", "arguments": {"NAME": VALUE}}]}
Take values from the request, and leave out optional arguments that it does not give. Make a call for each
thing that it names. If some part has no tool, or nothing is to be done, reply {"calls": []}. If you must know
more, add "question": "..."."""
_FEATURES = {
    "references": 'Calls are numbered from 1. "${1.key}" is a part of the result of call 1, '
    '"${1.items.0.id}" is inside a list, and "${1.~user_id}" is whichever field means that. '
    "Look up an id that is not given.",
    "when": 'A call that has a condition gets "when": {"value": "${1.state}", TEST: VALUE}, '
    f"where TEST is one of {', '.join(TESTS)}.",
    "for_each": 'To call a tool for each item of a result, give "for_each": "${1.items}", '
    'and use "${item.id}".',
    "split": 'Give each call a "title", and "depends_on" with the numbers of those that it needs. '
    'A part that takes several calls of its own may have "split": true in place of a tool.',
}
_REFERENCE = {"type": "string", "pattern": '^[$][{][^}"]+[}]$'}


def instructions(features: Collection[str]) -> str:
    """Return the system prompt. It explains only the `features` that the request could need."""
    return "\n".join([_BASICS, *(text for name, text in _FEATURES.items() if name in features)])


def described(tool: Tool, features: Collection[str]) -> str:
    lines = [f"{tool.name}: {tool.description[:400]}"]
    for each in tool.parameters:
        kind = " | ".join(map(json.dumps, each.choices[:40])) or each.format or each.type or "any"
        notes = [f"list of {kind}" if each.is_list else kind, *["optional"] * (not each.required)]
        lines.append(f"  {each.key} ({', '.join(notes)}) {each.description[:200]}".rstrip())
    if tool.results and "references" in features:
        paths = (each.key.replace(ITEM, "0") or "one value" for each in tool.results[:_RESULTS_SHOWN])
        lines.append(f"  Its result has: {', '.join(paths)}")
    return "\n".join(lines)


def reply_schema(tools: Sequence[Tool], features: Collection[str], most: int) -> dict[str, Any]:
    """Return a schema that allows only these tools, each with its own arguments or references in their
    place."""
    text = {"type": "string"}
    extras: dict[str, Any] = {"when": {"type": "object"}} if "when" in features else {}
    extras |= {"for_each": _REFERENCE} if "for_each" in features else {}
    if "split" in features:
        extras |= {"title": text, "depends_on": {"type": "array", "items": {"type": "integer"}}}
    calls = [
        _record(
            {"tool": {"enum": [tool.name]}, "arguments": _arguments(tool, features), **extras},
            ["tool", "arguments"],
        )
        for tool in tools
    ]
    calls += [_record({**extras, "split": {"enum": [True]}}, ["title", "split"])] * ("split" in features)
    return _record(
        {
            "calls": {"type": "array", "items": {"anyOf": calls}, "maxItems": min(most, MAX_CALLS)},
            "question": text,
        },
        ["calls"],
    )


def _record(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _arguments(tool: Tool, features: Collection[str]) -> dict[str, Any]:
    if tool.inputs is None:
        return {"type": "object"}
    whole = _record({}, [])
    for parameter in tool.parameters:
        holder = whole
        for at, name in enumerate(parameter.path, start=1):
            holder["required"] += [name] * (parameter.required and name not in holder["required"])
            inner = _value(parameter, features) if at == len(parameter.path) else _record({}, [])
            holder = holder["properties"].setdefault(name, inner)
    return whole


def _value(parameter: Field, features: Collection[str]) -> dict[str, Any]:
    item: dict[str, Any] = (
        {"enum": list(parameter.choices)}
        if parameter.choices
        else {"type": parameter.type}
        if parameter.type
        else {}
    )
    if "references" in features and item and item != {"type": "string"}:
        item = {"anyOf": [item, _REFERENCE]}
    if not parameter.is_list:
        return item
    listed = {"type": "array", "items": item}
    return {"anyOf": [listed, _REFERENCE]} if "references" in features else listed
