"""Blocks are written as JSON, in the format that the manual describes."""

from typing import Any

from proctor.apps.documents.page.content import Box
from proctor.apps.documents.structure.blocks import Block

JSON_VERSION = 1


def block_record(block: Block) -> dict[str, Any]:
    record: dict[str, Any] = {"type": block.kind, "box": _corners(block.box), "text": block.text}
    if block.kind in ("heading", "item"):
        record["level"] = block.level
    if block.kind == "item":
        record["marker"] = block.marker
    if table := block.table:
        record["continues"] = block.continues
        record["rows"] = table.grid()
        record["cells"] = [
            {
                "row": cell.row,
                "column": cell.column,
                "row_span": cell.rows,
                "column_span": cell.columns,
                "box": _corners(cell.box),
                "text": cell.text,
            }
            for cell in table.cells
        ]
    return record


def _corners(box: Box | None) -> list[float] | None:
    return (
        None
        if box is None
        else [round(float(each), 1) for each in (box.left, box.top, box.right, box.bottom)]
    )
