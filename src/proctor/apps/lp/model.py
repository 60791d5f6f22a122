"""A linear model, and edits to it.

Rows and columns are both *lines*: a name with a lower and an upper limit, on a row's activity or on a
column's value. Rows come first, so column j is line `rows + j`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
Flags: TypeAlias = NDArray[np.bool_]
Side: TypeAlias = Literal["lower", "upper"]
Change: TypeAlias = Literal["lower", "upper", "both", "sense", "coefficient", "type", "drop"]

AT_MOST, EQUAL, AT_LEAST, RANGED, FREE = -1, 0, 1, 2, 3


@dataclass(frozen=True)
class Edit:
    """Set one thing on one line to `new`.

    That is a limit (`both` for an equality), the sense, the coefficient at `entry` of the matrix's data,
    or the type (1 for integer). Dropping a row frees it, so that no line moves.
    """

    change: Change
    line: int
    new: float = 0.0
    entry: int = -1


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
    title: str = ""

    @property
    def rows(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def columns(self) -> int:
        return int(self.matrix.shape[1])

    def senses(self) -> Indices:
        """AT_MOST, EQUAL, AT_LEAST, RANGED or FREE, for each line."""
        below, above = np.isfinite(self.lower), np.isfinite(self.upper)
        return np.where(
            self.lower == self.upper, EQUAL, np.array([FREE, AT_LEAST, AT_MOST, RANGED])[below + 2 * above]
        )

    def entries(self, row: int) -> slice:
        """Where a row's terms are in the matrix's `data` and `indices`."""
        return slice(int(self.matrix.indptr[row]), int(self.matrix.indptr[row + 1]))

    def entry_rows(self) -> Indices:
        return np.repeat(np.arange(self.rows), np.diff(self.matrix.indptr))

    def relaxation(self) -> "Model":
        return replace(self, integer=np.zeros_like(self.integer))

    def edited(self, edits: Iterable[Edit]) -> "Model":
        lower, upper, integer, matrix = self.lower.copy(), self.upper.copy(), self.integer.copy(), self.matrix
        for edit in edits:
            line = edit.line
            if edit.change == "coefficient":
                matrix = matrix.copy() if matrix is self.matrix else matrix
                matrix.data[edit.entry] = edit.new
            elif edit.change == "type":
                integer[line - self.rows] = bool(edit.new)
            else:
                lower[line], upper[line] = limits_after(edit, lower[line], upper[line])
        return replace(self, lower=lower, upper=upper, integer=integer, matrix=matrix)

    def select(self, rows: Indices, columns: Indices) -> "Model":
        """The model with only these rows and columns, in this order."""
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

    def changed_lines(self, other: "Model") -> list[int]:
        """The lines that differ in an edited copy. A coefficient belongs to its row."""
        changed = (self.lower != other.lower) | (self.upper != other.upper)
        changed[self.rows :] |= self.integer != other.integer
        changed[self.entry_rows()[self.matrix.data != other.matrix.data]] = True
        return [int(line) for line in np.flatnonzero(changed)]


def limits_after(edit: Edit, lower: float, upper: float) -> tuple[float, float]:
    """A line's limits once the edit is made."""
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
