"""Lists of tools, as MCP, OpenAI and people write them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, NonNegativeFloat

from proctor.core.errors import InputError
from proctor.core.settings import Settings
from proctor.graphs.checking import Signature
from proctor.runs.documents import read_document
from proctor.runs.recipes import validate

MAX_TOOLS = 20_000
_WRAPPERS = ("result", "tools", "functions")
_INPUTS = ("inputschema", "parameters", "inputs", "arguments")
_OUTPUTS = ("outputschema", "outputs", "returns")


@dataclass(frozen=True)
class Port:
    """An argument, or a part of a result."""

    name: str
    type: str = ""
    description: str = ""
    required: bool = False


@dataclass(frozen=True)
class Tool:
    """`inputs` is None where the list does not say what the tool takes.

    `reliability` is the chance that a call succeeds, and `skills` are what people ask of it, as verbs.
    """

    name: str
    description: str = ""
    inputs: tuple[Port, ...] | None = None
    outputs: tuple[Port, ...] = ()
    seconds: float | None = None
    reliability: float | None = None
    skills: tuple[str, ...] = ()

    @property
    def signature(self) -> Signature:
        takes = None if not self.inputs else [port.name for port in self.inputs]
        return Signature([port.name for port in self.inputs or () if port.required], takes)


class _Traits(Settings):
    seconds: NonNegativeFloat | None = None
    reliability: float | None = Field(default=None, ge=0, le=1)
    skills: tuple[str, ...] = ()


def catalogue(tools: Any) -> dict[str, Tool]:
    """From a file, or from what such a file would hold. None gives the built-in agents."""
    if tools is None or isinstance(tools, str | Path):
        path = Path(__file__).with_name("agents.yaml") if tools is None else Path(tools)
        return tools_in(read_document(path), str(path))
    return tools_in(list(tools) if isinstance(tools, tuple) else tools, "the tools")


def tools_in(content: Any, source: str) -> dict[str, Tool]:
    """From a list or a mapping by name: bare, in a reply to MCP's `tools/list`, or in a request body."""
    for key in _WRAPPERS:
        content = _plain_keys(content).get(key, content) if isinstance(content, Mapping) else content
    if isinstance(content, Mapping):
        content = [
            {"name": name, **(each if isinstance(each, Mapping) else {"description": each})}
            for name, each in content.items()
        ]
    if not isinstance(content, list) or not 0 < len(content) <= MAX_TOOLS:
        raise InputError(
            f"{source}: should list from 1 to {MAX_TOOLS:,} tools, each with a name and a description"
        )
    tools: dict[str, Tool] = {}
    for number, entry in enumerate(content, start=1):
        tool = _tool(entry, f"{source}, tool {number}")
        if tools.setdefault(tool.name, tool) != tool:
            raise InputError(f"{source}: two different tools are called '{tool.name}'")
    return tools


def _tool(entry: Any, where: str) -> Tool:
    if isinstance(entry, Tool):
        return entry
    entry = entry.model_dump(by_alias=True) if isinstance(entry, BaseModel) else entry
    own = _plain_keys(entry) if isinstance(entry, Mapping) else {"name": entry}
    own = _plain_keys(own["function"]) if isinstance(own.get("function"), Mapping) else own
    # OpenAI's built-in tools have only a type.
    name = own.get("name", own.get("type") if own.get("type") != "function" else None)
    if not isinstance(name, str | int) or not str(name).strip():
        raise InputError(f"{where}: has no name")
    inputs, outputs = (
        next((own[key] for key in keys if own.get(key) is not None), None) for keys in (_INPUTS, _OUTPUTS)
    )
    ports = None if inputs is None else _ports(inputs, f"{where} ({name})")
    return Tool(
        str(name).strip(),
        str(own.get("description") or ""),
        ports,
        _ports(outputs or [], f"{where} ({name})"),
        **dict(validate(_Traits, {key: own[key] for key in own.keys() & _Traits.model_fields}, where)),
    )


def _ports(given: Any, where: str) -> tuple[Port, ...]:
    """From a JSON Schema, in which arguments are optional unless listed; or from a plain list or mapping, in
    which they are required unless they say otherwise or have a default."""
    listed = None
    if isinstance(given, Mapping) and (
        isinstance(given.get("properties"), Mapping) or given.get("type") == "object"
    ):
        given, listed = given.get("properties") or {}, given.get("required") or ()
    given = [given] if isinstance(given, str) else given
    if isinstance(given, list):
        given = {
            str(each.get("name") if isinstance(each, Mapping) else each): each
            if isinstance(each, Mapping)
            else {}
            for each in given
        }
    if not isinstance(given, Mapping) or not isinstance(listed, list | tuple | None):
        raise InputError(f"{where}: its inputs and outputs should be JSON Schemas, lists or mappings")
    ports = []
    for name, each in given.items():
        own = each if isinstance(each, Mapping) else {"type": each}
        required = name in listed if listed is not None else bool(own.get("required", "default" not in own))
        ports.append(Port(str(name), str(own.get("type") or ""), str(own.get("description") or ""), required))
    return tuple(ports)


def _plain_keys(section: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).lower().replace("_", "").strip(): value for key, value in section.items()}
