"""This module reads a JSON Schema as the flat list of the values that it describes."""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from proctor import InputError

Schema = Mapping[str, Any]
ITEM = "[]"
"""In the path of a result's field, this stands for an item of a list."""
MAX_FIELDS = 300
_MOST_MERGED = 50
_DEEPEST = 12
_TYPES = {name: name for name in ("object", "array", "string", "number", "integer", "boolean", "null")}
_TYPES |= {"dict": "object", "list": "array", "tuple": "array", "str": "string", "int": "integer"}
_TYPES |= {"float": "number", "double": "number", "bool": "boolean"}
_UNQUOTED = frozenset(
    {"minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength", "multipleOf", "uniqueItems"}
    | {"exclusiveMinimum", "exclusiveMaximum", "additionalProperties", "nullable", "required"}
    | {"deprecated", "readOnly", "writeOnly"}
)
"""Real documents put the numbers and the booleans of these keywords in quotes."""
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf", "not")


@dataclass(frozen=True)
class Field:
    """A field is one value in a tool's arguments or in its result, however deep it is nested.

    `type` is the JSON type of the value or, if `is_list`, of its items. It is empty if any type will do.
    `default` is JSON text, and `owner` is the title of the object that holds the field.
    """

    path: tuple[str, ...]
    type: str = ""
    description: str = ""
    required: bool = False
    is_list: bool = False
    choices: tuple[str | int | float, ...] = ()
    format: str = ""
    default: str | None = None
    owner: str = ""

    @property
    def name(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def key(self) -> str:
        return ".".join(self.path)


def standardised(schema: Any) -> Any:
    """Rewrite the dialects that tools use, such as Python's type names and OpenAPI 3.0, as JSON Schema."""
    if isinstance(schema, list):
        return list(map(standardised, schema))
    if not isinstance(schema, Mapping):
        return schema
    own = {key: value for key, value in schema.items() if value is not None or key in ("const", "default")}
    for key in _UNQUOTED.intersection(own):
        if isinstance(own[key], str) and re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", own[key]):
            own[key] = json.loads(own[key])
    for key in _BY_NAME:
        if isinstance(own.get(key), Mapping):
            own[key] = {str(name): standardised(each) for name, each in own[key].items()}
    own |= {key: standardised(own[key]) for key in _NESTED if key in own}
    if isinstance(own.get("items"), list):
        own["prefixItems"] = own.pop("items")
    if "type" in own:
        given = own.pop("type")
        types = [_TYPES.get(str(each).lower()) for each in (given if isinstance(given, list) else [given])]
        if all(types):
            own["type"] = list(dict.fromkeys(types + ["null"] * (own.get("nullable") is True)))
        elif isinstance(given, str):
            own.setdefault("format", given)
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(own.get(exclusive), bool) and own.pop(exclusive) and bound in own:
            own[exclusive] = own.pop(bound)
    if isinstance(own.get("required"), bool):
        del own["required"]
    return own


def check_schema(schema: Schema, where: str) -> None:
    try:
        validator: Any = validator_for(schema, Draft202012Validator)
        # A server's patterns are ECMAScript's, and Python need not be able to compile them all.
        validator.check_schema(schema, format_checker=None)
    except SchemaError as error:
        place = ".".join(map(str, error.absolute_path))
        raise InputError(f"{where}: its schema is not valid at '{place}': {error.message[:100]}") from None


class SchemaReader:
    """This reads the schemas within one document. A `$ref` is followed inside it, and is never fetched."""

    def __init__(self, document: Schema, where: str) -> None:
        self.where = where
        self._resolver = Registry().with_resource("", DRAFT202012.create_resource(document)).resolver()

    def target(self, reference: str) -> Any:
        try:
            return self._resolver.lookup(reference).contents
        except (Unresolvable, ValueError, TypeError, AttributeError):
            raise InputError(f"{self.where}: the $ref {reference!r:.100} leads nowhere in it") from None

    def merged(self, schema: Any) -> dict[str, Any]:
        """Return one schema that holds what this one says through `$ref`, `allOf`, `anyOf` and `oneOf`."""
        found: dict[str, Any] = {"properties": {}, "required": [], "enum": []}
        pending = deque([(schema, True)])
        for _ in range(_MOST_MERGED):
            if not pending:
                break
            part, is_certain = pending.popleft()
            if not isinstance(part, Mapping):
                continue
            if isinstance(reference := part.get("$ref"), str):
                pending.append((self.target(reference), is_certain))
                found.setdefault("$ref", reference)
            options = [
                each for each in (*part.get("anyOf", ()), *part.get("oneOf", ())) if not _is_null(each)
            ]
            pending += [(each, is_certain) for each in part.get("allOf", ())]
            pending += [(each, is_certain and len(options) == 1) for each in options]
            found = dict(part) | found
            found["properties"] = dict(part.get("properties") or {}) | found["properties"]
            found["enum"] += [part["const"]] if "const" in part else part.get("enum", [])
            if is_certain and isinstance(part.get("required"), list):
                found["required"] += part["required"]
        return found

    def fields(self, schema: Any, *, into_lists: bool = False) -> tuple[Field, ...]:
        """List a schema's fields, the shallowest first. A definition is not entered again from within."""
        found: list[Field] = []
        pending = deque([(schema, Field((), required=True), frozenset[str]())])
        for _ in range(20 * MAX_FIELDS):
            if not pending or len(found) == MAX_FIELDS:
                break
            part, place, entered = pending.popleft()
            own = self.merged(part)
            if own.get("$ref") in entered or len(place.path) > _DEEPEST:
                continue
            entered |= {own["$ref"]} if "$ref" in own else set()
            is_list = type_of(own) == "array"
            item = self.merged(own.get("items")) if is_list else own
            if is_list and into_lists and item["properties"]:
                pending.append((own["items"], Field((*place.path, ITEM)), entered))
            elif own["properties"]:
                pending += [(each, inner, entered) for each, inner in _properties(own, place)]
            elif place.path or into_lists:
                found.append(_described(place, own, item, is_list))
        return tuple(found)


def type_of(schema: Schema) -> str:
    given = schema.get("type") or ()
    names = [each for each in ([given] if isinstance(given, str) else given) if each != "null"]
    return str(names[0]) if names else "object" if schema.get("properties") else ""


def _is_null(schema: Any) -> bool:
    return isinstance(schema, Mapping) and schema.get("type") in ("null", ["null"])


def _properties(schema: Schema, place: Field) -> Iterator[tuple[Any, Field]]:
    owner = str(schema.get("$ref", "")).rpartition("/")[2]
    for name, each in schema["properties"].items():
        required = place.required and name in schema["required"]
        yield each, Field((*place.path, str(name)), required=required, owner=owner)


def _described(place: Field, own: Schema, item: Schema, is_list: bool) -> Field:
    description = " ".join(str(own.get("description") or item.get("description") or "").split())
    return Field(
        place.path,
        _TYPES.get(type_of(item), ""),
        description,
        place.required,
        is_list,
        tuple(each for each in item["enum"] or own["enum"] if type(each) in (str, int, float)),
        str(item.get("format", "")).lower(),
        json.dumps(own["default"], default=str) if "default" in own else None,
        place.owner,
    )
