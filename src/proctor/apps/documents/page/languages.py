"""A text's language is guessed from its commonest words, which survive OCR in the wrong language."""

import re
from collections import Counter

_COMMON = {
    "eng": ("English", "the of and to is that for with this are from be it which you was by"),
    "deu": (
        "German",
        "der die und das den von zu mit sich des auf ist im dem nicht ein eine sie wir bei wird",
    ),
    "fra": ("French", "le les des et du une est pour qui dans par pas au sur nous vous sont avec la de en"),
    "spa": ("Spanish", "el los las del que por con una para su al es como y se la de en"),
    "ita": ("Italian", "il di che della per non sono gli dei nel alla una con del delle la e"),
    "por": ("Portuguese", "os do da dos das em uma para com que ao pelo pela foi seu de e"),
    "nld": ("Dutch", "het een van dat op te voor met zijn niet aan ook wordt bij de en"),
    "pol": ("Polish", "w na z nie jest jak po za od przez przy dla czy oraz sie"),
    "swe": ("Swedish", "och att det som av med till har inte om ett kan ska"),
    "ces": ("Czech", "je se na ve pro jako nebo jsou byl podle ze od"),
    "tur": ("Turkish", "ve bir bu ile olarak daha olan gibi kadar veya"),
}
_WORDS = {code: frozenset(words.split()) for code, (_, words) in _COMMON.items()}
_WORD = re.compile(r"[^\W\d_]+")


def language_of(text: str) -> str | None:
    """Return Tesseract's code for the text's language, or None if the text does not tell."""
    counts = Counter(_WORD.findall(text[:20_000].lower()))
    # A word counts only a few times, so that a table's repeated abbreviation decides nothing.
    scores = {code: sum(min(4, counts[word]) for word in words) for code, words in _WORDS.items()}
    best = max(scores, key=scores.__getitem__)
    is_varied = len(_WORDS[best] & counts.keys()) >= 3
    return best if is_varied and (best == "eng" or scores[best] > 1.5 * scores["eng"]) else None


def wrong_language(text: str, languages: str) -> str | None:
    """Return a warning if a text that OCR read in these languages looks like another."""
    found = language_of(text)
    if found is None or found in languages or (found == "eng" and "+" not in languages):
        return None
    name = _COMMON[found][0]
    return f"the text looks {name}, and OCR read it as '{languages}'; give --language {found}"
