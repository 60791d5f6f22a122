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
        """Match the candidates' columns to the `columns` of the results, which must have them once
        `started`."""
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


def _names_rows(column: pd.Series, decimal: str) -> bool:
    read = numbers(column, decimal)
    return column.is_unique if len(read.unread) else is_id(str(column.name), read.values[:19])
