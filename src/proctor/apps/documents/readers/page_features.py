"""The policy sees only these cheap features of a page and of a text. Neither needs the true text."""

import math
import re
import unicodedata
from collections import Counter
from typing import NamedTuple

_SAMPLE = 6000
# Rough frequencies in the languages of western Europe, commonest first: 14% for e, falling by a step each.
_LETTERS = "eantirsoldhucmgpfbwvykzjxq"
_USUAL = {letter: math.log(26 * 0.135 * 0.865**place) for place, letter in enumerate(_LETTERS)}
_LATIN = re.compile(r"[!-\u024f\ufffd]*[A-Za-z][!-\u024f\ufffd]*")
_PARTS = re.compile(r"[-'/]")
_NO_VOWEL = re.compile(r"[b-df-hj-np-tv-xz]{4,}", re.IGNORECASE)
_ENDS = ".,;:!?\"'()[]«»"


class PageFeatures(NamedTuple):
    """A page's features each lie between 0 and 1. Ink counts only where no embedded text accounts for it."""

    characters: float = 0.0
    hidden: float = 0.0
    """This share of the text is invisible, as an earlier OCR's is."""
    pictures: float = 0.0
    turned: float = 0.0
    interleaved: float = 0.0
    """This measures long lines that are drawn side by side."""
    cells: float = 0.0
    backwards: float = 0.0
    """This measures jumps up the page within a column."""
    ink: float = 0.0
    lettering: float = 0.0
    """This much of the ink has the texture of print."""
    unread: float = 0.0
    """This share of the page's print is only ink, with no embedded text."""
    rows: float = 0.0
    """This measures how sharply the ink falls into level rows."""
    shade: float = 0.0


class Findings(NamedTuple):
    """These say how a page's embedded text falls short of what it shows. They limit what a policy may
    keep."""

    is_scan: bool = False
    unread_letters: int = 0
    """This many letters are in pictures or outlines, or in fonts that do not say what they are."""
    has_layer: bool = False
    """This is true if the text is an invisible layer over a picture of the page."""
    agreement: float | None = None
    """OCR confirmed this share of a sample of the layer's words."""
    is_xfa: bool = False
    """This is true of a form that only Adobe's viewer fills in, and for which the page is a placeholder."""


class Inspection(NamedTuple):
    features: PageFeatures = PageFeatures()
    findings: Findings = Findings()
    size: tuple[float, float] = (0.0, 0.0)


class TextFeatures(NamedTuple):
    """These describe a text in any script, and are 0 for none. Most are shares of it that look misread."""

    length: float = 0.0
    unprintable: float = 0.0
    symbols: float = 0.0
    accents: float = 0.0
    odd_words: float = 0.0
    odd_letters: float = 0.0
    fragments: float = 0.0
    confidence: float = 0.0


def scaled(count: float, most: float) -> float:
    return min(1.0, math.log1p(count) / math.log1p(most))


def text_features(text: str, confidence: float | None = None) -> TextFeatures:
    words = text[:_SAMPLE].split()
    counts = Counter("".join(words))
    if not (total := counts.total()):
        return TextFeatures()
    classes: Counter[str] = Counter()
    for character, count in counts.items():
        classes[_class_of(character)] += count
    latin = [word.strip(_ENDS) for word in words if _LATIN.fullmatch(word)]
    letters = [(_USUAL[each.lower()], count) for each, count in counts.items() if each.lower() in _USUAL]
    usual = sum(score * count for score, count in letters) / (20 + total)
    return TextFeatures(
        length=scaled(total, 2000),
        unprintable=classes["unprintable"] / total,
        symbols=classes["symbol"] / total,
        accents=classes["accent"] / total,
        odd_words=sum(map(_is_odd, latin)) / (2 + len(words)),
        odd_letters=min(1.0, max(0.0, -2 * usual)),
        fragments=sum(len(word) == 1 for word in words) / (2 + len(words)),
        confidence=confidence or 0.0,
    )


def _class_of(character: str) -> str:
    category = unicodedata.category(character)
    if character == "\ufffd" or category in ("Cc", "Co", "Cn"):
        return "unprintable"
    if "\xa1" <= character <= "\xff":
        return "accent"
    return "symbol" if character.isascii() and category[0] in "PS" else "other"


def _is_odd(word: str) -> bool:
    """Say whether a word mixes letters with digits or marks, has misplaced capitals, or has no vowel."""
    return any(
        not (part.isdigit() or (part.isalpha() and (part.isupper() or part[1:].islower())))
        or bool(_NO_VOWEL.fullmatch(part))
        for part in _PARTS.split(word)
        if len(part) > 1
    )
