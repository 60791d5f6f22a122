"""Tables are read as people save them: CSV, TSV or Excel, with titles, totals and empty rows."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from proctor.core.errors import InputError, did_you_mean
from proctor.core.lazy import require
from proctor.runs.io.summary_rows import STALE, summary_rows
from proctor.runs.io.table_cells import GAPS, decimal_mark, find_name
from proctor.runs.io.text import read_text

MAX_BYTES = 500 * 10**6
MAX_COLUMNS = 2000
WORKBOOKS = (".xlsx", ".xlsm")
_SEPARATORS = ",;\t|"
_HEAD = 300
_CHUNK_ROWS = 50_000
_ROWS_NAMED = 200


@dataclass(frozen=True)
class Table:
    """The frame's index is each row's number in the file. Cells are numbers, or else as typed.

    `notes` name the rows that were skipped, and the caller shows them to the user.
    """

    frame: pd.DataFrame
    source: str
    separator: str = ","
    decimal: str = "."
    notes: tuple[str, ...] = ()

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, decimal: str = ".") -> "Table":
        """Take a user's DataFrame as a table. Its totals are skipped, as those of a file are."""
        frame = frame.rename(columns=str).reset_index(drop=True)
        frame, notes = _without_summaries("the table", frame, decimal)
        return cls(frame, "the table", decimal=decimal, notes=notes)


def read_table(
    path: Path,
    needed: str,
    *,
    sheet: str | None = None,
    decimal: str | None = None,
    spare: str | None = None,
    labels: Sequence[str] = (),
) -> Table:
    """Read the table whose header is the first row that names the `needed` column.

    In a workbook, that is in the first sheet that has such a row. Rows may have one cell more than the header
    if `spare` is given, as the name of that column. The columns named in `labels` are kept as typed, so that
    1.1 and 1.10 differ. So is any column in which a number has a leading zero, such as 02134.
    """
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_BYTES // 10**6} MB")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this kind of workbook cannot be read; save it as .xlsx or CSV")
    if path.suffix.lower() in WORKBOOKS:
        cells = _worksheet(path, needed, sheet)
        separator = ","
        head = cells.head(_HEAD).to_numpy().tolist()
        first = _header(path, head, needed)
        decimal = decimal or decimal_mark(str(path), head[first + 1 :], separator)
        body = cells.iloc[first + 1 :].set_axis(cells.index[first + 1 :] + 1)
    else:
        content = read_text(path, MAX_BYTES).encode()
        head, separator = _head(path, content, needed)
        first = _header(path, head, needed)
        names = [_text(cell) for cell in head[first]]
        as_typed = [names.index(name) for label in labels if (name := find_name(label, names))]
        others = [[cell for at, cell in enumerate(row) if at not in as_typed] for row in head[first + 1 :]]
        decimal = decimal or decimal_mark(str(path), others, separator)
        body = _body(path, content, first, len(names), separator, decimal, as_typed)
    body, repeats = _without_repeated_headers(path, head[first], body.dropna(how="all"))
    frame, notes = _without_summaries(str(path), body, decimal)
    return Table(_named(path, head[first], frame, spare), str(path), separator, decimal, repeats + notes)


def rows_named(numbers: Sequence[Any]) -> str:
    """Return "row 3", or "rows 3, 7-9 and 12", for a message."""
    runs: list[list[Any]] = []
    for number in numbers:
        if runs and not isinstance(number, str) and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    parts = [f"{run[0]}" if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:_ROWS_NAMED]]
    if len(runs) > _ROWS_NAMED:
        parts.append(f"{sum(map(len, runs[_ROWS_NAMED:])):,} more")
    listed = parts[0] if len(parts) == 1 else f"{', '.join(parts[:-1])} and {parts[-1]}"
    return f"row {listed}" if len(numbers) == 1 else f"rows {listed}"


def _head(path: Path, content: bytes, needed: str) -> tuple[list[list[str]], str]:
    """Split the first rows by the separator that finds the needed name, or else the most cells."""
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content), "utf-8", newline=""), _HEAD))
    try:
        splits = {
            each: list(csv.reader(lines, delimiter=each, skipinitialspace=True)) for each in _SEPARATORS
        }
    except csv.Error as error:
        raise _unreadable(path, error) from None

    def merit(separator: str) -> tuple[bool, int]:
        rows = splits[separator]
        return any(_is_header(row, needed) for row in rows), _usual_width(rows)

    separator = max(_SEPARATORS, key=merit)
    return splits[separator], separator


