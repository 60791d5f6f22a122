"""Blocks are written as GitHub's Markdown, in which the page's text stays text. A plug-in's is read back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from proctor.apps.documents.page.lines import BULLETS
from proctor.apps.documents.structure.blocks import Block
from proctor.apps.documents.structure.outline import is_page_number, without_numbers
from proctor.apps.documents.tables.table import Cell, Table

_INLINE = re.compile(r"[\\`*\[\]|~<]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?=[^\s\d(-])")
_LINE_START = re.compile(r"^(?:(?=[#>]|[-+=:](?:[-=:\s]|$))|(\d{1,9})(?=[.)](?:\s|$)))", re.MULTILINE)
_NUMBER = re.compile(r"\d{1,9}[.)]")


def escaped(text: str) -> str:
    """Escape what Markdown would take for formatting, a link or HTML."""
    return _INLINE.sub(r"\\\g<0>", text)


def markdown_of(pages: Sequence[Sequence[Block]]) -> str:
    """Write a document. A running header or footer is written once, and page numbers are left out."""
    parts = []
    indents = [0]
    last: Block | None = None
    for block in _flow(pages):
        if block.kind == "item":
            indents = indents[: block.level] if last and last.kind == "item" else [0]
            marker = block.marker if _NUMBER.fullmatch(block.marker) else "-"
            label = "" if block.marker in (marker, "o", *BULLETS) else f"{block.marker} "
            indent = indents[-1] + len(marker) + 1
            text = (
                " " * indents[-1]
                + f"{marker} "
                + _lines(label + block.text).replace("\n", "\n" + " " * indent)
            )
            indents.append(indent)
            # Only a list that starts at 1 may follow a line of text directly.
            is_tight = (
                last is not None and last.kind == "item" and (block.level <= last.level or marker in "-1.")
            )
            parts.append(("\n" if is_tight else "\n\n") + text)
        elif block.table:
            parts.append(f"\n\n{_table(block.table)}")
        elif block.kind == "heading":
            parts.append(f"\n\n{'#' * block.level} " + escaped(block.text).replace("#", r"\#"))
        else:
            parts.append(f"\n\n{_lines(block.text)}")
        last = block
    return "".join(parts).lstrip("\n") + "\n"


def _flow(pages: Sequence[Sequence[Block]]) -> list[Block]:
    """Drop the repeated margins, and join each paragraph or table that runs on in the next column or page."""
    seen = set()
    flow: list[Block] = []
    footers: list[Block] = []
    for block in (block for page in pages for block in page):
        if block.kind in ("header", "footer"):
            if not is_page_number(block) and (key := without_numbers(block.text)) not in seen:
                seen.add(key)
                (flow if block.kind == "header" and not flow[3:] else footers).append(block)
        elif block.continues and block.table and flow and (above := flow[-1].table):
            offset = above.rows
            cells = tuple(replace(cell, row=cell.row + offset) for cell in block.table.cells)
            flow[-1] = replace(flow[-1], table=Table(above.cells + cells))
        elif flow and _runs_on(last := flow[-1], block):
            joint = "" if last.text.endswith("-") else " "
            flow[-1] = replace(last, text=last.text + joint + block.text, box=block.box)
        else:
            flow.append(block)
    return flow + footers


def _runs_on(first: Block, then: Block) -> bool:
    if first.kind not in ("paragraph", "item") or then.kind != "paragraph" or not (first.box and then.box):
        return False
    is_open = len(first.text) > 40 and (first.text[-1].isalpha() or first.text[-1] in ",-")
    is_alike = abs(first.size - then.size) < 0.5
    return is_open and is_alike and then.text[:1].islower() and then.box.top < first.box.bottom


def _lines(text: str) -> str:
    lines = "  \n".join(line.strip() for line in escaped(text).splitlines())
    return _LINE_START.sub(lambda match: f"{match[1] or ''}\\", lines)


def _table(table: Table) -> str:
    rows = [[escaped(" ".join(text.split())) for text in row] for row in table.grid()]
    # Markdown's tables must have a header, and a table that carries on from the page before may not.
    if not table.has_header:
        rows.insert(0, [""] * table.columns)
    rows.insert(1, ["---"] * table.columns)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def blocks_in(markdown: str) -> Iterator[Block]:
    """Yield the blocks of a plug-in's Markdown. Pictures, links' targets and HTML tags are left out."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    yield from _blocks(SyntaxTreeNode(MarkdownIt().enable("table").parse(markdown)), 0)


def _blocks(parent: Any, depth: int) -> Iterator[Block]:
    for node in parent.children:
        if node.type == "table":
            rows = [row for part in node.children for row in part.children]
            cells = tuple(
                Cell(down, across, text)
                for down, row in enumerate(rows)
                for across, cell in enumerate(row.children)
                if (text := _text(cell))
            )
            lines = (" ".join(cell.text for cell in cells if cell.row == row) for row in range(len(rows)))
            yield from [Block("table", "\n".join(filter(None, lines)), table=Table(cells))] if cells else []
        elif node.type == "list_item":
            for index, block in enumerate(_blocks(node, depth + 1)):
                is_first = index == 0 and block.kind == "paragraph"
                marker = node.info + node.markup
                yield replace(block, kind="item", level=depth + 1, marker=marker) if is_first else block
        elif node.type in ("bullet_list", "ordered_list", "blockquote"):
            yield from _blocks(node, depth)
        elif text := _text(node):
            yield (
                Block("heading", text, level=int(node.tag[1]))
                if node.type == "heading"
                else Block("paragraph", text)
            )


def _text(node: Any) -> str:
    parts = []
    for each in node.walk():
        if each.type in ("softbreak", "hardbreak") or (each.type == "html_inline" and "<br" in each.content):
            parts.append(" ")
        elif each.type == "html_block":
            parts.append(re.sub(r"<[^>]*>", " ", each.content))
        elif each.type in ("text", "code_inline", "fence", "code_block"):
            parts.append(each.content)
    return "".join(parts).strip()
