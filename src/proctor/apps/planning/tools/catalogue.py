"""This module reads lists of tools, as MCP, OpenAI, OpenAPI, Python and people write them."""

import inspect
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pydantic
from pydantic import BaseModel, NonNegativeFloat, RootModel

from proctor import InputError
from proctor.apps.planning.tools import openapi
from proctor.apps.planning.tools.functions import function_entry
from proctor.apps.planning.tools.json_schema import (
    Field,
    Schema,
    SchemaReader,
    check_schema,
    standardised,
    type_of,
)
from proctor.apps.planning.tools.tool_files import read_tool_file
from proctor.extend import Settings, validate
from proctor.extend.plans import Effect, Signature, bindings_of, description_belies_name

MAX_TOOLS = 20_000
_WRAPPERS = ("result", "tools", "functions")
_INPUTS = ("inputschema", "parameters", "inputs", "arguments", "params", "args", "argsschema", "input")
_OUTPUTS = ("outputschema", "outputs", "returns", "output")
_SCHEMAS = frozenset({*_INPUTS, *_OUTPUTS})
_READING_MARKS = ("readonly", "readonlyhint")
_WRITING_MARKS = ("writes", "destructive", "destructivehint", "mutates", "mutating", "sideeffects")
_IDEMPOTENT_MARKS = ("idempotent", "idempotenthint")
_MARKS = (*_READING_MARKS, *_WRITING_MARKS, *_IDEMPOTENT_MARKS)
_TOOL_KEYS = frozenset({"description", "skills", "seconds", "reliability", "annotations", *_SCHEMAS, *_MARKS})
"""An entry that has one of these keys describes a tool."""
_REPLY_KEYS = frozenset(
    {"code", "description", "detail", "error", "errordescription", "errormessage", "errors", "fault"}
    | {"jsonrpc", "message", "msg", "name", "reason", "status", "statuscode", "title", "version"}
)
_BUILT_IN = ("web_search", "file_search", "code_interpreter", "computer", "image_generation", "local_shell")
"""These are the types of OpenAI's built-in tools, which have no name."""
_MOST_OTHER_KEYS = 5
_FORMS = "give a reply to MCP's tools/list, OpenAI tools, an OpenAPI document, or names and descriptions"


@dataclass(frozen=True)
class Port:
    """A port is one argument of a tool, or one part of its result."""

    name: str
    type: str = ""
    description: str = ""
    required: bool = False


@dataclass(frozen=True)
class Tool:
    """This describes a tool. `inputs` and `effect` are None where the list of tools does not give them.

    `reliability` is the probability that a call succeeds, and `skills` are verbs that people ask of it.
    `parameters` and `results` are the values inside the inputs and the outputs, however deep. `schema` is the
    JSON Schema of the arguments, if the list gave one.
    """

    name: str
    description: str = ""
    inputs: tuple[Port, ...] | None = None
    outputs: tuple[Port, ...] = ()
    seconds: float | None = None
    reliability: float | None = None
    skills: tuple[str, ...] = ()
    effect: Effect | None = None
    parameters: tuple[Field, ...] = field(default=(), hash=False, repr=False)
    results: tuple[Field, ...] = field(default=(), hash=False, repr=False)
    schema: Schema | None = field(default=None, hash=False, repr=False)

    @property
    def signature(self) -> Signature:
        takes = None if not self.inputs else [port.name for port in self.inputs]
        needs = [port.name for port in self.inputs or () if port.required]
        return Signature(needs, takes, [name for name in takes or () if name not in needs], self.schema)


class _Traits(Settings):
    seconds: NonNegativeFloat | None = None
    reliability: float | None = pydantic.Field(default=None, ge=0, le=1)
    skills: tuple[str, ...] = ()


class _Marks(RootModel[dict[str, bool]]):
    pass


def catalogue(tools: Any, *, checked: bool = True) -> dict[str, Tool]:
    """Read tools from a file, from what such a file would hold, or from functions. None gives the agents.

    Unless `checked`, schemas are taken to be valid, which is quicker.
    """
    if tools is None or isinstance(tools, str | Path):
        path = Path(__file__).with_name("agents.yaml") if tools is None else Path(tools)
        return tools_in(read_tool_file(path), str(path), checked=checked)
    members = tools.values() if isinstance(tools, Mapping) else tools
    if not isinstance(tools, Mapping | list | tuple | BaseModel) or (members and all(map(callable, members))):
        tools = [function_entry(name, each.call) for name, each in bindings_of(tools).items()]
    tools = tools.model_dump(by_alias=True) if isinstance(tools, BaseModel) else tools
    return tools_in(list(tools) if isinstance(tools, tuple) else tools, "the tools", checked=checked)