def _body(
    path: Path, content: bytes, first: int, width: int, separator: str, decimal: str, as_typed: Sequence[int]
) -> pd.DataFrame:
    if width > MAX_COLUMNS:
        raise InputError(f"{path}: has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
    gaps: Any = {place: [""] if place in as_typed else ["", "NA", "NaN", "nan"] for place in range(width + 2)}
    parse: Any = partial(
        pd.read_csv,
        sep=separator,
        decimal=decimal,
        skiprows=first + 1,
        names=range(width + 2),
        index_col=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        na_values=gaps,
    )
    try:
        # The warning is of a column with both numbers and words, which `numbers` sorts out.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            texts = set(as_typed)
            if re.search(rb'[%b\r\n][ "]*0\d' % separator.encode(), content):
                for chunk in parse(io.BytesIO(content), dtype=str, chunksize=_CHUNK_ROWS):
                    texts |= {place for place in chunk if chunk[place].str.match(r"0\d", na=False).any()}
            body: pd.DataFrame = parse(io.BytesIO(content), dtype=dict.fromkeys(texts, str))
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise _unreadable(path, error) from None
    return body.set_axis(body.index + first + 2)


def _worksheet(path: Path, needed: str, sheet: str | None) -> pd.DataFrame:
    require("excel", f"{path}: an Excel file", "openpyxl")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_BYTES:
                raise InputError(f"{path}: unpacks to over {MAX_BYTES // 10**6} MB; save the table as CSV")
        with pd.ExcelFile(path, engine="openpyxl") as book:
            names = list(map(str, book.sheet_names))
            if sheet is not None and find_name(sheet, names) is None:
                raise InputError(f"{path}: has no sheet '{sheet}'; {did_you_mean(sheet, names)}")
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
    raise InputError(f"{path}: has no column '{needed}'; {did_you_mean(needed, _filled(head[full[0]]))}")


def _without_repeated_headers(
    path: Path, header: Sequence[Any], body: pd.DataFrame
) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Drop the header where it comes again, because one file was pasted under another, and say so."""
    names = _names(header)
    words = body.select_dtypes(exclude="number")
    repeated = pd.Series(0, body.index)
    for place in set(map(int, words.columns)).intersection(range(len(names))):
        repeated += words[place].map(_text, na_action="ignore").eq(names[place])
    rows = list(body.index[repeated > len(names) // 2])
    notes = (f"{path}: skipped {rows_named(rows)}, as a repeat of the header.",) if rows else ()
    return body.drop(rows), notes


def _without_summaries(source: str, body: pd.DataFrame, decimal: str) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Drop the rows that summarise others, and say so. One that only seems to is an error."""
    summaries = summary_rows(body.dropna(axis=1, how="all"), decimal)
    skipped: dict[str, list[Any]] = {}
    for position, kind in sorted(summaries.items()):
        skipped.setdefault(kind, []).append(body.index[position])
    if STALE in skipped:
        raise InputError(
            f"{source}, {rows_named(skipped[STALE])}: looks like a total or a mean, and does not match the "
            "other rows; delete it, or give it another label if it is real data"
        )
    notes = [
        f"{source}: skipped {rows_named(rows)}, as a {kind} of other rows." for kind, rows in skipped.items()
    ]
    return body.drop(body.index[list(summaries)]), tuple(notes)


def _names(header: Sequence[Any]) -> list[str]:
    names = [_text(cell) for cell in header]
    while not names[-1]:
        names.pop()
    return names


def _named(path: Path, header: Sequence[Any], body: pd.DataFrame, spare: str | None) -> pd.DataFrame:
    names = _names(header)
    width = len(names)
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
    """Return a cell's text, without the apostrophe that tells a spreadsheet that it is no formula."""
    return "" if pd.isna(cell) else re.sub(r"^'(?=[-=+@])", "", " ".join(str(cell).split()))


def _unreadable(path: Path, error: Exception) -> InputError:
    if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
        return InputError(f"{path}, row {found[1]}: has more cells than the header has names")
    return InputError(f"{path}: not a readable table ({str(error).strip()})")
