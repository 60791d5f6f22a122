"""This module reads the operations of an OpenAPI 3 or Swagger 2 document as tools."""

import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from proctor import InputError
from proctor.apps.planning.tools.json_schema import SchemaReader, standardised, type_of
from proctor.extend.plans import effect_of_name

BODY = "body"
"""This argument is the whole of a request's body, where the body is not an object with named fields."""
_METHODS = ("get", "put", "post", "delete", "patch", "head")
_FORM = "application/x-www-form-urlencoded"
_SET_BY_THE_CLIENT = ("accept", "content-type", "authorization")
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "ssv": " ", "tsv": "\t", "pipes": "|"}


@dataclass(frozen=True)
class Location:
    """This says where an argument goes: `path`, `query`, `header`, `cookie`, `field` or `body`.

    A list is joined with `delimiter` or, if that is None, is sent as the parameter repeated.
    """

    part: str
    name: str
    delimiter: str | None = None
    is_deep: bool = False
    """An object in the query is sent as `name[key]=value`, and not as `key=value`."""


@dataclass(frozen=True)
class Operation:
    """`entry` lists the operation as MCP would. Each item of `security` names schemes that suffice
    together."""

    entry: Mapping[str, Any]
    method: str
    path: str
    server: str
    locations: Mapping[str, Location]
    is_form: bool
    security: tuple[tuple[str, ...], ...]


def is_openapi(content: Any) -> bool:
    return isinstance(content, Mapping) and bool(content.keys() & {"openapi", "swagger"})


def operations(document: Mapping[str, Any], source: str) -> Iterator[Operation]:
    """Yield each operation of a document. One that cannot be read is named in a warning, and left out."""
    if not isinstance(paths := document.get("paths"), Mapping) or not paths:
        raise InputError(f"{source}: is an OpenAPI document with no paths")
    reader = SchemaReader(document, source)
    for path, item in paths.items():
        for method in (each for each in _METHODS if isinstance(item, Mapping) and each in item):
            try:
                yield _operation(document, reader, str(path), method)
            except (InputError, AttributeError, KeyError, TypeError) as error:
                cause = error if isinstance(error, InputError) else f"it is malformed ({error!r:.80})"
                warnings.warn(f"{source}: {method.upper()} {path} is left out: {cause}", stacklevel=2)


