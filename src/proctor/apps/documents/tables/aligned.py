"""A table without a grid is found as a run of lines whose phrases fall into the same columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median_low

from proctor.apps.documents.page.content import Box, Word, bounds
from proctor.apps.documents.page.lines import MARKER, Span, continues, is_value, lines_of, phrases_of, span_of
from proctor.apps.documents.tables.rows import (
    GridLine,
    Row,
    grid_lines,
    is_one_row,
    rows_of,
    split_records,
)
from proctor.apps.documents.tables.separators import Phrases, columns_of, separators, split_at
from proctor.apps.documents.tables.table import Place, Table, has_axis, table_of

_CAPTION = re.compile(
    r"(?:Tab(?:le|elle|leau|la|\.)|Fig(?:ure|\.)|Chart|Exhibit) ?[A-Z]?\d|(?:Source|Note)s? ?:"
)
_LEADER = re.compile(r"[.·…_]+")
_RELATIONS = set("=≤≥⇒⇔→∈⊆∑∫∀∃↦≠")
_MAX_WRAPPED = 8


def aligned_tables(lines: Sequence[Span], rules: Sequence[Box]) -> Iterator[Table]:
    """Yield the tables among the lines of one column of a page."""
    for run, xs in _runs(lines, rules):
        if table := _table([_cells(line) for line in lines[run]], xs, rules):
            yield Table(table.cells, tuple(word for line in lines[run] for word in line.words))


def without_neighbours(lines: Sequence[Span], rules: Sequence[Box]) -> list[Sequence[Span]]:
    """Cut a region where unrelated blocks stand side by side, such as an address and a summary of figures."""
    regions: list[Sequence[Span]] = []
    done = 0
    for run, xs in _runs(lines, rules):
        start = run.start
        stop = run.stop
        for x in xs:
            while start > done and _hangs_on(lines[start - 1], lines[start], x):
                start -= 1
            while stop < len(lines) and _hangs_on(lines[stop], lines[stop - 1], x):
                stop += 1
            words = [word for line in lines[start:stop] for word in line.words]
            left = lines_of(word for word in words if word.x < x)
            right = lines_of(word for word in words if word.x >= x)
            if start >= done and _are_unrelated(left, right, rules):
                regions += [lines[done:start], left, right]
                done = stop
                break
            start = run.start
            stop = run.stop
    return [region for region in [*regions, lines[done:]] if region]


def _hangs_on(line: Span, neighbour: Span, x: float) -> bool:
    return not line.left < x < line.right and line.y_overlap(neighbour) > -0.9 * line.size


def _are_unrelated(left: Sequence[Span], right: Sequence[Span], rules: Sequence[Box]) -> bool:
    """Say whether the lines on two sides are spaced without regard to each other, as no table's cells are."""
    if min(len(left), len(right)) < 2:
        return False
    first = bounds(left)
    second = bounds(right)
    is_joined = any(
        rule.x_overlap(first) > 0 < rule.x_overlap(second) and first.top < rule.y < first.bottom
        for rule in rules
    )
    if is_joined or second.left - first.right < 2 * left[0].size:
        return False
    fewer, more = sorted((left, right), key=len)
    middles = [line.y for line in more] + [(above.y + below.y) / 2 for above, below in pairwise(more)]
    centred = sum(any(abs(line.y - y) < 0.08 * line.size for y in middles) for line in fewer)
    # A scan that is slightly askew shifts all of one side alike.
    offsets = [min((each.y - line.y for each in more), key=abs) for line in fewer]
    usual = median_low(offsets)
    level = sum(abs(offset - usual) < 0.1 * left[0].size for offset in offsets)
    return max(centred, level) <= len(fewer) / 2


def _runs(lines: Sequence[Span], rules: Sequence[Box]) -> Iterator[tuple[slice, list[float]]]:
    """Yield each run of lines that may be a table, with the separators of its columns."""
    split = [_cells(line) for line in lines]
    start = 0
    taken = 0
    while start < len(lines):
        if len(split[start]) < 2 or _is_other_matter(lines[start]):
            start += 1
            continue
        stop = _end_of_run(lines, split, start)
        if stop - start > 1 and (xs := separators(split[start:stop])):
            while start > taken and _is_wrapped(lines[start - 1], lines[start], xs, rules):
                start -= 1
            while stop < len(lines) and _is_wrapped(lines[stop], lines[stop - 1], xs, rules):
                stop += 1
            yield slice(start, stop), xs
            taken = stop
        start = stop


def _is_other_matter(line: Span) -> bool:
    """Say whether a line is a caption, holds a large title, or stands for a ruled table."""
    sizes = [phrase.size for phrase in phrases_of(line) if len(phrase.text) > 4]
    if sizes and max(sizes) > 1.7 * min(sizes):
        return True
    return not all(word.text for word in line.words) or bool(_CAPTION.match(line.text))


