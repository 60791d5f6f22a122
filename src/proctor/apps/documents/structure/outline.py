"""Running headers, tables that run on and the ranks of headings are settled over the whole document."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from proctor.apps.documents.page.content import Box, bounds
from proctor.apps.documents.structure.blocks import Block, Kind
from proctor.apps.documents.tables.table import Table

_MARGIN = 0.12
_UNNUMBERED = 9
_PAGE_NUMBER = re.compile(
    r"[-–|\[( ]{0,3}(?:(?:page|seite|p[aá]gina|p\.) )?(?:\d{1,3}|[ivx]{1,5})"
    r"(?: ?(?:of|/|von|de|sur) ?\d{1,4})?[-–|\]) ]{0,3}",
    re.IGNORECASE,
)
_FOLIO = re.compile(
    r"^\d{1,3}(?!\S)|(?:(?<=page )|(?<=seite ))\d{1,4}|(?<![:#.°] )(?<!no )(?<!number )(?<= )\d{1,3}$",
    re.IGNORECASE,
)
_FIGURES = re.compile(r"\d[\d.,]*")
_SECTION = re.compile(r"((?:\d{1,2}|[A-Z](?=\.\d))(?:\.\d{1,2})*)\.? +[^\W\d]")
_CAPTION = re.compile(r"(?:Tab|Fig|Abb|Chart|Exhibit)\w*\.? ?[A-Z]{0,2}\d", re.IGNORECASE)


def outlined(pages: Sequence[Sequence[Block]], heights: Sequence[float]) -> list[list[Block]]:
    """Return each page's blocks, with its headers, footers and headings marked as such."""
    sizes: Counter[float] = Counter()
    boldness: Counter[bool] = Counter()
    for block in (block for page in pages for block in page):
        sizes[round(block.size * 2) / 2] += len(block.text) // (4 if block.table else 1)
        boldness[block.bold] += len(block.text)
    body = max(filter(None, sizes), key=sizes.__getitem__, default=0.0)
    marked = _with_margins(pages, heights, body)
    for before, page in pairwise(marked):
        _continue_table(before, page)
    is_bold_rare = boldness[True] < boldness[False]
    marked = [[_as_heading(block, body, is_bold_rare=is_bold_rare) for block in page] for page in marked]
    styles = {
        _style(block) for page in marked for block in page if block.kind == "heading" and not block.level
    }
    levels = _levels(styles)
    return [
        [
            replace(block, level=levels[_style(block)])
            if block.kind == "heading" and not block.level
            else block
            for block in page
        ]
        for page in marked
    ]


def without_numbers(text: str) -> str:
    """Return what a running header has in common with those on the other pages."""
    # In "Invoice 13", the number is the point.
    is_running = len(text.split()) > 4 or re.search(r"\b(?:page|seite)\b", text, re.IGNORECASE)
    return _FOLIO.sub("\0", text) if is_running or _PAGE_NUMBER.fullmatch(text) else text


def is_page_number(block: Block) -> bool:
    return bool(_PAGE_NUMBER.fullmatch(block.text))


def _with_margins(
    pages: Sequence[Sequence[Block]], heights: Sequence[float], body: float
) -> list[list[Block]]:
    """Mark the page numbers, and the blocks that recur at the same height near the top or the bottom."""
    found: dict[str, list[tuple[int, int, Block]]] = {}
    for number, (page, height) in enumerate(zip(pages, heights, strict=True)):
        for index, block in enumerate(page):
            margin = _MARGIN * (1.7 if is_page_number(block) else 1)
            is_small = block.kind == "paragraph" and block.size < 1.25 * body
            if block.box and is_small and abs(block.box.y / height - 0.5) > 0.5 - margin:
                found.setdefault(without_numbers(block.text), []).append((number, index, block))
    marked = [list(page) for page in pages]
    # A line that has other figures on another page is data, even where two pages agree.
    forms = Counter(_FIGURES.sub("0", key) for key in found if "\0" not in key)
    for key, alike in found.items():
        if forms[_FIGURES.sub("0", key)] > 1 and not is_page_number(alike[0][2]):
            continue
        for position, (number, index, block) in enumerate(alike):
            assert block.box is not None
            near = alike[max(0, position - 3) : position + 4]
            is_header = block.box.y < heights[number] / 2
            others = [other.box for other in pages[number] if other.box and other is not block]
            inward = (
                other.top - block.box.bottom if is_header else block.box.top - other.bottom
                for other in others
            )
            is_folio = is_page_number(block) and min(inward, default=0) > block.size
            # A bare number on one page alone must be that page's own, or be centred or flush right.
            if block.text.isdigit() and int(block.text) != number + 1:
                is_folio &= block.box.left > min((other.left for other in others), default=0) + 5 * block.size
            if is_folio or any(_recurs(block, other, page - number) for page, _, other in near):
                kind: Kind = "header" if is_header else "footer"
                marked[number][index] = replace(block, kind=kind)
    return marked


