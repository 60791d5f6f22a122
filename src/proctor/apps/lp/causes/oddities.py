"""This module flags what a modeller seldom writes on purpose, such as a row that can never bind.

A change that removes such flags is likelier to be the intended one than a change that adds them.
"""

import re

import numpy as np

from proctor.apps.lp.model.model import Flags, Floats, Model
from proctor.apps.lp.structure.indexing import Indexing

HINTS = {
    "at most": r"max|cap|limit|budget|avail|suppl|upper|most|deadline|\bub\b|\bhi\b|high|ceil|stock|space",
    "at least": r"min|demand|requi|cover|need|lower|least|meet|serv|target|order|safety|floor|\bl[bo]\b",
    "equal": r"balanc|conserv|flow|def|assign|once|kirch|kcl|kvl|contin|logic|mass|state|invent|total",
    "source": r"\b(mak|made|prod|gen|buy|bought|purch|order|charg|hir|import|receiv|assembl|store\b|in\b"
    r"|pump)",
    "sink": r"\b(sell|sold|sale|use|consum|disch|fir(e|ed)\b|releas|export|spil|withdr|paid|out\b|refin|lay)",
    "signed": r"flow|line|angle|theta|net|delta|trade|exchange|change|diff|profit|balance",
}
"""These patterns in a family's name hint at its part in the model."""
ROW_FLAGS = 9
FLAGS = ROW_FLAGS + 7


class Oddities:
    def __init__(self, indexing: Indexing) -> None:
        names = [
            re.sub(r"[_-]|(?<=[a-z])(?=[A-Z])", " ", family.name).lower() for family in indexing.families
        ]
        self.hints = np.array([[bool(re.search(hint, name)) for hint in HINTS.values()] for name in names])
        """This flags each family's hints. [families, hints]."""
        self._by_line = dict(zip(HINTS, self.hints[indexing.family_of].T, strict=True))
        self._times = np.full(len(indexing.family_of), np.nan)
        for family in indexing.families:
            if "t" in (letters := indexing.letters(family)):
                self._times[family.lines] = indexing.order[family.labels[:, letters.index("t")]]

    def of(self, model: Model) -> Floats:
        """Return the flags of each line of a model or of an edited copy. [lines, FLAGS].

        The first flag says that a row is redundant. The last is a good sign: the column is conserved.
        """
        entries = _Entries(model)
        row_flags, column_flags = self._balance_flags(entries)
        flags = np.zeros((len(model.lower), FLAGS))
        flags[: model.rows, :ROW_FLAGS] = np.transpose(
            [*_range_flags(entries), *self._sign_flags(entries), *row_flags]
        )
        flags[model.rows :, ROW_FLAGS:] = np.transpose([*_lock_flags(entries), *column_flags])
        return flags

    def _sign_flags(self, entries: "_Entries") -> list[Flags]:
        """Flag the rows that are equalities of one sign, go against their names, or are all negative, and the
        inequalities that have both signs and a constant.
        """
        count = entries.model.rows
        positive = entries.by_row(entries.data > 0) > 0
        negative = entries.by_row(entries.data < 0) > 0
        has_one_sign = positive != negative
        is_equal = entries.has_lower & entries.has_upper
        asks = np.where(positive, entries.has_lower, entries.has_upper) & has_one_sign
        caps = np.where(positive, entries.has_upper, entries.has_lower) & has_one_sign & ~is_equal
        at_most, at_least, equal = (self._by_line[hint][:count] for hint in ("at most", "at least", "equal"))
        is_misnamed = (asks & at_most & ~at_least) | (caps & at_least & ~at_most)
        is_misnamed |= equal & ~is_equal & ~at_most & ~at_least
        return [
            is_equal & has_one_sign,
            is_misnamed,
            negative & ~positive,
            ~has_one_sign & (entries.rhs != 0) & ~is_equal,
        ]

    def _balance_flags(self, entries: "_Entries") -> tuple[list[Flags], list[Flags]]:
        """Flag the rows that carry a stock and have an inflow for a constant, and those that look ahead in
        time.

        Flag the columns that drain a stock at a cost, that go against their names there, that equalities make
        or lose, and that they conserve.
        """
        count = entries.model.rows
        lines = count + entries.columns
        signs = np.sign(entries.data)
        in_equality = (entries.has_lower & entries.has_upper)[entries.rows]
        sums = np.abs(entries.by_column(signs * in_equality))
        is_earlier = self._times[lines] < self._times[entries.rows]
        is_later = self._times[lines] > self._times[entries.rows]
        # A row carries a stock if a column from the period before has the opposite sign in its own period.
        is_stock = (
            entries.by_column(signs * (self._times[lines] == self._times[entries.rows]))[entries.columns]
            * signs
            < 0
        ) & is_earlier
        inward = np.sign(entries.by_row(signs * is_stock))
        flows = signs * inward[entries.rows] * (entries.by_column(is_stock) == 0)[entries.columns]
        drains = entries.by_column(flows < 0) > 0
        fills = entries.by_column(flows > 0) > 0
        source, sink = (self._by_line[hint][count:] for hint in ("source", "sink"))
        return [inward * entries.rhs < 0, entries.by_row(is_later) > 0], [
            drains & ~fills & (entries.cost > 0),
            (drains & ~fills & source) | (fills & ~drains & sink),
            (sums > 1) | (entries.by_column(np.abs(signs)) == 0),
            (sums == 0) & (entries.by_column(in_equality) > 0),
        ]