def _operation(document: Mapping[str, Any], reader: SchemaReader, path: str, method: str) -> Operation:
    item = document["paths"][path]
    own = item[method]
    name = str(own.get("operationId") or "_".join([method, *re.findall(r"[^\W_]+", path)]))
    properties: dict[str, Any] = {}
    locations: dict[str, Location] = {}
    required = []

    def add(location: Location, schema: Any, is_required: bool) -> None:
        key = location.name if location.name not in locations else f"{location.name}_in_{location.part}"
        properties[key] = schema
        locations[key] = location
        required.extend([key] * is_required)

    given = [_followed(reader, each) for each in (*item.get("parameters", ()), *own.get("parameters", ()))]
    parameters = {(each["in"], each["name"]): each for each in given}
    body = _followed(reader, own.get("requestBody", {}))
    media, content = _content(body)
    for (part, key), each in parameters.items():
        if part == "body":
            body = content = each
        elif part != "header" or key.lower() not in _SET_BY_THE_CLIENT:
            swagger = {
                word: each[word] for word in ("type", "format", "enum", "items", "default") if word in each
            }
            schema = dict(each.get("schema", swagger))
            schema |= {"description": each["description"]} if each.get("description") else {}
            location = Location(
                "field" if part == "formData" else part,
                key,
                _delimiter(document, each),
                each.get("style") == "deepObject",
            )
            add(location, schema, part == "path" or _is_true(each.get("required")))
    if content:
        whole = reader.merged(content.get("schema", {}))
        for key, each in whole["properties"].items():
            # Some APIs take one value in either the query or the body.
            if ("query", key) not in parameters and not reader.merged(each).get("readOnly"):
                add(Location("field", key), each, key in whole["required"])
        if not whole["properties"]:
            add(Location("body", BODY), content.get("schema", {}), _is_true(body.get("required")))
    elif _is_true(body.get("required")):
        raise InputError("its body is neither JSON nor a form")
    sentences = [" ".join(str(own.get(key) or "").split()).rstrip(".") for key in ("summary", "description")]
    inputs = {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    entry = {
        "name": name,
        "description": ". ".join(dict.fromkeys(filter(None, sentences))),
        "inputSchema": _self_contained(reader, inputs),
        "outputSchema": _self_contained(reader, _result_schema(reader, own)),
        "read_only": method in ("get", "head") and effect_of_name(name) != "writes",
    }
    return Operation(
        entry,
        method.upper(),
        path,
        _server(document, own.get("servers") or item.get("servers") or document.get("servers")),
        locations,
        media == _FORM or any(part == "formData" for part, _ in parameters),
        tuple(map(tuple, own.get("security", document.get("security", ())))),
    )


def _followed(reader: SchemaReader, part: Any) -> Any:
    for _ in range(10):
        if "$ref" not in part:
            return part
        part = reader.target(part["$ref"])
    raise InputError("a $ref leads back to itself")


def _is_true(value: Any) -> bool:
    return value in (True, "true")


def _content(message: Mapping[str, Any]) -> tuple[str, Any]:
    """Return the media type and the description of a message's JSON or, failing that, of its form."""
    offered = message.get("content") or {}
    media = next((each for each in offered if "json" in each or each == "*/*"), _FORM)
    return (media, offered[media]) if media in offered else ("", None)


def _delimiter(document: Mapping[str, Any], parameter: Mapping[str, Any]) -> str | None:
    if "swagger" in document:
        style = parameter.get("collectionFormat", "csv")
        return None if style == "multi" else _DELIMITERS.get(style, ",")
    style = parameter.get("style", "form")
    repeats = parameter["in"] == "query" and _is_true(parameter.get("explode", style == "form"))
    return None if repeats else _DELIMITERS.get(style, ",")


def _result_schema(reader: SchemaReader, operation: Mapping[str, Any]) -> Any:
    for status, given in operation.get("responses", {}).items():
        if str(status).startswith("2"):
            response = _followed(reader, given)
            schema = (_content(response)[1] or response).get("schema")
            if schema and type_of(reader.merged(schema)):
                return schema
    return {}


def _server(document: Mapping[str, Any], servers: Any) -> str:
    if servers:
        variables = servers[0].get("variables", {})
        return re.sub(r"\{(\w+)\}", lambda match: str(variables[match[1]]["default"]), servers[0]["url"])
    schemes = document.get("schemes") or ["https"]
    host = (
        f"{'https' if 'https' in schemes else schemes[0]}://{document['host']}" if "host" in document else ""
    )
    return f"{host}{document.get('basePath', '')}"


def _self_contained(reader: SchemaReader, schema: Any) -> dict[str, Any]:
    """Copy a schema with the definitions that it refers to, so that it can be used without the document."""
    names: dict[str, str] = {}
    pending: list[str] = []

    def copied(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(copied, part))
        if not isinstance(part, Mapping):
            return part
        own = {key: copied(each) for key, each in part.items() if not str(key).startswith("x-")}
        if isinstance(reference := part.get("$ref"), str):
            if reference not in names:
                name = re.sub(r"\W", "_", reference.rpartition("/")[2])
                names[reference] = f"{name}_{len(names)}" if name in names.values() else name
                pending.append(reference)
            own["$ref"] = f"#/$defs/{names[reference]}"
        if isinstance(part.get("properties"), Mapping):
            own["properties"] = {key: copied(each) for key, each in part["properties"].items()}
        return own

    found = copied(schema)
    definitions = {names[reference]: copied(reader.target(reference)) for reference in pending}
    return dict(standardised(found | {"$defs": definitions} if definitions else found))
