"""Linear relations that hold in every row are found here, such as a mixture's total or one unit for
another."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from proctor.apps.causal.data.dataset import Array
from proctor.apps.causal.data.formulas import Formula

_SAMPLE = 400
_SPARE_ROWS = 4
_EXACT = 1e-6
"""Beyond rounding, a relation may leave this share of a column's variance unexplained."""


@dataclass(frozen=True)
class Relation:
    """The `column` equals the `constant` plus the weighted sum of other columns."""

    column: str
    weights: Mapping[str, float]
    constant: float

    @property
    def is_mixture(self) -> bool:
        return all(weight == -1 for weight in self.weights.values())

    def formula(self) -> Formula:
        weights = {name: -weight for name, weight in self.weights.items()} | {self.column: 1.0}
        terms = [name if weight == 1 else f"{weight:.6g} * {name}" for name, weight in weights.items()]
        return Formula(weights, self.constant, self.constant, f"{' + '.join(terms)} == {self.constant:.6g}")


def relations(columns: Mapping[str, Array]) -> list[Relation]:
    """Find each column that earlier ones determine, up to rounding, in all the rows that have them."""
    names = list(columns)
    values = np.column_stack(list(columns.values()))
    totals = values.sum(axis=1)[~np.isnan(values).any(axis=1)]
    for total in (1.0, 100.0) if len(names) > 1 and len(np.unique(values[:_SAMPLE], axis=0)) > 2 else ():
        if len(totals) > 2 and np.allclose(totals, total, rtol=2e-3):
            return [Relation(names[-1], dict.fromkeys(names[:-1], -1.0), total)]
    sample = values[np.isnan(values).sum(axis=1).argsort(kind="stable")[:_SAMPLE]]
    basis = list[int]()
    found = []
    for place in range(len(names)):
        # With gaps or few rows, a pair or a run of neighbours may show what all the columns together cannot.
        nearest = sorted(basis, key=lambda each: -_likeness(sample[:, each], sample[:, place]))[:1]
        subsets = dict.fromkeys(
            tuple(each) for each in (nearest, basis, *(basis[-size:] for size in range(2, 7)))
        )
        fits = (_fitted(sample, values, place, list(each)) for each in subsets if each)
        if fit := next(filter(None, fits), None):
            found.append(Relation(names[place], {names[at]: weight for at, weight in fit[0].items()}, fit[1]))
        else:
            basis.append(place)
    return found


def _likeness(first: Array, second: Array) -> float:
    both = np.array([first, second])[:, ~np.isnan(first + second)]
    return abs(float(np.corrcoef(both)[0, 1])) if both.size > 4 and np.ptp(both, axis=1).all() else 0.0


def _fitted(
    sample: Array, values: Array, place: int, others: list[int]
) -> tuple[dict[int, float], float] | None:
    """Return the weights and the constant that give a column from the others, if there are any."""
    rows = sample[:, [*others, place]]
    rows = np.unique(rows[~np.isnan(rows).any(axis=1)], axis=0)
    if len(rows) < len(others) + _SPARE_ROWS or not np.ptp(rows[:, -1]):
        return None
    spread = rows.std(axis=0).clip(min=1e-300)
    scores = (rows - rows.mean(axis=0)) / spread
    shares = np.linalg.lstsq(scores[:, :-1], scores[:, -1])[0]
    if np.var(scores[:, -1] - scores[:, :-1] @ shares) > 3e-3:
        return None
    if 0 < (used := np.abs(shares) > 0.02).sum() < len(others) and (
        fewer := _fitted(sample, values, place, np.array(others)[used].tolist())
    ):
        return fewer
    weights = shares * spread[-1] / spread[:-1]
    steps = np.array([_last_digit(column) for column in rows.T])
    slack = (np.abs(weights) @ steps[:-1] + steps[-1]) * 0.6 + 3 * _EXACT**0.5 * spread[-1]
    # People's relations have short coefficients, so the shortest that fit are the true ones.
    for digits in (1, 2, 3, 4, 6, 12):
        short = np.array([float(f"{each:.{digits}g}") for each in weights])
        errors = values[:, place] - values[:, others] @ short
        if np.nanmax(errors) - np.nanmin(errors) <= 2 * slack:
            middle = np.nanmean(errors)
            constants = [0.0, *(float(f"{middle:.{each}g}") for each in range(1, 13))]
            constant = next(each for each in constants if abs(each - middle) <= slack / 3)
            return dict(zip(others, short.tolist(), strict=True)), constant
    return None


def _last_digit(column: Array) -> float:
    """Return the step to which a column seems to have been rounded, or zero."""
    steps = [10.0**-digits for digits in range(7) if np.allclose(column.round(digits), column, 1e-12, 0)]
    return steps[0] if steps else 0.0
