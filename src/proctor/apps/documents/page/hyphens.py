"""A hyphen at the end of a line either belongs to the word, or only breaks it. This module tells which."""

import re
from collections.abc import Container
from functools import cache

from proctor.apps.documents.page.languages import language_of

_SOFT = "\xad"
_LINE_END = re.compile(r"(?<!\S)(\S{0,200}[^\s-])([-\u2010\xad])\n(?=(\S+))")
_LETTERS = re.compile(r"[^\W\d_]+")
_WORDS = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_ADDRESS = re.compile(r"[@/_\\]|\w\.\w")
_AMOUNT = re.compile(r"\d[.,]\d\d$")
_CONJUNCTIONS = ("and", "or", "und", "oder", "bzw.", "sowie")
_PREFIXES = ("anti", "co", "multi", "neo", "pre", "pseudo", "quasi", "semi", "socio")
_ENDINGS = ("able", "ably", "age", "ally", "ant", "ate", "ers", "est", "ing", "ion", "ions", "ism", "ness")
# The other languages that are recognised write their compounds solid.
_WORD_LISTS = {"eng": "en", "fra": "fr", "por": "pt"}


class Hyphens:
    """This rejoins the words of a page. It goes by how the page spells them elsewhere, and by a word list."""

    def __init__(self, page_text: str) -> None:
        self._seen = set(_WORDS.findall(page_text.lower()))
        self._language = language_of(page_text) or "eng"

    def rejoin(self, text: str) -> str:
        """Put each word that a line's end splits on one line, with its hyphen if that is its own."""
        return _LINE_END.sub(self._joined, text).replace(_SOFT, "")

    def _joined(self, match: re.Match[str]) -> str:
        before, hyphen, after = match.groups()
        if hyphen == _SOFT:
            return before
        if after in _CONJUNCTIONS and before.lower() + after not in self._known():
            return f"{before}{hyphen} "
        if not (after[0].isalnum() and before[-1].isalnum()):
            return match[0]
        # A statement may put an amount's minus sign after it.
        if _AMOUNT.search(before):
            return match[0]
        return before + hyphen * self._is_real(before, after)

    def _is_real(self, before: str, after: str) -> bool:
        if not (before[-1].isalpha() and after[0].isalpha()) or _ADDRESS.search(f"{before} {after}"):
            return True
        first = _LETTERS.findall(before)[-1]
        second = _LETTERS.findall(after)[0]
        if first[-1].isupper() != second[0].isupper() or len(first) == 1:
            return True
        first = first.lower()
        second = second.lower()
        if f"{first}-{second}" in self._seen:
            return True
        known = self._known()
        american = (first + second).replace("our", "or").replace("isa", "iza").replace("ise", "ize")
        if first + second in self._seen or first + second in known or american in known:
            return False
        is_compound = "-" in before or "-" in after.rstrip("-")
        is_word = second in known and second not in _ENDINGS and (len(second) > 2 or second in "up in on off")
        return (is_word or (is_compound and second in known)) and (
            first in known or first in _PREFIXES or before.isupper()
        )

    def _known(self) -> Container[str]:
        return _word_list(_WORD_LISTS[self._language]) if self._language in _WORD_LISTS else ()


@cache
def _word_list(language: str) -> Container[str]:
    from spellchecker import SpellChecker

    return SpellChecker(language=language).word_frequency.dictionary
