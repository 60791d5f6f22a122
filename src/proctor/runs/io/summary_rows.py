"""Some rows of a table summarise other rows: totals, subtotals, means and the like.

A row is known by its arithmetic. A label such as "Total", or a cell that is blank where other rows have a
value, only lowers how much arithmetic is needed, since a real row can be called "max" and a total can be
called anything.
"""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proctor.runs.io.table_cells import numbers

Values = NDArray[np.float64]
Flags = NDArray[np.bool_]

STALE = "stale"
"""This is the kind of a row that seems to be a total or a mean, though its arithmetic is not exact."""
_TOTAL = re.compile(r"\b(sub)?(total[se]?|sum|summe|somme|suma|totaal|gesamt\w*)\b|Σ|合計|合计|итого", re.I)
_MEAN = re.compile(r"\b(mean|average|avg|mittelwert|moyenne|promedio)\b", re.I)
_OTHER_STATISTICS: dict[str, Callable[[Values], list[Values]]] = {
    r"min(imum)?": lambda block: [np.nanmin(block, axis=0)],
    r"max(imum)?": lambda block: [np.nanmax(block, axis=0)],
    r"median": lambda block: [np.nanmedian(block, axis=0)],
    r"sd|std\.? ?(dev)?|stdev": lambda block: [np.nanstd(block, axis=0, ddof=ddof) for ddof in (0, 1)],
    r"count|n": lambda block: [np.isfinite(block).sum(axis=0)],
}
_ANY_STATISTIC = re.compile(
    rf"(grand |sub)?(totals?|sum|mean|average|avg|{'|'.join(_OTHER_STATISTICS)})[.:]?", re.I
)
_COLUMNS_CHECKED = 40
_FOOTER_ROWS = 10
_CHUNK_ROWS = 512
_NESTED_GROUPS = 50


@dataclass(frozen=True)
class _Rows:
    """These are a table's numbers, [rows, numeric columns], and what sets each row apart."""

    values: Values
    labels: pd.DataFrame
    """These are the cells that hold words."""
    misplaced: Flags
    """This flags the rows that have words in a column of numbers."""
    odd: Flags
    """This also flags those with a blank where nearly all have a value, or with a rare category."""
    named: Flags
    """This flags the rows that have a word for a total or a mean."""

    def words(self, row: int) -> list[str]:
        return [str(cell).strip() for cell in self.labels.iloc[row].dropna()]


def summary_rows(frame: pd.DataFrame, decimal: str) -> dict[int, str]:
    """Return the position of each row that summarises others, with the name of its statistic."""
    rows = _describe(frame, decimal)
    found: dict[int, str] = {}
    if not rows.values.size:
        return found
    is_data = np.ones(len(frame), bool)
    group_starts = [0]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        while summary := _next_summary(rows, is_data, group_starts):
            row, found[row] = summary
            is_data[row] = False
            group_starts.append(row + 1)
        # A pivot table may put its total straight under the header.
        if is_data[0] and (kind := _statistic(rows, 0, rows.values[is_data][1:], footer=False)):
            found[0] = kind
            is_data[0] = False
        return found | dict.fromkeys(_stale_summaries(rows, is_data), STALE)


