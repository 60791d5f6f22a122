"""A table without a grid is built from a run of lines whose phrases fall into the same columns."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from proctor.apps.documents.page.content import Box, Word, bounds
from proctor.apps.documents.page.lines import Span, is_value
from proctor.apps.documents.tables.rows import (
    GridLine,
    Row,
    grid_lines,
    is_one_row,
    rows_of,
    split_records,
)
from proctor.apps.documents.tables.runs import cells_of, tabular_runs
from proctor.apps.documents.tables.separators import Phrases, columns_of, split_at
from proctor.apps.documents.tables.table import Place, Table, has_axis, table_of

_RELATIONS = set("=≤≥⇒⇔→∈⊆∑∫∀∃↦≠")


def aligned_tables(lines: Sequence[Span], rules: Sequence[Box]) -> Iterator[Table]:
    """Yield the tables among the lines of one column of a page."""
    for run, xs in tabular_runs(lines, rules):
        if table := _table([cells_of(line) for line in lines[run]], xs, rules):
            yield Table(table.cells, tuple(word for line in lines[run] for word in line.words))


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
