"""This module describes a Python function as a tool, from its annotations and its docstring."""

import inspect
from collections.abc import Callable
from typing import Any

import docstring_parser
from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from proctor.extend.plans import RESULTS, mark_of


def function_entry(name: str, function: Callable[..., Any]) -> dict[str, Any]:
    """Return the entry that an MCP server would list for a function."""
    if listed := getattr(function, "entry", None):
        return {**listed, "name": name}
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    descriptions = {each.arg_name: each.description for each in docstring.params}
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError:
        signature = inspect.signature(function)
    inputs: dict[str, Any] = {"type": "object", "properties": {}, "required": [], "$defs": {}}
    for key, parameter in signature.parameters.items():
        if key == RESULTS or parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        own = _schema_of(parameter.annotation, "validation")
        inputs["$defs"] |= own.pop("$defs", {})
        inputs["properties"][key] = own
        if descriptions.get(key):
            own.setdefault("description", descriptions[key])
        if parameter.default is parameter.empty:
            inputs["required"].append(key)
        elif isinstance(parameter.default, str | int | float):
            own["default"] = parameter.default
    returns = docstring.returns.description if docstring.returns else None
    entry = {
        "name": name,
        "description": " ".join(filter(None, [docstring.description, returns and f"Returns {returns}"])),
        "inputSchema": inputs,
        "outputSchema": _schema_of(signature.return_annotation, "serialization"),
    }
    return entry | ({mark: True} if (mark := mark_of(function)) else {})


def _schema_of(annotation: Any, mode: JsonSchemaMode) -> dict[str, Any]:
    """Return an annotation's JSON Schema. One that has none, such as a connection's class, allows
    anything."""
    if annotation is inspect.Parameter.empty or isinstance(annotation, str):
        return {}
    try:
        return TypeAdapter(annotation).json_schema(mode=mode)
    except PydanticUserError:
        return {}
