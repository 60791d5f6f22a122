"""Lines of text are grouped into a table's rows, so that a wrapped cell stays one cell."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise

from proctor.apps.documents.page.content import Box, bounds
from proctor.apps.documents.page.lines import Span, continues, is_value
from proctor.apps.documents.tables.separators import Phrases, columns_of

_OPEN_END = re.compile(r"(?:[,&/(-]|\b(?:and|or|of|for|to|from|in|on|the|by|with))$")


@dataclass(frozen=True)
class GridLine:
    """A line of a table holds phrases, by the first column that each lies in."""

    phrases: Phrases
    cells: dict[int, Span]
    box: Box
    size: float
    spans: bool
    """This is true if a phrase lies in several columns."""
    values: frozenset[int]
    """These columns hold a number."""


Row = list[GridLine]


def grid_lines(lines: Sequence[Phrases], xs: Sequence[float]) -> list[GridLine]:
    """Place a table's lines in its columns. A number in a column of words, such as a reference, is a word."""
    places = [[columns_of(phrase, xs) for phrase in line] for line in lines]
    cells = [
        {place.start: phrase for place, phrase in zip(own, line, strict=True)}
        for own, line in zip(places, lines, strict=True)
    ]
    values = [{column for column, phrase in own.items() if _is_figure(phrase.text)} for own in cells]
    entries = Counter(column for own in cells for column in own)
    figures = Counter(column for own in values for column in own)
    numeric = {column for column, count in figures.items() if count >= 0.25 * entries[column]}
    return [
        GridLine(
            line,
            own,
            bounds(line),
            line[0].size,
            any(len(place) > 1 for place in placed),
            frozenset(held & numeric),
        )
        for line, own, placed, held in zip(lines, cells, places, values, strict=True)
    ]


def _is_figure(text: str) -> bool:
    return is_value(text) or text in ("-", "–", "—", "n/a", "N/A")


def gap(above: GridLine, below: GridLine) -> float:
    """Return the space between two lines, in units of the font's size."""
    return (below.box.top - above.box.bottom) / max(above.size, below.size)


