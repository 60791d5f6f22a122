"""Tables are written for people to open in a spreadsheet."""

import io
from pathlib import Path
from typing import Any

import pandas as pd

from proctor.core.lazy import require
from proctor.runs.atomic import check_new, write_atomically
from proctor.runs.ui.terminal import inert, printable

KINDS = (".csv", ".tsv", ".txt", ".xlsx")


def write_table(path: Path, frame: pd.DataFrame, separator: str = ",", decimal: str = ".") -> None:
    """Write a table to a new file. Text that starts like a formula stays text."""
    check_new(path, KINDS)
    if path.suffix.lower() == ".xlsx":
        write_atomically(path, _workbook(path, frame))
        return

    def written(cell: Any) -> str:
        if isinstance(cell, float):
            return "" if pd.isna(cell) else repr(cell).removesuffix(".0").replace(".", decimal)
        return inert(str(cell))

    cells = frame.map(written).rename(columns=written)
    write_atomically(
        path, cells.to_csv(sep="\t" if path.suffix.lower() == ".tsv" else separator, index=False)
    )


def _workbook(path: Path, frame: pd.DataFrame) -> bytes:
    require("excel", f"{path}: an Excel file", "openpyxl")
    from openpyxl import Workbook

    book = Workbook()
    for number, row in enumerate([list(frame.columns), *frame.to_numpy().tolist()], start=1):
        for place, value in enumerate(row, start=1):
            if isinstance(value, str):
                book.active.cell(number, place, printable(value)).data_type = "s"
            elif not pd.isna(value):
                book.active.cell(number, place, value)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()
