"""This module parses the LP format, and records where each piece is in the text.

HiGHS's reader rejects ranges and bracketed names, drops a constant on the left, and keeps no positions.
"""

import re
from collections.abc import Container
from typing import NamedTuple, NoReturn

from proctor.apps.lp.formats.source_text import Unreadable, unsupported

Span = tuple[int, int]

_SECTIONS = {
    "minimise": r"minimi[sz]e|minimum|min",
    "maximise": r"maximi[sz]e|maximum|max",
    "rows": r"subject[ \t]+to|such[ \t]+that|s\.t\.|st\.?|lazy[ \t]+constraints|user[ \t]+cuts",
    "bounds": r"bounds?",
    "other": r"general[ \t]+constraints?|gencons|pwl(?:obj)?|scenario",
    "general": r"generals?|gen|integers?|int",
    "binary": r"binary|binaries|bin",
    "semi": r"semi-continuous|semis?",
    "sos": r"sos[12]?",
    "end": r"end",
}
_ANY_SECTION = "|".join(f"(?P<{name}>{words})" for name, words in _SECTIONS.items())
_KEYWORD = re.compile(rf"\s*(?:{_ANY_SECTION})(?::(?=[ \t]*\n))?(?!\S)", re.IGNORECASE)
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PLAIN = r"[^\s+\-*^:<>=\[\]]"
_BRACKETS = r"\[[^\[\]\n*^]*\]|\([^()\s]*\)"
_NAME = rf"(?![\d.]){_PLAIN}(?:{_BRACKETS}|{_PLAIN})*"
_INFINITY = rf"(?i:inf(?:inity)?)(?!{_PLAIN}|\[)"
# Gurobi puts spaces between all tokens, and so lets a name hold anything else.
_SPACED_NAME = r"(?![-+<>=\[]|\S+:(?!\S))\S+"
_LABEL = re.compile(r"\s*((?>\[[^\[\]\n]*\]|\([^()\s]*\)|[^\s:])+|\S+(?=:\s))[ \t]*:(?![^\s:]*:\s)")
_RELATION = re.compile(r"\s*(<=|=<|>=|=>|==?|<|>)")
_FREE = re.compile(r"\s*(free)(?!\S)", re.IGNORECASE)
_WORD = re.compile(r"\s*(\S+)")
_LINE_END = re.compile(r"[ \t]*(?:\n|$)")
_SIGNS = r"\s*(?P<signs>(?:[-+](?!>)\s*)*)"
_LIMIT = re.compile(rf"{_SIGNS}(?P<number>{_NUMBER}|{_INFINITY})")
_TERM = re.compile(
    rf"{_SIGNS}(?P<number>{_NUMBER}|{_INFINITY})?(?:(?(number)\s*(?:\*\s*)?)(?P<name>{_NAME}))?"
)
_SPACED_TERM = re.compile(
    rf"{_SIGNS}(?P<number>(?:{_NUMBER}|{_INFINITY})(?!\S))?(?:\s*(?P<name>{_SPACED_NAME}))?"
)
_CONDITION = re.compile(r"\s*(\S+?)\s*=\s*([01])\s*->")
_OPENING = re.compile(rf"{_SIGNS}\[")
_CLOSING = re.compile(r"\s*\](?:\s*/\s*(2))?")
_PRODUCT = re.compile(
    rf"{_SIGNS}(?P<number>{_NUMBER})?\s*\*?\s*(?P<first>{_NAME})\s*(?:\^\s*2|\*\s*(?P<second>{_NAME}))"
)
_SET = re.compile(r"\s*(?:(\S+?)\s*:)?\s*S([12])\s*::", re.IGNORECASE)
_MEMBER = re.compile(rf"\s*(\S+?)\s*:\s*([-+]?{_NUMBER})(?!\S)")
_MIRRORED = {"<": ">", ">": "<", "=": "="}


