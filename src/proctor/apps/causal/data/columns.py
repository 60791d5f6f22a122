"""Each column of a user's table becomes a variable to learn from, or is left out with a note."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from proctor import InputError
from proctor.apps.causal.data.dataset import Array, Flags
from proctor.extend import GAPS, Table, did_you_mean, find_name, numbers

INTERVENED = "intervened"
Value = float | str | bool
_MOST_CATEGORIES = 50
_ROWS_A_CATEGORY = 3
_ID = re.compile(r"(^|[\W_])id$|^(id[\W_]|unnamed|column 1$)")
_COUNTER = re.compile(
    r"(^|[\W_])(index|idx|run|row|no|nr|num|number|sample|trial|batch|lot|order|key|entry)\.?$|#"
)
_REPLICATE = re.compile(r"(rep|replicate|repeat|repetition)[\W_]*(no|nr|num|number)?\.?")
_DATE = re.compile(r"(^|[\W_])(date|datum|datetime|timestamp)($|[\W_])")
_FIRST_DATE = 20_000
"""A spreadsheet stores a day in 1954 as this number. Unix times and dates such as 20260309 are above it."""
_CENSORED = r"^\s*(?:[<>]=?|[≤≥])\s*([-+−.,]*\d.*)"
_HIGH_WORDS = ("yes", "y", "true", "on", "high", "pass", "success")


@dataclass(frozen=True)
class Variable:
    """A variable is a number or, if it has `labels`, the place of its category among them."""

    column: str
    values: Array
    unit: str = ""
    labels: tuple[Value, ...] = ()

    def read(self, cells: pd.Series, decimal: str) -> Array:
        """Read further cells of this variable. Letter case matters only where it tells two labels apart."""
        if not self.labels:
            return numbers(cells, decimal).values
        exact = {_text(label): code for code, label in enumerate(self.labels)}
        codes = {text.casefold(): code for text, code in exact.items()} | exact
        texts = cells.astype(object).map(_text, na_action="ignore").fillna("")
        return np.array([codes.get(text, codes.get(text.casefold(), np.nan)) for text in texts], float)


def resolve(names: Iterable[str], columns: Sequence[str], where: str, hint: str = "") -> list[str]:
    """Return the table's own spelling of each name. The `hint` ends the error for one that is not there."""
    found = []
    for name in names:
        if (own := find_name(str(name), columns)) is None:
            guess = did_you_mean(str(name), columns)
            raise InputError(f"{where}: the table has no column '{name}'; {guess}{hint}")
        found.append(own)
    return found


def variable_of(
    column: pd.Series, decimal: str, notes: list[str], *, named: bool, labels: Sequence[Value] = ()
) -> Variable | None:
    """Return a column's variable, or None with a note. One that the user `named` is always kept.

    `labels` are the categories that the user has listed.
    """
    name = str(column.name)
    if labels or pd.api.types.is_bool_dtype(column):
        return _from_text(column, notes, labels or (False, True), named=True)
    if column.dtype.kind in "mM":
        return _left_out(name, "holds dates or times", notes)
    read = numbers(column, decimal)
    if len(read.unread) > max(np.isfinite(read.values).sum(), len(read.unconverted)):
        return _from_text(column, notes, (), named=named)
    variable = numeric_variable(column, decimal, notes)
    present = variable.values[~np.isnan(variable.values)]
    if named:
        return variable
    if len(present) < max(1, len(column) / 2):
        return _left_out(name, "is mostly empty" if len(present) else "is empty", notes)
    if np.ptp(present) <= 1e-12 * np.abs(present).max():
        return _left_out(name, f"is constant at {present[0]:g}, so its effect is unknown", notes)
    if _DATE.search(_words(name)) and present.min() > _FIRST_DATE:
        return _left_out(name, "holds dates or times", notes)
    if _REPLICATE.fullmatch(_words(name)) and not (present % 1).any():
        return _left_out(name, "numbers the repeats", notes)
    return _left_out(name, "looks like an id", notes) if is_id(name, present) else variable


def outcome_of(column: pd.Series, table: Table, notes: list[str]) -> Variable:
    """Read an outcome, which is a number or one of two words."""
    column = _uncensored(column, notes)
    found = variable_of(column, table.decimal, [], named=True)
    if found and len(found.labels) == 2 and not re.search(r"\d", str(found.labels)):
        notes.append(f"{found.column}: is text, read as {found.labels[0]} = 0 and {found.labels[1]} = 1.")
        return replace(found, labels=())
    variable = numeric_variable(column, table.decimal, notes) if found else None
    if not found or not variable or (len(found.labels) > 2 and np.isnan(variable.values).all()):
        raise InputError(f"{table.source}: the target '{column.name}' is text; it must be a number")
    return variable


