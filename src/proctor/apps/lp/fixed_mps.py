"""Fixed-column MPS, the one format that can hold names with spaces."""

import re

import numpy as np

from proctor.apps.lp.model import AT_LEAST, AT_MOST, EQUAL, RANGED, Model

_ROW_TYPES = {AT_MOST: "L", EQUAL: "E", AT_LEAST: "G", RANGED: "G"}


def fixed_mps(model: Model) -> str:
    names, senses, matrix = model.names, model.senses(), model.matrix.tocsc()
    objective = next(
        name for name in (f"COST{number or ''}" for number in range(len(names) + 1)) if name not in names
    )
    cards = [
        f"NAME          {model.title}",
        *(["OBJSENSE", "  MAX"] if model.maximise else []),
        "ROWS",
        f" N  {objective}",
    ]
    cards += [f" {_ROW_TYPES[senses[row]]}  {names[row]}" for row in range(model.rows)]

    cards.append("COLUMNS")
    for column, name in enumerate(names[model.rows :]):
        span = slice(matrix.indptr[column], matrix.indptr[column + 1])
        own = [_card("", name, objective, model.cost[column])]
        own += [
            _card("", name, names[row], value)
            for row, value in zip(matrix.indices[span], matrix.data[span], strict=True)
        ]
        cards += [_marker("INTORG"), *own, _marker("INTEND")] if model.integer[column] else own

    rhs = np.where(senses == AT_MOST, model.upper, model.lower)[: model.rows]
    cards += ["RHS", *([_card("", "RHS", objective, -model.offset)] if model.offset else [])]
    cards += [_card("", "RHS", names[row], rhs[row]) for row in np.flatnonzero(rhs)]
    if (ranged := np.flatnonzero(senses[: model.rows] == RANGED)).size:
        cards += [
            "RANGES",
            *(_card("", "RANGE", names[row], model.upper[row] - model.lower[row]) for row in ranged),
        ]

    cards.append("BOUNDS")
    for line in range(model.rows, len(names)):
        lower, upper = model.lower[line], model.upper[line]
        if lower:
            cards.append(_card("MI" if np.isinf(lower) else "LO", "BOUND", names[line], lower))
        if np.isfinite(upper) or model.integer[line - model.rows]:
            cards.append(_card("PL" if np.isinf(upper) else "UP", "BOUND", names[line], upper))
    return "\n".join([*cards, "ENDATA", ""])


def _card(kind: str, first: str, second: str, value: float) -> str:
    return f" {kind:<2} {first:<8}  {second:<8}  {_number(value) if np.isfinite(value) else ''}".rstrip()


def _marker(kind: str) -> str:
    return f"    {'MARKER':<8}  'MARKER'{'':17}'{kind}'"


def _number(value: float) -> str:
    """As many digits as fit the field's twelve characters."""
    spellings = (re.sub(r"^(-?)0\.", r"\1.", f"{value:.{digits}g}") for digits in range(12, 0, -1))
    return next(text for text in spellings if len(text) <= 12)