def _cells(line: Span) -> list[Span]:
    """Return a line's phrases, without the dots that lead from a label to its number."""
    words: list[Word] = []
    for is_dots, group in groupby(line.words, lambda word: bool(_LEADER.fullmatch(word.text))):
        run = list(group)
        is_close = all(then.left - first.right < line.size for first, then in pairwise(run))
        if not (is_dots and is_close and sum(len(word.text) for word in run) > 4):
            words += run
    if 0 < len(words) < len(line.words):
        line = span_of(words)
    phrases = phrases_of(line)
    is_item = len(phrases) == 2 and MARKER.fullmatch(phrases[0].text) and not is_value(phrases[1].text)
    return [line] if is_item else phrases


def _end_of_run(lines: Sequence[Span], split: Sequence[Phrases], start: int) -> int:
    """Return the index after the last line of several phrases that fits the table that begins at `start`."""
    stop = start + 1
    spacing = 0.0
    for index in range(start + 1, len(lines)):
        line = lines[index]
        space = (line.top - lines[index - 1].bottom) / line.size
        body = [each for each in split[max(start, stop - 12) : stop] if len(each) > 1]
        if space > max(2.6, 1.3 * spacing) + 1.5 * (len(split[index]) == len(body[-1]) > 2):
            break
        if _is_other_matter(line):
            break
        if len(split[index]) == 1:
            is_title = line.size > 1.15 * max(each.size for each in lines[start:stop])
            is_prose = _straddles(split[index], body) and line.width > 0.6 * bounds(lines[start:stop]).width
            is_section = index == stop and index + 1 < len(lines) and _is_record(split[index + 1], body)
            if is_title or (is_prose and not is_section) or index - stop >= _MAX_WRAPPED:
                break
            continue
        is_apart = index > stop or space > max(0.7, spacing + 0.3)
        if _is_new_header(split[index], body) or (is_apart and _starts_another(split[index], body)):
            break
        spacing = max(spacing, space) if index == stop else spacing
        stop = index + 1
    return stop


def _straddles(line: Phrases, others: Sequence[Phrases]) -> int:
    """Count the phrases of a line that reach over a gap in most of the other lines."""
    return sum(
        sum(sum(phrase.x_overlap(each) > 0 for each in other) > 1 for other in others) > len(others) / 2
        for phrase in line
    )


def _is_new_header(line: Phrases, body: Sequence[Phrases]) -> bool:
    """Say whether a line is a row of bold words under rows that are not, in other columns than theirs."""
    is_bold = all(phrase.bold and not is_value(phrase.text) for phrase in line)
    return is_bold and len(body) > 1 and not body[-1][-1].bold and not _is_aligned(line, body)


def _is_record(line: Phrases, body: Sequence[Phrases]) -> bool:
    return len(line) > 1 and is_value(line[-1].text) and _is_aligned(line, body)


def _is_aligned(line: Phrases, body: Sequence[Phrases]) -> bool:
    """Say whether each phrase shares an edge or its centre with one in the lines above."""
    above = [each for other in body for each in other]
    return len(line) <= max(map(len, body)) and all(
        any(
            min(abs(phrase.left - each.left), abs(phrase.right - each.right), abs(phrase.x - each.x)) < 2
            for each in above
        )
        for phrase in line
    )


def _starts_another(line: Phrases, body: Sequence[Phrases]) -> bool:
    """Say whether a line that is set apart is a new header, or has other columns than the lines above."""
    widest = max(map(len, body))
    is_header = len(line) > 2 and not any(is_value(phrase.text) for phrase in line)
    has_values = sum(any(is_value(phrase.text) for phrase in each[1:]) for each in body) > len(body) / 2
    if is_header and ((has_values and len(body) > 1) or (len(line) > widest + 1 and len(body) > 1)):
        return True
    is_group_header = len(body) == 1 and len(line) > widest
    strays = sum(all(phrase.x_overlap(each) < 0 for other in body for each in other) for phrase in line)
    if len(body) > 2 and strays > len(line) / 2:
        return True
    is_total = is_value(line[-1].text) and any(abs(line[-1].right - each[-1].right) < 2 for each in body)
    if _straddles(line, body) >= len(line) / 2 and not is_total:
        return True
    return not is_group_header and sum(bool(_straddles(each, [line])) for each in body) > len(body) / 2 > 0.5


def _is_wrapped(line: Span, neighbour: Span, xs: Sequence[float], rules: Sequence[Box]) -> bool:
    """Say whether a line next to the table's first or last is more of that row, or a header above it."""
    upper, lower = sorted((line, neighbour), key=lambda each: each.y)
    columns = columns_of(line, xs)
    if len(phrases_of(line)) > 1 or not line.text or _CAPTION.match(line.text):
        return False
    if line is upper:
        return (
            lower.top - upper.bottom < 0.9 * line.size and columns.start > 0 and line.size < 1.15 * lower.size
        )
    is_ruled_off = any(upper.y < rule.y < lower.y and rule.x_overlap(line) > 0 for rule in rules)
    is_rest = continues(line.text) or is_value(line.text)
    is_close = lower.top - upper.bottom < 0.5 * line.size
    return is_close and not is_ruled_off and len(columns) == 1 and (columns.start > 0 or is_rest)


