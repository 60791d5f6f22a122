"""This module measures how far a cell lies from what the rest of its table predicts, and how round it is."""

import numpy as np

from proctor.apps.lp.model.model import Floats, Indices

_LEAST_SPREAD = 0.03
_PLACES = np.arange(1, 6)


class Outliers:
    """Each cell's size, in powers of ten, is predicted without that cell, in the way that fits the table
    best.

    The ways are the median, a sum of an effect for each index, and the mean of the neighbours in time.
    """

    def __init__(self, values: Floats, labels: Indices | None = None, order: Floats | None = None) -> None:
        self.values = values
        self.is_zero = values == 0
        known = np.flatnonzero(~self.is_zero)
        self.sizes = np.log10(np.abs(np.where(self.is_zero, np.nan, values)))
        overall = np.zeros(len(values), np.int64)
        fits = [_medians_of_others(self.sizes, overall)]
        if labels is not None and labels.shape[1] > 1 and len(known) > 5:
            fits.append(_additive(self.sizes, labels, fits[0]))
        if order is not None and len(known) > 4:
            fits.append(_neighbours(self.sizes, order, fits[0]))
        spreads = [_median(np.abs(self.sizes - fit)[known]) for fit in fits]
        self.expected: Floats = fits[int(np.argmin(spreads))]
        self.spread = 1.5 * min(spreads) + _LEAST_SPREAD + 0.3 / len(values)
        self._sorted = np.sort(self.sizes[known])
        zero_score = 8 * (1 - self.is_zero.mean()) ** 4
        is_odd_sign = (
            (np.sign(values) == -self.usual_sign) * 6 * (np.sign(values) == self.usual_sign).mean() ** 2
        )
        self.scores: Floats = np.where(
            self.is_zero, zero_score, np.abs(self.sizes - self.expected) / self.spread
        )
        self.scores += is_odd_sign

    @property
    def usual_sign(self) -> float:
        return 1.0 if np.sign(self.values).sum() >= 0 else -1.0

    def typical(self, cell: int) -> float:
        return float(self.usual_sign * 10 ** self.expected[cell])

    def traits(self, cell: int, new: float) -> dict[str, float]:
        """Describe a cell's old value and a new one against the other cells."""
        others = len(self.values) - 1
        sizes = self._sorted
        if not self.is_zero[cell]:
            sizes = np.delete(sizes, sizes.searchsorted(self.sizes[cell]))
        traits = {
            "siblings": np.log1p(others) / 3,
            "spread": self.spread,
            "zeros": float(self.is_zero.mean()),
        }
        traits["oddest"] = float(self.scores[cell] >= self.scores.max())
        traits["other_oddness"] = np.log1p(np.delete(self.scores, cell).max(initial=0)) / 2
        for when, value in (("old", float(self.values[cell])), ("new", new)):
            is_own = value == self.values[cell]
            equal = np.count_nonzero(np.abs(self.values - value) <= 1e-9 * abs(value)) - is_own
            alike = np.count_nonzero(self.values * value > 0) - (value * self.values[cell] > 0)
            traits |= {f"{when}_equal": equal / others, f"{when}_sign": alike / others}
            if value and len(sizes):
                size = np.log10(abs(value))
                apart = abs(size - self.expected[cell])
                traits[f"{when}_apart"] = np.log1p(2 * apart)
                traits[f"{when}_score"] = np.log1p(apart / self.spread) / 2
                traits[f"{when}_outside"] = np.log1p(4 * max(sizes[0] - size, size - sizes[-1], 0))
        return traits


def digit_counts(values: Floats) -> Floats:
    """Count the significant digits that give each value to about one part in 100,000, up to six."""
    mantissas = _mantissas(values)[..., None] * 10.0 ** (_PLACES - 1)
    counts: Floats = 6.0 - (np.abs(mantissas - mantissas.round()) <= 0.8e-5 * mantissas).sum(axis=-1)
    return counts


def tidied(values: Floats) -> Floats:
    """Round those values that are a short number but for the error of a conversion."""
    digits = digit_counts(values)
    mantissas = _mantissas(values)
    scale = 10.0 ** (digits - 1)
    return np.where(digits < 5, values / mantissas * (mantissas * scale).round() / scale, values)


def group_medians(sizes: Floats, groups: Indices) -> Floats:
    """Return the median of each group's known sizes, or NaN if it has none."""
    ordered, starts, counts = _sorted_groups(sizes, groups)
    low, high = ((starts + (counts - shift) // 2).clip(0, len(ordered) - 1) for shift in (1, 0))
    return np.where(counts > 0, (ordered[low] + ordered[high]) / 2, np.nan)


def _mantissas(values: Floats) -> Floats:
    sizes = np.where(values == 0, 1.0, np.abs(values))
    mantissas: Floats = sizes / 10 ** np.floor(np.log10(sizes) + 1e-9)
    return mantissas


def _median(values: Floats) -> float:
    return float(np.sort(values)[(len(values) - 1) // 2]) if len(values) else 0.0


def _sorted_groups(sizes: Floats, groups: Indices) -> tuple[Floats, Indices, Indices]:
    totals = np.bincount(groups)
    counts = np.bincount(groups, ~np.isnan(sizes)).astype(np.int64)
    return sizes[np.lexsort((sizes, groups))], totals.cumsum() - totals, counts


def _medians_of_others(sizes: Floats, groups: Indices) -> Floats:
    """Return for each cell the median of the others in its group. With no others it is 0, or its own size."""
    ordered, starts, counts = _sorted_groups(sizes, groups)
    ranks = np.argsort(np.lexsort((sizes, groups))) - starts[groups]
    others = counts[groups] - ~np.isnan(sizes)
    middles = [(others - shift) // 2 for shift in (1, 0)]
    low, high = ((starts[groups] + middle + (middle >= ranks)).clip(0, len(sizes) - 1) for middle in middles)
    return np.where(
        others > 0, (ordered[low] + ordered[high]) / 2, 0.0 if groups.any() else np.nan_to_num(sizes)
    )


def _additive(sizes: Floats, labels: Indices, overall: Floats) -> Floats:
    """Predict sizes by Tukey's median polish."""
    groups = [np.unique(column, return_inverse=True)[1] for column in labels.T]
    effects = np.zeros((len(groups), len(sizes)))
    for axis, own in enumerate(groups):
        effects[axis] = np.nan_to_num(group_medians(sizes - overall - effects.sum(axis=0), own))[own]
    rest = sizes - overall - effects.sum(axis=0)
    fitted: Floats = overall + sum(
        _medians_of_others(rest + effects[axis], own) for axis, own in enumerate(groups)
    )
    return fitted


def _neighbours(sizes: Floats, order: Floats, overall: Floats) -> Floats:
    """Predict each size by the median of the one before, the one after, and the table's median."""
    places = np.argsort(order, kind="stable")
    series = np.where(np.isnan(sizes), overall, sizes)[places]
    padded = np.concatenate([series[1:2], series, series[-2:-1]])
    before = padded[:-2]
    after = padded[2:]
    is_smooth = np.abs(before - after) < 0.25
    fitted = np.empty(len(sizes))
    fitted[places] = np.where(
        is_smooth, (before + after) / 2, np.sort([before, after, overall[places]], axis=0)[1]
    )
    return fitted
