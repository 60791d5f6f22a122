"""Names and numbers as people type them into a table."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proctor.core.errors import InputError

GAPS = frozenset({"", "-", "--", "–", "—", "?", ".", "na", "n/a", "n.a.", "nan", "null", "missing", "#n/a"})
_AMOUNT = re.compile(
    r"(?P<sign>[-+(]?) ?(?P<before>[$€£¥]?) ?(?P<inner>-?)(?P<digits>[.,]?\d[\d.,' ]*?)"
    r"(?P<power>[eE][-+]?\d+)? ?(?P<after>(?:[^\W\d]|[%°$€£¥])[^\d()]{0,11})?(?P<end>[-)]?)"
)
_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}' ]\d{{2,3}})*[{0}' ]\d{{3}}"
_OTHER = {".": ",", ",": "."}
_CURRENCIES = "$€£¥"
_MULTIPLES = {"k": 1e3, "thousand": 1e3, "mn": 1e6, "mio": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
# These are also units: kelvin, metres, molar and bytes.
_MULTIPLES_OR_UNITS = {"K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "G": 1e9}


@dataclass(frozen=True)
class Numbers:
    """A column's values, with NaN for gaps and at the `unread` places. `unit` stood beside the numbers."""

    values: NDArray[np.float64]
    unread: NDArray[np.intp]
    unit: str = ""


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """The one name that is the same, or is but for case and spacing, or but for its unit in brackets."""
    if wanted in (names := list(names)):
        return wanted
    for plain in (_loose, lambda name: re.sub(r"[(\[].*[)\]]$", "", _loose(name))):
        if len(found := [name for name in names if plain(name) == _loose(wanted) != ""]) == 1:
            return found[0]
    return None


def decimal_mark(source: str, rows: Sequence[Sequence[Any]], separator: str) -> str:
    """The mark that the numbers in these rows show. 1,234 alone shows none."""
    amounts = [
        found["digits"] for row in rows for cell in row if isinstance(cell, str) and (found := _match(cell))
    ]
    point, comma = (
        sum(_digits(each, mark) is not None and _digits(each, _OTHER[mark]) is None for each in amounts)
        for mark in ".,"
    )
    doubtful = [each for each in amounts if "," in each or ("." in each and separator == ";")]
    if doubtful and not (point or comma):
        raise InputError(
            f"{source}: '{doubtful[0]}' could be a decimal or thousands; pass --decimal . or --decimal ,"
        )
    return "," if comma > point else "."


def numbers(column: pd.Series, decimal: str = ".") -> Numbers:
    """Read a column of numbers. Thousands may be grouped or written as 1.5k, and all may carry one unit.

    A cell in another unit is unread, and so is one such as 2M or 5% whose scale is unclear beside the others.
    """
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return Numbers(np.where(np.isfinite(values), values, np.nan), np.flatnonzero(np.isinf(values)))
    codes, distinct = pd.factorize(column)
    read = [_amount(cell, decimal) for cell in distinct]
    units_seen = {unit for value, unit in read if not np.isnan(value)}
    if "k" in units_seen or {"K", "M"} <= units_seen:
        read = [_multiplied(value, unit, _MULTIPLES | _MULTIPLES_OR_UNITS) for value, unit in read]
    else:
        read = [_multiplied(value, unit, _MULTIPLES) for value, unit in read]
    units = pd.Series(_clear_units(read), dtype=object)
    unit = str(next(iter(units[units.astype(bool)].mode()), ""))
    known = np.array([*(own in (unit, "") for own in units), True])[codes]
    values = np.array([*(value for value, _ in read), np.nan])[codes]
    return Numbers(np.where(known, values, np.nan), np.flatnonzero(~known), unit)


def _multiplied(value: float, unit: str | None, multiples: dict[str, float]) -> tuple[float, str | None]:
    return (value * multiples[unit], "") if unit in multiples else (value, unit)


def _clear_units(read: Sequence[tuple[float, str | None]]) -> list[str | None]:
    """Return each cell's unit, or None where it cannot be told whether a bare number shares that unit."""
    units = [unit for _, unit in read]
    bare = [abs(value) for value, unit in read if unit == "" and abs(value) > 0]
    if not bare:
        return units
    unclear = set(_MULTIPLES_OR_UNITS) | ({"%"} if max(bare) < 1 else set())
    return [None if unit in unclear else unit for unit in units]


def _amount(cell: Any, decimal: str) -> tuple[float, str | None]:
    """The value and its unit, which is None for a cell that is neither a number nor a gap."""
    if isinstance(cell, int | float | np.number):
        return (float(cell), "") if np.isfinite(cell) else (np.nan, None)
    if str(cell).strip().casefold() in GAPS:
        return np.nan, ""
    found = _match(str(cell))
    if not found or (digits := _digits(found["digits"], decimal)) is None:
        return np.nan, None
    value = float(digits + (found["power"] or ""))
    negative = found["sign"] in ("-", "(") or found["inner"] or found["end"] == "-"
    unit = (found["after"] or "").strip()
    if currency := found["before"] or (unit[-1:] if unit[-1:] in _CURRENCIES else ""):
        value *= (_MULTIPLES | _MULTIPLES_OR_UNITS).get(unit.rstrip(_CURRENCIES + " "), 1)
        unit = currency
    return (-value if negative else value, unit) if np.isfinite(value) else (np.nan, None)


def _match(cell: str) -> re.Match[str] | None:
    text = unicodedata.normalize("NFKC", cell).strip().lstrip("'").replace("−", "-").replace("–", "-")
    return _AMOUNT.fullmatch(text.replace("\u2019", "'")) if len(text) < 60 else None


def _digits(written: str, decimal: str) -> str | None:
    whole, _, fraction = written.strip().partition(decimal)
    if re.fullmatch(rf"\d*|{_GROUPED.format(_OTHER[decimal])}", whole) and re.fullmatch(r"\d*", fraction):
        return re.sub(r"\D", "", whole) + "." + fraction
    return None


def _loose(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())
