"""Names and numbers are read as people type them into a table."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proctor.core.errors import InputError
from proctor.runs.io.units import find_unit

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
    """A column's values have NaN for gaps and at the `unread` places. `unit` is that of the values."""

    values: NDArray[np.float64]
    unread: NDArray[np.intp]
    unit: str = ""
    unconverted: tuple[int, ...] = ()
    """These unread places hold a number whose unit could not be converted to the column's."""


def find_name(wanted: str, names: Iterable[str]) -> str | None:
    """Find the one name that matches exactly, or but for case and spacing, or but for a unit in brackets."""
    if wanted in (names := list(names)):
        return wanted
    for plain in (_loose, lambda name: re.sub(r"[(\[].*[)\]]$", "", _loose(name))):
        if len(found := [name for name in names if plain(name) == _loose(wanted) != ""]) == 1:
            return found[0]
    return None


def decimal_mark(source: str, rows: Sequence[Sequence[Any]], separator: str) -> str:
    """Return the decimal mark that the numbers in these rows show. 1,234 alone shows none."""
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
    """Read a column of numbers. Thousands may be grouped or written as 1.5k, and cells may carry units.

    Usual units are converted to the one in brackets in the column's name, or else to the commonest. A cell in
    any other unit is unread, and so is one such as 2M or 5% whose scale is unclear beside the others.
    """
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return Numbers(np.where(np.isfinite(values), values, np.nan), np.flatnonzero(np.isinf(values)))
    codes, distinct = pd.factorize(column)
    declared = _declared_unit(str(column.name))
    read = [_amount(cell, decimal) for cell in distinct]
    units_seen = {unit for value, unit in read if not np.isnan(value)}
    abbreviates = not declared and ("k" in units_seen or {"K", "M"} <= units_seen)
    multiples = _MULTIPLES | _MULTIPLES_OR_UNITS if abbreviates else _MULTIPLES
    read = [_multiplied(value, unit, multiples) for value, unit in read]
    counts = Counter(unit for _, unit in read if unit)
    unit = (declared or max(sorted(counts), key=counts.__getitem__)) if counts else ""
    read = [_converted(value, own, unit) for value, own in read]
    if not declared and not _bare_numbers_share(unit, read):
        unit = ""
    known = np.array([*(own in (unit, "") for _, own in read), True])[codes]
    values = np.array([*(value for value, _ in read), np.nan])[codes]
    foreign = np.array([*(bool(own and (declared or _is_unit(own))) for _, own in read), False])[codes]
    unconverted = tuple(np.flatnonzero(foreign & ~known).tolist())
    return Numbers(np.where(known, values, np.nan), np.flatnonzero(~known), unit, unconverted)


def _declared_unit(name: str) -> str:
    """Return the usual unit that a name such as "dose (mg)" ends with, or an empty string."""
    found = re.search(r"[(\[]([^(\[]+)[)\]]$", unicodedata.normalize("NFKC", name).strip())
    return found[1].strip() if found and find_unit(found[1]) else ""


def _is_unit(text: str) -> bool:
    return text in (*_MULTIPLES_OR_UNITS, *_CURRENCIES, "%") or find_unit(text) is not None


def _converted(value: float, own: str | None, wanted: str) -> tuple[float, str | None]:
    if own and own != wanted:
        source = find_unit(own)
        target = find_unit(wanted)
        if source and target and source.dimension == target.dimension:
            return float(f"{value * source.size / target.size:.15g}"), wanted
    return value, own


def _multiplied(value: float, unit: str | None, multiples: dict[str, float]) -> tuple[float, str | None]:
    return (value * multiples[unit], "") if unit in multiples else (value, unit)


def _bare_numbers_share(unit: str, read: Sequence[tuple[float, str | None]]) -> bool:
    """Say whether the numbers that have no unit can be taken to be in this one, as 900 and 1.4 g cannot."""
    bare = [abs(value) for value, own in read if own == "" and abs(value) > 0]
    marked = [abs(value) for value, own in read if own == unit]
    if not bare or not unit:
        return True
    if unit in _MULTIPLES_OR_UNITS or (unit == "%" and max(bare) < 1):
        return False
    return find_unit(unit) is None or (min(bare) <= 2 * max(marked) and min(marked) <= 2 * max(bare))


def _amount(cell: Any, decimal: str) -> tuple[float, str | None]:
    """Return the value and its unit, which is None for a cell that is neither a number nor a gap."""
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
