"""This module writes a model that came from no file as MPS text.

HiGHS's own writer replaces names that have accents or brackets, and spells 4.2 with 17 digits.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

import numpy as np
from scipy.sparse import triu

from proctor.apps.lp.formats.source_text import exact
from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, EQUAL, FREE, RANGED, Model
from proctor.apps.lp.model.nonlinear import Nonlinear

_ROW_TYPES = {AT_MOST: "L", EQUAL: "E", AT_LEAST: "G", RANGED: "G"}


def mps_text(model: Model, nonlinear: Nonlinear | None = None) -> str:
    """Return a model as MPS text. Free rows are left out, and spaces in names become underscores."""
    nonlinear = nonlinear or Nonlinear()
    kept = np.flatnonzero(model.senses()[: model.rows] != FREE)
    model = model.select(kept, np.arange(model.columns))
    objective, *rows = _distinct(["obj", *model.names[: model.rows]])
    columns = _distinct(model.names[model.rows :])
    senses = model.senses()[: model.rows]
    cards = ["NAME", *(["OBJSENSE", "  MAX"] if model.maximise else []), "ROWS", f" N  {objective}"]
    cards += [f" {_ROW_TYPES[sense]}  {name}" for name, sense in zip(rows, senses.tolist(), strict=True)]

    cards.append("COLUMNS")
    matrix = model.matrix.tocsc()
    for column, name in enumerate(columns):
        span = slice(matrix.indptr[column], matrix.indptr[column + 1])
        entries = zip(matrix.indices[span].tolist(), matrix.data[span].tolist(), strict=True)
        own = [card("", name, rows[row], exact(value)) for row, value in entries]
        if model.cost[column] or not own:
            own.insert(0, card("", name, objective, exact(model.cost[column])))
        cards += [marker("INTORG"), *own, marker("INTEND")] if model.integer[column] else own

    rhs = np.where(senses == AT_MOST, model.upper[: model.rows], model.lower[: model.rows])
    cards += ["RHS", *([card("", "RHS", objective, exact(-model.offset))] if model.offset else [])]
    cards += [card("", "RHS", rows[row], exact(rhs[row])) for row in np.flatnonzero(rhs)]
    if (ranged := np.flatnonzero(senses == RANGED)).size:
        cards.append("RANGES")
        cards += [card("", "RANGE", rows[row], exact(model.upper[row] - model.lower[row])) for row in ranged]

    cards.append("BOUNDS")
    bounds = zip(columns, model.lower[model.rows :], model.upper[model.rows :], model.integer, strict=True)
    semicontinuous = set(nonlinear.semicontinuous)
    for column, (name, lower, upper, integer) in enumerate(bounds):
        cards += bound_cards("BOUND", name, lower, upper, integer=integer, semi=column in semicontinuous)
    cards += _nonlinear_cards(nonlinear, dict(zip(kept.tolist(), rows, strict=True)), columns)
    return "\n".join([*cards, "ENDATA", ""])


def _nonlinear_cards(nonlinear: Nonlinear, rows: Mapping[int, str], columns: Sequence[str]) -> Iterator[str]:
    if nonlinear.sets:
        yield "SOS"
    for number, each in enumerate(nonlinear.sets):
        yield f" S{each.order} s{number}"
        yield from (
            card("", columns[column], str(place + 1), "") for place, column in enumerate(each.columns)
        )
    if nonlinear.products:
        yield "QUADOBJ"
        half = triu(nonlinear.hessian(len(columns)), format="csr").tocoo()
        entries = zip(half.row, half.col, half.data, strict=True)
        yield from (
            card("", columns[first], columns[second], exact(value)) for first, second, value in entries
        )
    if indicators := [row for row in nonlinear.indicators if row in rows]:
        yield "INDICATORS"
    for row in indicators:
        binary, value = nonlinear.indicators[row]
        yield card("IF", rows[row], columns[binary], str(value))


def card(kind: str, first: str, second: str, number: str) -> str:
    """Format one line of MPS data. Fields keep their fixed columns where they fit."""
    return f" {kind:<2} {first:<8}  {second:<8}  {number}".rstrip()


def marker(kind: str) -> str:
    return f"    {'MARKER':<8}  'MARKER'{'':17}'{kind}'"


def bound_cards(group: str, name: str, lower: float, upper: float, *, integer: bool, semi: bool) -> list[str]:
    """Format a column's bounds, including those for which readers' defaults would be wrong.

    By default an integer column is binary, and a negative upper bound removes the lower one.
    """
    if semi:
        return [card("LO", group, name, exact(lower)), card("SC", group, name, exact(min(upper, 1e30)))]
    if lower == upper:
        return [card("FX", group, name, exact(lower))]
    wanted = (("LO", "MI", lower, lower != 0 or upper < 0), ("UP", "PL", upper, integer or upper < math.inf))
    return [
        card(infinite, group, name, "") if math.isinf(value) else card(finite, group, name, exact(value))
        for finite, infinite, value, is_needed in wanted
        if is_needed
    ]


def _distinct(names: Iterable[str]) -> list[str]:
    """Make names unique. Earlier ones are renamed first, because the first may be the objective's."""
    taken: dict[str, None] = {}
    for name in reversed([re.sub(r"\s", "_", name) for name in names]):
        spellings = (f"{name}#{number}" if number > 1 else name for number in count(1))
        taken[next(each for each in spellings if each not in taken)] = None
    return list(reversed(taken))
