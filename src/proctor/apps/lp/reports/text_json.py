"""This module writes rows, bounds, IISs and edits in the modeller's own names, as algebra and as JSON."""

import re
import textwrap
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np

from proctor.apps.lp.model.families import split_name
from proctor.apps.lp.model.index_ranges import grouped
from proctor.apps.lp.model.model import AT_MOST, FREE, RANGED, SYMBOLS, Floats, Model, Side
from proctor.apps.lp.solvers.highs import Solution
from proctor.apps.lp.solvers.iis import IIS, Member

_WIDTH = 110
_BRIEF_TERMS = 6
_BRIEF_ROWS = 8


def number(value: float) -> str:
    return f"{value + 0.0:.12g}"


def identity(model: Model, line: int) -> dict[str, Any]:
    return {"kind": "row" if line < model.rows else "column", "name": model.names[line]}


def chance_text(chance: float | None, place: int) -> str:
    """Format a suspect's probability, or its rank if it has none."""
    if chance is None:
        return f"{place}."
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"


def objective_text(solution: Solution) -> str:
    proof = "optimal" if solution.status == "optimal" else "feasible, not proved optimal in time"
    return proof if solution.objective is None else f"{proof}, objective {solution.objective + 0.0:.10g}"


def algebra(model: Model, line: int, *, brief: bool = False, keep: Collection[int] = ()) -> str:
    """Write a row, or a column's bounds. A `brief` row shows only its first terms and those in `keep`."""
    name = model.names[line]
    lower, upper = model.limits(line)
    if line >= model.rows:
        return _limited(name, lower, upper) + (", integer" if model.integer[line - model.rows] else "")
    terms = model.terms(line)
    shown = list(terms)
    if brief and len(terms) > _BRIEF_TERMS:
        kept = [column for column in keep if column in terms][:_BRIEF_TERMS]
        shown = sorted(list(dict.fromkeys([*kept, *shown]))[: max(len(kept), _BRIEF_TERMS - 2)])
    text = " ".join(_term(terms[column], model.names[model.rows + column]) for column in shown)
    more = f" + ... ({len(terms) - len(shown)} more terms)" if len(shown) < len(terms) else ""
    return f"{name}: {_limited((text.removeprefix('+ ') or '0') + more, lower, upper)}"


def telling_columns(model: Model, iis: IIS, row: int, first: Collection[int]) -> list[int]:
    """Choose among a row's columns: those in `first`, and the one that weighs most for each family and
    sign."""
    terms = model.terms(row)
    members = set(iis.lines)
    best: dict[object, tuple[float, int]] = {}
    for column, value in islice(terms.items(), 2000):
        line = model.rows + column
        reach = max((abs(limit) for limit in model.limits(line) if np.isfinite(limit)), default=0.0)
        key = split_name(model.names[line]).around, value > 0, column in first
        best[key] = max(best.get(key, (-1.0, 0)), (abs(value) * (1 + reach * (line in members)), -column))
    return sorted((-negated for _, negated in best.values()), key=lambda column: column not in first)


def wrapped_entry(mark: str, text: str) -> list[str]:
    """Write an entry of a ranked list, with its probability or its place in the margin."""
    return textwrap.wrap(
        text,
        _WIDTH,
        initial_indent=f"  {mark:>4}  ",
        subsequent_indent=" " * 8,
        break_long_words=False,
        break_on_hyphens=False,
    )


def member_text(model: Model, member: Member, name: str) -> str:
    """Write the bound or the integrality by which a column is in an IIS."""
    if member.part == "lower":
        return f"{name} >= {number(model.lower[member.line])}"
    return f"{name} <= {number(model.upper[member.line])}" if member.part == "upper" else f"{name} integer"


