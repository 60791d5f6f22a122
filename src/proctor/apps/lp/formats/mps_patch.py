"""This module writes edits into the text of a free or fixed MPS file, and leaves the rest alone."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from proctor.apps.lp.formats.mps_writer import bound_cards, card, marker
from proctor.apps.lp.formats.source_text import exact, newline_of
from proctor.apps.lp.model.model import Model

_SECTIONS = ("ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS", "INDICATORS", "ENDATA")
_OTHER_SECTIONS = {
    "LAZYCONS": "ROWS",
    "USERCUTS": "ROWS",
    **dict.fromkeys(("SOS", "QUADOBJ", "QMATRIX", "QSECTION"), ""),
}
_FIELDS = ((1, 3), (4, 12), (14, 22), (24, 36), (39, 47), (49, 61))
_FIXED = re.compile(r" .. .{8}  .{8}  (?=.{0,11}\d)(?:[ \d.eE+-]{12}   .{8}  )?[ \d.eE+-]{1,12}\s*")


@dataclass
class _Card:
    """A card is a line of MPS data. `first` is its column or set, and `pairs` maps names to numbers' text."""

    text: str
    kind: str
    first: str
    pairs: dict[str, str]
    is_reshaped: bool = False
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    def set(self, name: str, value: float) -> None:
        """Replace a number, keeping the line's layout if the new one fits."""
        new = exact(value)
        is_last = name == list(self.pairs)[-1]
        words_after = 0 if is_last else 1 + len(list(self.pairs)[-1].split())
        start, end = list(re.finditer(r"\S+", self.text))[-1 - words_after].span()
        self.pairs[name] = new
        if _FIXED.fullmatch(self.text):
            left, right = _FIELDS[3 if start < 36 else 5]
            self.is_reshaped |= len(new) > 12 and not is_last
            new = (new if is_last else new.ljust(12)) if start == left else new.rjust(12)
            start = left
            end = right
        self.text = self.text[:start] + new + self.text[end:]

    def remove(self, name: str) -> None:
        del self.pairs[name]
        self.is_reshaped = True

    def lines(self) -> list[str]:
        rebuilt = [card(self.kind, self.first, name, number) for name, number in self.pairs.items()]
        return [*self.before, *(rebuilt if self.is_reshaped else [self.text]), *self.after]


def patched_mps(text: str, model: Model, edited: Model) -> str:
    changed = model.changed_lines(edited)
    file = _MpsFile(text, model, edited, changed)
    for line in changed:
        (file.edit_row if line < model.rows else file.edit_column)(line)
    return newline_of(text).join(file.lines())


