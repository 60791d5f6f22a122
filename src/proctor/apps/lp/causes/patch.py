"""This module defines a patch: many edits to a model, held as arrays so that thousands cost little."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from proctor.apps.lp.model.model import Change, Edit, Floats, Indices, Model, Step

_no_indices: Callable[[], Indices] = partial(np.array, (), np.int64)
_no_floats: Callable[[], Floats] = partial(np.zeros, 0)


@dataclass(frozen=True, eq=False)
class Patch:
    """A patch sets lower and upper limits, adds amounts to coefficients, and makes columns continuous.

    Columns are given as lines.
    """

    lower_lines: Indices = field(default_factory=_no_indices)
    lower: Floats = field(default_factory=_no_floats)
    upper_lines: Indices = field(default_factory=_no_indices)
    upper: Floats = field(default_factory=_no_floats)
    rows: Indices = field(default_factory=_no_indices)
    columns: Indices = field(default_factory=_no_indices)
    added: Floats = field(default_factory=_no_floats)
    continuous: Indices = field(default_factory=_no_indices)

    @classmethod
    def of_limits(cls, change: Change, lines: Indices, values: Floats | float) -> Self:
        """Set the `lower` limit of some lines, the `upper`, or `both`. To `drop` them sets neither."""
        values = np.full(len(lines), values, float)
        if change == "drop":
            return cls(lines, np.full(len(lines), -np.inf), lines, np.full(len(lines), np.inf))
        lower = (lines, values) if change != "upper" else (lines[:0], values[:0])
        upper = (lines, values) if change != "lower" else (lines[:0], values[:0])
        return cls(*lower, *upper)

    @classmethod
    def joined(cls, patches: Iterable[Self]) -> Self:
        parts = list(patches)
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate([getattr(part, each.name) for part in parts]) for each in fields(cls)))

    @cached_property
    def lines(self) -> Indices:
        """These are the lines that change. A coefficient belongs to its row."""
        return np.unique(np.concatenate([self.lower_lines, self.upper_lines, self.rows, self.continuous]))

    def applied(self, model: Model) -> Model:
        lower = model.lower.copy()
        upper = model.upper.copy()
        integer = model.integer.copy()
        lower[self.lower_lines] = self.lower
        upper[self.upper_lines] = self.upper
        integer[self.continuous - model.rows] = False
        matrix = model.matrix
        if len(self.rows):
            matrix = matrix + csr_array((self.added, (self.rows, self.columns - model.rows)), matrix.shape)
            matrix.eliminate_zeros()
        return replace(model, lower=lower, upper=upper, integer=integer, matrix=matrix)

    def step(self, model: Model) -> Step:
        """Return the patch as edits, without the last digits that arithmetic leaves."""
        patched = self.applied(model)
        edits = [
            Edit("lower", line, _tidy(patched.lower[line])) for line in _moved(model.lower, patched.lower)
        ]
        edits += [
            Edit("upper", line, _tidy(patched.upper[line])) for line in _moved(model.upper, patched.upper)
        ]
        columns = self.columns - model.rows
        values = patched.matrix[self.rows, columns].tolist() if len(columns) else []
        entries = zip(self.rows.tolist(), values, columns.tolist(), strict=True)
        edits += [Edit("coefficient", row, _tidy(value), column) for row, value, column in entries]
        return (*edits, *(Edit("type", line) for line in self.continuous.tolist()))


def _moved(old: Floats, new: Floats) -> list[int]:
    return [int(line) for line in np.flatnonzero(old != new)]


def _tidy(value: float) -> float:
    return float(f"{value:.10g}")