class _Entries:
    """This holds a model's entries as arrays, with what the flags need to know of their rows and columns."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.rows = model.entry_rows()
        self.columns = model.matrix.indices
        self.data = model.matrix.data
        self.has_lower = np.isfinite(model.lower[: model.rows])
        self.has_upper = np.isfinite(model.upper[: model.rows])
        self.rhs = np.where(self.has_lower, model.lower[: model.rows], model.upper[: model.rows]).clip(
            -1e15, 1e15
        )
        self.cost = -model.cost if model.maximise else model.cost
        self.is_bound = np.diff(model.matrix.indptr)[self.rows] == 1
        """A row with one term is a bound, and PyPSA states every bound so."""

    def by_row(self, values: Floats | Flags) -> Floats:
        return np.bincount(self.rows, values, self.model.rows).astype(float)

    def by_column(self, values: Floats | Flags) -> Floats:
        return np.bincount(self.columns, values, self.model.columns).astype(float)


def _range_flags(entries: _Entries) -> list[Flags]:
    """Flag the rows that their columns' bounds make redundant, or impossible, or possible at one corner
    only."""
    count = entries.model.rows
    lines = count + entries.columns
    is_bound = entries.is_bound
    stated = np.clip([entries.model.lower, entries.model.upper], -1e15, 1e15)
    implied = np.sort(stated[:, entries.rows[is_bound]] / entries.data[is_bound], axis=0)
    tightened = stated.copy()
    np.maximum.at(tightened[0], lines[is_bound], implied[0])
    np.minimum.at(tightened[1], lines[is_bound], implied[1])
    ends = entries.data * np.where(is_bound, stated[:, lines], tightened[:, lines])
    least = entries.by_row(ends.min(axis=0))
    most = entries.by_row(ends.max(axis=0))
    lower, upper = stated[:, :count]
    room = np.minimum(
        np.where(entries.has_upper, upper - least, 1), np.where(entries.has_lower, most - lower, 1)
    )
    is_redundant = (~entries.has_lower | (least >= lower)) & (~entries.has_upper | (most <= upper))
    return [is_redundant, room < -1e-9, np.abs(room) <= 1e-9]


def _lock_flags(entries: _Entries) -> list[Flags]:
    """Flag the columns that are of no use, those that no row holds back, and those that are mere slacks."""
    below = entries.has_lower[entries.rows]
    above = entries.has_upper[entries.rows]
    is_sign = entries.is_bound & (entries.rhs[entries.rows] == 0)
    is_needed = entries.by_column(np.where(entries.data > 0, below, above) & ~is_sign) > 0
    is_held = entries.by_column(np.where(entries.data > 0, above, below)) > 0
    is_slack = (entries.by_column(~entries.is_bound) == 1) & (entries.cost == 0)
    return [~is_needed & (entries.cost >= 0), ~is_held & (entries.cost <= 0), is_slack]