class Term(NamedTuple):
    """A term's sign and number run from `start` to `middle`. Its name follows, unless it is a constant."""

    value: float
    name: str | None
    start: int
    middle: int
    end: int


class Limit(NamedTuple):
    """A limit says that the expression is `<`, `>` or `=` the value, on whichever side that is written."""

    relation: str
    value: float
    symbol: Span
    number: Span


class Statement(NamedTuple):
    label: str | None
    terms: list[Term]
    limits: list[Limit]
    start: int
    end: int
    condition: tuple[str, int] | None = None
    """An indicator constraint holds only when this binary variable has this value."""


class Scanner:
    """The scanner reads a copy of the text with comments blanked, so every character keeps its position."""

    def __init__(self, text: str, columns: Container[str]) -> None:
        self._term = _SPACED_TERM if "LP format - for model browsing" in text[:1000] else _TERM
        text = text.replace("\r\n", " \n").replace("\r", "\n").replace("\ufeff", " ")
        self.text = re.sub(r"\\[^\n]*", lambda comment: " " * len(comment[0]), text)
        self.place = 0
        self._has_indicators = "->" in self.text
        self._columns = columns

    def section(self) -> str | None:
        """Read a section's keyword if one comes next, and return the section's name."""
        if match := self._keyword(self.place):
            self.place = match.end()
        return match.lastgroup if match else None

    def label(self) -> str | None:
        if match := _LABEL.match(self.text, self.place):
            self.place = match.end()
        return match[1] if match else None

    def word(self) -> tuple[str, Span]:
        if not (match := _WORD.match(self.text, self.place)):
            self.fail("'end'")
        self.place = match.end()
        return match[1], match.span(1)

    def expression(self, *, may_be_quadratic: bool = False) -> list[Term]:
        terms: list[Term] = []
        while True:
            if may_be_quadratic and _OPENING.match(self.text, self.place):
                return terms
            match = self._term.match(self.text, self.place)
            assert match is not None
            signs, number, name = match.group("signs", "number", "name")
            if terms and not signs:
                return terms
            if name and not (signs and self._shares_a_line(match)) and self._keyword(match.start("name")):
                name = None
            if not (number or name):
                if signs:
                    self.place = match.end("signs")
                    self.fail("a number or a name")
                return terms
            self.place = match.end("name" if name else "number")
            middle = match.start("name") if name else self.place
            terms.append(Term(_value(signs, number), name, match.start("signs"), middle, self.place))

    def products(self) -> list[tuple[str, str, float]] | None:
        """Read a quadratic part such as `[ 4 x ^2 + 2 x * y ] / 2`, if one comes next."""
        if not (opening := _OPENING.match(self.text, self.place)):
            return None
        self.place = opening.end()
        found = []
        while not (closing := _CLOSING.match(self.text, self.place)):
            match = _PRODUCT.match(self.text, self.place) or self.fail("a square or a product")
            self.place = match.end()
            found.append(
                (match["first"], match["second"] or match["first"], _value(match["signs"], match["number"]))
            )
        self.place = closing.end()
        if not closing[1]:
            raise Unreadable(
                "needs '/ 2' after the objective's quadratic part, as solvers differ without it", self.line()
            )
        return [(first, second, value * _value(opening["signs"], "0.5")) for first, second, value in found]

    def ordered_set(self) -> tuple[str | None, int, list[str]]:
        """Read `name: S1 :: x:1 y:2`, and return its name, its order and its variables by weight."""
        head = _SET.match(self.text, self.place) or self.fail("an SOS such as s1: S1 :: x:1 y:2")
        self.place = head.end()
        weights = {}
        while not _SET.match(self.text, self.place) and (member := _MEMBER.match(self.text, self.place)):
            weights[member[1]] = float(member[2])
            self.place = member.end()
        return head[1], int(head[2]), sorted(weights, key=weights.__getitem__)

    def statement(self, *, bound: bool = False) -> Statement:
        """Read `x + y <= 7`, `7 >= x + y` or `2 <= x + y <= 7`. A bound may also be `x free`."""
        first = _WORD.match(self.text, self.place)
        label = self.label()
        if indicator := self._has_indicators and _CONDITION.match(self.text, self.place):
            self.place = indicator.end()
        limits = []
        terms = self.expression()
        if bound and (free := _FREE.match(self.text, self.place)):
            self.place = free.end()
            return Statement(label, terms, [], first.start(1) if first else 0, self.place)
        relation, symbol = self._relation() or self.fail("<=, >= or =")
        if len(terms) == 1 and terms[0].name is None and not self._ends_in_a_number():
            limits.append(Limit(_MIRRORED[relation], terms[0].value, symbol, (terms[0].start, terms[0].end)))
            terms = self.expression() or self.fail("a number or a name")
            if second := self._relation():
                limits.append(self._limit(*second))
        else:
            limits.append(self._limit(relation, symbol))
        if len(limits) == 2 and {limit.relation for limit in limits} != {"<", ">"}:
            raise Unreadable("a range needs a lower and an upper limit, as in 2 <= x + y <= 7", self.line())
        begins = _LABEL.match(self.text, self.place) or self._keyword(self.place)
        if not (begins or _LINE_END.match(self.text, self.place) or (bound and self.text[self.place] == " ")):
            self.fail("the end of the line; only a number may stand on the right")
        condition = (indicator[1], int(indicator[2])) if indicator else None
        return Statement(label, terms, limits, first.start(1) if first else 0, self.place, condition)

    def line(self, place: int | None = None) -> int:
        return self.text.count("\n", 0, self.place if place is None else place) + 1

    def fail(self, wanted: str) -> NoReturn:
        found = _WORD.match(self.text, self.place)
        word, line = (found[1], self.line(found.start(1))) if found else ("", None)
        if word.startswith(("[", "^")) or re.match(
            r"\s*\*\s*[^\d\s]", self.text[self.place : self.place + 80]
        ):
            raise unsupported("quadratic terms outside the objective's brackets", line)
        if word.startswith(("->", "<->")):
            raise unsupported("an implication that is not of the form b = 1 -> row", line)
        raise Unreadable(f"expected {wanted}, and found {repr(word[:40]) if word else 'nothing'}", line)

    def _keyword(self, place: int) -> re.Match[str] | None:
        """Match a keyword, unless indentation or an operator shows it to be a column such as `bin`."""
        if not (match := _KEYWORD.match(self.text, place)):
            return None
        start, end = match.span(str(match.lastgroup))
        rest = self.text[end : end + 40].lstrip(" \t")
        is_column = self.text[start:end] in self._columns and self.text[start - 1] != "\n"
        is_operand = rest.startswith(("<", ">", "=")) or (
            rest.startswith(("+", "-")) and match.lastgroup not in ("minimise", "maximise", "rows")
        )
        return None if is_column or is_operand else match

    def _shares_a_line(self, term: re.Match[str]) -> bool:
        return "\n" not in self.text[term.start("signs") : term.start("name")]

    def _relation(self) -> tuple[str, Span] | None:
        if not (match := _RELATION.match(self.text, self.place)):
            return None
        self.place = match.end()
        return match[1].strip("=") or "=", match.span(1)

    def _limit(self, relation: str, symbol: Span) -> Limit:
        if not (match := _LIMIT.match(self.text, self.place)):
            self.fail("a number; move the variables to the left")
        self.place = match.end()
        return Limit(
            relation, _value(match["signs"], match["number"]), symbol, (match.start("signs"), self.place)
        )

    def _ends_in_a_number(self) -> bool:
        match = _LIMIT.match(self.text, self.place)
        return bool(match and _LINE_END.match(self.text, match.end()))


def _value(signs: str, number: str | None) -> float:
    size = float(number or 1)
    return -size if signs.count("-") % 2 else size
