"""Reading a table as people save it: CSV, TSV or Excel, with a title above, totals below and gaps between."""

import csv
import gzip
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from proctor.core.errors import InputError, nearest
from proctor.core.lazy import require
from proctor.runs.cells import GAPS, decimal_mark, find_name

MAX_BYTES, MAX_COLUMNS = 500 * 2**20, 2000
WORKBOOKS = (".xlsx", ".xlsm")
_SEPARATORS, _HEAD = ",;\t|", 300
_SUMMARY = re.compile(
    r"(grand |sub)?(totals?|sum|mean|average|avg|median|min|max|sd|std|stdev|count):?", re.I
)


@dataclass(frozen=True)
class Table:
    """The frame's index is each row's number in the file. Cells are numbers, or else as typed."""

    frame: pd.DataFrame
    source: str
    separator: str = ","
    decimal: str = "."


def read_table(
    path: Path, needed: str, *, sheet: str | None = None, decimal: str | None = None, spare: str | None = None
) -> Table:
    """The header is the first row that names the `needed` column, in the first sheet that has one.

    Rows may have one cell more than the header if `spare` is given, as the name of that column.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES >> 20} MB")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook cannot be read; save it as .xlsx or CSV")
    if path.suffix.lower() in WORKBOOKS:
        cells, separator = _worksheet(path, needed, sheet), ","
        head = cells.head(_HEAD).to_numpy().tolist()
        first = _header(path, head, needed)
        decimal = decimal or decimal_mark(str(path), head[first + 1 :], separator)
        body = cells.iloc[first + 1 :].set_axis(cells.index[first + 1 :] + 1)
    else:
        head, separator = _head(path, needed)
        first = _header(path, head, needed)
        decimal = decimal or decimal_mark(str(path), head[first + 1 :], separator)
        body = _body(path, first, len(head[first]), separator, decimal)
    return Table(_named(path, head[first], body, spare), str(path), separator, decimal)


def _head(path: Path, needed: str) -> tuple[list[list[str]], str]:
    """The first rows, split by the separator that finds the needed name, or else the most cells."""
    try:
        with (gzip.open if path.suffix == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", newline=""
        ) as file:
            lines = list(islice(file, _HEAD))
        splits = {
            each: list(csv.reader(lines, delimiter=each, skipinitialspace=True)) for each in _SEPARATORS
        }
    except (UnicodeDecodeError, EOFError, csv.Error) as error:
        raise _unreadable(path, error) from None

    def merit(separator: str) -> tuple[bool, int]:
        rows = splits[separator]
        return any(_is_header(row, needed) for row in rows), _usual_width(rows)

    separator = max(_SEPARATORS, key=merit)
    return splits[separator], separator


def _body(path: Path, first: int, width: int, separator: str, decimal: str) -> pd.DataFrame:
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    try:
        # The warning is of a column with both numbers and words, which `cells.numbers` sorts out.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            body = pd.read_csv(
                path,
                sep=separator,
                decimal=decimal,
                encoding="utf-8-sig",
                skiprows=first + 1,
                names=range(width + 2),
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                keep_default_na=False,
                na_values=["", "NA", "NaN", "nan"],
            )
    except (UnicodeDecodeError, EOFError, pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise _unreadable(path, error) from None
    return body.set_axis(body.index + first + 2)


def _worksheet(path: Path, needed: str, sheet: str | None) -> pd.DataFrame:
    require("causal", f"{path}: an Excel file", "openpyxl")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: unpacks to over {MAX_BYTES >> 20} MB; save the table as CSV")
        with pd.ExcelFile(path, engine="openpyxl") as book:
            names = list(map(str, book.sheet_names))
            if sheet is not None and find_name(sheet, names) is None:
                raise InputError(f"{path}: has no sheet '{sheet}'; {nearest(sheet, names)}")
            heads = {name: pd.read_excel(book, name, header=None, nrows=_HEAD).to_numpy() for name in names}
            having = [name for name in names if any(_is_header(row, needed) for row in heads[name])]
            if sheet is None and len(having) > 1:
                raise InputError(
                    f"{path}: the sheets {', '.join(having)} all have '{needed}'; pick one with --sheet"
                )
            chosen = find_name(sheet, names) if sheet else (having or names)[0]
            return pd.read_excel(
                book, chosen or 0, header=None, dtype=object, keep_default_na=False, na_values=[""]
            )
    except (zipfile.BadZipFile, KeyError, SyntaxError) as error:
        raise InputError(f"{path}: not a readable Excel workbook ({error})") from None


def _header(path: Path, head: Sequence[Sequence[Any]], needed: str) -> int:
    usual = _usual_width(head)
    full = [place for place, row in enumerate(head) if len(_filled(row)) > max(1, usual // 2)]
    if not full:
        raise InputError(
            f"{path}: holds no table of two or more columns, split by commas, semicolons or tabs"
        )
    if naming := [place for place in full if _is_header(head[place], needed)]:
        return naming[0]
    raise InputError(f"{path}: has no column '{needed}'; {nearest(needed, _filled(head[full[0]]))}")


def _named(path: Path, header: Sequence[Any], body: pd.DataFrame, spare: str | None) -> pd.DataFrame:
    names = [_text(cell) for cell in header]
    while not names[-1]:
        names.pop()
    width = len(names)
    body = body.dropna(how="all")
    words = body.select_dtypes(exclude="number")
    # A header comes again where one file was pasted under another.
    again = pd.Series(0, body.index)
    for place in set(map(int, words.columns)).intersection(range(width)):
        again += words[place].map(_text, na_action="ignore").eq(names[place])
    body = body[again <= width // 2]
    while len(body) and any(map(_SUMMARY.fullmatch, _filled(body.iloc[-1])[:1])):
        body = body.iloc[:-1]
    names += [spare] if spare and find_name(spare, names) is None else []
    beyond = body.iloc[:, len(names) :].notna().any(axis=1)
    if beyond.any():
        raise InputError(f"{path}, row {beyond.idxmax()}: has more cells than the header has names")
    filled = body.notna().any()
    kept = {
        place: name or f"column {place + 1}"
        for place, name in enumerate(names[: body.shape[1]])
        if filled[place] or (name and place < width)
    }
    return body[list(kept)].set_axis(list(kept.values()), axis=1)


def _is_header(row: Any, needed: str) -> bool:
    return len(cells := _filled(row)) > 1 and any(find_name(needed, [cell]) for cell in cells)


def _usual_width(rows: Sequence[Sequence[Any]]) -> int:
    widths = Counter(len(cells) for row in rows if (cells := _filled(row)))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _filled(row: Any) -> list[str]:
    return [text for cell in row if (text := _text(cell)).casefold() not in GAPS]


def _text(cell: Any) -> str:
    """An apostrophe is how a spreadsheet is told that a name is no formula."""
    return "" if pd.isna(cell) else re.sub(r"^'(?=[-=+@])", "", " ".join(str(cell).split()))


def _unreadable(path: Path, error: Exception) -> InputError:
    if isinstance(error, UnicodeDecodeError):
        return InputError(f"{path}: is not UTF-8 text; save it as 'CSV UTF-8' or as .xlsx")
    if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
        return InputError(f"{path}, row {found[1]}: has more cells than the header has names")
    return InputError(f"{path}: not a readable table ({str(error).strip()})")