class _MpsFile:
    """This holds the file's lines. Only those that name a changed row or column are parsed."""

    def __init__(self, text: str, model: Model, edited: Model, changed: list[int]) -> None:
        self.model = model
        self.edited = edited
        self._lines: list[str | _Card] = list(re.split(r"\r\n|\r|\n", text))
        self._cards: dict[tuple[str, str], list[_Card]] = defaultdict(list)
        """Cards are keyed by section and row. In BOUNDS, and under "OF", they are keyed by column."""
        self._added: dict[str, list[str]] = defaultdict(list)
        self._ends: dict[str, int] = {}
        self._sets: dict[str, str] = {}
        self._objective = ""
        self._unmarked: set[str] = set()
        self._is_spaced = any(" " in name for name in model.names)
        rows = {model.names[line] for line in changed if line < model.rows}
        touched = {model.rows + each for line in changed for each in model.terms(line) | edited.terms(line)}
        columns = {model.names[line] for line in touched.union(changed) if line >= model.rows}
        self._sort(rows, columns)

    def edit_row(self, line: int) -> None:
        name = self.model.names[line]
        lower, upper = self.edited.limits(line)
        if math.isinf(lower) and math.isinf(upper):
            self._drop(name)
            return
        for column, (_, new) in self.model.changed_terms(self.edited, line).items():
            own = self._cards["OF", self.model.names[self.model.rows + column]]
            if holder := next((each for each in own if name in each.pairs), None):
                holder.set(name, new)
            else:
                own[-1].after.insert(0, card("", own[-1].first, name, exact(new)))
        if (lower, upper) == (self.model.lower[line], self.model.upper[line]):
            return
        (declared,) = self._cards["ROWS", name]
        kind = "E" if lower == upper else declared.kind
        if math.isinf(lower) or math.isinf(upper):
            kind = "G" if math.isinf(upper) else "L"
        width = float(f"{upper - lower:.15g}") if math.isfinite(upper - lower) and lower != upper else None
        declared.text = declared.text.replace(declared.kind, kind, 1)
        self._state("RHS", name, upper if kind == "L" else lower)
        self._state("RANGES", name, width)

    def edit_column(self, line: int) -> None:
        name = self.model.names[line]
        column = line - self.model.rows
        model = self.model
        edited = self.edited
        cards = self._cards["BOUNDS", name]
        integer = bool(edited.integer[column])
        lower, upper = edited.limits(line)
        moved = {"UP": upper} if lower == model.lower[line] else {}
        if upper == model.upper[line]:
            moved = {"LO": lower}
        if integer == model.integer[column] and math.isfinite(lower + upper) and upper >= 0:
            for each in cards:
                if each.kind in moved and {other.kind for other in cards} <= {"LO", "UP", "MI", "PL"}:
                    each.set(name, moved[each.kind])
                    return
        if integer == (name in self._unmarked):
            own = self._cards["OF", name]
            ends = ("INTORG", "INTEND") if integer else ("INTEND", "INTORG")
            own[0].before.append(marker(ends[0]))
            own[-1].after.append(marker(ends[1]))
        for each in cards:
            each.remove(name)
        fresh = bound_cards(
            self._sets.get("BOUNDS", "BOUND"),
            name,
            lower,
            upper,
            integer=integer,
            semi=any(each.kind in ("SC", "SI") for each in cards),
        )
        (cards[0].after if cards else self._added["BOUNDS"]).extend(fresh)

    def lines(self) -> Iterator[str]:
        additions: dict[int, list[str]] = defaultdict(list)
        place = 0
        for section in _SECTIONS:
            place = self._ends.get(section, place)
            if added := self._added[section]:
                additions[place] += added if section in self._ends else [section, *added]
        for index, line in enumerate(self._lines):
            yield from [line] if isinstance(line, str) else line.lines()
            yield from additions.get(index, ())

    def _drop(self, name: str) -> None:
        for section in ("ROWS", "COLUMNS", "RHS", "RANGES", "INDICATORS"):
            for each in self._cards[section, name]:
                each.remove(name)
                # A column exists only through its entries.
                if section == "COLUMNS" and not any(other.pairs for other in self._cards["OF", each.first]):
                    each.pairs[self._objective] = "0"

    def _state(self, section: str, name: str, value: float | None) -> None:
        for each in self._cards[section, name]:
            if value is None:
                each.remove(name)
            elif float(each.pairs[name].upper().replace("D", "E")) != value:
                each.set(name, value)
        if value and not self._cards[section, name]:
            self._added[section].append(card("", self._sets.get(section, section), name, exact(value)))

    def _sort(self, rows: set[str], columns: set[str]) -> None:
        section = ""
        is_marked = False
        for index, line in enumerate(self._lines):
            assert isinstance(line, str)
            words = line.split()
            if not words or line.startswith("*"):
                continue
            if len(words) == 1 and words[0].upper() in _SECTIONS:
                section = words[0].upper()
            elif not line[0].isspace() and words[0].upper() in _OTHER_SECTIONS:
                section = _OTHER_SECTIONS[words[0].upper()]
            elif "'MARKER'" in words:
                is_marked = "'INTORG'" in words
            elif section in _SECTIONS[:-1]:
                found = self._card(section, line, words)
                self._sets.setdefault(section, found.first)
                if section == "ROWS" and found.kind == "N":
                    self._objective = self._objective or next(iter(found.pairs))
                keys = [
                    (section, name)
                    for name in found.pairs
                    if name in (columns if section == "BOUNDS" else rows)
                ]
                if section == "COLUMNS" and found.first in columns:
                    keys.append(("OF", found.first))
                    self._unmarked.update([] if is_marked else [found.first])
                for key in keys:
                    self._lines[index] = found
                    self._cards[key].append(found)
            self._ends[section] = index

    def _card(self, section: str, line: str, words: list[str]) -> _Card:
        if self._is_spaced:
            kind, first, *rest = (line[start:end].strip() for start, end in _FIELDS)
            rest = [first, ""] if section == "ROWS" else rest if rest[2] else rest[:2]
        elif section in ("ROWS", "INDICATORS"):
            kind = words[0]
            first = ""
            rest = [words[1], ""]
        elif section == "BOUNDS":
            # The set's name is optional, and so is the number of a bound that needs none.
            has_number = words[0] not in ("FR", "MI", "PL", "BV") or len(words) == 4
            kind, *named = words if has_number else [*words, ""]
            first = "".join(named[:-2])
            rest = named[-2:]
        else:
            kind = ""
            first = words[0] * (len(words) % 2)
            rest = words[len(words) % 2 :]
        return _Card(line, kind, first, dict(zip(rest[::2], rest[1::2], strict=True)))