def _table(split: Sequence[Phrases], xs: Sequence[float], rules: Sequence[Box]) -> Table | None:
    lines = grid_lines([split_at(phrases, xs) for phrases in split], xs)
    box = bounds(line.box for line in lines)
    across = [rule for rule in rules if rule.x_overlap(box) > 0 and box.top - 15 < rule.y < box.bottom + 15]
    bands: list[Row] = [[lines[0]]]
    for above, below in pairwise(lines):
        between = [rule for rule in across if above.box.y < rule.y < below.box.y]
        if sum(rule.x_overlap(box) for rule in between) > 0.5 * box.width:
            bands.append([])
        bands[-1].append(below)
    is_ruled = len(bands) > 3 or (len(bands) == 3 and max(map(len, bands)) <= 2)
    placed: list[tuple[Place, Sequence[Word]]] = []
    count = 0
    for band in bands:
        if len(bands) > 1 and band is bands[0] and len(band) <= 4 and is_one_row(band):
            rows = _header(band)
        elif is_ruled and len(band) < len(lines) / 2:
            rows = [band] if is_one_row(band) else split_records(band, lines)
        else:
            rows = rows_of(band)
        own = [each for index, row in enumerate(rows, count) for each in _placed(index, row, xs, across)]
        labels = [line.cells[0] for line in band if 0 in line.cells]
        # A lone label in the middle of the rows between two rules names them all.
        if len(labels) == 1 and abs(labels[0].y - bounds(line.box for line in band).y) < 0.3 * labels[0].size:
            whole = range(count, count + len(rows))
            own = [((whole if not place[1].start else place[0], place[1]), words) for place, words in own]
        placed += own
        count += len(rows)
    table = table_of(placed)
    has_rules = any(rule.x_overlap(box) > 0.7 * box.width for rule in across)
    return table if _is_table(table, lines, has_rules=has_rules) else None


def _header(lines: Row) -> list[Row]:
    """A header's lines are one row, except that a title over several columns has a row of its own."""
    rows = [[lines[0]]]
    for above, below in pairwise(lines):
        if above.spans:
            rows.append([])
        rows[-1].append(below)
    return rows


def _placed(
    index: int, row: Row, xs: Sequence[float], rules: Sequence[Box]
) -> Iterator[tuple[Place, Sequence[Word]]]:
    for line in row:
        for phrase in line.phrases:
            columns = columns_of(phrase, xs)
            for rule in rules if index == 0 and columns.start else ():
                # A short rule under a title shows which columns it spans.
                is_under = 0 < rule.y - phrase.y < 1.5 * phrase.size and rule.left < phrase.x < rule.right
                if (
                    is_under
                    and rule.left > xs[0] - 20
                    and sum(rule.x_overlap(p) > 0 for p in line.phrases) == 1
                ):
                    columns = columns_of(Span(rule.left, 0, rule.right, 0, (), "", 3 * phrase.size), xs)
            yield (range(index, index + 1), columns), phrase.words


def _is_table(table: Table, lines: Sequence[GridLine], *, has_rules: bool) -> bool:
    """Tell a table from a form, a formula, the labels of a chart, and blocks that stand side by side."""
    texts = [cell.text for cell in table.cells]
    later = [cell.text for cell in table.cells if cell.column]
    if table.full_rows < 2 or table.filled < 0.42 or sum(line.spans for line in lines) > 0.4 * len(lines):
        return False
    formulas = sum(not _RELATIONS.isdisjoint(text) for text in texts)
    if not has_rules and (formulas > 0.25 * len(texts) or (formulas and table.filled < 0.75)):
        return False
    if not any(len(word) > 1 and word.isalpha() for text in texts for word in re.split(r"\W", text)):
        return table.filled > 0.9 and table.rows > 2 < table.columns
    if table.full_rows < 0.4 * table.rows or has_axis(table):
        return False
    numbers = sum(map(is_value, later)) / len(later)
    has_header = all(phrase.bold for phrase in lines[0].phrases) and not lines[-1].phrases[-1].bold
    if table.columns > 2:
        if table.full_rows == 2:
            return table.filled > 0.7 and (has_rules or has_header or numbers > 0.2)
        return table.filled > 0.5 or numbers > 0.5
    labels = [cell.text for cell in table.cells if not cell.column]
    if sum(label.endswith(":") for label in labels) > len(labels) / 2 or table.full_rows < 3:
        return False
    is_numbered = (
        sum(bool(re.fullmatch(r"\(?[\dA-Z][\d.]{0,7}\)?", label)) for label in labels) > len(labels) / 2
    )
    if has_rules or numbers > 0.5:
        return True
    return not is_numbered and (has_header or table.full_rows > 4)
