"""Each column of a user's table becomes variables to learn from, or is left out with a note."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from proctor import InputError
from proctor.apps.causal.data.dataset import Array, Flags
from proctor.extend import GAPS, did_you_mean, find_name, numbers

INTERVENED = "intervened"
_MOST_CATEGORIES = 8
_ROWS_A_CATEGORY = 4
_ID = re.compile(r"(^|[\W_])id$|^(id[\W_]|unnamed|column 1$)")
_COUNTER = re.compile(r"(^|[\W_])(index|idx|run|row|no|nr|num|number|sample|trial|batch|lot|order|key)\.?$|#")
_HIGH_WORDS = ("yes", "y", "true", "on", "high", "pass", "success")


@dataclass(frozen=True)
class Variable:
    """A variable is a number, one of two `labels` as 0 and 1, or whether a text is one `category`."""

    column: str
    values: Array
    unit: str = ""
    labels: tuple[str, str] | tuple[bool, bool] | None = None
    category: str | None = None


def resolve(names: Iterable[str], columns: Sequence[str], where: str) -> list[str]:
    """Return the table's own spelling of each name."""
    found = []
    for name in names:
        if (own := find_name(str(name), columns)) is None:
            raise InputError(f"{where}: the table has no column '{name}'; {did_you_mean(str(name), columns)}")
        found.append(own)
    return found


def variables_of(column: pd.Series, decimal: str, notes: list[str], *, named: bool) -> list[Variable]:
    """Return a column's variables, or none with a note. A column that the user `named` is never an id."""
    name = str(column.name)
    if pd.api.types.is_bool_dtype(column):
        found = [Variable(name, column.to_numpy(np.float64, na_value=np.nan), labels=(False, True))]
    elif column.dtype.kind in "mM":
        return _left_out(name, "holds dates or times", notes)
    else:
        read = numbers(column, decimal)
        mostly_unread = len(read.unread) > np.isfinite(read.values).sum()
        if mostly_unread and len(read.unread) > len(read.unconverted):
            return _from_text(column, notes)
        for place in read.unconverted:
            raise InputError(
                f"row {column.index[place]}: '{column.iloc[place]!s:.40}' is not in the unit of the rest of "
                f"'{name}'; write the column in one unit, or name its unit as in 'dose (mg)'"
            )
        if len(read.unread):
            first = f"'{column.iloc[read.unread[0]]!s:.40}' in row {column.index[read.unread[0]]}"
            notes.append(
                f"{name}: {counted(len(read.unread), 'cell')} not read as a number, such as {first}."
            )
        found = [Variable(name, read.values, read.unit)]
    present = found[0].values[~np.isnan(found[0].values)]
    if not len(present) or (len(present) < len(column) / 2 and not named):
        return _left_out(name, "is mostly empty" if len(present) else "is empty", notes)
    if np.abs(present).max() > 1e100:
        raise InputError(f"'{name}' holds {np.abs(present).max():g}, and the limit is 1e100")
    if np.ptp(present) <= 1e-12 * np.abs(present).max():
        return _left_out(name, f"is constant at {present[0]:g}, so its effect is unknown", notes)
    return _left_out(name, "looks like an id", notes) if not named and _is_id(name, present) else found


def interventions(intervened: pd.Series, columns: Sequence[str], source: str) -> dict[str, Flags]:
    """Return the rows in which each column was set."""
    codes, distinct = pd.factorize(intervened.map(_joined, na_action="ignore"))
    rows: dict[str, Flags] = {}
    for code, cell in enumerate(distinct):
        own = codes == code
        for name in _names_in(cell, columns, f"{source}, row {intervened.index[own.argmax()]}"):
            rows[name] = rows.get(name, own) | own
    return rows


def collinear(variables: Sequence[Variable], values: Array, keep: Collection[str]) -> dict[int, list[int]]:
    """Find each variable that others determine exactly, with those others. Those to `keep` come first."""
    correlations = np.atleast_2d(np.corrcoef(values.T))
    basis = list[int]()
    found = {}
    for place in sorted(range(len(variables)), key=lambda each: variables[each].column not in keep):
        # With few rows, any column is a sum of the others. Then only a copy of one counts.
        few = len(values) < len(basis) + 5
        others = [basis[np.abs(correlations[place, basis]).argmax()]] if few and basis else basis
        weights = np.linalg.solve(correlations[np.ix_(others, others)], correlations[others, place])
        if 1 - weights @ correlations[others, place] < 1e-6:
            found[place] = [others[each] for each in np.flatnonzero(np.abs(weights) > 0.01)]
        else:
            basis.append(place)
    return found


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _joined(cell: object) -> str:
    if isinstance(cell, list | tuple | set):
        return "+".join(map(str, cell))
    return f"{cell:g}" if isinstance(cell, float) else str(cell).strip().lstrip("'")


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


def _from_text(column: pd.Series, notes: list[str]) -> list[Variable]:
    name = str(column.name)
    texts = column.dropna().astype(str).str.strip()
    texts = texts[~texts.str.casefold().isin(GAPS)]
    spelling = texts.groupby(texts.str.casefold()).min()
    keys = column.astype(str).str.strip().str.casefold().to_numpy()
    gaps = np.where(pd.Series(keys).isin(spelling.index), 0, np.nan)
    if len(spelling) == 1 or len(texts) < len(column) / 2:
        return _left_out(name, "is constant text" if len(texts) == len(column) else "is sparse text", notes)
    if len(spelling) > min(_MOST_CATEGORIES, max(2, len(texts) // _ROWS_A_CATEGORY)):
        reason = f"is text with {len(spelling):,} different values, like an id or a remark"
        return _left_out(name, reason, notes)
    if len(spelling) == 2:
        low, high = sorted(spelling.index, key=lambda key: key in _HIGH_WORDS)
        notes.append(f"{name}: is text, read as {spelling[low]} = 0 and {spelling[high]} = 1.")
        return [Variable(name, gaps + (keys == high), labels=(spelling[low], spelling[high]))]
    notes.append(
        f"{name}: is text with {len(spelling)} categories. It is allowed for, and no category is suggested."
    )
    return [Variable(name, gaps + (keys == key), category=str(key)) for key in spelling.index[1:]]


def _is_id(name: str, present: Array) -> bool:
    if (present % 1).any():
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    distinct = len(np.unique(present)) == len(present)
    counts_rows = len(present) >= 20 and np.mean(np.diff(np.sort(present)) == 1) > 0.8
    return bool(_ID.search(words) or (distinct and (_COUNTER.search(words) or counts_rows)))


def _left_out(name: str, reason: str, notes: list[str]) -> list[Variable]:
    notes.append(f"{name}: {reason}. Left out.")
    return []