def _recurs(block: Block, other: Block, pages_on: int) -> bool:
    """Say whether two blocks are alike but for a number that counts the pages."""
    if not pages_on or not block.box or not other.box or abs(block.box.y - other.box.y) > 8:
        return False
    pairs = zip(_FOLIO.findall(block.text), _FOLIO.findall(other.text), strict=True)
    steps = [int(then) - int(first) for first, then in pairs]
    return all(step in (0, pages_on) for step in steps)


def _continue_table(before: Sequence[Block], page: list[Block]) -> None:
    """Give a table without a header the columns of the one that ends the page before, if it fits them.

    Otherwise a page of a statement that has only credits would put them in the column of the debits.
    """
    last = next((block.table for block in reversed(before) if block.table), None)
    first = next((index for index, block in enumerate(page) if block.kind not in ("header", "footer")), None)
    index = next((at for at, block in enumerate(page) if block.table or (at == first and block.row)), None)
    if last is None or index is None or (table := page[index].table or page[index].row) is None:
        return
    if page[index].table and table.has_header:
        return
    known = _column_boxes(last)
    places: dict[int, int] = {}
    for column, box in _column_boxes(table).items():
        matches = [at for at, other in known.items() if box.x_overlap(other) > 0]
        if len(matches) != 1 or matches[0] in places.values():
            return
        places[column] = matches[0]
    if list(places.values()) == sorted(places.values()) and all(
        cell.column in places for cell in table.cells
    ):
        cells = tuple(replace(cell, column=places[cell.column]) for cell in table.cells)
        page[index] = replace(page[index], kind="table", table=Table(cells), continues=True)


def _column_boxes(table: Table) -> dict[int, Box]:
    boxes: dict[int, list[Box]] = {}
    for cell in table.cells:
        if cell.box and cell.columns == 1:
            boxes.setdefault(cell.column, []).append(cell.box)
    return {column: bounds(boxes[column]) for column in sorted(boxes)}


def _as_heading(block: Block, body: float, *, is_bold_rare: bool) -> Block:
    is_numbered_item = block.kind == "item" and block.marker.endswith(".")
    if not block.size or block.is_slanted or not (block.kind == "paragraph" or is_numbered_item):
        return block
    text = " ".join(f"{block.marker} {block.text}".split())
    letters = sum(map(str.isalpha, text))
    if letters < max(2, 0.4 * len(text)) or len(text) > 200 or _CAPTION.match(text) or text[-1] in ",;":
        return block
    is_sentence = text.endswith(".") and len(text.split()) > 4
    is_large = block.size > 1.14 * body and not (is_sentence and block.size < 1.5 * body)
    is_large &= block.text.count("\n") < 2
    is_plain = len(text) > 110 or "\n" in block.text or is_sentence or text[0].islower() or ": " in text[:20]
    is_section = bool(section := _SECTION.match(text)) and section is not None and "." in section[1]
    stands_out = (block.bold and is_bold_rare) or (is_section and len(text) < 70 and not text[-1].isdigit())
    if is_large or (stands_out and not is_plain and block.size > 0.92 * body):
        return replace(block, kind="heading", text=text, marker="", level=0)
    return block


def _style(block: Block) -> tuple[float, int]:
    section = _SECTION.match(block.text)
    return round(block.size, 1), section[1].count(".") if section else _UNNUMBERED


def _levels(styles: set[tuple[float, int]]) -> dict[tuple[float, int], int]:
    """Rank headings by size, taking nearly equal sizes as one, and then by the depth of their numbers."""
    classes: dict[float, float] = {}
    largest = float("inf")
    for size in sorted({size for size, _ in styles}, reverse=True):
        largest = size if size < 0.93 * largest else largest
        classes[size] = largest
    ranks = sorted({(-classes[size], depth) for size, depth in styles})
    return {(size, depth): min(6, 1 + ranks.index((-classes[size], depth))) for size, depth in styles}