def iis_lines(model: Model, iis: IIS, *, brief: bool = False, keep: Collection[int] = ()) -> list[str]:
    """Write an IIS. A `brief` row shows the columns in `keep`, and then those that matter most to the
    conflict."""
    parts: dict[str, list[int]] = {"row": [], "lower": [], "upper": [], "integer": []}
    for line, part in iis.members:
        parts[part].append(line)
    counts = (len(parts["row"]), len(parts["lower"] + parts["upper"]), len(parts["integer"]))
    nouns = zip(counts, ("row", "bound", "integer column"), strict=True)
    sizes = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in nouns if count)
    claim = (
        "without any one, the rest can"
        if iis.irreducible
        else "not certified irreducible, so some may be bystanders"
    )
    lines = [f"Conflict ({sizes}). These cannot all hold; {claim}:"]
    groups = grouped(model, parts["row"])
    for group in groups[: _BRIEF_ROWS if brief else None]:
        lines += [f"  {group}:"] if group.scope else []
        indent = "    " if group.scope else "  "
        for row in group.lines[: 1 if brief else None]:
            lines += _wrapped(
                indent + algebra(model, row, brief=brief, keep=telling_columns(model, iis, row, keep)),
                " (?=[-+] )",
            )
        lines += [f"    ... and {len(group.lines) - 1:,} more"] if brief and group.scope else []
    if brief and (rest := sum(len(group.lines) for group in groups[_BRIEF_ROWS:])):
        lines.append(f"  ... and {rest:,} more rows, which `proctor lp explain` prints")
    sides: tuple[tuple[Side, Floats], ...] = (("upper", model.upper), ("lower", model.lower))
    bounds = [
        member_text(model, Member(group.lines[0], side), group.pattern) + group.scope
        for side, limits in sides
        for group in grouped(model, parts[side], limits.item)
    ]
    for title, items in (("bounds", bounds), ("integer", list(map(str, grouped(model, parts["integer"]))))):
        if brief and len(items) > _BRIEF_ROWS:
            items = [*items[: _BRIEF_ROWS - 2], "and more"]
        if items:
            lines += _wrapped(f"  {title}: {'; '.join(items)}", "(?<=;) ")
    return lines


def iis_record(model: Model, iis: IIS) -> dict[str, Any]:
    named = [(model.names[line], part) for line, part in iis.members]
    return {
        "rows": [name for name, part in named if part == "row"],
        "bounds": [{"column": name, "side": part} for name, part in named if part in ("lower", "upper")],
        "integer": [name for name, part in named if part == "integer"],
        "irreducible": iis.irreducible,
    }


def diff_lines(before: Model, after: Model, most: int = 12) -> list[str]:
    """Show the first `most` groups of changed lines as a diff. A family shows its first two members."""
    lines = []
    groups = grouped(before, before.changed_lines(after))
    for group in groups[:most]:
        lines += [f"  {group}:"] if group.scope else []
        for line in group.lines[:2]:
            keep = before.changed_terms(after, line)
            lines.append(f"- {algebra(before, line, brief=True, keep=keep)}")
            if line >= after.rows or np.isfinite([after.lower[line], after.upper[line]]).any():
                lines.append(f"+ {algebra(after, line, brief=True, keep=keep)}")
        lines += [f"  ... and {len(group.lines) - 2:,} more of the family"] if group.scope else []
    rest = sum(len(group.lines) for group in groups[most:])
    return [*lines, f"  ... and {rest:,} more, which --json lists"] if rest else lines


def edit_records(before: Model, after: Model) -> list[dict[str, Any]]:
    """Return a JSON record for each difference between two models. An infinite limit is None."""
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
        change = "rhs" if is_row else "bound"
        for side, old, new in zip(("lower", "upper"), before.limits(line), after.limits(line), strict=True):
            if old != new:
                yield {"change": change, "side": side, "old": _finite(old), "new": _finite(new)}
    for column, (old, new) in before.changed_terms(after, line).items():
        yield {"change": "coefficient", "column": before.names[before.rows + column], "old": old, "new": new}
    if not is_row and before.integer[line - before.rows] != after.integer[line - before.rows]:
        types = ("continuous", "integer") if after.integer[line - before.rows] else ("integer", "continuous")
        yield {"change": "type", "old": types[0], "new": types[1]}


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _term(value: float, name: str) -> str:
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
    """Wrap text, breaking it only at spaces that match the pattern."""
    first, *pieces = re.split(breaks, text)
    lines = [first]
    for piece in pieces:
        if len(lines[-1]) + len(piece) < _WIDTH:
            lines[-1] += f" {piece}"
        else:
            lines.append(f"      {piece}")
    return lines