def _stale_summaries(rows: _Rows, is_data: Flags) -> list[int]:
    """Find the summaries whose rows have changed since they were worked out, or whose range misses some."""
    places = np.arange(len(is_data))
    at_an_end = (places == 0) | (places >= len(places) - _FOOTER_ROWS)
    suspect = is_data & (rows.named | (rows.odd & at_an_end))
    plain = is_data & ~suspect
    if not suspect.any() or plain.sum() < 3:
        return []
    terms = np.nan_to_num(rows.values) * plain[:, None]
    running = terms.cumsum(axis=0)
    largest = np.abs(terms).max(axis=0)
    can_add_up = (terms != 0).sum(axis=0) > 2
    means = np.nanmean(rows.values[plain], axis=0)
    spreads = np.nanstd(rows.values[plain], axis=0)
    breaks = np.flatnonzero(~is_data | rows.named)
    verdicts: dict[tuple[str, ...], dict[int, bool]] = {}
    for row in np.flatnonzero(suspect)[-_CHUNK_ROWS:].tolist():
        own = rows.values[row]
        words = rows.words(row)
        earlier = breaks[breaks < row]
        group = running[row] - (running[earlier[-1]] if len(earlier) else 0)
        shares = own / np.array([group, running[row], running[-1]])
        outsized = can_add_up & (np.abs(own) > 2 * largest)
        near_sum = can_add_up & (np.abs(own) > largest) & (np.abs(shares - 1) < 0.25).any(axis=0)
        mostly = max(1, np.isfinite(own).sum() / 2)
        bare_label = any(map(_ANY_STATISTIC.fullmatch, words))
        if rows.named[row] and any(map(_TOTAL.search, words)):
            substantial = (bare_label and at_an_end[row]) | (np.isfinite(shares) & (shares > 0.25)).any(
                axis=0
            )
            stale = (outsized & substantial).any() or near_sum.sum() > mostly
        elif rows.named[row]:
            central = np.abs(own - means) < 0.15 * spreads
            stale = bare_label and at_an_end[row] and central.sum() >= max(2, np.isfinite(own).sum())
        else:
            stale = (outsized & near_sum).sum() > mostly
        label = tuple(word for word in words if _TOTAL.search(word) or _MEAN.search(word)) or (str(row),)
        verdicts.setdefault(label, {})[row] = bool(stale)
    # A label that ordinary rows also carry is a category.
    return [row for own in verdicts.values() if all(own.values()) for row in own]


def _describe(frame: pd.DataFrame, decimal: str) -> _Rows:
    columns = []
    labels = {}
    misplaced, odd, named = np.zeros((3, len(frame)), bool)
    for place, (_, column) in enumerate(frame.items()):
        if column.dtype == object:
            column = column.map(lambda cell: cell if pd.api.types.is_scalar(cell) else str(cell))
        blank = column.isna().to_numpy()
        odd |= blank & (blank.mean() <= 1 / 3)
        sample = numbers(column.dropna().head(50), decimal)
        is_word = ~blank
        if column.dtype.kind != "b" and np.isfinite(sample.values).sum() > len(sample.unread):
            read = numbers(column, decimal)
            columns.append(read.values)
            is_word = np.isin(np.arange(len(frame)), read.unread)
            misplaced |= is_word
        if is_word.any():
            labels[place] = column.where(is_word)
            counts = labels[place].value_counts()
            if 2 * len(counts) <= is_word.sum():
                odd |= column.isin(counts.index[counts == 1]).to_numpy()
            words = [word for word in counts.index if _TOTAL.search(str(word)) or _MEAN.search(str(word))]
            # A word that a third of the rows carry is a category.
            named |= column.isin(
                [word for word in words if counts[word] <= max(1, len(frame) / 3)]
            ).to_numpy()
    values = np.column_stack(columns[:_COLUMNS_CHECKED]) if columns else np.zeros((len(frame), 0))
    return _Rows(values, pd.DataFrame(labels, frame.index), misplaced, odd | misplaced, named)


def _next_summary(rows: _Rows, is_data: Flags, group_starts: list[int]) -> tuple[int, str] | None:
    """Find the first summary after the last one. It may cover its own group, or several that end there."""
    first = group_starts[-1]
    running = np.zeros((2, rows.values.shape[1]))
    for start in range(first, len(is_data), _CHUNK_ROWS):
        chunk = rows.values[start : start + _CHUNK_ROWS]
        terms = np.stack([np.nan_to_num(chunk), np.nan_to_num(chunk) != 0], axis=1)
        before = running + terms.cumsum(axis=0) - terms
        running = before[-1] + terms[-1]
        places = np.arange(start, start + len(chunk))
        adds_up = (np.isclose(chunk, before[:, 0], rtol=0.01) & (before[:, 1] > 1)).any(axis=1)
        footer = places >= len(is_data) - _FOOTER_ROWS
        near = places < first + _CHUNK_ROWS
        labelled = (rows.named[places] | rows.misplaced[places]) & near
        for row in map(int, places[adds_up | footer | labelled | (places == first)]):
            closes_groups = row == first or footer[row - start]
            starts = (
                dict.fromkeys([*group_starts[: -_NESTED_GROUPS - 1 : -1], 0]) if closes_groups else [first]
            )
            for group in starts:
                block = rows.values[group:row][is_data[group:row]]
                if kind := _statistic(rows, row, block, footer=bool(footer[row - start])):
                    return row, kind
    return None


