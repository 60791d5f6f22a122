"""A user's files and DataFrames are read, and joined into one table."""

import csv
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from proctor import InputError
from proctor.apps.causal.data.columns import INTERVENED
from proctor.extend import Table, find_name, numbers, read_table, read_text, require

Data = pd.DataFrame | str | Path
_HEAD = 30
_MAX_BYTES = 500 * 10**6


def read_results(
    data: Data | Sequence[Data] | None,
    target: str,
    sheet: str | None,
    decimal: str | None,
    labels: Sequence[str],
) -> Table:
    """Read the results so far, which may be none. The columns in `labels` stay as typed, so NA is a word."""
    sources = [data] if isinstance(data, pd.DataFrame | str | Path) else list(data or ())
    tables = [_table(each, target, sheet, decimal, labels) for each in sources or [pd.DataFrame()]]
    return tables[0] if len(tables) == 1 else _joined(tables)


def read_candidates(data: Data, decimal: str | None, labels: Sequence[str]) -> Table:
    """Read the table of candidates, whose header is its first row of two or more cells."""
    needed = _first_name(Path(data)) if isinstance(data, str | Path) else ""
    table = _table(data, needed, None, decimal, labels)
    if table.frame.empty or table.frame.columns.has_duplicates:
        raise InputError(f"candidates: {table.source} needs rows, and a different name for each column")
    return table


def _first_name(path: Path) -> str:
    if path.suffix.lower() == ".xlsx":
        require("excel", f"{path}: an Excel file", "openpyxl")
        try:
            rows = pd.read_excel(path, header=None, nrows=_HEAD, dtype=str).fillna("").to_numpy().tolist()
        except (BadZipFile, ValueError):
            return ""
    else:
        lines = read_text(path, _MAX_BYTES).splitlines()[:_HEAD]
        separator = max("\t;|,", key=lambda each: sum(each in line for line in lines))
        rows = list(csv.reader(lines, delimiter=separator))
    filled = ([cell.strip() for cell in row if cell.strip()] for row in rows)
    return str(next((cells[0] for cells in filled if len(cells) > 1), ""))


def _table(data: Data, needed: str, sheet: str | None, decimal: str | None, labels: Sequence[str]) -> Table:
    if isinstance(data, pd.DataFrame):
        return Table.from_frame(data, decimal or ".")
    if not isinstance(data, str | Path):
        raise InputError(f"the data must be a DataFrame or the path of a file, not {type(data).__name__}")
    return read_table(Path(data), needed, sheet=sheet, decimal=decimal, spare=INTERVENED, labels=labels)


def _joined(tables: Sequence[Table]) -> Table:
    """Join tables into one. Later tables are matched to the first by their columns' names."""
    first = tables[0]
    names = [*first.frame.columns, INTERVENED]
    frames = []
    for table in tables:
        frame = table.frame.rename(columns=lambda name: find_name(name, names) or name)
        if frame.columns.has_duplicates:
            raise InputError(
                f"{table.source}: two columns are called '{frame.columns[frame.columns.duplicated()][0]}'"
            )
        for name in frame.columns if table.decimal != first.decimal else ():
            read = numbers(frame[name], table.decimal)
            respelled = [f"{value} ".replace(".", first.decimal) + read.unit for value in read.values]
            frame[name] = frame[name].astype(object).where(np.isnan(read.values), respelled)
        frames.append(frame.set_axis([f"{row} of {table.source}" for row in frame.index]))
    notes = tuple(note for table in tables for note in table.notes)
    return Table(pd.concat(frames), first.source, first.separator, first.decimal, notes)
