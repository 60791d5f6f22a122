"""This module copies tools' results, and converts them to JSON and back without pickle."""

import base64
import datetime
import gc
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, is_dataclass
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from uuid import UUID

import numpy as np
from pydantic import BaseModel

_TYPE = "$type"
_CONTAINERS = (dict, list, tuple, set, frozenset, deque, bytearray)
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
# A datetime is also a date, so it comes first.
_SCALARS: Mapping[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda span: [span.days, span.seconds, span.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "path": (Path, str, Path),
    "bytes": (bytes, lambda content: base64.b64encode(content).decode(), base64.b64decode),
}


@dataclass(frozen=True)
class Unstored:
    """This stands for a result, or a part of one, of a type that a journal cannot keep."""

    type_name: str


def encoded(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return list(map(encoded, value))
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and key != _TYPE for key in value):
            return {key: encoded(item) for key, item in value.items()}
        return {_TYPE: "dict", "value": [list(map(encoded, pair)) for pair in value.items()]}
    for name, collection in _COLLECTIONS.items():
        if isinstance(value, collection):
            return {_TYPE: name, "value": list(map(encoded, value))}
    for name, (kind, encode, _) in _SCALARS.items():
        if isinstance(value, kind):
            return {_TYPE: name, "value": encode(value)}
    return {
        _TYPE: "unstored",
        "value": value.type_name if isinstance(value, Unstored) else type(value).__name__,
    }


def decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(decoded, value))
    if not isinstance(value, dict):
        return value
    if _TYPE not in value:
        return {key: decoded(item) for key, item in value.items()}
    name = value[_TYPE]
    content = decoded(value["value"])
    if name in _SCALARS:
        return _SCALARS[name][2](content)
    makers: dict[str, Callable[[Any], Any]] = {**_COLLECTIONS, "dict": dict, "unstored": Unstored}
    return makers[name](content)


def unstored_in(value: Any) -> Unstored | None:
    """Return the first part of a restored result that the journal could not keep, if there is one."""
    return next((part for part in _parts(value) if isinstance(part, Unstored)), None)


def copied(value: Any) -> Any:
    """Return a deep copy of the data in a value, so that one task cannot change what another receives.

    Any other object, such as a connection or a client, is shared, because a copy would not be the same thing.
    """
    shared = {id(part): part for part in _parts(value) if not _is_data(part)}
    return deepcopy(value, shared)


def _is_data(value: Any) -> bool:
    is_table = isinstance(value, np.ndarray) or hasattr(type(value), "to_numpy")
    return is_table or _has_parts(value)


def _has_parts(value: Any) -> bool:
    return isinstance(value, (*_CONTAINERS, BaseModel, SimpleNamespace)) or is_dataclass(type(value))


def _parts(value: Any) -> Iterator[Any]:
    """Yield a value, and everything inside its containers and records."""
    pending = [value]
    seen = set()
    while pending:
        part = pending.pop()
        if id(part) in seen:
            continue
        seen.add(id(part))
        yield part
        if _has_parts(part):
            pending += gc.get_referents(part)
