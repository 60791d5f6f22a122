"""The policy that chooses a table finder sees only these features, which lie between 0 and 1."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from proctor.apps.documents.page.content import PageContent
from proctor.apps.documents.page.lines import is_value, lines_of, phrases_of
from proctor.apps.documents.tables.table import Table


class GridFeatures(NamedTuple):
    """These describe a page before any finder has run."""

    across: float = 0.0
    down: float = 0.0
    """These two count the horizontal and the vertical rules."""
    words: float = 0.0
    values: float = 0.0
    split_lines: float = 0.0
    """This counts the lines that have wide gaps."""


class TableFeatures(NamedTuple):
    """These describe what a finder found, and are 0 for nothing."""

    tables: float = 0.0
    cells: float = 0.0
    words: float = 0.0
    """This share of the page's words is in tables."""
    filled: float = 0.0
    values: float = 0.0
    spanning: float = 0.0
    fewest_rows: float = 0.0
    fewest_columns: float = 0.0


def _scaled(count: float, most: float) -> float:
    return min(1.0, math.log1p(count) / math.log1p(most))


def grid_features(content: PageContent) -> GridFeatures:
    across = sum(rule.width > rule.height for rule in content.rules)
    return GridFeatures(
        across=_scaled(across, 200),
        down=_scaled(len(content.rules) - across, 200),
        words=_scaled(len(content.words), 1000),
        values=sum(is_value(word.text) for word in content.words) / max(1, len(content.words)),
        split_lines=_scaled(sum(len(phrases_of(line)) > 1 for line in lines_of(content.words)), 50),
    )


def table_features(tables: Sequence[Table], content: PageContent) -> TableFeatures:
    if not (cells := [cell for table in tables for cell in table.cells]):
        return TableFeatures()
    return TableFeatures(
        tables=_scaled(len(tables), 6),
        cells=_scaled(len(cells), 400),
        words=min(1.0, sum(len(cell.text.split()) for cell in cells) / len(content.words)),
        filled=min(table.filled for table in tables),
        values=sum(is_value(cell.text) for cell in cells) / len(cells),
        spanning=sum(cell.rows * cell.columns > 1 for cell in cells) / len(cells),
        fewest_rows=_scaled(min(table.rows for table in tables), 30),
        fewest_columns=_scaled(min(table.columns for table in tables), 10),
    )
