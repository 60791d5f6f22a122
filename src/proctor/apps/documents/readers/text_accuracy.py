"""A strategy's text is normalised here, and scored against the true text."""

import re
import unicodedata
from difflib import SequenceMatcher

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_BROKEN_WORD = re.compile(r"(?<=[^\W\d_]{2})-\n(?=[a-zà-ÿ]{2})")


def normalise(text: str) -> str:
    """Normalise line ends, spell out ligatures, join broken words, and put U+FFFD for the unprintable."""
    text = _UNPRINTABLE.sub("\ufffd", text.translate(_LIGATURES))
    text = _BROKEN_WORD.sub("", "\n".join(line.rstrip() for line in text.splitlines()))
    return re.sub(r"\n{3,}", "\n\n", unicodedata.normalize("NFC", text)).strip("\n")


def accuracy(text: str, truth: str) -> float:
    """Return twice the words that match in order, over the words of both. Case and punctuation count."""
    return SequenceMatcher(None, truth.split(), text.split(), autojunk=False).ratio()
