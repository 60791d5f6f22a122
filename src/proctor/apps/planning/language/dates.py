"""This module finds the dates and the times of day that a request states."""

import calendar
import datetime
import re
from collections.abc import Iterator
from contextlib import suppress

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_WEEKDAY = rf"(?:(?:{'|'.join(_DAYS)}),? )?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?:,? (?:of )?(?P<year>\d{4})\b)?"
_DATES = [
    re.compile(rf"(?<![\w/-]){each}", re.IGNORECASE)
    for each in (
        r"(?P<year>\d{4})[-/.](?P<month>\d{1,2})[-/.](?P<day>\d{1,2})(?!\d)",
        rf"{_WEEKDAY}{_DAY} (?:of )?{_MONTH}{_YEAR}",
        rf"{_WEEKDAY}{_MONTH} (?:the )?{_DAY}(?!:){_YEAR}",
        r"(?P<first>\d{1,2})[-/.](?P<second>\d{1,2})[-/.](?P<year>\d{4})\b",
        r"(?P<relative>(?:the )?day after tomorrow|today|tonight|tomorrow|yesterday)\b",
        r"in (?P<count>\d{1,3}) (?P<unit>day|week)s?\b",
        rf"(?:(?P<which>next|this|last) )?(?P<weekday>{'|'.join(_DAYS)})\b",
    )
]
_TIME = re.compile(
    r"(?<![\d:.])(?:(?P<hour>\d{1,2})(?:[:.](?P<minute>\d\d))? ?(?P<half>[ap])\.?m\b"
    r"|(?P<hour24>\d{1,2}):(?P<minute24>\d\d)(?::(?P<second>\d\d))?|\b(?P<word>noon|midday|midnight)\b)",
    re.IGNORECASE,
)
_RANGE = re.compile(r" ?(?:to|and|until|till|through|[-–]) ?(?:the )?", re.IGNORECASE)
_OFFSETS = {"today": 0, "tonight": 0, "tomorrow": 1, "yesterday": -1}


def dates(text: str, today: datetime.date) -> list[tuple[int, int, datetime.date | None]]:
    """Return each date with its span. It is None if it could be either of two, as 03/04/2026 could.

    An end of a range that has no year takes it from the other end.
    """
    found: list[tuple[int, int, datetime.date | None]] = []
    yearless = set()
    for pattern in _DATES:
        for match in pattern.finditer(text):
            if all(match.end() <= start or end <= match.start() for start, end, _ in found):
                with suppress(ValueError):
                    end = match.start() + len(match[0].rstrip("."))
                    found.append((match.start(), end, _date(match.groupdict(), today)))
                    if "month" in pattern.groupindex and not match["year"]:
                        yearless.add(match.start())
    found.sort(key=lambda each: each[0])
    for at in range(1, len(found)):
        start, middle, first = found[at - 1]
        resumed, end, last = found[at]
        if first and last and _RANGE.fullmatch(text, middle, resumed):
            crosses_new_year = (last.month, last.day) < (first.month, first.day)
            if resumed in yearless and not (crosses_new_year and "and" in text[middle:resumed]):
                found[at] = (resumed, end, _same_day(last, first.year + crosses_new_year))
            elif start in yearless and resumed not in yearless:
                found[at - 1] = (start, middle, _same_day(first, last.year - crosses_new_year))
    return found


def _same_day(day: datetime.date, year: int) -> datetime.date | None:
    with suppress(ValueError):
        return day.replace(year=year)
    return None


def times(text: str) -> Iterator[tuple[int, int, datetime.time]]:
    for match in _TIME.finditer(text):
        hour = int(match["hour"] or match["hour24"] or 12 * (match["word"].lower() != "midnight"))
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"].lower() == "p")
        with suppress(ValueError):
            minute = int(match["minute"] or match["minute24"] or 0)
            yield match.start(), match.end(), datetime.time(hour, minute, int(match["second"] or 0))


def _date(parts: dict[str, str | None], today: datetime.date) -> datetime.date | None:
    said = {key: value.lower() for key, value in parts.items() if value}
    if "relative" in said:
        return today + datetime.timedelta(_OFFSETS.get(said["relative"], 2))
    if "count" in said:
        return today + datetime.timedelta(int(said["count"]) * (7 if said["unit"] == "week" else 1))
    if "weekday" in said:
        ahead = (_DAYS.index(said["weekday"]) - today.weekday()) % 7
        days = {"last": ahead - 7, "this": ahead}.get(said.get("which", ""), ahead or 7)
        return today + datetime.timedelta(days)
    if "first" in said:
        month, day = sorted([int(said["first"]), int(said["second"])])
        return datetime.date(int(said["year"]), month, day) if day > 12 or day == month else None
    month = int(said["month"]) if said["month"].isdigit() else _MONTHS.split().index(said["month"][:3]) + 1
    day = int(said["day"])
    if "year" in said:
        return datetime.date(int(said["year"]), month, day)
    # With no year, the nearest such day is meant, and one ahead is likelier than one past.
    years = [
        year for year in range(today.year - 1, today.year + 2) if day <= calendar.monthrange(year, month)[1]
    ]
    options = [datetime.date(year, month, day) for year in years]
    return min(options, key=lambda each: abs((each - today).days - 90))
