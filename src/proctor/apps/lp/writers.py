"""A model as LP or MPS text.

HiGHS's own writer replaces names that have accents, brackets or spaces, and spells 4.2 with 17 digits.
"""

import re
from collections.abc import Callable, Iterable
from itertools import count

import numpy as np

from proctor.apps.lp.model import AT_LEAST, AT_MOST, EQUAL, RANGED, Model

_SYMBOLS = {AT_MOST: "<=", EQUAL: "=", AT_LEAST: ">="}
_ROW_TYPES = {AT_MOST: "L", EQUAL: "E", AT_LEAST: "G", RANGED: "G"}
_WIDTH = 100


def lp_text(model: Model) -> str:
    """The format has no ranged rows, and so neither has a model that was read from it."""
    rows, columns, senses = model.rows, model.names[model.rows :], model.senses()

    def terms(indices: Iterable[int], values: Iterable[float]) -> list[str]:
        return [_term(value, columns[index]) for index, value in zip(indices, values, strict=True)]

    paid = np.flatnonzero(model.cost)
    constant = [_term(model.offset, "")] if model.offset else []
    lines = ["Maximize" if model.maximise else "Minimize"]
    lines += [
        _flowed([f"{_objective_name(model)}:", *terms(paid, model.cost[paid]), *constant]),
        "Subject To",
    ]
    for row in range(rows):
        span = model.entries(row)
        left = terms(model.matrix.indices[span], model.matrix.data[span]) or terms([0], [0.0])
        rhs = model.upper[row] if senses[row] == AT_MOST else model.lower[row]
        lines.append(_flowed([f"{model.names[row]}:", *left, f"{_SYMBOLS[senses[row]]} {_exact(rhs)}"]))

    lines.append("Bounds")
    mentioned = np.bincount(np.append(model.matrix.indices, paid), minlength=model.columns)
    for name, lower, upper, uses in zip(
        columns, model.lower[rows:], model.upper[rows:], mentioned, strict=True
    ):
        if lower != 0 or upper != np.inf or not uses:
            lines.append(f" {_exact(lower)} <= {name} <= {'+inf' if upper == np.inf else _exact(upper)}")
    if model.integer.any():
        lines += ["General", *(f" {columns[column]}" for column in np.flatnonzero(model.integer))]
    return "\n".join([*lines, "End", ""])


def mps_text(model: Model) -> str:
    """Fields keep their fixed columns where they fit. Names with spaces need them to, so numbers are cut."""
    names, senses, objective = model.names, model.senses(), _objective_name(model)
    spell: Callable[[float], str] = _twelve_wide if any(" " in name for name in names) else _exact

    def card(kind: str, first: str, second: str, value: float) -> str:
        return f" {kind:<2} {first:<8}  {second:<8}  {spell(value) if np.isfinite(value) else ''}".rstrip()

    cards = [f"NAME          {model.title}".rstrip(), *(["OBJSENSE", "  MAX"] if model.maximise else [])]
    cards += [
        "ROWS",
        f" N  {objective}",
        *(f" {_ROW_TYPES[senses[row]]}  {names[row]}" for row in range(model.rows)),
    ]

    cards.append("COLUMNS")
    matrix = model.matrix.tocsc()
    for column, name in enumerate(names[model.rows :]):
        span = slice(matrix.indptr[column], matrix.indptr[column + 1])
        own = [
            card("", name, names[row], value)
            for row, value in zip(matrix.indices[span], matrix.data[span], strict=True)
        ]
        if model.cost[column] or not own:
            own.insert(0, card("", name, objective, model.cost[column]))
        cards += [_marker("INTORG"), *own, _marker("INTEND")] if model.integer[column] else own

    rhs = np.where(senses == AT_MOST, model.upper, model.lower)[: model.rows]
    cards += ["RHS", *([card("", "RHS", objective, -model.offset)] if model.offset else [])]
    cards += [card("", "RHS", names[row], rhs[row]) for row in np.flatnonzero(rhs)]
    if (ranged := np.flatnonzero(senses[: model.rows] == RANGED)).size:
        widths = model.upper[ranged] - model.lower[ranged]
        cards += [
            "RANGES",
            *(card("", "RANGE", names[row], width) for row, width in zip(ranged, widths, strict=True)),
        ]

    cards.append("BOUNDS")
    for line in range(model.rows, len(names)):
        lower, upper = model.lower[line], model.upper[line]
        if lower:
            cards.append(card("MI" if np.isinf(lower) else "LO", "BOUND", names[line], lower))
        # An integer column with no upper bound given would be read as binary.
        if np.isfinite(upper) or model.integer[line - model.rows]:
            cards.append(card("PL" if np.isinf(upper) else "UP", "BOUND", names[line], upper))
    return "\n".join([*cards, "ENDATA", ""])


def _objective_name(model: Model) -> str:
    return next(name for name in (f"obj{number or ''}" for number in count()) if name not in model.names)


def _term(value: float, name: str) -> str:
    return f"{'-' if value < 0 else '+'} {_exact(abs(value))} {name}".rstrip()


def _flowed(pieces: list[str]) -> str:
    lines = [""]
    for piece in pieces:
        if lines[-1] and len(lines[-1]) + len(piece) >= _WIDTH:
            lines.append("  ")
        lines[-1] += f" {piece}"
    return "\n".join(lines)


def _marker(kind: str) -> str:
    return f"    {'MARKER':<8}  'MARKER'{'':17}'{kind}'"


def _exact(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _twelve_wide(value: float) -> str:
    spellings = (re.sub(r"^(-?)0\.", r"\1.", f"{value:.{digits}g}") for digits in range(12, 0, -1))
    return next(text for text in spellings if len(text) <= 12)
