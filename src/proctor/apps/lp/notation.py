"""Rows, bounds, conflicts and edits in the modeller's own names: as algebra, and as JSON."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from proctor.apps.lp.conflict import Conflict
from proctor.apps.lp.model import AT_LEAST, AT_MOST, EQUAL, FREE, RANGED, Model

SYMBOLS = {AT_MOST: "<=", EQUAL: "=", AT_LEAST: ">="}
_WIDTH = 110
_BRIEF_TERMS = 6
_BRIEF_ROWS = 8


def number(value: float) -> str:
    return f"{value + 0.0:.12g}"


def identity(model: Model, line: int) -> dict[str, Any]:
    return {"kind": "row" if line < model.rows else "column", "name": model.names[line]}


def algebra(model: Model, line: int, *, brief: bool = False, keep: Collection[int] = ()) -> str:
    """A row or a column's bounds. A `brief` long row shows its first terms and the entries to `keep`."""
    name, lower, upper = model.names[line], model.lower[line], model.upper[line]
    if line >= model.rows:
        return _limited(name, lower, upper) + (", integer" if model.integer[line - model.rows] else "")
    span = model.entries(line)
    entries = list(range(span.start, span.stop))
    shown = entries
    if brief and len(entries) > _BRIEF_TERMS:
        shown = sorted({*entries[: _BRIEF_TERMS - 2], *keep})
    terms = " ".join(_term(model, entry) for entry in shown).removeprefix("+ ") or "0"
    if len(shown) < len(entries):
        terms += f" + ... ({len(entries) - len(shown)} more terms)"
    return f"{name}: {_limited(terms, lower, upper)}"


def conflict_lines(model: Model, conflict: Conflict, *, brief: bool = False) -> list[str]:
    rows = [member.line for member in conflict.members if member.part == "row"]
    integers = [model.names[member.line] for member in conflict.members if member.part == "integer"]
    bounds = [
        _limited(
            model.names[line],
            *((model.lower[line], np.inf) if part == "lower" else (-np.inf, model.upper[line])),
        )
        for line, part in conflict.members
        if part in ("lower", "upper")
    ]
    counts = ((len(rows), "row"), (len(bounds), "bound"), (len(integers), "integer column"))
    sizes = ", ".join(f"{count} {noun}{'s' * (count != 1)}" for count, noun in counts if count)
    claim = (
        "without any one, the rest can"
        if conflict.irreducible
        else "not certified irreducible, so some may be bystanders"
    )
    lines = [f"Conflict ({sizes}). These cannot all hold; {claim}:"]
    for row in rows[: _BRIEF_ROWS if brief else None]:
        lines += _wrapped(algebra(model, row, brief=brief), " (?=[-+] )")
    if brief and len(rows) > _BRIEF_ROWS:
        lines.append(f"  ... and {len(rows) - _BRIEF_ROWS} more rows, which `proctor lp explain` prints")
    for title, items in (("bounds", bounds), ("integer", integers)):
        if brief and len(items) > _BRIEF_ROWS:
            items = [*items[: _BRIEF_ROWS - 2], f"... and {len(items) - _BRIEF_ROWS + 2} more"]
        if items:
            lines += _wrapped(f"{title}: {', '.join(items)}", "(?<=,) ")
    return lines


def conflict_record(model: Model, conflict: Conflict) -> dict[str, Any]:
    named = [(model.names[line], part) for line, part in conflict.members]
    return {
        "rows": [name for name, part in named if part == "row"],
        "bounds": [{"column": name, "side": part} for name, part in named if part in ("lower", "upper")],
        "integer": [name for name, part in named if part == "integer"],
        "irreducible": conflict.irreducible,
    }


def diff_lines(before: Model, after: Model) -> list[str]:
    lines = []
    for line in before.changed_lines(after):
        keep = _changed_entries(before, after, line)
        lines.append(f"- {algebra(before, line, brief=True, keep=keep)}")
        if line >= after.rows or np.isfinite([after.lower[line], after.upper[line]]).any():
            lines.append(f"+ {algebra(after, line, brief=True, keep=keep)}")
    return lines


def edit_records(before: Model, after: Model) -> list[dict[str, Any]]:
    """What differs, with None for an infinite limit."""
    senses = before.senses(), after.senses()
    return [
        {**identity(before, line), **change}
        for line in before.changed_lines(after)
        for change in _changes(before, after, line, senses[0][line], senses[1][line])
    ]


def _changes(before: Model, after: Model, line: int, was: int, now: int) -> Iterator[dict[str, Any]]:
    is_row = line < before.rows
    if is_row and now == FREE:
        yield {"change": "drop", "old": None, "new": None}
        return
    if is_row and RANGED not in (was, now):
        if was != now:
            yield {"change": "sense", "old": SYMBOLS[was], "new": SYMBOLS[now]}
        old = before.upper[line] if was == AT_MOST else before.lower[line]
        new = after.upper[line] if now == AT_MOST else after.lower[line]
        if old != new:
            yield {"change": "rhs", "old": float(old), "new": float(new)}
    else:
        for side, old, new in (
            ("lower", before.lower[line], after.lower[line]),
            ("upper", before.upper[line], after.upper[line]),
        ):
            if old != new:
                yield {
                    "change": "rhs" if is_row else "bound",
                    "side": side,
                    "old": _finite(old),
                    "new": _finite(new),
                }
    for entry in _changed_entries(before, after, line):
        column = before.names[before.rows + before.matrix.indices[entry]]
        old, new = before.matrix.data[entry], after.matrix.data[entry]
        yield {"change": "coefficient", "column": column, "old": float(old), "new": float(new)}
    if not is_row and before.integer[line - before.rows] and not after.integer[line - before.rows]:
        yield {"change": "type", "old": "integer", "new": "continuous"}


def _changed_entries(before: Model, after: Model, line: int) -> list[int]:
    if line >= before.rows:
        return []
    span = before.entries(line)
    return [
        span.start + int(place)
        for place in np.flatnonzero(before.matrix.data[span] != after.matrix.data[span])
    ]


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _term(model: Model, entry: int) -> str:
    value, name = model.matrix.data[entry], model.names[model.rows + model.matrix.indices[entry]]
    return f"{'-' if value < 0 else '+'} {'' if abs(value) == 1 else f'{number(abs(value))} '}{name}"


def _limited(expression: str, lower: float, upper: float) -> str:
    if lower == upper:
        return f"{expression} = {number(lower)}"
    if np.isfinite(lower) and np.isfinite(upper):
        return f"{number(lower)} <= {expression} <= {number(upper)}"
    if np.isfinite(lower):
        return f"{expression} >= {number(lower)}"
    return f"{expression} <= {number(upper)}" if np.isfinite(upper) else f"{expression} free"


def _wrapped(text: str, breaks: str) -> list[str]:
    """Indented lines, broken only at spaces that match the pattern."""
    first, *pieces = re.split(breaks, text)
    lines = [f"  {first}"]
    for piece in pieces:
        if len(lines[-1]) + len(piece) < _WIDTH:
            lines[-1] += f" {piece}"
        else:
            lines.append(f"      {piece}")
    return lines
