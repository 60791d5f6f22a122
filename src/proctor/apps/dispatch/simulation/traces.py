"""A trace is a user's table of jobs, each with its arrival, size and kind."""

import re
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from proctor import InputError
from proctor.apps.dispatch.simulation.scenarios import Arrival
from proctor.extend import Table, did_you_mean, find_name, note, numbers, read_table

MAX_JOBS = 2_000_000
_SPELLINGS = {
    1e-9: ("ns", "nanos", "nanoseconds"),
    1e-6: ("us", "\N{GREEK SMALL LETTER MU}s", "micros", "microseconds"),
    1e-3: ("ms", "millis", "milliseconds"),
    1: ("", "s", "sec", "secs", "seconds"),
    60: ("min", "minutes"),
    3600: ("h", "hours"),
    86_400: ("days",),
}
_UNITS = {spelling: seconds for seconds, spellings in _SPELLINGS.items() for spelling in spellings}
# The years 1990 to 2100, in seconds since 1970.
_EPOCH = (631_152_000, 4_102_444_800)
# The years 2000 to 2050, as a spreadsheet numbers their days.
_SERIALS = (36_526, 54_789)


def read_trace(path: Path, decimal: str | None = None) -> list[Arrival]:
    """Return the jobs in order of arrival, the first at zero. Skipped rows are named on standard error."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    return _read(path, path.stat().st_mtime_ns, decimal)


@lru_cache(2)
def _read(path: Path, _changed: int, decimal: str | None) -> list[Arrival]:
    """Read a trace. It is cached, because each of an agent's environments asks for it."""
    table = read_table(path, "arrival", decimal=decimal, labels=["kind"])
    for skipped in table.notes:
        note(skipped)
    if not 0 < len(table.frame) <= MAX_JOBS:
        raise InputError(f"{path}: has {len(table.frame):,} jobs, and a trace holds 1 to {MAX_JOBS:,}")
    times = _times(table, _column(table, "arrival"))
    sizes = _column(table, "size")
    amounts = numbers(sizes, table.decimal).values
    _refuse(table, sizes, ~(amounts >= 0), "a size of zero or more, in the column's one unit")
    if not amounts.any():
        raise InputError(f"{path}: every size is zero")
    kinds = [" ".join(str(kind).casefold().split()) for kind in _column(table, "kind").fillna("")]
    jobs = map(Arrival, (times - times.min()).tolist(), amounts.tolist(), kinds)
    return sorted(jobs, key=lambda job: job.time)


def _column(table: Table, wanted: str) -> pd.Series:
    names = list(map(str, table.frame.columns))
    if (name := find_name(wanted, names)) is None:
        raise InputError(f"{table.source}: has no column '{wanted}'; {did_you_mean(wanted, names)}")
    return table.frame[name]


def _times(table: Table, column: pd.Series) -> NDArray[np.float64]:
    read = numbers(column, table.decimal)
    unit = (read.unit or "".join(re.findall(r"[(\[](.*)[)\]]", str(column.name)))).strip().casefold()
    if np.isnan(read.values).mean() > 0.5:
        times = _seconds(table, column.astype(str).str.strip())
    elif unit not in _UNITS:
        raise InputError(
            f"{table.source}: arrivals are in '{unit}'; {did_you_mean(unit, filter(None, _UNITS))}"
        )
    elif not unit and _SERIALS[0] < np.nanmin(read.values) and np.nanmax(read.values) < _SERIALS[1]:
        raise InputError(
            f"{table.source}: the arrivals could be seconds or a spreadsheet's dates; "
            "call the column 'arrival (s)' or 'arrival (days)'"
        )
    else:
        times = _counted(table, column, read.values, unit)
    _refuse(table, column, np.isnan(times), "a number of seconds or a timestamp like the others")
    return times


def _counted(table: Table, column: pd.Series, values: NDArray[np.float64], unit: str) -> NDArray[np.float64]:
    """Convert numbers to seconds. A time since 1970 shows its unit by its size."""
    middle = np.nanquantile(values, 0.5, method="higher")
    epoch_unit = next((each for each in (1, 1e-3, 1e-6, 1e-9) if _EPOCH[0] < middle * each < _EPOCH[1]), None)
    scale = _UNITS[unit] if unit else epoch_unit or 1
    if not unit and epoch_unit is None and middle > _EPOCH[1]:
        raise InputError(
            f"{table.source}: the arrivals are too large for seconds, and are no times since 1970; "
            "name their unit, as in 'arrival (ms)', or write dates as 2025-03-04 09:30:00"
        )
    seconds = values * scale
    strays = (seconds > _EPOCH[1]) | ((seconds < _EPOCH[0]) & (scale == epoch_unit))
    _refuse(table, column, strays, f"a time in {unit or 'the same unit as the others'}")
    return np.asarray((values - np.nanmin(values)) * scale)


def _seconds(table: Table, texts: pd.Series) -> NDArray[np.float64]:
    def read(form: str, *, dayfirst: bool = False) -> NDArray[np.float64]:
        stamps = pd.to_datetime(texts, format=form, dayfirst=dayfirst, utc=True, errors="coerce")
        return np.asarray((stamps - stamps.min()).dt.total_seconds(), np.float64)

    if not np.isnan(iso := read("ISO8601")).all():
        return iso
    days = read("mixed", dayfirst=True)
    months = read("mixed")
    differs = ~np.isclose(days, months, rtol=0, equal_nan=True)
    # A first number over 12 can only be a day, and a second one only under a month that comes first.
    lead = texts.str.extract(r"^(\d\d?)[-./](\d\d?)\b").astype(float).max().to_numpy() > 12
    if differs.any() and lead[0] == lead[1]:
        _refuse(table, texts, differs, "clear about day and month; write dates as 2025-03-04")
    return days if lead[0] else months


def _refuse(table: Table, column: pd.Series, bad: NDArray[np.bool_], expected: str) -> None:
    if bad.any():
        place = int(bad.argmax())
        row = column.index[place]
        cell = column.iloc[place]
        shown = "" if pd.isna(cell) else str(cell)[:40]
        raise InputError(f"{table.source}, row {row}: {column.name} '{shown}' is not {expected}")
