"""There are three ways to find a page's tables, and each also cuts the rest of the page into regions."""

import re
from collections.abc import Sequence
from functools import lru_cache

from proctor.apps.documents.page.columns import regions_of
from proctor.apps.documents.page.content import Box, PageContent, Word, bounds
from proctor.apps.documents.page.lines import Span, lines_of, span_of
from proctor.apps.documents.tables.aligned import aligned_tables
from proctor.apps.documents.tables.neighbours import without_neighbours
from proctor.apps.documents.tables.ruled import ruled_tables
from proctor.apps.documents.tables.table import Table

_TYPED_RULE = re.compile(r"[-=_─━═ ]{12,}")


@lru_cache(2)
def regions_with_tables(content: PageContent, finder: str) -> Sequence[Sequence[Span | Table]]:
    """Return the page's regions in reading order, each as its lines and tables from top to bottom.

    The finder is `ruled`, `aligned`, `both` (grids first, then alignment among the other words) or `none`.
    This is cached, as a page's text and then its blocks are made from the same regions.
    """
    upright = [word for word in content.words if not word.angle % 90]
    ruled = list(ruled_tables(upright, content.rules)) if finder in ("ruled", "both") else []
    taken = {word for table in ruled for word in table.words}
    # While the page is cut into columns, a word without text stands for each table.
    stand_ins = {_stand_in(table): table for table in ruled}
    free = [word for word in content.words if word not in taken]
    typed = [line for line in lines_of(free) if _TYPED_RULE.fullmatch(line.text)]
    taken = {word for line in typed for word in line.words}
    level = [word for word in free if not word.angle and word not in taken]
    across = [rule for rule in content.rules if rule.width > rule.height]
    across += [Box(line.left, line.y, line.right, line.y) for line in typed]
    regions: list[list[Span | Table]] = []
    for column in regions_of([*level, *stand_ins], across):
        for lines in without_neighbours(column, across):
            tables = list(aligned_tables(lines, across)) if finder in ("aligned", "both") else []
            regions.append(_merged(lines, tables, stand_ins))
    return regions + [[span_of([word])] for word in free if word.angle]


def _stand_in(table: Table) -> Word:
    box = bounds(table.words)
    return Word(box.left, box.top, box.right, box.top + table.words[0].size, "", table.words[0].size)


def _merged(
    lines: Sequence[Span], tables: Sequence[Table], stand_ins: dict[Word, Table]
) -> list[Span | Table]:
    owners = {word: table for table in tables for word in table.words}
    items: list[Span | Table] = []
    for line in lines:
        if table := owners.get(line.words[0]):
            items += [] if items and items[-1] is table else [table]
            continue
        if words := [word for word in line.words if word.text]:
            items.append(line if len(words) == len(line.words) else span_of(words))
        items += [stand_ins[word] for word in line.words if not word.text]
    return items