def rows_of(lines: Sequence[GridLine]) -> list[Row]:
    """Group lines that no rule separates. Wider spacing starts a row, and so does a new record."""
    gaps = sorted(gap(above, below) for above, below in pairwise(lines))
    tightest = max(0.1, gaps[len(gaps) // 10]) if gaps else 0
    groups = [[lines[0]]]
    for above, below in pairwise(lines):
        if gap(above, below) > min(tightest + 0.22, 0.75):
            groups.append([])
        groups[-1].append(below)
    is_spaced = len(groups) > 2 and sum(len(_records(group)) <= 1 for group in groups) > 0.7 * len(groups)
    return [
        row
        for group in groups
        for row in ([group] if is_spaced and is_one_row(group) else split_records(group, lines))
    ]


def is_one_row(lines: Sequence[GridLine]) -> bool:
    """Say whether lines that rules or space set apart hold a single record."""
    records = _records(lines)
    labels = {min(lines[index].cells) for index in records}
    is_labelled = len(labels) == 1 and not any(continues(lines[index].phrases[0].text) for index in records)
    return len(records) < 2 or (len(records) == 2 and not is_labelled)


def split_records(lines: Sequence[GridLine], table: Sequence[GridLine]) -> list[Row]:
    """Give each record a row, and each other line to the record that it continues or begins."""
    records = _records(lines) or _text_records(lines)
    rows = _header_rows(lines[: records[0]], lines[records[0]], table) if records else [list(lines)]
    for index, following in zip(records, [*records[1:], len(lines)], strict=False):
        if not rows or lines[index] not in rows[-1]:
            rows.append([lines[index]])
        for at in range(index + 1, following):
            after = lines[following] if following < len(lines) else None
            if after is not None and _begins(lines[at:following], after, rows[-1], table):
                rows.append(list(lines[at : following + 1]))
                break
            if _stands_alone(lines[at], rows[-1], table):
                rows.append([])
            rows[-1].append(lines[at])
    return rows


def _records(lines: Sequence[GridLine]) -> list[int]:
    """Return which lines hold a number beyond the first column, and do not merely finish an earlier line."""
    records: list[int] = []
    for index, line in enumerate(lines):
        if not line.values - {0}:
            continue
        last = lines[records[-1]] if records else None
        is_note = 0 not in line.cells and all(each.text[0] in "([" for each in line.phrases)
        if last is None or not (is_note or (gap(last, line) < -0.2 and not last.values & line.values)):
            records.append(index)
    return records


def _text_records(lines: Sequence[GridLine]) -> list[int]:
    """In a table of words, a record is a line that starts afresh in the first column and another."""
    is_lower_case = all(continues(line.cells[0].text) for line in lines if 0 in line.cells)
    return [
        index
        for index, line in enumerate(lines)
        if 0 in line.cells
        and len(line.cells) > 1
        and (is_lower_case or not continues(line.cells[0].text))
        and not line.cells[0].text.startswith("(")
    ]


def _header_rows(lines: Sequence[GridLine], record: GridLine, table: Sequence[GridLine]) -> list[Row]:
    """Group the lines above the first record."""
    rows: list[Row] = []
    for at, line in enumerate(lines):
        if _begins(lines[at:], record, rows[-1] if rows else [], table):
            return [*rows, [*lines[at:], record]]
        is_label = set(line.cells) == {0} and not continues(line.cells[0].text)
        is_full = bool(rows) and len(line.cells) > 1 and 0 in line.cells and 0 in rows[-1][-1].cells
        if not rows or rows[-1][-1].spans or is_label or (is_full and at > 1):
            rows.append([])
        rows[-1].append(line)
    return rows


def _begins(lines: Sequence[GridLine], record: GridLine, above: Row, table: Sequence[GridLine]) -> bool:
    """Say whether these lines are the start of the record below them."""
    first = lines[0]
    most = max(1, len(record.cells) - 2) if 0 in record.cells else 4
    if any(len(line.cells) > most for line in lines) or (
        not above and len(first.cells) > len(record.cells) + 1
    ):
        return False
    if len(lines) == 1 and gap(first, record) < -0.2:
        return not above or gap(first, record) < gap(above[-1], first)
    if 0 not in first.cells and 0 not in record.cells and above and _ends_in_figures(table):
        return True
    if 0 not in first.cells or first.cells[0].bold > record.phrases[0].bold or len(lines) > 3:
        return False
    label = first.cells[0].text
    if 0 not in record.cells:
        return not continues(label) and (len(first.cells) > 1 or not any(0 in line.cells for line in above))
    if continues(label) or any(set(line.cells) != {0} for line in lines):
        return False
    is_lower_case = sum(continues(line.phrases[0].text) for line in table) > len(table) / 2
    runs_on = continues(record.cells[0].text) and not is_lower_case
    is_one_label = all(continues(line.cells[0].text) for line in lines[1:])
    return is_one_label and (runs_on or bool(_OPEN_END.search(lines[-1].cells[0].text)))


def _ends_in_figures(table: Sequence[GridLine]) -> bool:
    """Say whether records have their amounts on their last line, which shows where a date has a line
    without."""
    body = list(dropwhile(lambda line: not line.values - {0}, table))
    return any(
        0 in first.cells
        and len(first.cells) > 1
        and not first.values - {0}
        and then.values
        and 0 not in then.cells
        and gap(first, then) > -0.2
        for first, then in pairwise(body[:60])
    )


def _stands_alone(line: GridLine, row: Row, table: Sequence[GridLine]) -> bool:
    """Say whether a line without numbers is a row of its own, such as the title of a section."""
    if gap(row[-1], line) < -0.2 or 0 not in line.cells:
        return False
    label = line.cells[0]
    above = next((each.cells[0] for each in reversed(row) if 0 in each.cells), None)
    if above is None or is_value(label.text) or label.bold > above.bold or label.text.endswith(":"):
        return True
    if continues(label.text) or label.text.startswith("(") or _OPEN_END.search(above.text):
        return False
    if len(line.cells) > 1:
        return True
    # A label wraps only when its next word does not fit.
    edge = max(each.cells[0].right for each in table if 0 in each.cells and not each.spans)
    return above.right + label.words[0].width < edge or label.left < above.left - 1
