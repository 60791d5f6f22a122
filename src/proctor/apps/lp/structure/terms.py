"""This module recovers the terms of each family's formula, such as `stock(i,t-1)` in `balance(i,t)`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from proctor.apps.lp.model.index_ranges import grouped
from proctor.apps.lp.model.model import EQUAL, Flags, Indices
from proctor.apps.lp.structure.indexing import Family, Indexing

_UNRELATED = 1 << 40
_MOST_PAIRS = 2_000_000


class Link(NamedTuple):
    """A link says that a column's label at one position is the row's at another, moved by an offset."""

    row: int
    column: int
    offset: int = 0


@dataclass(frozen=True, eq=False)
class Term:
    """A term is the entries of one sign that join a family of rows to a family of columns, or a part of them.

    A column's positions that have no link are summed over.
    """

    rows: Family
    columns: Family
    entries: Indices
    links: tuple[Link, ...]
    sign: int
    is_part: bool = False
    is_cyclic: bool = False
    is_switch: bool = False
    """This is True if the columns are binary and the rows are inequalities with a quantity in them."""


class Formulas:
    def __init__(self, indexing: Indexing) -> None:
        self.indexing = indexing
        self.model = model = indexing.model
        self.entry_rows = model.entry_rows()
        self.entry_lines: Indices = model.rows + model.matrix.indices.astype(np.int64)
        self.uses = np.bincount(self.entry_lines, minlength=len(model.names))
        """This counts the rows that hold each column, by its line."""
        self._entry_keys: Indices = self.entry_rows * len(model.names) + self.entry_lines
        count = len(indexing.families)
        blocks = indexing.family_of[self.entry_rows] * count + indexing.family_of[self.entry_lines]
        keys = 2 * blocks + (model.matrix.data > 0)
        order = np.argsort(keys, kind="stable")
        distinct, starts = np.unique(keys[order], return_index=True)
        self._blocks: dict[Family, list[tuple[Family, int, Indices]]] = {}
        for key, entries in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
            rows, columns = (indexing.families[number] for number in divmod(key // 2, count))
            self._blocks.setdefault(rows, []).append((columns, 2 * (key % 2) - 1, entries))
        self._terms: dict[Family, list[Term]] = {}

    def terms(self, rows: Family) -> list[Term]:
        if rows not in self._terms:
            blocks = self._blocks.get(rows, [])
            self._terms[rows] = [term for block in blocks for term in self._analysed(rows, *block)]
        return self._terms[rows]

    def text(self, rows: Family, columns: Family, links: Sequence[Link]) -> str:
        """Write a term as `stock(i,t-1)`, with a star for an index that is summed over."""
        letters = self.indexing.letters(rows)
        indices = ["*"] * len(columns.sets)
        for link in links:
            indices[link.column] = letters[link.row] + (f"{link.offset:+}" if link.offset else "")
        return f"{columns.name}({','.join(indices)})" if indices else columns.name

    def head(self, family: Family) -> str:
        letters = ",".join(self.indexing.letters(family))
        if len(family.lines) == 1:
            return self.model.names[int(family.lines[0])]
        return f"{family.name}({letters})" if letters and family.is_named else family.name

    def term_text(self, term: Term) -> str:
        if len(term.entries) == 1 < len(term.columns.lines):
            return self.model.names[int(self.entry_lines[term.entries[0]])]
        return self.text(term.rows, term.columns, term.links)

    def lines_text(self, family: Family, lines: Indices) -> str:
        if len(lines) == len(family.lines):
            return self.head(family)
        if len(lines) > 200:
            return f"{self.model.names[lines[0]]} and {len(lines) - 1:,} more"
        return ", ".join(map(str, grouped(self.model, lines.tolist())[:3]))

    def is_present(self, rows: Indices, columns: Indices) -> Flags:
        """Flag the pairs of a row and a column's line that have an entry."""
        keys = self._entry_keys
        wanted = rows * len(self.model.names) + columns
        present: Flags = keys[keys.searchsorted(wanted).clip(max=len(keys) - 1)] == wanted
        return present

    def compatible(self, rows: Family, columns: Family) -> Iterator[tuple[int, int]]:
        """Yield the positions of a row and a column whose labels come from one set, the closest match
        first."""
        overlaps = {}
        for (row, own), (column, other) in product(enumerate(rows.sets), enumerate(columns.sets)):
            shared = len(np.intersect1d(own, other, assume_unique=True))
            if shared >= 0.6 * min(len(own), len(other)):
                overlaps[row, column] = shared / max(len(own), len(other))
        yield from sorted(overlaps, key=lambda pair: -overlaps[pair])

    def join(
        self, rows: Family, columns: Family, links: Sequence[Link], *, cyclic: bool = False
    ) -> tuple[Indices, Indices]:
        """Return every pair of a row and a column's line that these links allow, or none if too many do."""
        wanted = np.zeros(len(rows.lines), np.int64)
        offered = np.zeros(len(columns.lines), np.int64)
        for link in links:
            labels = self._series(rows.sets[link.row], columns.sets[link.column])
            moved = self.moved(rows.labels[:, link.row], labels, link.offset, cyclic=cyclic)
            wanted = wanted * 1_000_003 + moved
            offered = offered * 1_000_003 + columns.labels[:, link.column]
        order = np.argsort(offered, kind="stable")
        starts = np.searchsorted(offered[order], wanted)
        counts = np.searchsorted(offered[order], wanted, side="right") - starts
        counts = counts * (counts.sum() <= _MOST_PAIRS)
        places = np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)
        return np.repeat(rows.lines, counts), columns.lines[order[places]]

    def moved(self, labels: Indices, series: Indices, offset: int, *, cyclic: bool) -> Indices:
        """Move labels along an ordered set. One that leaves the set becomes -1."""
        if not offset:
            return labels
        ranks = self._ranks(labels, series) + offset
        return np.where(cyclic | ((ranks >= 0) & (ranks < len(series))), series[ranks % len(series)], -1)

    def is_binary(self, columns: Family) -> bool:
        line = columns.lines[0]
        return bool(self.model.integer[line - self.model.rows] and self.model.upper[line] <= 1)

    def _series(self, first: Indices, second: Indices) -> Indices:
        labels = np.union1d(first, second)
        series: Indices = labels[np.argsort(self.indexing.order[labels], kind="stable")]
        return series

    def _ranks(self, labels: Indices, series: Indices) -> Indices:
        ranks = np.zeros(series.max() + 1, np.int64)
        ranks[series] = np.arange(len(series))
        return ranks[labels]

    def _analysed(self, rows: Family, columns: Family, sign: int, entries: Indices) -> Iterator[Term]:
        """Yield a block's whole term, and then its parts if it mixes several offsets."""
        indexing = self.indexing
        own = indexing.labels_of(rows, self.entry_rows[entries])
        other = indexing.labels_of(columns, self.entry_lines[entries])
        offsets = {}
        is_cyclic = False
        for row, column in self.compatible(rows, columns):
            series = self._series(rows.sets[row], columns.sets[column])
            apart = self._ranks(other[:, column], series) - self._ranks(own[:, row], series)
            if indexing.is_ordered(series):
                wrapped = (apart + len(series) // 2) % len(series) - len(series) // 2
                if len(np.unique(wrapped)) < min(len(np.unique(apart)), len(series)):
                    apart = wrapped
                    is_cyclic = True
            else:
                apart = np.where(apart == 0, 0, _UNRELATED)
            offsets[row, column] = apart
        links: list[Link] = []
        for (row, column), apart in sorted(offsets.items(), key=lambda item: bool(item[1].any())):
            is_free = all(row != link.row and column != link.column for link in links)
            is_fixed = apart[0] != _UNRELATED and (apart == apart[0]).all()
            if is_free and is_fixed and (len(entries) > 1 or not apart[0]):
                links.append(Link(row, column, int(apart[0])))
        is_switch = (
            self.is_binary(columns)
            and int(indexing.senses[rows.lines[0]]) != EQUAL
            and any(not self.is_binary(other) for other, _, _ in self._blocks[rows])
        )
        yield Term(rows, columns, entries, tuple(links), sign, False, is_cyclic, is_switch)
        for (row, column), apart in offsets.items():
            if any(row == link.row or column == link.column for link in links):
                continue
            distinct, counts = np.unique(apart, return_counts=True)
            is_window = len(distinct) < len(columns.sets[column]) and distinct[-1] != _UNRELATED
            is_same_set = np.array_equal(rows.sets[row], columns.sets[column]) and len(columns.sets) > 1
            for offset, count in zip(distinct.tolist(), counts.tolist(), strict=True):
                is_end = is_window and offset in (distinct[0], distinct[-1])
                if (is_end or (is_same_set and not offset)) and len(rows.lines) / 3 <= count < len(entries):
                    part = (*links, Link(row, column, offset))
                    yield Term(rows, columns, entries[apart == offset], part, sign, True, is_cyclic)
