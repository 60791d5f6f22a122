"""This module holds what a model has besides linear rows, and gives a linear form that stands for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack

from proctor.apps.lp.model.model import Flags, Model

_STAND_IN = 1e6
"""This stands for an infinite bound in a big-M, which makes the linear form inexact."""


class OrderedSet(NamedTuple):
    """In a special ordered set (SOS) of order 1 or 2, only that many neighbouring columns may be nonzero."""

    name: str
    order: int
    columns: tuple[int, ...]


@dataclass(frozen=True)
class Nonlinear:
    products: Mapping[tuple[int, int], float] = field(default_factory=dict)
    """The objective has each of these coefficients times its two columns."""
    indicators: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    """Each of these rows holds only when a binary column has a value."""
    sets: tuple[OrderedSet, ...] = ()
    semicontinuous: tuple[int, ...] = ()
    """Each of these columns is zero, or else within its bounds."""

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def hessian(self, columns: int) -> csr_array:
        """Return the symmetric Q for which the objective's quadratic part is x'Qx / 2."""
        half = coo_array(
            (list(self.products.values()), tuple(zip(*self.products, strict=True))), (columns, columns)
        )
        return (half + half.T).tocsr()


class LinearForm:
    """The form has the model's own rows and columns first, and then those that state its logical parts.

    It is exact unless a big-M needs a bound that is infinite. It leaves a quadratic objective out.
    """

    def __init__(self, stated: Model, nonlinear: Nonlinear) -> None:
        self.stated = stated
        self.is_exact = True
        self._rows: list[tuple[str, float, float]] = []
        self._columns: list[tuple[str, float, bool]] = []
        self._entries: list[tuple[int, int, float]] = []
        self._bound_rows: dict[int, int] = {}
        self._lower = stated.lower.copy()
        self._upper = stated.upper.copy()
        semi = stated.rows + np.array(nonlinear.semicontinuous, np.int64)
        self._lower[semi] = np.minimum(self._lower[semi], 0)
        for column in nonlinear.semicontinuous:
            self._add_semicontinuous(column)
        for row, condition in nonlinear.indicators.items():
            self._add_indicator(row, *condition)
        for each in nonlinear.sets:
            self._add_set(each)
        self._upper[semi] = np.inf
        self.model = self._assembled() if self._columns else stated

    def lifted(self, flags: Flags) -> Flags:
        """Extend the flags of protected lines to the form. Added lines are protected, but for bounds."""
        rows = self.stated.rows
        added = np.ones(len(self._rows), bool)
        columns = np.ones(len(self._columns), bool)
        for place, (column, row) in enumerate(self._bound_rows.items()):
            added[row - rows : row - rows + 2] = columns[place] = flags[rows + column]
        return np.concatenate([flags[:rows], added, flags[rows:], columns])

    def lowered(self, edited: Model) -> Model:
        """Return the model as it is stated, with the edits that were made to its linear form."""
        stated = self.stated
        if not self._columns:
            return edited
        own = edited.select(np.arange(stated.rows), np.arange(stated.columns))
        for place, (column, row) in enumerate(self._bound_rows.items()):
            least, most = (-edited.coefficient(each, stated.columns + place) for each in (row, row + 1))
            own.lower[stated.rows + column] = least * np.isfinite(edited.lower[row])
            is_limited = np.isfinite(edited.upper[row + 1]) and most != _STAND_IN
            own.upper[stated.rows + column] = most if is_limited else np.inf
        return own

    def _add_semicontinuous(self, column: int) -> None:
        line = self.stated.rows + column
        name = self.stated.names[line]
        lower, upper = self.stated.limits(line)
        is_on = self._add_column(f"is_nonzero({name})")
        self._bound_rows[column] = self._add_row(
            f"semicontinuous_min({name})", {column: 1, is_on: -lower}, 0, np.inf
        )
        self._add_row(f"semicontinuous_max({name})", {column: 1, is_on: -self._finite(upper)}, -np.inf, 0)

    def _add_indicator(self, row: int, binary: int, value: int) -> None:
        """Give the row a slack on each side, which must be zero while its condition holds."""
        stated = self.stated
        terms = stated.terms(row)
        lines = stated.rows + np.array(list(terms), np.int64)
        ends = np.array([self._lower[lines], self._upper[lines]]) * list(terms.values())
        gaps = {1: stated.lower[row] - ends.min(axis=0).sum(), -1: ends.max(axis=0).sum() - stated.upper[row]}
        for sign, limit, side in ((1, stated.lower[row], "below"), (-1, stated.upper[row], "above")):
            if np.isfinite(limit):
                most = self._finite(max(gaps[sign], 0.0))
                slack = self._add_column(f"slack_{side}({stated.names[row]})", np.inf, is_integer=False)
                self._entries.append((row, slack, sign))
                terms = {slack: 1.0, binary: most if value else -most}
                self._add_row(f"indicator_{side}({stated.names[row]})", terms, -np.inf, most * value)

    def _add_set(self, each: OrderedSet) -> None:
        count = max(1, len(each.columns) - each.order + 1)
        picks = [self._add_column(f"sos_choice({each.name},{place + 1})") for place in range(count)]
        self._add_row(f"sos({each.name})", dict.fromkeys(picks, 1.0), -np.inf, 1)
        for place, column in enumerate(each.columns):
            line = self.stated.rows + column
            near = picks[max(0, place - each.order + 1) : place + 1]
            for side, limit, ends in (
                ("max", self._upper[line], (-np.inf, 0)),
                ("min", self._lower[line], (0, np.inf)),
            ):
                if limit > 0 if side == "max" else limit < 0:
                    terms = {column: 1.0, **dict.fromkeys(near, -self._finite(limit))}
                    self._add_row(f"sos_{side}({each.name},{self.stated.names[line]})", terms, *ends)

    def _finite(self, value: float) -> float:
        self.is_exact &= bool(np.isfinite(value))
        return float(value if np.isfinite(value) else np.sign(value) * _STAND_IN)

    def _add_column(self, name: str, upper: float = 1.0, *, is_integer: bool = True) -> int:
        self._columns.append((name, upper, is_integer))
        return self.stated.columns + len(self._columns) - 1

    def _add_row(self, name: str, terms: Mapping[int, float], lower: float, upper: float) -> int:
        row = self.stated.rows + len(self._rows)
        self._rows.append((name, lower, upper))
        self._entries += [(row, column, value) for column, value in terms.items() if value]
        return row

    def _assembled(self) -> Model:
        stated = self.stated
        names, uppers, integer = zip(*self._columns, strict=True)
        wider = replace(
            stated,
            names=(*stated.names, *names),
            lower=np.append(self._lower, np.zeros(len(names))),
            upper=np.append(self._upper, uppers),
            matrix=hstack([stated.matrix, csr_array((stated.rows, len(names)))], format="csr"),
            cost=np.append(stated.cost, np.zeros(len(names))),
            integer=np.append(stated.integer, integer),
        )
        row_names, lower, upper = zip(*self._rows, strict=True)
        empty = csr_array((len(row_names), wider.columns))
        model = wider.with_rows(row_names, empty, np.array(lower, float), np.array(upper, float))
        rows, columns, values = zip(*self._entries, strict=True)
        return replace(
            model, matrix=model.matrix + csr_array((values, (rows, columns)), model.matrix.shape, float)
        )