def _statistic(rows: _Rows, row: int, block: Values, *, footer: bool) -> str | None:
    """Name the statistic of `block` that this row holds, if the match is too good to be chance."""
    own = rows.values[row]
    filled = np.isfinite(own)
    if len(block) < 2:
        return None
    words = rows.words(row)
    # Words in a column of numbers, at the foot of a table, are no data whatever stands beside them.
    if footer and rows.misplaced[row] and any(_ANY_STATISTIC.fullmatch(word) for word in words[:1]):
        return "summary"
    rounding = np.array([_rounding(value) for value in own])
    varies = np.nanmax(block, axis=0) > np.nanmin(block, axis=0)
    whole = (np.nan_to_num(block) % 1 == 0).all(axis=0)
    slack = np.where(whole, 0, np.minimum(rounding * np.sqrt(len(block)), 0.01 * np.abs(own)))
    is_sum = np.abs(np.nansum(block, axis=0) - own) <= slack + 1e-9 * np.abs(own)
    is_mean = np.abs(np.nanmean(block, axis=0) - own) <= rounding
    sums = is_sum & ((np.nan_to_num(block) != 0).sum(axis=0) > 1) & (own != 0)
    large_sums = sums & (np.abs(own) > 2 * np.nanmax(np.abs(block), axis=0))
    exact_means = is_mean & varies & (rounding < 0.02 * np.nanstd(block, axis=0))
    mostly_explained = 2 * (is_sum | is_mean).sum() > filled.sum()
    odd = rows.odd[row] or row == len(rows.values) - 1

    if (
        rows.named[row]
        and any(map(_TOTAL.search, words))
        and (sums if mostly_explained else large_sums).any()
    ):
        return "total"
    if odd and mostly_explained and (large_sums.any() or (sums.sum() > 1 and len(block) > 2)):
        return "total"
    if is_sum[filled].all() and sums.sum() >= (2 if large_sums.any() or rows.odd[row] else 3):
        return "total"
    if is_mean[filled].all():
        labelled = rows.named[row] and any(map(_MEAN.search, words))
        if exact_means.sum() >= (1 if labelled else 2 if rows.odd[row] else np.inf):
            return "mean"
        if labelled and footer and rows.odd[row] and (is_mean & varies).any():
            return "mean"
    return _named_statistic(rows, row, block, rounding, varies) if footer and rows.odd[row] else None


def _named_statistic(rows: _Rows, row: int, block: Values, rounding: Values, varies: Flags) -> str | None:
    """Any row can equal a minimum or a median, so it must also be named so, and be no copy of another."""
    own = rows.values[row]
    filled = np.isfinite(own)
    if (block[:, filled] == own[filled]).all(axis=1).any() or not (varies & filled).any():
        return None
    for word in rows.words(row):
        for pattern, statistic in _OTHER_STATISTICS.items():
            if re.fullmatch(rf"({pattern})[.:]?", word, re.I) and any(
                (np.abs(values - own) <= rounding)[filled].all() for values in statistic(block)
            ):
                return "summary"
    return None


def _rounding(value: float) -> float:
    """Return half of the last decimal place that the value shows."""
    decimals = np.format_float_positional(value, precision=9, trim="-").partition(".")[2]
    return 0.5 * 10.0 ** -len(decimals)
