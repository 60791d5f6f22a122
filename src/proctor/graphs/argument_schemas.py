"""This module holds a call's arguments to its tool's JSON Schema."""

import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any

from pydantic_core import to_jsonable_python

_BOOLS = {"true": True, "yes": True, "false": False, "no": False}


def conformed(arguments: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments in the types that the schema asks for, or raise a ValueError that names a fault.

    A plan keeps `10.50` as it was typed, and one tool's id may be a number where another takes text.
    """
    plain = {name: to_jsonable_python(value, fallback=repr) for name, value in arguments.items()}
    fixed = deepcopy(plain)
    if fault := next(_faults(fixed, schema, lambda value: False), None):
        raise ValueError(fault)
    return {
        name: value if repr(fixed[name]) == repr(plain[name]) else fixed[name]
        for name, value in arguments.items()
    }


def schema_faults(
    arguments: Mapping[str, Any], schema: Mapping[str, Any], is_unknown: Callable[[Any], bool]
) -> list[str]:
    """List the faults in a task's arguments before it runs, passing over values that are not known yet."""
    return list(_faults(deepcopy(dict(arguments)), schema, is_unknown, whole=False))


def _faults(
    arguments: dict[str, Any],
    schema: Mapping[str, Any],
    is_unknown: Callable[[Any], bool],
    *,
    whole: bool = True,
) -> Iterator[str]:
    """Convert what can be converted, in place, and then yield what is still wrong."""
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With a registry of its own, the validator fetches no remote $ref.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    try:
        for error in list(validator.iter_errors(arguments)):
            _convert(arguments, error)
        errors = list(validator.iter_errors(arguments))
    except re.error:
        # The schema has a pattern in a dialect that Python lacks, so the tool itself must judge.
        return
    except Unresolvable as lost:
        yield f"the tool's schema has a $ref that leads nowhere: {lost.ref}"
        return
    for error in errors:
        place = ".".join(map(str, error.absolute_path))
        is_inner = error.validator in ("required", "additionalProperties")
        if whole or (place and (is_inner or not is_unknown(error.instance))):
            yield (
                f"the argument '{place}' is not valid: {error.message[:200]}"
                if place
                else error.message[:200]
            )


def _convert(arguments: dict[str, Any], error: Any) -> bool:
    if error.validator != "type" or not error.absolute_path:
        return any(_convert(arguments, inner) for inner in error.context)
    *holders, last = error.absolute_path
    holder: Any = arguments
    for key in holders:
        holder = holder[key]
    types = error.validator_value
    for kind in [types] if isinstance(types, str) else types:
        if (value := _as(kind, error.instance)) is not None:
            holder[last] = value
            return True
    return False


def _as(kind: str, value: Any) -> Any:
    if kind == "string" and type(value) in (int, float):
        return str(value)
    if not isinstance(value, str):
        return None
    if kind == "boolean":
        return _BOOLS.get(value.strip().lower())
    for number in {"integer": (int,), "number": (int, float)}.get(kind, ()):
        try:
            return number(value) if value.strip("+-")[:1].isdigit() else None
        except ValueError:
            continue
    return None