def tools_in(content: Any, source: str, *, checked: bool = True) -> dict[str, Tool]:
    """Read a list or a mapping of tools, which may be inside an MCP reply or a request body.

    A tool that cannot be read is named in a warning and left out, unless none can be read.
    """
    if openapi.is_openapi(content):
        content = [each.entry for each in openapi.operations(content, source)]
    for key in _WRAPPERS:
        content = _plain_keys(content).get(key, content) if isinstance(content, Mapping) else content
    if isinstance(content, Mapping):
        content = _listed(content, source)
    if not isinstance(content, list) or not 0 < len(content) <= MAX_TOOLS:
        raise InputError(
            f"{source}: should list from 1 to {MAX_TOOLS:,} tools, each with a name and a description"
        )
    tools: dict[str, Tool] = {}
    faults = []
    for number, entry in enumerate(content, start=1):
        where = f"{source}, tool {number}"
        try:
            tool = _tool(entry, where, checked)
        except InputError as error:
            faults.append(str(error))
        except (RecursionError, TypeError):
            faults.append(f"{where}: its schema is malformed, or nested too deep")
        else:
            if tools.setdefault(tool.name, tool) != tool:
                raise InputError(f"{source}: two different tools are called '{tool.name}'")
    if not tools:
        raise InputError(faults[0])
    for fault in faults:
        warnings.warn(f"{fault}; this tool is left out", stacklevel=2)
    return tools


def _listed(content: Mapping[Any, Any], source: str) -> list[Any]:
    """Return the entries of a mapping of tools by name. Any other mapping, such as an error, is refused."""
    keys = _plain_keys(content).keys()
    if "mcpservers" in keys:
        raise InputError(f"{source}: lists MCP servers, and not tools; give it to --mcp, or to mcp_tools")
    if isinstance(_plain_keys(content).get("name"), str) and keys & _SCHEMAS:
        return [content]
    # A single word is more likely a setting than a description, unless it stands among described tools.
    fewest_words = 1 if any(isinstance(each, Mapping) for each in content.values()) else 2
    entries = []
    for name, each in content.items():
        (key,) = _plain_keys({name: each})
        if isinstance(each, Mapping):
            is_tool = key not in ("error", "errors", "fault") and bool(_plain_keys(each).keys() & _TOOL_KEYS)
        else:
            is_tool = key not in _REPLY_KEYS and isinstance(each, str) and len(each.split()) >= fewest_words
        if not is_tool:
            kind = "an error reply" if keys & {"error", "errors", "fault"} else f"a mapping with '{name}'"
            raise InputError(f"{source}: is {kind}, and not a list of tools; {_FORMS}")
        entries.append({"name": name, **(each if isinstance(each, Mapping) else {"description": each})})
    return entries


def _effect(own: Mapping[str, Any], name: str, where: str) -> Effect | None:
    """Read a tool's effect from its annotations, or else from a description that contradicts its name."""
    annotations = own.get("annotations")
    marks = {**own, **(_plain_keys(annotations) if isinstance(annotations, Mapping) else {})}
    given = validate(_Marks, {key: marks[key] for key in _MARKS if marks.get(key) is not None}, where).root
    read_marks = [given[key] for key in _READING_MARKS if key in given]
    write_marks = [given[key] for key in _WRITING_MARKS if key in given]
    # A tool that is not destructive may still add things.
    denied = any(given.get(key) is False for key in ("writes", "mutates", "mutating", "sideeffects"))
    marked_writing = any(write_marks) or not all(read_marks)
    if not marked_writing and (read_marks or denied):
        return "read_only"
    if any(given.get(key) for key in _IDEMPOTENT_MARKS):
        return "idempotent"
    belied = description_belies_name(name, str(own.get("description") or ""))
    return "writes" if marked_writing or belied else None


