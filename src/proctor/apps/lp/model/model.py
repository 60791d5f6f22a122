"""This module defines a linear model and the edits that can be made to it.

Rows and columns are both called *lines*. A line has a name, and a lower and an upper limit on a row's
activity or a column's value. Rows come first, so column j is line `rows + j`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Side: TypeAlias = Literal["lower", "upper"]
Change: TypeAlias = Literal["lower", "upper", "both", "sense", "coefficient", "type", "drop"]

AT_MOST = -1
EQUAL = 0
AT_LEAST = 1
RANGED = 2
FREE = 3
SYMBOLS = {AT_MOST: "<=", EQUAL: "=", AT_LEAST: ">="}


class Edit(NamedTuple):
    """An edit sets one property of one line to `new`.

    The property is a limit (`both` for an equality), the sense, a row's coefficient on `column`, or the type
    (1 for integer). Dropping a row removes its limits, so that no line changes its number.
    """

    change: Change
    line: int
    new: float = 0.0
    column: int = -1


Step: TypeAlias = tuple[Edit, ...]
"""A step is one edit, or the same edit to several lines of a family."""


@dataclass(frozen=True, eq=False)
class Model:
    names: tuple[str, ...]
    lower: Floats
    upper: Floats
    matrix: csr_array
    cost: Floats
    integer: Flags
    offset: float = 0.0
    maximise: bool = False

    @cached_property
    def rows(self) -> int:
        return int(self.matrix.shape[0])

    @cached_property
    def columns(self) -> int:
        return int(self.matrix.shape[1])

    def senses(self) -> Indices:
        """Return AT_MOST, EQUAL, AT_LEAST, RANGED or FREE for each line."""
        below = np.isfinite(self.lower)
        above = np.isfinite(self.upper)
        return np.where(
            self.lower == self.upper, EQUAL, np.array([FREE, AT_LEAST, AT_MOST, RANGED])[below + 2 * above]
        )

    def limits(self, line: int) -> tuple[float, float]:
        return float(self.lower[line]), float(self.upper[line])

    def entries(self, row: int) -> slice:
        """Return the slice of the matrix's `data` and `indices` that holds a row's terms."""
        return slice(int(self.matrix.indptr[row]), int(self.matrix.indptr[row + 1]))

    def entry_rows(self) -> Indices:
        return np.repeat(np.arange(self.rows), np.diff(self.matrix.indptr))

    def combined(self, multipliers: Floats) -> Floats:
        """Return each column's coefficient in the sum of the rows, weighted by `multipliers`."""
        matrix = self.matrix
        weights = np.repeat(multipliers, matrix.indptr[1:] - matrix.indptr[:-1]) * matrix.data
        return np.bincount(matrix.indices, weights, self.columns).astype(float)

    def relaxation(self) -> "Model":
        return replace(self, integer=np.zeros_like(self.integer))

    def entry(self, row: int, column: int) -> int | None:
        """Return a term's position in the matrix's `data`, or None if the row lacks it."""
        span = self.entries(row)
        place = span.start + int(self.matrix.indices[span].searchsorted(column))
        return place if place < span.stop and self.matrix.indices[place] == column else None

    def coefficient(self, row: int, column: int) -> float:
        entry = self.entry(row, column)
        return 0.0 if entry is None else float(self.matrix.data[entry])

    def edited(self, edits: Iterable[Edit]) -> "Model":
        lower = self.lower.copy()
        upper = self.upper.copy()
        integer = self.integer.copy()
        terms = {}
        for edit in edits:
            line = edit.line
            if edit.change == "coefficient":
                terms[line, edit.column] = edit.new
            elif edit.change == "type":
                integer[line - self.rows] = bool(edit.new)
            else:
                lower[line], upper[line] = limits_after(edit, lower[line], upper[line])
        return replace(self, lower=lower, upper=upper, integer=integer, matrix=self._with(terms))

    def select(self, rows: Indices, columns: Indices) -> "Model":
        """Return the model with only these rows and columns, in this order."""
        lines = np.concatenate([rows, self.rows + columns])
        matrix = self.matrix[rows][:, columns]
        matrix.sort_indices()
        return replace(
            self,
            names=tuple(self.names[line] for line in lines),
            lower=self.lower[lines],
            upper=self.upper[lines],
            matrix=matrix,
            cost=self.cost[columns],
            integer=self.integer[columns],
        )

    def with_rows(self, names: Sequence[str], matrix: csr_array, lower: Floats, upper: Floats) -> "Model":
        """Return the model with these rows added after its own."""
        return replace(
            self,
            names=(*self.names[: self.rows], *names, *self.names[self.rows :]),
            lower=np.insert(self.lower, self.rows, lower),
            upper=np.insert(self.upper, self.rows, upper),
            matrix=vstack([self.matrix, matrix], format="csr"),
        )

    def changed_lines(self, other: "Model") -> list[int]:
        """Return the lines that differ in an edited copy. A coefficient belongs to its row."""
        changed = (self.lower != other.lower) | (self.upper != other.upper)
        changed[self.rows :] |= self.integer != other.integer
        if self.matrix is not other.matrix:
            changed[: self.rows] |= np.diff((self.matrix != other.matrix).indptr) > 0
        return [int(line) for line in np.flatnonzero(changed)]

    def is_close_to(self, other: "Model") -> bool:
        """Tell whether another model has the same lines, limits and coefficients, but for rounding."""
        if self.names != other.names or (self.integer != other.integer).any():
            return False
        excess = abs(self.matrix - other.matrix) - 1e-9 * abs(self.matrix)
        return (
            np.allclose([self.lower, self.upper], [other.lower, other.upper], 1e-9, 0)
            and (excess.data <= 0).all()
        )

    def changed_terms(self, other: "Model", line: int) -> dict[int, tuple[float, float]]:
        """Return the old and new value of each coefficient of a line that differs in an edited copy."""
        own = self.terms(line)
        theirs = other.terms(line)
        pairs = {column: (own.get(column, 0.0), theirs.get(column, 0.0)) for column in sorted(own | theirs)}
        return {column: pair for column, pair in pairs.items() if pair[0] != pair[1]}

    def terms(self, line: int) -> dict[int, float]:
        """Return a row's coefficients by column. For a column the result is empty."""
        span = self.entries(line) if line < self.rows else slice(0)
        return dict(zip(self.matrix.indices[span].tolist(), self.matrix.data[span].tolist(), strict=True))

    def _with(self, terms: Mapping[tuple[int, int], float]) -> csr_array:
        """Return the matrix with these terms set. Zeros are removed, or they would reveal a deleted term."""
        if not terms:
            return self.matrix
        matrix = self.matrix.copy()
        new = {}
        for place, value in terms.items():
            if (entry := self.entry(*place)) is None:
                new[place] = value
            else:
                matrix.data[entry] = value
        if new:
            matrix += csr_array((list(new.values()), tuple(zip(*new, strict=True))), matrix.shape)
        matrix.eliminate_zeros()
        return matrix


def limits_after(edit: Edit, lower: float, upper: float) -> tuple[float, float]:
    """Return a line's lower and upper limit after an edit."""
    match edit.change:
        case "lower":
            return edit.new, upper
        case "upper":
            return lower, edit.new
        case "both":
            return edit.new, edit.new
        case "drop":
            return -np.inf, np.inf
        case "sense":
            rhs = lower if np.isfinite(lower) else upper
            return (-np.inf if edit.new == AT_MOST else rhs), (np.inf if edit.new == AT_LEAST else rhs)
    return lower, upper


def joined(steps: Iterable[Step]) -> Step:
    return tuple(edit for step in steps for edit in step)
