"""A table is cells at rows and columns. This module builds one, and scores it against labelled tables."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from proctor.apps.documents.page.content import Box, Word, bounds
from proctor.apps.documents.page.lines import is_value, lines_of

_DATE = re.compile(r"\d\.\d\d?\.\d")
Relations = Counter[tuple[str, str, str]]


@dataclass(frozen=True)
class Cell:
    """Rows and columns count from 0. A table lists only the cells that hold text."""

    row: int
    column: int
    text: str
    rows: int = 1
    columns: int = 1
    box: Box | None = None


@dataclass(frozen=True)
class Table:
    cells: tuple[Cell, ...]
    words: tuple[Word, ...] = ()

    @property
    def rows(self) -> int:
        return max(cell.row + cell.rows for cell in self.cells)

    @property
    def columns(self) -> int:
        return max(cell.column + cell.columns for cell in self.cells)

    @property
    def filled(self) -> float:
        """Return the share of the table's places that cells cover."""
        return min(1.0, sum(cell.rows * cell.columns for cell in self.cells) / (self.rows * self.columns))

    @property
    def full_rows(self) -> int:
        """Return how many rows have more than one cell."""
        return sum(count > 1 for count in Counter(cell.row for cell in self.cells).values())

    @property
    def has_header(self) -> bool:
        """Say whether the first row names the columns. It does not if it holds an amount."""
        texts = (cell.text for cell in self.cells if cell.column and not cell.row)
        return not any(
            is_value(text) and re.search(r"\d[.,]\d", text) and not _DATE.search(text) for text in texts
        )

    def grid(self) -> list[list[str]]:
        """Return the texts by row and column. A spanning cell's text is in its first place."""
        width = self.columns
        texts = [[""] * width for _ in range(self.rows)]
        for cell in self.cells:
            texts[cell.row][cell.column] = cell.text
        return texts


Place = tuple[range, range]
"""A cell covers these rows and these columns."""


def table_of(placed: Iterable[tuple[Place, Sequence[Word]]]) -> Table:
    """Build a table from words in their places, leaving out rows and columns in which no cell starts."""
    merged: dict[tuple[int, int], tuple[Place, list[Word]]] = {}
    for place, words in placed:
        merged.setdefault((place[0].start, place[1].start), (place, []))[1].extend(words)
    rows = {row: index for index, row in enumerate(sorted({row for row, _ in merged}))}
    columns = {column: index for index, column in enumerate(sorted({column for _, column in merged}))}
    cells = []
    for (row, column), ((down, across), words) in sorted(merged.items()):
        text = "\n".join(line.text for line in lines_of(words))
        high = sum(each in rows for each in down)
        wide = sum(each in columns for each in across)
        cell = Cell(rows[row], columns[column], text, high, wide, bounds(words))
        cells.append(cell)
        if (
            len(cells) > 1
            and (last := cells[-2]).row == cell.row
            and last.column + last.columns > cell.column
        ):
            cells[-2] = replace(last, columns=cell.column - last.column)
    return Table(tuple(cells), tuple(word for _, words in merged.values() for word in words))


def has_axis(table: Table) -> bool:
    """Say whether the first column counts down to 0 in equal steps, with little beside it, as on a chart."""
    texts = [line for cell in table.cells if not cell.column for line in cell.text.splitlines()]
    ticks = [float(text.rstrip("%")) for text in texts if re.fullmatch(r"-?\d{1,9}(?:\.\d+)?%?", text)]
    steps = Counter(round(first - then, 6) for first, then in pairwise(ticks) if first > then)
    is_regular = max(steps.values(), default=0) >= max(3, 0.7 * len(ticks))
    return is_regular and 0 in ticks and (table.filled < 0.8 or table.columns == 2)


def relations(tables: Iterable[Table]) -> Relations:
    """Pair each cell with its nearest neighbours that hold text, to the right and below.

    This is the measure of the ICDAR 2013 table competition (Göbel et al.). Spaces, hyphens and case do not
    count.
    """
    found: Relations = Counter()
    for table in tables:
        texts = [
            re.sub(r"[\s\xad-]", "", unicodedata.normalize("NFKC", cell.text).lower()) for cell in table.cells
        ]
        tracks: dict[tuple[str, int], list[tuple[int, int]]] = {}
        for index, cell in enumerate(table.cells):
            if cell.text.strip():
                for row in range(cell.row, cell.row + cell.rows):
                    tracks.setdefault(("right", row), []).append((cell.column, index))
                for column in range(cell.column, cell.column + cell.columns):
                    tracks.setdefault(("below", column), []).append((cell.row, index))
        pairs = {
            (first, then, direction)
            for (direction, _), track in tracks.items()
            for (_, first), (_, then) in pairwise(sorted(track))
        }
        found.update((texts[first], texts[then], direction) for first, then, direction in pairs)
    return found


def f1(right: float, found: float, labelled: float) -> float:
    """Return the F1 of these counts. Finding nothing where there is nothing scores 1."""
    return 2 * right / (found + labelled) if found + labelled else 1.0
