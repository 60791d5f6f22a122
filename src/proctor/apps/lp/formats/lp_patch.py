"""This module writes edits into the text of an LP file, and leaves the rest of the text alone."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

from proctor.apps.lp.formats.lp_reader import LpReader, constant_of, sides_of
from proctor.apps.lp.formats.lp_syntax import Limit, Statement
from proctor.apps.lp.formats.source_text import Splice, exact, newline_of, spliced
from proctor.apps.lp.model.model import Model

_SYMBOLS = {"<": "<=", ">": ">=", "=": "="}
_MIRRORED = {"<": ">=", ">": "<=", "=": "="}
_REST_OF_LINE = re.compile(r"[^\r\n]*")


def patched_lp(reader: LpReader, model: Model, edited: Model) -> str:
    patch = _Patch(reader, model, edited)
    splices = [
        splice
        for line in model.changed_lines(edited)
        for splice in (patch.row(line) if line < edited.rows else patch.column(line))
    ]
    return spliced(reader.text, [*splices, *patch.additions()])


class _Patch:
    def __init__(self, reader: LpReader, model: Model, edited: Model) -> None:
        self.reader = reader
        self.before = model
        self.after = edited
        self.added: dict[str, list[str]] = {"bounds": [], "general": []}

    def row(self, line: int) -> Iterator[Splice]:
        row = self._statement(self.reader.row_starts[line])
        limits = self.after.limits(line)
        if limits == (-math.inf, math.inf):
            yield self._removal(row.start, row.end)
            return
        yield from self._coefficients(row, line)
        if limits == self.before.limits(line):
            return
        lower, upper = (float(f"{limit + constant_of(row.terms):.15g}") for limit in limits)
        if len(row.limits) == 2:
            for limit in row.limits:
                yield from _restated(limit, limit.relation, lower if limit.relation == ">" else upper)
        elif math.isinf(lower) or math.isinf(upper) or lower == upper:
            relation = "=" if lower == upper else "<" if math.isinf(lower) else ">"
            yield from _restated(row.limits[0], relation, upper if relation == "<" else lower)
        elif row.limits[0].number < row.limits[0].symbol:
            yield from _restated(row.limits[0], ">", lower)
            yield Splice(row.end, row.end, f" <= {exact(upper)}")
        else:
            start = row.terms[0].start if row.terms else row.limits[0].symbol[0]
            yield Splice(start, start, f"{exact(lower)} <= {'' if row.terms else '0 '}")
            yield from _restated(row.limits[0], "<", upper)

    def column(self, line: int) -> Iterator[Splice]:
        column = line - self.after.rows
        name = self.before.names[line]
        lower, upper = self.after.limits(line)
        integer = self.after.integer[column]
        types = self.reader.types.get(column, [])
        is_binary = any(section == "binary" for section, _ in types)
        retyped = integer != bool(types) or (is_binary and (lower < 0 or upper > 1))
        if retyped:
            yield from (self._removal(*span) for _, span in types)
            self.added["general"] += [name] if integer else []
        bounds = [self._statement(start, bound=True) for start in self.reader.bound_starts.get(column, ())]
        stated = {sides_of(limit.relation): limit for bound in bounds for limit in bound.limits}
        moved = [
            side
            for side, old in enumerate(self.before.limits(line))
            if old != (lower, upper)[side] or (retyped and is_binary)
        ]
        if len(bounds) == 1 and all((side,) in stated for side in moved):
            for side in moved:
                yield from _restated(stated[side,], stated[side,].relation, (lower, upper)[side])
        elif moved:
            text = (
                f"{name} = {exact(lower)}"
                if lower == upper
                else f"{_number(lower)} <= {name} <= {_number(upper)}"
            )
            yield from (self._removal(bound.start, bound.end) for bound in bounds[1:])
            yield from (Splice(bound.start, bound.end, text) for bound in bounds[:1])
            self.added["bounds"] += [] if bounds else [text]

    def additions(self) -> Iterator[Splice]:
        """New statements go at the end of their section, or into a new one after the section before."""
        ends = self.reader.ends
        newline = newline_of(self.reader.text)
        place = 0
        for section in ("objective", "rows", "bounds", "general"):
            place = ends.get(section, place)
            if statements := self.added.get(section):
                lines = [
                    *([] if section in ends else [section.title()]),
                    *(f" {each}" for each in statements),
                ]
                rest = _REST_OF_LINE.match(self.reader.text, place)
                end = (
                    rest.end() if rest and not self.reader.scanner.text[place : rest.end()].strip() else place
                )
                yield Splice(end, end, "".join(newline + line for line in lines))

    def _coefficients(self, row: Statement, line: int) -> Iterator[Splice]:
        named = [term for term in row.terms if term.name]
        terms_of = defaultdict(list)
        for term in named:
            terms_of[term.name].append(term)
        for column, (_, new) in self.before.changed_terms(self.after, line).items():
            name = self.before.names[self.before.rows + column]
            sign = "-" if new < 0 else "+"
            terms = terms_of[name]
            if not new and len(terms) < len(named) and terms[0] is not row.terms[0]:
                yield from (
                    Splice(term.start - (self.reader.text[term.start - 1] == " "), term.end, "")
                    for term in terms
                )
                continue
            if not terms:
                end = row.terms[-1].end if row.terms else row.limits[0].symbol[0]
                yield Splice(end, end, f" {sign} {exact(abs(new))} {name}{'' if row.terms else ' '}")
                continue
            old = self.reader.text[terms[0].start : terms[0].middle]
            gap = "" if re.match(r"[-+][\d.]", old) else " "
            lead = sign + gap if new < 0 or old.startswith(("+", "-")) else ""
            yield Splice(terms[0].start, terms[0].middle, f"{lead}{exact(abs(new))} ")
            yield from (Splice(term.start, term.end, "") for term in terms[1:])

    def _statement(self, start: int, *, bound: bool = False) -> Statement:
        self.reader.scanner.place = start
        return self.reader.scanner.statement(bound=bound)

    def _removal(self, start: int, end: int) -> Splice:
        """Return a splice that deletes this text, with its lines if nothing else is on them."""
        blanked = self.reader.scanner.text
        text = self.reader.text
        first = blanked.rfind("\n", 0, start) + 1
        last = blanked.find("\n", end) + 1
        is_alone = last and not (text[first:start] + text[end:last]).strip()
        return Splice(first, last, "") if is_alone else Splice(start, end, "")


def _restated(limit: Limit, relation: str, value: float) -> Iterator[Splice]:
    if relation != limit.relation:
        yield Splice(*limit.symbol, (_MIRRORED if limit.number < limit.symbol else _SYMBOLS)[relation])
    if value != limit.value:
        yield Splice(*limit.number, _number(value))


def _number(value: float) -> str:
    return "+inf" if value == math.inf else exact(value)
