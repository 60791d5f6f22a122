"""Logging a context as JSON, and turning that into a bandit's features."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from proctor.core.errors import InputError

BUCKETS = 2**18
MAX_BYTES = 2**20
_HASHED = "#hashed"
_LONGEST_TEXT = 8000
_LINEAR_UP_TO = 10.0
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


@dataclass(frozen=True)
class Features:
    """A context's numbers with their `names`, its categories, and the hashed words and word pairs of its
    text.
    """

    names: tuple[str, ...]
    numbers: NDArray[np.float64]
    categories: list[str]
    terms: list[int]


def logged(value: Any, what: str) -> str:
    """Return a value as JSON. Arrays become lists, and in a context dates and the like become text."""
    encoder = _CONTEXT_ENCODER if what == "context" else _ENCODER
    try:
        text = str(value) if type(value) is int else encoder.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the {what} should hold numbers, text, lists and dicts: {error}") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"the {what} takes {len(text):,} bytes, and the limit is {MAX_BYTES:,}")
    return text


@lru_cache(16)
def parsed(text: str) -> Any:
    """Parse logged JSON, through a cache, as a reward often follows its decision closely. Do not change the
    result.
    """
    return json.loads(text)


def hashed(text: str) -> dict[str, list[int]]:
    """Return a stand-in for a text in a context, so that a bandit can read it and the log does not hold
    it."""
    return {_HASHED: _terms(text)}


def features_of(context: Any) -> Features:
    """Return the features of a logged context. None and NaN are gaps, and up to two words are a category."""
    if isinstance(context, list) and set(map(type, context)) <= {int, float}:
        return Features(_positions(len(context)), _compressed(context), [], [])
    numbers: dict[str, float] = {}
    categories = []
    terms: list[int] = []
    for name, value in _leaves("", context):
        if isinstance(value, str) and (moment := _moment(value)):
            categories.append(f"{name}.weekday={moment.weekday()}")
            numbers |= _hour_on_circle(name, moment)
        elif isinstance(value, str) and _UUID.fullmatch(value):
            # There are too many identifiers for each to have one of the few columns.
            terms.append(bucket(f"{name}={value.lower()}"))
        elif isinstance(value, bool) or (isinstance(value, str) and len(value.split(maxsplit=2)) < 3):
            categories.append(f"{name}={value}"[:200])
        elif isinstance(value, str | Mapping):
            salt = crc32(name.encode(errors="replace"))
            own = _terms(value) if isinstance(value, str) else value[_HASHED]
            terms.extend((term + salt) % BUCKETS for term in own)
        elif value is not None and value == value:
            numbers[name] = value
    return Features(tuple(numbers), _compressed(list(numbers.values())), categories, terms)


def bucket(term: str) -> int:
    return crc32(term.encode(errors="replace")) % BUCKETS


def _moment(text: str) -> datetime | None:
    if _DATE.match(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    return None


def _hour_on_circle(name: str, moment: datetime) -> dict[str, float]:
    angle = 2 * math.pi * (moment.hour + moment.minute / 60) / 24
    return {f"{name}.hour.sin": math.sin(angle), f"{name}.hour.cos": math.cos(angle)}


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a context's values with their dotted names. Text in a list is a set of tags, in no order."""
    if isinstance(value, Mapping) and _HASHED not in value:
        for key, child in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, child)
    elif isinstance(value, list):
        for at, child in enumerate(value):
            yield from _leaves(name if isinstance(child, str) else f"{name}.{at}".removeprefix("."), child)
    else:
        yield name, value


def _terms(text: str) -> list[int]:
    # A long text's question is as often at its end as at its start.
    kept = (
        text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT // 2]} {text[-_LONGEST_TEXT // 2 :]}"
    )
    words = re.findall(r"\w+", kept.lower())
    return sorted({*map(bucket, words), *(bucket(f"{first} {then}") for first, then in pairwise(words))})


def _compressed(numbers: Sequence[float]) -> NDArray[np.float64]:
    """Compress numbers logarithmically beyond ±10, so that a price does not swamp the rest. NaN becomes 0."""
    if max(map(abs, numbers), default=0) <= _LINEAR_UP_TO and not math.isnan(sum(numbers)):
        return np.array(numbers, float)
    values = np.array([min(1e30, max(-1e30, each)) if each == each else 0 for each in numbers], float)
    excess = np.maximum(np.abs(values) / _LINEAR_UP_TO, 1)
    return np.asarray(values / excess * (1 + np.log(excess)))


@lru_cache(16)
def _positions(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it has a {type(value).__name__}")


def _plain_context(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal | Fraction):
        return float(value)
    if isinstance(value, np.ndarray | np.generic | set | frozenset | Mapping):
        return _plain(value)
    if is_dataclass(value) or isinstance(value, BaseModel):
        return vars(value) if hasattr(value, "__dict__") else to_jsonable_python(value)
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return value.tolist() if hasattr(value, "tolist") else to_jsonable_python(value)


_CONTEXT_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain_context)
_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain)
