"""The text of synthetic pages is real words in no meaningful order."""

from functools import cache
from pathlib import Path

import numpy as np

_SYMBOLS = "x y n k f(x) X V = = + − ∈ ⊆ ∩ ⇒ → ≤ ∑ ∂ ∞ α λ π ∅ 0 1 2 (a, b) |z| {0} i=1 U: R² dx [0,1] ∀ε"
_MISREADINGS = {"e": "c", "l": "1", "i": "l", "o": "0", "m": "rn", "a": "&", "s": "5", "t": "f", "n": "ii"}
_SMUDGES = "~^;',.|"


@cache
def vocabularies() -> dict[str, list[str]]:
    """Return each language's words, the commonest first."""
    rows = map(str.split, Path(__file__).with_name("words.txt").read_text("utf-8").splitlines())
    return {language: words for language, *words in rows}


def prose(rng: np.random.Generator, count: int, language: str, formulas: float = 0.0) -> list[str]:
    """Return `count` words in sentences. `formulas` is the share of them that are mathematical symbols."""
    known = vocabularies()[language]
    weights = 1 / (np.arange(len(known)) + 12)
    words: list[str] = []
    while len(words) < count:
        if rng.random() < formulas:
            words += rng.choice(_SYMBOLS.split(), rng.integers(5, 18)).tolist()
            continue
        sentence = rng.choice(known, rng.integers(5, 18), p=weights / weights.sum()).tolist()
        if rng.random() < 0.3:
            sentence[rng.integers(len(sentence))] = number(rng)
        if rng.random() < 0.5:
            sentence[rng.integers(len(sentence) - 1)] += ","
        sentence[0], sentence[-1] = sentence[0].capitalize(), f"{sentence[-1]}."
        words += [word.upper() for word in sentence] if rng.random() < 0.05 else sentence
    return words[:count]


def number(rng: np.random.Generator) -> str:
    value = int(rng.integers(1, 10 ** rng.integers(2, 6)))
    return str(rng.choice([str(value), f"{value:,}", f"{value / 100:.2f}", f"{value % 100}%", f"AB-{value}"]))


def misread(rng: np.random.Generator, text: str, rate: float) -> str:
    """Return the text as a poor OCR engine would give it, with this share of letters at risk."""
    return "".join(
        _MISREADINGS.get(letter, _SMUDGES[rng.integers(len(_SMUDGES))]) if rng.random() < rate else letter
        for letter in text
    )
