"""Pages with tables of the kinds that the labelled documents lack: statements, invoices and papers'
results."""

import io
from typing import Any

import numpy as np
from reportlab.lib import colors
from reportlab.lib.styles import ParagraphStyle
from reportlab.platypus import Paragraph, SimpleDocTemplate, Spacer, Table as Drawn

from proctor.apps.documents.data.synthetic_text import prose
from proctor.apps.documents.tables.table import Cell, Table
from proctor.extend import generator

RULINGS: dict[str, list[Any]] = {
    "grid": [("GRID", (0, 0), (-1, -1), 0.5, colors.black)],
    "rows": [("LINEBELOW", (0, 0), (-1, -1), 0.4, colors.grey)],
    "header": [("LINEBELOW", (0, 0), (-1, 0), 0.8, colors.black)],
    "columns": [
        ("BOX", (0, 0), (-1, -1), 0.5, colors.black),
        ("LINEBELOW", (0, 0), (-1, 0), 0.5, colors.black),
        ("LINEAFTER", (0, 0), (-1, -1), 0.5, colors.black),
    ],
    "stripes": [("ROWBACKGROUNDS", (0, 0), (-1, -1), [colors.lightgrey, colors.white])],
    "none": [],
}
_FONTS = (("Helvetica", "Helvetica-Bold"), ("Times-Roman", "Times-Bold"), ("Courier", "Courier-Bold"))
Rows = list[list[str]]


def _phrase(rng: np.random.Generator, fewest: int, most: int) -> str:
    return " ".join(prose(rng, int(rng.integers(fewest, most + 1)), "english")).rstrip(".,")


def _amount(rng: np.random.Generator) -> str:
    return f"{10 ** rng.uniform(0, 3.8):,.2f}"


def _statement(rng: np.random.Generator) -> tuple[Rows, list[int]]:
    rows = [["Date", "Description", "Debit", "Credit", "Balance"]]
    for day in range(1, int(rng.integers(6, 18))):
        amounts = [_amount(rng), ""][:: 1 if rng.random() < 0.75 else -1]
        rows.append([f"{day:02} Mar 24", _phrase(rng, 2, 10).upper(), *amounts, _amount(rng)])
    return rows, [75, 190, 65, 65, 70]


def _invoice(rng: np.random.Generator) -> tuple[Rows, list[int]]:
    rows = [["Item", "Quantity", "Unit price", "Amount"]]
    for _ in range(int(rng.integers(2, 9))):
        rows.append([_phrase(rng, 2, 14), str(rng.integers(1, 40)), _amount(rng), _amount(rng)])
    return [*rows, ["", "", "Total", _amount(rng)]], [230, 70, 85, 75]


def _results(rng: np.random.Generator) -> tuple[Rows, list[int]]:
    rows = [["Method", "Precision", "Recall", "Score", "Time"]]
    for _ in range(int(rng.integers(3, 10))):
        rows.append(
            [_phrase(rng, 1, 2), *(f"{100 * rng.random():.1f}" * (rng.random() > 0.1) for _ in range(4))]
        )
    return rows, [150, 75, 60, 55, 50]


def _register(rng: np.random.Generator) -> tuple[Rows, list[int]]:
    rows = [["Name", "Owner", "Remarks"]]
    rows += [
        [_phrase(rng, 1, 2), _phrase(rng, 1, 2), _phrase(rng, 2, 16)] for _ in range(int(rng.integers(4, 9)))
    ]
    return rows, [125, 125, 210]


KINDS = {"statement": _statement, "invoice": _invoice, "results": _results, "register": _register}


def table_page(split: str, index: int) -> tuple[bytes, Table]:
    """Return a page of text with one table. Each 24 pages hold every kind of table under every ruling."""
    rng = generator("table page", split, index)
    kind = list(KINDS)[index % len(KINDS)]
    rows, widths = KINDS[kind](rng)
    font, bold = _FONTS[rng.integers(len(_FONTS))]
    size = float(rng.uniform(8, 10))

    def paragraph(text: str, face: str = font, alignment: int = 0) -> Any:
        return Paragraph(
            text, ParagraphStyle("", fontName=face, fontSize=size, leading=1.2 * size, alignment=alignment)
        )

    figures = {"statement": 2, "register": 3}.get(kind, 1)
    cells = [
        [paragraph(text, font if down else bold, 2 * (across >= figures)) for across, text in enumerate(row)]
        for down, row in enumerate(rows)
    ]
    padding = float(rng.choice([1, 2, 4]))
    style = [
        *list(RULINGS.values())[index // len(KINDS) % len(RULINGS)],
        ("VALIGN", (0, 0), (-1, -1), str(rng.choice(["TOP", "TOP", "MIDDLE"]))),
        *((side, (0, 0), (-1, -1), padding) for side in ("TOPPADDING", "BOTTOMPADDING")),
    ]
    before, after = (paragraph(_phrase(rng, 20, 70) + ".") for _ in range(2))
    buffer = io.BytesIO()
    story = [before, Spacer(0, 14), Drawn(cells, widths, style=style), Spacer(0, 14), after]
    SimpleDocTemplate(buffer, topMargin=40, bottomMargin=20, invariant=1).build(story)
    labels = (
        Cell(down, across, text) for down, row in enumerate(rows) for across, text in enumerate(row) if text
    )
    return buffer.getvalue(), Table(tuple(labels))
