"""This module scores each number in a model against its siblings, which play the same part elsewhere.

Every number has a *slot*. Slots are grouped in several ways, called *views*: some by name, some by structure,
and none by position. It is all sorting and counting, so it costs little on a large model.
"""

import re
import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import AT_MOST, EQUAL, FREE, RANGED, Edit, Floats, Indices, Model

VIEWS = 7
GROUP_FEATURES = 3
VALUE_FEATURES = 6
_LAST_INDEX = re.compile(r"(?<=[(\[,_.])[^(\[,_.]+[)\]_]*$|.$")
Keys = NDArray[np.uint64]


class Siblings:
    """This is a table of every slot's siblings. The slots are each line's lower limit (or a row's only
    right-hand side), then each line's upper limit, each row's sense, and each coefficient.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.lines = len(model.names)
        self.rows = model.rows
        self.senses = model.senses()
        is_row = np.arange(self.lines) < model.rows
        self.one_sided = is_row & (self.senses != RANGED)
        first = np.where(self.one_sided & (self.senses == AT_MOST), model.upper, model.lower)
        self.values = np.concatenate([first, model.upper, self.senses[: model.rows], model.matrix.data])
        dropped = is_row & (self.senses == FREE)
        # Only slots of one sort are compared. Sort 0 is for those that hold no number of their own.
        sorts = np.concatenate([
            np.where(dropped, 0, 1 + is_row),
            np.where(self.one_sided, 0, 3 + is_row),
            np.where(dropped[: model.rows], 0, 5),
            np.full(model.matrix.nnz, 6),
        ])  # fmt: skip
        by_line, by_entry = _views(model)
        keys = _mix(np.concatenate([by_line, by_line, by_line[:, : model.rows], by_entry], axis=1), sorts)
        self._tabulate(_mix(keys, np.arange(VIEWS)[:, None]))

    def slot(self, edit: Edit) -> int:
        """Return the slot that an edit changes. A missing term gets its row's right-hand side's."""
        if edit.change == "coefficient" and (entry := self.model.entry(edit.line, edit.column)) is not None:
            return 2 * self.lines + self.rows + entry
        if edit.change == "sense":
            return 2 * self.lines + edit.line
        second = edit.change == "upper" and not self.one_sided[edit.line] and self.senses[edit.line] != EQUAL
        return edit.line + self.lines * second

    def entry_slots(self, entries: Indices) -> Indices:
        return 2 * self.lines + self.rows + entries

    def usual(self, slots: Indices) -> Floats:
        """Return the siblings' commonest value other than the slot's own. [slots, views]."""
        first, second = (self._values[runs[self._groups[:, slots]]] for runs in self._commonest)
        return np.where(first == self.values[slots], second, first).T

    def typical(self, slots: Indices) -> Floats:
        """Return the siblings' geometric mean, with the slot's own sign. [slots, views]."""
        count, mean, _ = self._sizes(slots)
        own = self.values[slots]
        return np.where(count > 0, np.where(own < 0, -1, 1) * 10**mean, own).T

    def groups(self, slots: Indices) -> Floats:
        """Return the siblings' count, distinct values and spread. [slots, views, GROUP_FEATURES]."""
        groups = self._groups[:, slots]
        others = self._counts[groups] - 1
        distinct = self._distinct[groups] - (self._equal(slots, self.values[slots]) == 0)
        return np.stack([others, distinct, self._sizes(slots)[2]], axis=-1).swapaxes(0, 1)

    def compare(self, slots: Indices, values: Floats) -> Floats:
        """Compare each value with its slot's siblings. [slots, views, VALUE_FEATURES].

        The features are the siblings equal to it; those of its sign; its distance in powers of ten from their
        mean, from the next smaller and from the next larger; and whether those distances apply.
        """
        groups = self._groups[:, slots]
        own = self.values[slots]
        signs = _signs(values)
        same_sign = self._sign_counts[groups, signs] - (signs == _signs(own))
        count, mean, _ = self._sizes(slots)
        size, sized = _decades(values)
        applies = sized & (count > 0)

        wanted = _ordered(groups, size)
        itself = _ordered(groups, _decades(own)[0])
        place = np.searchsorted(self._sorted_sizes, wanted)
        itself_at = np.where(_decades(own)[1], np.searchsorted(self._sorted_sizes, itself), -1)
        below = wanted - self._sorted_sizes[place - 1 - (place - 1 == itself_at)]
        above = self._sorted_sizes[place + (place == itself_at)] - wanted
        distances = np.stack([size - mean, np.minimum(below, 9), np.minimum(above, 9)]) * applies
        return np.stack([self._equal(slots, values), same_sign, *distances, applies], axis=-1).swapaxes(0, 1)

    def outlier_score(self, slots: Indices) -> Floats:
        """Return the outlier scores of the numbers that are in these slots now."""
        return outlier_score(self.groups(slots), self.compare(slots, self.values[slots]))

    def _tabulate(self, keys: Keys) -> None:
        self._groups = np.unique(keys.ravel(), return_inverse=True)[1].reshape(keys.shape)
        groups = self._groups.ravel()
        self._counts = np.bincount(groups)
        total = len(self._counts)

        def sums(weights: Any) -> Any:
            return np.bincount(groups, np.tile(weights, VIEWS), total)

        self._sign_counts = np.bincount(
            4 * groups + np.tile(_signs(self.values), VIEWS), minlength=4 * total
        ).reshape(-1, 4)
        size, sized = _decades(self.values)
        self._moments = sums(sized), sums(size), sums(size**2)
        self._sorted_sizes = np.concatenate(
            [[-1e3], np.sort(_ordered(self._groups, size)[:, sized], axis=None), [np.inf]]
        )

        # A run is one value within one group.
        self._levels, ranks = np.unique(self.values, return_inverse=True)
        self._runs, self._run_counts = np.unique(self._groups * len(self._levels) + ranks, return_counts=True)
        run_groups = self._runs // len(self._levels)
        self._values = self._levels[self._runs % len(self._levels)]
        self._distinct = np.bincount(run_groups)
        by_count = np.lexsort((-self._run_counts, run_groups))
        starts = np.cumsum(self._distinct) - self._distinct
        self._commonest = by_count[starts], by_count[starts + (self._distinct > 1)]

    def _equal(self, slots: Indices, values: Floats) -> Indices:
        ranks = np.searchsorted(self._levels, values).clip(max=len(self._levels) - 1)
        wanted = self._groups[:, slots] * len(self._levels) + ranks
        runs = np.searchsorted(self._runs, wanted).clip(max=len(self._runs) - 1)
        found = (self._runs[runs] == wanted) & (self._levels[ranks] == values)
        counts: Indices = self._run_counts[runs] * found - (values == self.values[slots])
        return counts

    def _sizes(self, slots: Indices) -> tuple[Floats, Floats, Floats]:
        """Return the count, mean and standard deviation of the siblings' log10 sizes, less the slot's."""
        size, sized = _decades(self.values[slots])
        groups = self._groups[:, slots]
        count, total, squares = (
            sums[groups] - own for sums, own in zip(self._moments, (sized, size, size**2), strict=True)
        )
        mean = total / np.maximum(count, 1)
        return count, mean, np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))


