"""This module writes the page for `--report`, with the IIS drawn as a graph and the repairs below it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from proctor.apps.lp.formats.source_text import Document
from proctor.apps.lp.model.index_ranges import Group, grouped
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.reports.text_json import (
    algebra,
    chance_text,
    diff_lines,
    iis_lines,
    member_text,
    objective_text,
    telling_columns,
)
from proctor.apps.lp.solvers.highs import Solution
from proctor.apps.lp.solvers.iis import IIS
from proctor.extend import unused_path, write_atomically

_ONE_BY_ONE = 14
_MOST_NODES = 28
_MOST_LISTED = 2000
_PITCH = 34


class RepairOption(NamedTuple):
    title: str
    model: Model
    solution: Solution


class _Node(NamedTuple):
    text: str
    detail: str
    y: float
    look: str


def write_page(
    folder: Path,
    document: Document,
    model: Model,
    iis: IIS,
    causes: tuple[str, Sequence[tuple[str, str]]] = ("", ()),
    suspects: Sequence[tuple[int, float | None]] = (),
    options: Sequence[RepairOption] = (),
    shortfall: Sequence[str] = (),
    keep: Collection[int] = (),
) -> Path:
    """Write the page. `model` is the linear form, and `causes` is a heading with a mark and a text for
    each."""
    blamed = [line for place, (line, chance) in enumerate(suspects) if not place or (chance or 0) >= 0.2]
    rows, columns, edges = _graph(model, iis, blamed)
    claim, *listing = iis_lines(model, iis, brief=len(iis.members) > _MOST_LISTED)
    templates = Environment(
        loader=PackageLoader("proctor.apps.lp.reports", "."), autoescape=True, undefined=StrictUndefined
    )
    page = templates.get_template("page.html.jinja").render(
        label=document.label,
        heading=causes[0],
        causes=causes[1],
        shortfall=shortfall,
        notes=document.notes,
        claim=claim.removesuffix(":"),
        listing="\n".join(listing),
        rows=rows,
        columns=columns,
        edges=edges,
        height=_PITCH * max(len(rows), len(columns)),
        suspects=[
            (
                chance_text(chance, place),
                algebra(model, line, brief=True, keep=telling_columns(model, iis, line, keep)),
            )
            for place, (line, chance) in enumerate(suspects, start=1)
        ],
        options=[
            (each.title, objective_text(each.solution), diff_lines(document.model, each.model, 12))
            for each in options
        ],
    )
    path = unused_path(folder, f"{document.stem}.report", ".html")
    write_atomically(path, page)
    return path


def _graph(
    model: Model, iis: IIS, blamed: Sequence[int]
) -> tuple[list[_Node], list[_Node], set[tuple[float, float, bool]]]:
    """Lay out the rows and the variables, and return the terms between them with whether each is negative."""
    held = defaultdict(list)
    for member in iis.members:
        held[member.line].append(member)
    terms = [
        (row, model.rows + column, value < 0) for row in held for column, value in model.terms(row).items()
    ]
    variables = sorted({column for _, column, _ in terms}.union(line for line in held if line >= model.rows))

    def limits(line: int) -> str:
        return ", ".join(
            member_text(model, member, "").strip() for member in held.get(line, ()) if line >= model.rows
        )

    def nodes(groups: list[Group], height: int) -> tuple[list[_Node], dict[int, float]]:
        drawn: list[_Node] = []
        places: dict[int, float] = {}
        for place, group in enumerate(groups):
            first = group.lines[0]
            y = _PITCH * (place + 0.5) * height / len(groups)
            is_row = first < model.rows and len(group.lines) == 1
            text = (
                algebra(model, first, brief=True, keep=telling_columns(model, iis, first, ()))
                if is_row
                else f"{group.pattern} {limits(first)}{group.scope}"
            )
            text = text if group.pattern else f"{len(group.lines):,} more"
            look = "suspect" if first in blamed else "held" if first in held else "free"
            drawn.append(_Node(text if len(text) <= 46 else f"{text[:45]}…", text, y, look))
            places |= dict.fromkeys(group.lines, y)
        return drawn, places

    def groups_of(lines: list[int]) -> list[Group]:
        apart = len(lines) <= _ONE_BY_ONE
        groups = grouped(model, lines, lambda line: line if apart or line in blamed else limits(line))
        if len(groups) <= _MOST_NODES:
            return groups
        groups.sort(key=lambda group: group.lines[0] not in blamed)
        return [
            *groups[:_MOST_NODES],
            Group([line for group in groups[_MOST_NODES:] for line in group.lines], ""),
        ]

    left = groups_of([line for line in held if line < model.rows])
    right = groups_of(variables)
    height = max(len(left), len(right))
    pulls = defaultdict(list)
    rows, row_places = nodes(left, height)
    for row, column, _ in terms:
        pulls[column].append(row_places[row])
    right.sort(key=lambda group: fmean([y for line in group.lines for y in pulls[line]] or [0]))
    columns, column_places = nodes(right, height)
    return rows, columns, {(row_places[row], column_places[column], sign) for row, column, sign in terms}
