"""A table as Markdown, LaTeX and CSV. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from proctor.runs.ui.terminal import inert

Rows = Sequence[Sequence[Any]]
"""The first row is the header."""
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def markdown(rows: Rows, names: int) -> str:
    """Return a Markdown table whose first `names` columns are set to the left, and the rest to the right."""
    cells = [[re.sub(r"([\\`*_<>|&$~!(@])", r"\\\1", _one_line(cell)) for cell in row] for row in rows]
    rule = ["---" if place < names else "--:" for place in range(len(rows[0]))]
    return "".join(f"| {' | '.join(row)} |\n" for row in (cells[0], rule, *cells[1:]))


def latex(rows: Rows, names: int) -> str:
    """Return a tabular, for a document that uses the package booktabs."""
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(_one_line(cell).translate(escapes) for cell in row) + r" \\" for row in rows)
    opening = rf"\begin{{tabular}}{{{'l' * names}{'r' * (len(rows[0]) - names)}}}"
    return "\n".join([opening, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""])


def comma_separated(rows: Rows) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return buffer.getvalue()


def _one_line(cell: Any) -> str:
    return " ".join(str(cell).split())