def _uncensored(column: pd.Series, notes: list[str]) -> pd.Series:
    """Read a result past an instrument's limit, such as <0.05, as that limit. It may be the best run."""
    if pd.api.types.is_numeric_dtype(column):
        return column
    limits = column.astype(str).str.extract(_CENSORED, expand=False)
    censored = limits.notna().to_numpy()
    if not censored.any():
        return column
    example = f"'{column[censored].iloc[0]!s:.40}' in row {column.index[censored][0]}"
    notes.append(
        f"{column.name}: {counted(len(column[censored]), 'cell')} read as the limit given, such as {example}."
    )
    return column.astype(object).where(~censored, limits.to_numpy())


def numeric_variable(column: pd.Series, decimal: str, notes: list[str]) -> Variable:
    name = str(column.name)
    read = numbers(column, decimal)
    for place in read.unconverted:
        raise InputError(
            f"row {column.index[place]}: '{column.iloc[place]!s:.40}' is not in the unit of the rest of "
            f"'{name}'; write the column in one unit, or name its unit as in 'dose (mg)'"
        )
    if len(read.unread):
        first = f"'{column.iloc[read.unread[0]]!s:.40}' in row {column.index[read.unread[0]]}"
        notes.append(f"{name}: {counted(len(read.unread), 'cell')} not read as a number, such as {first}.")
    if (largest := np.nanmax(np.abs(read.values), initial=0)) > 1e100:
        raise InputError(f"'{name}' holds {largest:g}, and the limit is 1e100")
    return Variable(name, read.values, read.unit)


def interventions(intervened: pd.Series, columns: Sequence[str], source: str) -> dict[str, Flags]:
    """Return the rows in which each column was set."""
    codes, distinct = pd.factorize(intervened.map(_joined, na_action="ignore"))
    rows: dict[str, Flags] = {}
    for code, cell in enumerate(distinct):
        own = codes == code
        for name in _names_in(cell, columns, f"{source}, row {intervened.index[own.argmax()]}"):
            rows[name] = rows.get(name, own) | own
    return rows


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _joined(cell: object) -> str:
    if isinstance(cell, list | tuple | set):
        return "+".join(map(str, cell))
    return f"{cell:g}" if isinstance(cell, float) else str(cell).strip().lstrip("'")


def _text(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else unicodedata.normalize("NFC", str(cell)).strip()


def _names_in(cell: str, columns: Sequence[str], where: str) -> list[str]:
    """Return the columns that a cell names. A name may hold a +, so the longest match is taken."""
    if find_name(cell, columns) is None and cell.casefold() in GAPS | {"none", "observed", "obs"}:
        return []
    parts = re.split(r"([+,;&])", cell)
    names = []
    while parts:
        runs = ((end, find_name("".join(parts[:end]).strip(), columns)) for end in range(len(parts), 0, -2))
        end, name = next((run for run in runs if run[1]), (1, None))
        names += [name] if name else resolve([parts[0].strip()], columns, f"{where}, '{INTERVENED}'")
        parts = parts[end + 1 :]
    return names


def _from_text(
    column: pd.Series, notes: list[str], listed: Sequence[Value], *, named: bool
) -> Variable | None:
    name = str(column.name)
    variable = Variable(name, np.empty(0), labels=tuple(listed))
    others = column[np.isnan(variable.read(column, "."))] if listed else column
    texts = others.dropna().astype(object).map(_text).astype(str)
    texts = texts[~texts.str.casefold().isin(GAPS)]
    found = sorted(texts.groupby(texts.str.casefold()).min(), key=str.casefold)
    if len(found) == 2:
        found.sort(key=lambda text: text.casefold() in _HIGH_WORDS)
    if not named and (len(found) == 1 or len(texts) < len(column) / 2):
        return _left_out(name, "is constant text" if len(texts) == len(column) else "is sparse text", notes)
    if not named and len(found) > min(_MOST_CATEGORIES, max(2, len(texts) // _ROWS_A_CATEGORY)):
        reason = f"is text with {len(found):,} different values, like an id or a remark"
        return _left_out(name, reason, notes)
    if listed and found:
        notes.append(
            f"{name}: '{found[0]:.40}' is not among its choices, so it is learned from and not suggested."
        )
    elif not named:
        notes.append(f"{name}: is text, read as {len(found)} categories.")
    variable = replace(variable, labels=(*listed, *found))
    return replace(variable, values=variable.read(column, "."))


def is_id(name: str, present: Array) -> bool:
    if (present % 1).any():
        return False
    words = _words(name)
    distinct = len(np.unique(present)) == len(present)
    counts_rows = len(present) >= 20 and np.mean(np.diff(np.sort(present)) == 1) > 0.8
    return bool(_ID.search(words) or (distinct and (_COUNTER.search(words) or counts_rows)))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()


def _left_out(name: str, reason: str, notes: list[str]) -> Variable | None:
    notes.append(f"{name}: {reason}. Left out.")
    return None
