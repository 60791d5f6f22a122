"""Logging a context as JSON, and turning that into a bandit's features."""

import json
import math
import re
import unicodedata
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
# Thai, Lao, Tibetan, Burmese, Khmer, kana, Chinese and Hangul, in which spaces do not mark off words.
_UNSPACED = (
    r"\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
)
# Python's \w leaves out the vowel signs and accents of Indic scripts, Arabic and Hebrew.
_MARKS = r"\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"[{_UNSPACED}\U0001f300-\U0001faff]|(?:[^\W{_UNSPACED}]|[{_MARKS}])+")
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
_LONGEST_UNSPACED_CATEGORY = 6


@dataclass(frozen=True)
class Features:
    """A context's numbers with their `names`, its categories, and the hashed words and word pairs of its
    text.
    """

    names: tuple[str, ...]
    numbers: NDArray[np.float64]
    categories: list[str]
    terms: list[int]
    constant: float = 1.0
    """The smaller this is, the less an outcome is taken to say of all contexts alike."""


def logged(value: Any, what: str) -> str:
    """Return a value as JSON. Arrays become lists, and in a context dates and the like become text."""
    encoder = _CONTEXT_ENCODER if what in ("context", "candidate") else _ENCODER
    try:
        text = str(value) if type(value) is int else encoder.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"the {what} should hold numbers, text, lists and dicts: {error}") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"the {what} takes {len(text):,} bytes, and the limit is {MAX_BYTES:,}")
    return text


def as_json(value: Any) -> str:
    """Return JSON of any size for a value that may hold arrays."""
    return _ENCODER.encode(value)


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


def features_of(context: Any, *, word_pairs: bool = True) -> Features:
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
            if isinstance(value, str) and not value.isascii() and _UNSPACED_LETTER.search(value):
                terms += _salted(name, _terms(value, word_pairs))
        elif isinstance(value, str | Mapping):
            terms += _salted(name, _terms(value, word_pairs) if isinstance(value, str) else value[_HASHED])
        elif value is not None and value == value:
            numbers[name] = value
    return Features(tuple(numbers), _compressed(list(numbers.values())), categories, terms)


def words_of(text: str) -> list[str]:
    """Split a text into words in small letters. In a script without spaces, each character is one."""
    if text.isascii():
        return re.findall(r"\w+", text.lower())
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def is_sentence(category: str) -> bool:
    """Say whether a category is more likely a text that has no spaces."""
    return len(_UNSPACED_LETTER.findall(category.partition("=")[2])) > _LONGEST_UNSPACED_CATEGORY


@lru_cache(64)
def split_embeddings(names: tuple[str, ...], longest: int) -> tuple[list[int], list[list[int]]]:
    """Return the places of the ordinary numbers, and those of each list of more than `longest` numbers."""
    fields: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        field, _, last = name.rpartition(".")
        fields.setdefault(f"{field}." if last.isdecimal() else name, []).append(at)
    ordinary = sorted(at for places in fields.values() if len(places) <= longest for at in places)
    return ordinary, [places for places in fields.values() if len(places) > longest]


def bucket(term: str) -> int:
    return crc32(term.encode(errors="replace")) % BUCKETS


def _salted(name: str, terms: Sequence[int]) -> list[int]:
    salt = crc32(name.encode(errors="replace"))
    return [(term + salt) % BUCKETS for term in terms]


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
    if isinstance(value, dict) and _HASHED not in value:
        for key, child in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, child)
    elif isinstance(value, list):
        for at, child in enumerate(value):
            yield from _leaves(name if isinstance(child, str) else f"{name}.{at}".removeprefix("."), child)
    else:
        yield name, value


def _terms(text: str, word_pairs: bool = True) -> list[int]:
    # A long text's question is as often at its end as at its start.
    kept = (
        text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT // 2]} {text[-_LONGEST_TEXT // 2 :]}"
    )
    words = words_of(kept)
    # Where each character stands for a word, it is the pairs that are words.
    if word_pairs or _UNSPACED_LETTER.search(kept):
        words += [f"{first} {then}" for first, then in pairwise(words)]
    return sorted(set(map(bucket, words)))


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
