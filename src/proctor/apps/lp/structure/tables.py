"""This module recovers the tables of data behind a model's numbers, across the families that use them.

The numbers that play one part in one family form a *use*. Its cells are found from the fewest indices that
determine its values. Uses whose cells are in proportion come from one table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, EQUAL, RANGED, Change, Floats, Indices
from proctor.apps.lp.structure.indexing import Family
from proctor.apps.lp.structure.terms import Formulas, Term

_MOST_POSITIONS = 5


@dataclass(frozen=True, eq=False)
class Use:
    """A use is one limit of a family's lines, or the coefficients of one term."""

    family: Family
    change: Change
    term: Term | None
    lines: Indices
    columns: Indices
    """These are the lines of the coefficients' columns. A limit has none."""
    values: Floats
    labels: Indices
    """These are the labels of each number's row and then of its column's summed indices."""

    @cached_property
    def positions(self) -> tuple[int, ...] | None:
        """These are the fewest positions whose labels determine the values, or None if there are none."""
        if (self.values == self.values[0]).all():
            return ()
        count = min(self.labels.shape[1], _MOST_POSITIONS)
        distinct = len(np.unique(self.values))
        for size in range(1, count + 1):
            for positions in combinations(range(count), size):
                _, firsts, cells = np.unique(
                    keys_of(self.labels[:, positions]), return_index=True, return_inverse=True
                )
                if len(firsts) >= distinct and (self.values[firsts][cells] == self.values).all():
                    return positions
        return None

    @cached_property
    def cells(self) -> Indices:
        """This is the cell that each number comes from. Cells are in the order of their labels."""
        if self.positions is None:
            return np.arange(len(self.values))
        cells: Indices = np.unique(keys_of(self.labels[:, self.positions]), return_inverse=True)[1]
        return cells

    @cached_property
    def firsts(self) -> Indices:
        return np.unique(self.cells, return_index=True)[1]

    @cached_property
    def cell_labels(self) -> Indices:
        labels: Indices = self.labels[self.firsts]
        return labels if self.positions is None else labels[:, self.positions]

    @cached_property
    def cell_values(self) -> Floats:
        values: Floats = self.values[self.firsts]
        return values


@dataclass(frozen=True, eq=False)
class Table:
    """A table's cells are those of its first use. Each use has them to the power of 1 or -1."""

    uses: tuple[Use, ...]
    powers: tuple[int, ...] = (1,)

    @property
    def lead(self) -> Use:
        return self.uses[0]


def keys_of(labels: Indices) -> Indices:
    """Return one number for each row of labels."""
    keys = np.zeros(len(labels), np.int64)
    for column in labels.T:
        keys = keys * 1_000_003 + column
    return keys


def uses_of(formulas: Formulas, family: Family) -> Iterator[Use]:
    """Yield a family's uses of data. Limits of zero and coefficients of ±1 are taken for structure."""
    model = formulas.model
    senses = formulas.indexing.senses[family.lines]
    sides: tuple[tuple[Change, Floats, tuple[int, ...]], ...] = (
        ("both", model.lower, (EQUAL,) * family.is_row),
        ("lower", model.lower, (AT_LEAST, RANGED)),
        ("upper", model.upper, (AT_MOST, RANGED)),
    )
    if not family.is_row:
        # A column whose bounds meet belongs with those that have only one of them set.
        is_upper = (model.lower[family.lines] == 0) | (senses == AT_MOST).any()
        senses = np.where((senses == EQUAL) & is_upper, RANGED, senses)
        sides = (("both", model.lower, (EQUAL,)), *sides[1:])
    for change, limits, wanted in sides:
        lines = family.lines[np.isin(senses, wanted)]
        is_binary = (
            not family.is_row and model.integer[lines - model.rows].all() and (limits[lines] == 1).all()
        )
        if limits[lines].any() and not (is_binary and change == "upper"):
            labels = formulas.indexing.labels_of(family, lines)
            yield Use(family, change, None, lines, lines[:0], limits[lines], labels)
    for term in formulas.terms(family):
        values = model.matrix.data[term.entries]
        if not term.is_part and ((np.abs(values) != 1).any() or term.is_switch):
            lines = formulas.entry_rows[term.entries]
            columns = formulas.entry_lines[term.entries]
            own = formulas.indexing.labels_of(term.columns, columns)
            summed = np.delete(own, [link.column for link in term.links], axis=1)
            labels = np.hstack([formulas.indexing.labels_of(family, lines), summed])
            yield Use(family, "coefficient", term, lines, columns, values, labels)


def tables_of(uses: Sequence[Use]) -> list[Table]:
    """Gather uses into tables. Single numbers must be equal to count as one, and others in proportion."""
    tables: dict[bytes, list[Table]] = {}
    for use in uses:
        is_single = len(use.firsts) == 1
        key = np.abs(use.cell_values).tobytes() if is_single else keys_of(use.cell_labels).tobytes()
        if use.positions is None or (is_single and abs(use.values[0]) == 1):
            key = id(use).to_bytes(8)
        alike = tables.setdefault(key, [])
        for place, table in enumerate(alike):
            if power := _power(table.lead.cell_values, use.cell_values):
                alike[place] = Table((*table.uses, use), (*table.powers, power))
                break
        else:
            alike.append(Table((use,)))
    return [table for alike in tables.values() for table in alike]


def _power(first: Floats, second: Floats) -> int:
    """Return 1 if the values are in proportion, -1 if they are in inverse proportion, and otherwise 0."""
    if first.shape != second.shape or ((first == 0) != (second == 0)).any():
        return 0
    for power in (1, -1):
        ratios = second[first != 0] / first[first != 0] ** power
        if np.ptp(ratios) <= 1e-5 * abs(ratios[0]):
            return power
    return 0