def outlier_score(groups: Floats, comparison: Floats) -> Floats:
    """Return a value's negative log-probability among its siblings, averaged over the views. [slots].

    A value either repeats a sibling or is new. Where siblings mostly differ, a new value is likely enough, so
    long as it has their sign and about their size.
    """
    others, distinct, spread = np.moveaxis(groups, -1, 0)
    equal, same_sign, distance = np.moveaxis(comparison, -1, 0)[:3]
    width = spread + 0.15 + 0.5 / np.maximum(others, 1)
    novel = 0.03 * (same_sign + 0.1) / (others + 0.4) / width / (1 + (distance / width) ** 2 / 3) ** 2
    chance = (equal + (distinct + 0.5) * novel) / (others + distinct + 0.5)
    weights = (others > 0) / (1 + np.log1p(others))
    nll: Floats = (-np.log(chance) * weights).sum(axis=1) / np.maximum(weights.sum(axis=1), 1e-9)
    return nll


def _views(model: Model) -> tuple[Keys, Keys]:
    """Return the keys that group lines, [views, lines], and those that group terms, [views, entries]."""
    rows = model.entry_rows()
    columns = model.rows + model.matrix.indices
    lines = len(model.names)

    def around(of_row: Keys, of_column: Keys) -> Keys:
        """Return for each line a hash of the multiset of these keys over its terms."""
        total = np.zeros(lines, np.uint64)
        np.add.at(total, rows, _mix(of_column))
        np.add.at(total, columns, _mix(of_row))
        return total

    family = families_of(model).numbers.astype(np.uint64)
    stem = _stems(model.names)
    numbers = model.matrix.data.view(np.uint64)
    signs = (model.matrix.data > 0).astype(np.uint64)
    degree = np.bincount(np.concatenate([rows, columns]), minlength=lines).astype(np.uint64)
    kind = np.concatenate([np.zeros(model.rows, bool), model.integer])
    surroundings = _mix(around(degree[rows], degree[columns]), kind)
    by_line = np.stack([
        family,
        _mix(family, around(family[rows], family[columns])),
        stem,
        surroundings,
        _mix(around(numbers, numbers), kind),
        _mix(around(signs, signs), kind),
        np.zeros(lines, np.uint64),
    ])  # fmt: skip
    by_entry = np.stack([
        _mix(family[rows], family[columns]),
        _mix(rows, family[columns]),
        _mix(columns, family[rows]),
        _mix(surroundings[rows], surroundings[columns]),
        _mix(rows),
        _mix(columns),
        np.zeros(len(rows), np.uint64),
    ])  # fmt: skip
    return by_line, by_entry


@lru_cache(maxsize=64)
def _stems(names: tuple[str, ...]) -> Keys:
    """Hash each name so that names which differ only in their last index are equal."""
    return np.array([zlib.crc32(_LAST_INDEX.sub("", name, count=1).encode()) for name in names], np.uint64)


def _mix(*keys: NDArray[Any]) -> Keys:
    """Hash several keys, in order, into one."""
    mixed = np.ones(1, np.uint64)
    for key in keys:
        mixed = (mixed + key.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return mixed


def _signs(values: Floats) -> Indices:
    """Return 0 for a negative value, 1 for zero, 2 for a positive one and 3 for an infinite one."""
    return np.where(np.isinf(values), 3, np.sign(values) + 1).astype(np.int64)


def _decades(values: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Return log10 of each magnitude, and whether it is defined. For zero and infinity it is not."""
    sized = np.isfinite(values) & (values != 0)
    return np.log10(np.abs(values), where=sized, out=np.zeros(values.shape)).clip(-20, 20), sized


def _ordered(groups: Indices, sizes: Floats) -> Floats:
    """Return keys that sort by group and then by size, with a wide gap between groups."""
    return 64.0 * groups + sizes
