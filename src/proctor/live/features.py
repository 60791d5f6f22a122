"""Contexts: what is logged of one, and what a bandit reads from that."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np

from proctor.core.errors import InputError

BUCKETS, MAX_BYTES = 2**18, 2**20
_HASHED, _LONGEST_TEXT, _LINEAR_UP_TO = "#hashed", 8000, 10.0


@dataclass(frozen=True)
class Features:
    """`numbers` and `categories` are by name. `terms` are the hashed words and word pairs of any text."""

    numbers: dict[str, float]
    categories: list[str]
    terms: list[int]


def logged(value: Any, what: str) -> str:
    """As JSON. Arrays become lists."""
    try:
        text = json.dumps(value, separators=(",", ":"), default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the {what} should hold numbers, text, lists and dicts: {error}") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"the {what} takes {len(text):,} bytes, and the limit is {MAX_BYTES:,}")
    return text


def hashed(text: str) -> dict[str, list[int]]:
    """What stands for a text in a context, so that a bandit can read it and the log does not hold it."""
    return {_HASHED: _terms(text)}


def features_of(context: Any) -> Features:
    """Of a context as it was logged. None and NaN are gaps. Up to two words are a category, and more are
    text."""
    if isinstance(context, list) and all(type(each) in (int, float) for each in context):
        return Features({str(at): _tamed(each) for at, each in enumerate(context) if each == each}, [], [])
    found = Features({}, [], [])
    for name, value in _leaves("", context):
        if isinstance(value, bool) or (isinstance(value, str) and len(value.split(maxsplit=2)) < 3):
            found.categories.append(f"{name}={value}"[:200])
        elif isinstance(value, str | Mapping):
            salt = crc32(name.encode(errors="replace"))
            terms = _terms(value) if isinstance(value, str) else value[_HASHED]
            found.terms.extend((term + salt) % BUCKETS for term in terms)
        elif value is not None and value == value:
            found.numbers[name] = _tamed(value)
    return found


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


def _tamed(number: float) -> float:
    """Logarithmic beyond ±10, so that a price or a timestamp does not swamp the rest."""
    if abs(number) <= _LINEAR_UP_TO:
        return number
    return math.copysign(_LINEAR_UP_TO, 1 if number > 0 else -1) * (
        1 + math.log(min(abs(number), 1e30) / _LINEAR_UP_TO)
    )


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it has a {type(value).__name__}")
