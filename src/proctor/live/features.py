"""Contexts: what is logged of one, and what a bandit reads from that."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from proctor.core.errors import InputError

BUCKETS, MAX_BYTES = 2**18, 2**20
_HASHED, _LONGEST_TEXT, _LINEAR_UP_TO = "#hashed", 8000, 10.0


@dataclass(frozen=True)
class Features:
    """`names` are those of the `numbers`. `terms` are the hashed words and word pairs of any text."""

    names: tuple[str, ...]
    numbers: NDArray[np.float64]
    categories: list[str]
    terms: list[int]


def logged(value: Any, what: str) -> str:
    """As JSON. Arrays become lists."""
    try:
        text = str(value) if type(value) is int else _ENCODER.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the {what} should hold numbers, text, lists and dicts: {error}") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"the {what} takes {len(text):,} bytes, and the limit is {MAX_BYTES:,}")
    return text


@lru_cache(16)
def parsed(text: str) -> Any:
    """What was logged, not to be changed. A reward often follows its decision closely, and finds it here."""
    return json.loads(text)


def hashed(text: str) -> dict[str, list[int]]:
    """What stands for a text in a context, so that a bandit can read it and the log does not hold it."""
    return {_HASHED: _terms(text)}


def features_of(context: Any) -> Features:
    """Of a context as it was logged. None and NaN are gaps. Up to two words are a category, and more are
    text."""
    if isinstance(context, list) and set(map(type, context)) <= {int, float}:
        return Features(_positions(len(context)), _tamed(context), [], [])
    numbers, categories, terms = {}, [], list[int]()
    for name, value in _leaves("", context):
        if isinstance(value, bool) or (isinstance(value, str) and len(value.split(maxsplit=2)) < 3):
            categories.append(f"{name}={value}"[:200])
        elif isinstance(value, str | Mapping):
            salt = crc32(name.encode(errors="replace"))
            own = _terms(value) if isinstance(value, str) else value[_HASHED]
            terms.extend((term + salt) % BUCKETS for term in own)
        elif value is not None and value == value:
            numbers[name] = value
    return Features(tuple(numbers), _tamed(list(numbers.values())), categories, terms)


def bucket(term: str) -> int:
    return crc32(term.encode(errors="replace")) % BUCKETS


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Text in a list is a set of tags, whose order does not matter."""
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


def _tamed(numbers: Sequence[float]) -> NDArray[np.float64]:
    """Logarithmic beyond ±10, so that a price or a timestamp does not swamp the rest. NaN becomes 0."""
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


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=_plain)
