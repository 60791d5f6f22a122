"""A table of candidates lists the only experiments that may be suggested."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proctor import InputError
from proctor.apps.causal.data.columns import INTERVENED, Value, Variable, is_id
from proctor.apps.causal.data.dataset import Array
from proctor.extend import Table, find_name, numbers

MAX_CANDIDATES = 200_000


@dataclass(frozen=True)
class Pool:
    """`knobs` describe a candidate to the model. Its other columns, such as an id, are only passed on."""

    table: Table
    knobs: Sequence[str]

    @classmethod
    def of(cls, table: Table, columns: Sequence[str], outcomes: Collection[str], *, started: bool) -> "Pool":
        """Match the candidates' columns to those of the results. Until `started`, there need be none."""
        if len(table.frame) > MAX_CANDIDATES:
            raise InputError(
                f"candidates: there are {len(table.frame):,}, and the limit is {MAX_CANDIDATES:,}"
            )
        frame = table.frame.rename(columns=lambda name: find_name(name, columns) or name)
        frame = frame.drop(
            columns=[find_name(name, frame.columns) or name for name in (*outcomes, INTERVENED)],
            errors="ignore",
        )
        shared = [name for name in frame.columns if name in columns]
        shared = shared or ([] if started else list(frame.columns))
        knobs = [name for name in shared if not _names_rows(frame[name], table.decimal)] or shared
        if not knobs:
            raise InputError("candidates: they share no column with the table of results")
        return cls(replace(table, frame=frame), knobs)

    def labels(self, name: str) -> list[Value]:
        """Return a column's categories, or nothing if it holds numbers."""
        column = self.table.frame[name]
        is_text = pd.api.types.is_bool_dtype(column) or len(numbers(column, self.table.decimal).unread)
        return sorted(column.dropna().unique().tolist(), key=str) if is_text else []

    def read(self, variable: Variable) -> Array:
        cells = self.table.frame[variable.column]
        values = variable.read(cells, self.table.decimal)
        if np.isnan(values).any():
            raise InputError(
                f"candidates: row {cells.index[np.isnan(values)][0]} has no value of '{variable.column}'"
            )
        return values


def described(results: pd.DataFrame, candidates: Table, outcomes: Collection[str]) -> pd.DataFrame:
    """Complete the results that name a candidate by its id, from that candidate's row.

    Gaps are filled. If the id is all that the two tables share, the candidates' other columns are added.
    """
    frame = candidates.frame.rename(columns=lambda name: find_name(name, results.columns) or name)
    measured = [find_name(name, frame.columns) for name in (*outcomes, INTERVENED)]
    frame = frame.drop(columns=[name for name in measured if name])
    shared = [name for name in frame.columns if name in results.columns]
    ids = [name for name in shared if _names_rows(frame[name], candidates.decimal)]
    if not ids or not len(results) or not frame[ids[0]].is_unique:
        return results
    key = Variable(ids[0], np.empty(0), labels=tuple(frame[ids[0]]))
    places = key.read(results[key.column], ".")
    known = ~np.isnan(places)
    added = [name for name in frame.columns if name not in shared] if ids == shared else []
    if added and not known.all():
        raise InputError(
            f"row {results.index[~known][0]}: '{results[key.column][~known].iloc[0]!s:.40}' is not among the "
            "candidates, so nothing describes it; keep the runs already made in their table"
        )
    listed = frame.iloc[np.nan_to_num(places).astype(int)]
    completed = results.assign(**{name: listed[name].to_numpy() for name in added})
    for name in shared:
        if (gaps := known & results[name].isna().to_numpy()).any():
            completed[name] = results[name].astype(object).where(~gaps, listed[name].to_numpy())
    return completed


def _names_rows(column: pd.Series, decimal: str) -> bool:
    read = numbers(column, decimal)
    return column.is_unique if len(read.unread) else is_id(str(column.name), read.values[:19])
