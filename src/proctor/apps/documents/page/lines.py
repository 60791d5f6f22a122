"""Words are grouped into lines, and a line is split into phrases wherever a gap is wider than a space."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, pairwise
from statistics import median

from proctor.apps.documents.page.content import Box, Word, bounds

BULLETS = "•◦▪▫■□●○‣\u2043∙·►▸➢➤✓✔❖◆♦*–—−-"
MARKER = re.compile(rf"[{BULLETS}]|\(?(?:\d{{1,3}}|[a-zA-Z]|[ivx]{{1,5}}|[IVX]{{1,5}})[.)]|\[\d{{1,3}}\]")
"""This matches what starts an item of a list."""
_CURRENCIES = ("$", "€", "£", "¥", "₹")
_VALUE = re.compile(
    r"[-–−+(<>≤≥~±]* ?(?:[A-Z]{0,3}[$€£¥₹]|[A-Z]{3} )? ?[-–−+(]?[.,]?\d[\d.,:'\u2019/ ±–-]*"
    r"(?:[eE][-+−]?\d+)? ?(?:%|[$€£¥₹]|CR|DR|Cr|Dr|EUR|USD|GBP|CHF|[kKMBx×SH])?"
    r"[)*†‡⁰¹²³⁴-⁹ -]*(?:\([\d.,%]+\))?"
)


@dataclass(frozen=True, slots=True)
class Span(Box):
    """A span is words that follow each other along a line. It is a phrase, or the whole line."""

    words: tuple[Word, ...]
    text: str
    size: float

    @property
    def bold(self) -> bool:
        return sum(len(word.text) * (1 if word.bold else -4) for word in self.words) > 0


def span_of(words: Sequence[Word]) -> Span:
    if len(words) == 1:
        (word,) = words
        return Span(word.left, word.top, word.right, word.bottom, (word,), word.text, word.size)
    box = bounds(words)
    text = " ".join(word.text for word in _in_reading_order(words))
    sizes = sorted(size for word in words for size in [word.size] * min(8, max(1, len(word.text))))
    return Span(box.left, box.top, box.right, box.bottom, tuple(words), text, sizes[len(sizes) // 2])


def lines_of(words: Iterable[Word]) -> list[Span]:
    """Return the lines from top to bottom. A raised or lowered word belongs to the line beside it."""
    groups: list[list[Word]] = []
    anchor: Word | None = None
    for word in sorted(words, key=lambda word: word.y):
        if anchor is None or word.y - anchor.y > _reach(word.size, anchor.size):
            groups.append([])
            anchor = word
        elif anchor.size < 0.85 * word.size < 1.5 * anchor.size:
            anchor = word
        groups[-1].append(word)
    return [span_of(sorted(group, key=lambda word: word.left)) for group in groups]


def _reach(*sizes: float) -> float:
    """Return how far apart in height two words of these sizes can be on one line."""
    is_script = 1.25 < max(sizes) / min(sizes) < 2
    return 0.55 * max(sizes) if is_script else min(0.42 * max(sizes), 0.7 * min(sizes))


def phrases_of(line: Span) -> list[Span]:
    """Split a line at its wide gaps. A bullet or a currency sign stays with what follows it."""
    words = line.words
    gaps = [then.left - first.right for first, then in pairwise(words)]
    spaces = [
        gap
        for gap, (first, then) in zip(gaps, pairwise(words), strict=True)
        if gap < 1.3 * line.size and first.text[-1:].isalpha() and then.text[:1].islower()
    ]
    # Justified text stretches all the spaces of a line alike.
    stretched = 1.5 * median(spaces) if len(spaces) > 1 else 0.0
    groups = [[words[0]]]
    for gap, (first, then) in zip(gaps, pairwise(words), strict=True):
        size = max(first.size, then.size)
        if first.monospaced and then.monospaced:
            widest = 1.05 * size
        elif is_value(first.text) and is_value(then.text):
            widest = max(0.5 * size, stretched)
        else:
            widest = max(0.72 * size, stretched)
        is_prefix = len(groups[-1]) == 1 and (
            (first.text in _CURRENCIES and is_value(then.text))
            or (first.text in BULLETS and gap < 3 * size and then.text[:1].isalpha())
        )
        if gap > widest and not is_prefix:
            groups.append([])
        groups[-1].append(then)
    return [line] if len(groups) == 1 else [span_of(group) for group in groups]


@lru_cache(4096)
def is_value(text: str) -> bool:
    """Say whether a text is a number, an amount or a date in figures."""
    return len(text) < 40 and bool(_VALUE.fullmatch(text))


def continues(text: str) -> bool:
    """Say whether a text starts as the middle of a sentence would: in lower case, or in a script with
    none."""
    return text[:1].isalpha() and not text[0].isupper()


def is_right_to_left(words: Iterable[Word]) -> bool:
    return sum(_direction(word) for word in words) < 0


def _direction(word: Word) -> int:
    if word.text.isascii():
        return int(not is_value(word.text))
    return -1 if any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in word.text) else 1


def _in_reading_order(words: Sequence[Word]) -> Sequence[Word]:
    if all(word.text.isascii() for word in words):
        return words
    runs = [
        list(run)[:: -1 if backwards else 1]
        for backwards, run in groupby(words, lambda word: _direction(word) < 0)
    ]
    return [word for run in runs[:: -1 if is_right_to_left(words) else 1] for word in run]
