"""This module lists the differences between a model and a reference, however their rows are ordered or
named."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from proctor.apps.lp.model.model import Edit, Model, Step
from proctor.apps.lp.model.names import plain_name


class Difference(NamedTuple):
    change: Literal["added", "type", "terms", "sense", "number"]
    revert: Step
    old: float = 0.0
    new: float = 0.0

    @property
    def factor(self) -> float:
        return self.new / self.old if self.old else math.inf

    @property
    def size(self) -> float:
        """The size is in powers of ten. A change of sign or of kind counts as one."""
        return abs(math.log10(self.factor)) if 0 < self.factor < math.inf else 1.0


class _Row(NamedTuple):
    name: str
    limits: tuple[float, float]
    terms: dict[str, float]


# Rows are paired by the first of these on which they agree, since a label may be only a position.
_KEYS: Sequence[Callable[[_Row], Hashable]] = (
    lambda row: (row.name, row.limits, frozenset(row.terms.items())),
    lambda row: (row.name, frozenset(row.terms)),
    lambda row: (row.limits, frozenset(row.terms.items())),
    lambda row: (frozenset(row.terms.items()), tuple(map(math.isinf, row.limits))),
    lambda row: frozenset(row.terms),
    lambda row: row.name,
)


def differences(model: Model, good: Model) -> list[Difference]:
    """List the differences that edits could undo. Those in what has `vanished` are left out."""
    good = _respelt(good, model)
    columns = {name: place for place, name in enumerate(model.names[model.rows :])}
    rows = _rows(model)
    found = []
    partners = _paired(rows, _rows(good))
    for line, row in enumerate(rows):
        if (old := partners.get(line)) is None:
            found.append(Difference("added", (Edit("drop", line),)))
            continue
        found += _limits(line, row.limits, old.limits)
        for name in row.terms | old.terms if row.terms != old.terms else ():
            now = row.terms.get(name, 0.0)
            was = old.terms.get(name, 0.0)
            if name in columns and _differ(now, was):
                revert = (Edit("coefficient", line, was, columns[name]),)
                found.append(Difference("number" if now and was else "terms", revert, was, now))
    for place, name in enumerate(good.names[good.rows :]):
        if name in columns:
            line = model.rows + columns[name]
            found += _limits(line, model.limits(line), good.limits(good.rows + place))
            if model.integer[columns[name]] != good.integer[place]:
                found.append(Difference("type", (Edit("type", line, float(good.integer[place])),)))
    return found


def vanished(model: Model, good: Model) -> list[int]:
    """Return the reference's rows and columns that the model does not have."""
    good = _respelt(good, model)
    olds = _rows(good)
    kept = set(map(id, _paired(_rows(model), olds).values()))
    columns = set(model.names[model.rows :])
    rows = [line for line, row in enumerate(olds) if id(row) not in kept]
    return rows + [line for line in range(good.rows, len(good.names)) if good.names[line] not in columns]


def _respelt(good: Model, model: Model) -> Model:
    """Spell the reference's names as the model does, for one may be in memory and the other in a file."""
    spelt = {plain_name(name): name for name in model.names}
    if len(spelt) < len(model.names):
        return good
    return replace(good, names=tuple(spelt.get(plain_name(name), name) for name in good.names))


def _rows(model: Model) -> list[_Row]:
    columns = model.names[model.rows :]
    return [
        _Row(name, model.limits(line), {columns[at]: value for at, value in model.terms(line).items()})
        for line, name in enumerate(model.names[: model.rows])
    ]


def _paired(rows: Sequence[_Row], olds: Sequence[_Row]) -> dict[int, _Row]:
    partners: dict[int, _Row] = {}
    for key in _KEYS:
        waiting = defaultdict(list)
        for old in reversed(olds):
            waiting[key(old)].append(old)
        for line, row in enumerate(rows):
            if line not in partners and (equals := waiting.get(key(row))):
                partners[line] = equals.pop()
        olds = [old for equals in waiting.values() for old in equals]
    return partners


def _limits(line: int, now: tuple[float, float], was: tuple[float, float]) -> list[Difference]:
    pairs = [(old, new) for old, new in zip(was, now, strict=True) if _differ(old, new)]
    change: Literal["sense", "number"] = (
        "sense" if any(math.isinf(old - new) for old, new in pairs) else "number"
    )
    return [
        Difference(change, (Edit("lower", line, was[0]), Edit("upper", line, was[1])), *pair)
        for pair in pairs[:1]
    ]


def _differ(first: float, second: float) -> bool:
    """Writers keep different numbers of digits."""
    return not math.isclose(first, second, rel_tol=1e-9)
