"""One page's words are arranged here as tables, paragraphs and items, in reading order."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from statistics import median

from proctor.apps.documents.page.content import PageContent, bounds
from proctor.apps.documents.page.hyphens import Hyphens
from proctor.apps.documents.page.lines import Span, is_value, phrases_of
from proctor.apps.documents.structure.blocks import Arrangement, Block
from proctor.apps.documents.structure.paragraphs import block_of, paragraphs_of
from proctor.apps.documents.tables.features import table_features
from proctor.apps.documents.tables.finders import regions_with_tables
from proctor.apps.documents.tables.table import Cell, Table


def plain_text(content: PageContent) -> str:
    """Return the text in reading order, with its lines as they are and a line for each row of a table."""
    parts = [
        _rows(part) if isinstance(part, Table) else "\n".join(line.text for line in part)
        for part, _ in _parts(content, "both")
    ]
    return "\n\n".join(parts)


def arrange(job: tuple[PageContent, str]) -> Arrangement:
    """Arrange a page with one table finder. A worker calls this, so that a deadline holds."""
    content, finder = job
    blocks = blocks_of(content, finder)
    return Arrangement(blocks, table_features([block.table for block in blocks if block.table], content))


def blocks_of(content: PageContent, finder: str) -> list[Block]:
    """Return the page's blocks, with the tables that this finder sees. Headings are told apart later."""
    hyphens = Hyphens(" ".join(word.text for word in content.words))
    blocks = []
    for part, edge in _parts(content, finder):
        if isinstance(part, Table):
            cells = tuple(
                replace(
                    cell,
                    text=hyphens.rejoin(cell.text).replace("\n", " "),
                    box=cell.box and content.as_shown(cell.box),
                )
                for cell in part.cells
            )
            block = Block(
                "table",
                _rows(Table(cells)),
                bounds(part.words),
                table=Table(cells),
                size=median(word.size for word in part.words),
            )
        else:
            is_slanted = bool(part[0].words[0].angle % 90)
            block = replace(block_of(part, edge, hyphens), is_slanted=is_slanted, row=_as_row(part, content))
        blocks.append(block)
    return [replace(block, box=block.box and content.as_shown(block.box)) for block in _with_depths(blocks)]


def _parts(content: PageContent, finder: str) -> Iterator[tuple[Table | list[Span], float]]:
    """Yield each table or paragraph, with the right edge of its column."""
    for region in regions_with_tables(content, finder):
        edge = max(bounds(item.words).right for item in region)
        for is_table, run in groupby(region, lambda item: isinstance(item, Table)):
            items = list(run)
            if is_table:
                yield from ((item, edge) for item in items if isinstance(item, Table))
            else:
                lines = [item for item in items if isinstance(item, Span)]
                yield from ((paragraph, edge) for paragraph in paragraphs_of(lines))


def _as_row(lines: list[Span], content: PageContent) -> Table | None:
    phrases = phrases_of(lines[0])
    if len(lines) > 1 or len(phrases) < 3 or not is_value(phrases[-1].text):
        return None
    boxes = [content.as_shown(bounds(each.words)) for each in phrases]
    return Table(tuple(Cell(0, at, each.text, box=boxes[at]) for at, each in enumerate(phrases)))


def _rows(table: Table) -> str:
    rows = groupby(table.cells, lambda cell: cell.row)
    return "\n".join(" ".join(cell.text for cell in cells) for _, cells in rows)


def _with_depths(blocks: list[Block]) -> Iterator[Block]:
    """Give each item its depth, which is the number of items that it is indented from."""
    margins: list[float] = []
    for block in blocks:
        if block.kind != "item" or block.box is None:
            margins = []
            yield block
            continue
        # An item far to the right is at the top of the next column.
        if margins and block.box.left > margins[-1] + 8 * block.size:
            margins = []
        margins = [left for left in margins if left < block.box.left - 0.8 * block.size] + [block.box.left]
        yield replace(block, level=len(margins))
