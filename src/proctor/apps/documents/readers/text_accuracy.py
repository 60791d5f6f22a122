"""A strategy's text is normalised here, and scored against the true text."""

import re
import unicodedata
from collections import Counter
from difflib import SequenceMatcher

from proctor.apps.documents.page.hyphens import Hyphens

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spell out ligatures, compose accents, and put U+FFFD for the unprintable."""
    return unicodedata.normalize("NFC", _UNPRINTABLE.sub("\ufffd", text.translate(_LIGATURES)))


def normalise(text: str) -> str:
    """Make a text printable, normalise its line ends, and join the words that they break."""
    text = "\n".join(line.rstrip() for line in printable(text).splitlines())
    return re.sub(r"\n{3,}", "\n\n", Hyphens(text).rejoin(text)).strip("\n")


def accuracy(text: str, truth: str) -> float:
    """Return twice the words that match in order, over the words of both. Case and punctuation count."""
    return SequenceMatcher(None, truth.split(), text.split(), autojunk=False).ratio()


def accuracy_in_any_order(text: str, truth: str) -> float:
    """Return twice the words that both have, over the words of both. Nobody has labelled a real page's
    order."""
    found = Counter(text.split())
    known = Counter(truth.split())
    return 2 * (found & known).total() / (found.total() + known.total()) if found or known else 1.0