def _tool(entry: Any, where: str, checked: bool) -> Tool:
    if isinstance(entry, Tool):
        return entry
    entry = function_entry(entry.__name__, entry) if inspect.isroutine(entry) else entry
    entry = entry.model_dump(by_alias=True) if isinstance(entry, BaseModel) else entry
    own = _plain_keys(entry) if isinstance(entry, Mapping) else {"name": entry}
    own = _plain_keys(own["function"]) if isinstance(own.get("function"), Mapping) else own
    built_in = str(own.get("type")).startswith(_BUILT_IN)
    name = own.get("name", own["type"] if built_in else None)
    if not isinstance(name, str | int) or not str(name).strip():
        raise InputError(f"{where}: has no name")
    others = sorted(own.keys() - _TOOL_KEYS - {"name", "type", "title", "strict"})
    undescribed = bool(others) and not own.keys() & _TOOL_KEYS
    crowded = len(others) > _MOST_OTHER_KEYS and not own.keys() & _SCHEMAS
    if not isinstance(entry, Mapping | str) or (not built_in and (undescribed or crowded)):
        having = f" (it has {', '.join(others[:3])})" if others else ""
        raise InputError(f"{where}: does not describe a tool{having}; {_FORMS}")
    inputs, outputs = (
        next((own[key] for key in keys if own.get(key) is not None), None) for keys in (_INPUTS, _OUTPUTS)
    )
    where = f"{where} ({name})"
    ports, parameters, schema = (None, (), None) if inputs is None else _side(inputs, where, is_result=False)
    if schema and checked:
        check_schema(schema, where)
    output_ports, results, _ = _side(outputs or [], where, is_result=True)
    return Tool(
        str(name).strip(),
        str(own.get("description") or ""),
        ports,
        output_ports,
        effect=_effect(own, str(name), where),
        parameters=parameters,
        results=results,
        schema=schema,
        **dict(validate(_Traits, {key: own[key] for key in own.keys() & _Traits.model_fields}, where)),
    )


def _side(
    given: Any, where: str, *, is_result: bool
) -> tuple[tuple[Port, ...], tuple[Field, ...], Schema | None]:
    """Read a tool's inputs or its outputs, as ports, as fields and, if they were given as one, as a
    schema."""
    if not _is_schema(given, is_result):
        ports, properties = _plain_ports(given, where)
        whole = standardised(
            {"properties": properties, "required": [each.name for each in ports if each.required]}
        )
        return ports, SchemaReader(whole, where).fields(whole, into_lists=is_result) if ports else (), None
    schema = standardised(given)
    reader = SchemaReader(schema, where)
    top = reader.merged(schema)
    inner = {name: reader.merged(each) for name, each in top["properties"].items()}
    ports = tuple(
        Port(
            name,
            type_of(own) or str(own.get("format", "")),
            str(own.get("description", "")),
            name in top["required"],
        )
        for name, own in inner.items()
    )
    fields = reader.fields(schema, into_lists=is_result)
    return (
        ports,
        tuple(each for each in fields if each.path or each.type not in ("object", "null", "")),
        schema,
    )


def _is_schema(given: Any, is_result: bool) -> bool:
    if not isinstance(given, Mapping):
        return False
    if isinstance(given.get("properties"), Mapping) or given.keys() & {
        "$ref",
        "$schema",
        "allOf",
        "anyOf",
        "oneOf",
    }:
        return True
    # A lone `type: string` among inputs is an input that is called "type".
    kinds: Any = given.get("type") if isinstance(given.get("type"), list) else [given.get("type")]
    is_bare = is_result and given.keys() <= {
        "type",
        "items",
        "title",
        "description",
        "$defs",
        "format",
        "enum",
    }
    return "object" in kinds or "dict" in kinds or (is_bare and "type" in given)


def _plain_ports(given: Any, where: str) -> tuple[tuple[Port, ...], dict[str, Any]]:
    """Read a list or a mapping of ports, which are required unless they say otherwise or have a default."""
    given = [given] if isinstance(given, str) else given
    if isinstance(given, list):
        given = {
            str(each.get("name") if isinstance(each, Mapping) else each): each
            if isinstance(each, Mapping)
            else {}
            for each in given
        }
    if not isinstance(given, Mapping):
        raise InputError(f"{where}: its inputs and outputs should be JSON Schemas, lists or mappings")
    properties = {
        str(name): each if isinstance(each, Mapping) else {"type": each} for name, each in given.items()
    }
    ports = tuple(
        Port(
            name,
            str(own.get("type") or ""),
            str(own.get("description") or ""),
            bool(own.get("required", "default" not in own)),
        )
        for name, own in properties.items()
    )
    return ports, properties


def _plain_keys(section: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(key).lower().replace("_", "").replace("-", "").strip(): value for key, value in section.items()
    }
