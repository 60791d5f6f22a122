"""This module groups rows and columns into the families that one statement of a program would have made.

Names say most of it. Rows that are only numbered are grouped by the columns that they hold, and take their
labels from those columns.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from proctor.apps.lp.model.model import Floats, Indices, Model
from proctor.apps.lp.structure.labels import Spelling, order_of, spellings

_UNNAMED = re.compile(r"(?i)_?(c|r|x|v|e|eq|row|col|var|line|cons?|constr|constraints?)?")
_MOST_BLOCKS = 40
_Group = tuple[str, list[int], int]
"""A group has a name, its lines, and the number of their labels that belong to the name."""


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    lines: Indices
    labels: Indices
    """This holds the number of each member's label at each position. [members, positions]."""
    is_row: bool
    is_named: bool = True

    @cached_property
    def sets(self) -> list[Indices]:
        """These are the distinct labels at each position."""
        return [np.unique(column) for column in self.labels.T]


class Indexing:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._spellings = spellings(model.names)
        self._numbers: dict[str, int] = {}
        self.senses = model.senses()
        self.family_of = np.zeros(len(model.names), np.int64)
        self.place_of = np.zeros(len(model.names), np.int64)
        """This is each line's position among the members of its family."""
        self.families: list[Family] = []
        self._add_columns()
        self._add_rows()
        self.texts = list(self._numbers)
        self.order: Floats = np.array([order_of(text) for text in self.texts])
        """This sorts the labels of an ordered set, and is NaN for other labels."""

    def is_ordered(self, labels: Indices) -> bool:
        return len(labels) > 2 and not np.isnan(self.order[labels]).any()

    def labels_of(self, family: Family, lines: Indices) -> Indices:
        labels: Indices = family.labels[self.place_of[lines]]
        return labels

    def letters(self, family: Family) -> list[str]:
        """Name a family's indices. The longest ordered one is `t`."""
        lengths = [len(labels) * self.is_ordered(labels) for labels in family.sets]
        letters = iter("ijklmn" * len(lengths))
        time = max(range(len(lengths)), key=lambda place: (lengths[place], place), default=0)
        return ["t" if place == time and length else next(letters) for place, length in enumerate(lengths)]

    def _add_columns(self) -> None:
        model = self.model
        rows = model.rows
        integer = model.integer.tolist()
        for name, lines, depth in self._named(
            range(rows, len(model.names)), lambda line: integer[line - rows]
        ):
            if not self._is_unnamed(name, lines, depth) or len(lines) < model.columns / 2:
                self._add(name, lines, self._labels(lines, depth))
                continue
            # A column is known by its domain, and by the kinds of row that hold it with its sign in each.
            marks = 2 ** (2 * (self.senses[model.entry_rows()] + 1) + (model.matrix.data > 0))
            held = np.zeros(len(model.names), np.int64)
            np.bitwise_or.at(held, rows + model.matrix.indices, marks)
            held[rows:] += 2**10 * (model.integer + 2 * (model.cost != 0) + 4 * self.senses[rows:])
            for group in self._blocks(lines, depth, held.item):
                self._add(self._like(group), group, np.zeros((len(group), 0), np.int64), is_named=False)

    def _add_rows(self) -> None:
        model = self.model
        rows = model.entry_rows()
        kinds = self.family_of[model.rows + model.matrix.indices]
        held, signed = np.zeros((2, model.rows), np.int64)
        np.bitwise_or.at(held, rows, 1 << (kinds % 62))
        np.bitwise_or.at(signed, rows, 1 << ((2 * kinds + (model.matrix.data > 0)) % 62))
        has_data = np.bincount(rows, np.abs(model.matrix.data) != 1, model.rows) > 0
        senses = self.senses.tolist()
        signatures = list(zip(held.tolist(), senses, strict=False))
        for name, lines, depth in self._named(range(model.rows), signatures.__getitem__):
            counts = sorted(Counter(signatures[line] for line in lines).values())
            is_list = sum(counts[:-1]) > 2 and self._is_numbered(lines, depth)
            if is_list or self._is_unnamed(name, lines, depth):
                for group in self._blocks(
                    lines, depth, lambda line: (signed[line], senses[line], has_data[line])
                ):
                    labels = self._inherited(group, np.flatnonzero(np.isin(rows, group)), rows, kinds)
                    self._add(self._like(group), group, labels, is_named=False)
                continue
            parts = _grouped(lines, senses.__getitem__)
            is_mixed = len(parts) == 2 and min(map(len, parts)) >= 0.4 * len(lines) > 1
            for group in parts if is_mixed else [lines]:
                self._add(name, group, self._labels(group, depth))

    def _blocks(self, lines: list[int], depth: int, key: Callable[[int], Hashable]) -> list[list[int]]:
        """Group numbered lines by a key. A few that lie among a larger group are its boundary, and join
        it."""
        numbers = {line: int(self._spellings[line].labels[depth]) for line in lines}
        blocks: list[list[int]] = []
        for group in sorted(_grouped(sorted(lines, key=numbers.__getitem__), key), key=len, reverse=True):
            for block in blocks[:_MOST_BLOCKS]:
                before = numbers[group[0]] < numbers[block[-1]] and numbers[block[0]] < numbers[group[-1]]
                is_alike = self.senses[group[0]] == self.senses[block[0]]
                if before and is_alike and 2 * len(group) < len(block) and self._overlap(group[0], block):
                    block[:] = sorted(block + group, key=numbers.__getitem__)
                    break
            else:
                blocks.append(group)
        return blocks

    def _overlap(self, line: int, block: list[int]) -> bool:
        """Tell whether a row holds only families of columns that a block's middle row holds too."""
        own, other = (
            {self.family_of[self.model.rows + column] for column in self.model.terms(each)}
            for each in (line, block[len(block) // 2])
        )
        return own <= other

    def _inherited(self, lines: list[int], entries: Indices, rows: Indices, kinds: Indices) -> Indices:
        """Return the labels that all of a row's columns in one family share, for the family that has most."""
        best = np.zeros((len(lines), 0), np.int64)
        for kind in np.unique(kinds[entries]).tolist():
            own = entries[kinds[entries] == kind]
            starts = np.unique(rows[own], return_index=True)[1]
            if len(starts) < len(lines):
                continue
            labels = self.labels_of(self.families[kind], self.model.rows + self.model.matrix.indices[own])
            is_shared = (np.minimum.reduceat(labels, starts) == np.maximum.reduceat(labels, starts)).all(
                axis=0
            )
            if is_shared.sum() > best.shape[1]:
                best = labels[starts][:, is_shared]
        return best

    def _named(self, lines: range, signature: Callable[[int], Hashable]) -> Iterator[_Group]:
        for group in _grouped(lines, lambda line: self._spellings[line][::2]):
            first: Spelling = self._spellings[group[0]]
            if first.has_brackets:
                yield first.stem, group, 0
            else:
                yield from self._by_words(first.stem, group, 0, signature)

    def _by_words(
        self, name: str, lines: list[int], depth: int, signature: Callable[[int], Hashable]
    ) -> Iterator[_Group]:
        """Take the next word into the family's name, if it is constant or it separates unlike lines."""
        parts = _grouped(lines, lambda line: self._spellings[line].labels[depth : depth + 1])
        words = ["".join(self._spellings[part[0]].labels[depth : depth + 1]) for part in parts]
        shapes = {
            Counter((signature(line), len(self._spellings[line].labels)) for line in part).most_common(1)[0][
                0
            ]
            for part in parts
        }
        is_last = all(len(self._spellings[line].labels) <= depth + 1 for line in lines)
        are_words = all(word.replace("_", "").isalpha() or not word for word in words) and any(words)
        is_calendar = not any(np.isnan(order_of(word)) for word in words)
        if (
            not are_words
            or is_calendar
            or (len(parts) > 1 and (len(shapes) == 1 or (is_last and len(parts) > 3)))
        ):
            yield name, lines, depth
            return
        for word, part in zip(words, parts, strict=True):
            yield from (
                self._by_words(f"{name}_{word}", part, depth + 1, signature)
                if word
                else [(name, part, depth)]
            )

    def _labels(self, lines: list[int], depth: int) -> Indices:
        """Return the labels of these lines without the constant ones. Spare words join the first label."""
        labels = [self._spellings[line].labels[depth:] for line in lines]
        width = min(map(len, labels))
        if width and width < max(map(len, labels)):
            labels = [_shortened(own, width) for own in labels]
        numbers = self._numbers
        table = [[numbers.setdefault(label, len(numbers)) for label in own[:width]] for own in labels]
        array = np.array(table, np.int64).reshape(len(lines), width)
        kept: Indices = array[:, (array != array[0]).any(axis=0)] if len(lines) > 1 else array
        return kept

    def _is_numbered(self, lines: list[int], depth: int) -> bool:
        labels = (self._spellings[line].labels[depth:] for line in lines)
        return all(len(own) == 1 and own[0].isdigit() for own in labels)

    def _is_unnamed(self, name: str, lines: list[int], depth: int) -> bool:
        is_bare = not self._spellings[lines[0]].has_brackets or lines[0] < self.model.rows
        return is_bare and bool(_UNNAMED.fullmatch(name)) and self._is_numbered(lines, depth)

    def _like(self, lines: list[int]) -> str:
        name = self.model.names[lines[0]]
        return name if len(lines) == 1 else f"{name} and its like"

    def _add(self, name: str, lines: list[int], labels: Indices, *, is_named: bool = True) -> None:
        self.family_of[lines] = len(self.families)
        self.place_of[lines] = np.arange(len(lines))
        self.families.append(Family(name, np.array(lines), labels, lines[0] < self.model.rows, is_named))


def _grouped(lines: Sequence[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    groups = defaultdict(list)
    for line in lines:
        groups[key(line)].append(line)
    return list(groups.values())


def _shortened(labels: tuple[str, ...], width: int) -> tuple[str, ...]:
    """Join words to those after them until there are `width` labels."""
    words = list(labels)
    while len(words) > width:
        place = next((place for place, word in enumerate(words[:-1]) if word.isalpha()), 0)
        words[place : place + 2] = ["_".join(words[place : place + 2])]
    return tuple(words)
