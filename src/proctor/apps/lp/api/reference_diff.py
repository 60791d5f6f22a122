"""This module finds which differences from a feasible reference model cause the infeasibility."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from proctor.apps.lp.model.model import Edit, Flags, Model, Step, joined
from proctor.apps.lp.solvers.deletion_filter import deletion_filter
from proctor.apps.lp.solvers.highs import Budget, screen

_ALTERNATIVES = 5


class Difference(NamedTuple):
    size: float
    """The size is in powers of ten. A change of sign or of kind counts as one."""
    revert: Step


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
    """List the differences, smallest first. A deleted row or column cannot be restored, and is left out."""
    columns = {name: place for place, name in enumerate(model.names[model.rows :])}
    rows = _rows(model)
    found = []
    partners = _paired(rows, _rows(good))
    for line, row in enumerate(rows):
        if (old := partners.get(line)) is None:
            found.append(Difference(1.0, (Edit("drop", line),)))
            continue
        found += _limits(line, row.limits, old.limits)
        for name in row.terms | old.terms if row.terms != old.terms else ():
            now = row.terms.get(name, 0.0)
            was = old.terms.get(name, 0.0)
            if name in columns and _differ(now, was):
                found.append(Difference(_apart(now, was), (Edit("coefficient", line, was, columns[name]),)))
    for place, name in enumerate(good.names[good.rows :]):
        if name in columns:
            line = model.rows + columns[name]
            found += _limits(line, model.limits(line), good.limits(good.rows + place))
            if model.integer[columns[name]] != good.integer[place]:
                found.append(Difference(1.0, (Edit("type", line, float(good.integer[place])),)))
    return sorted(found, key=lambda difference: difference.size)


def minimal_reverts(
    model: Model, found: Sequence[Difference], protected: Flags, budget: Budget
) -> Iterator[Step]:
    """Yield minimal sets of differences whose reversal makes the model feasible, preferring large changes."""

    def works(reverts: Iterable[Step]) -> bool:
        return screen(model.edited(joined(reverts)), budget).status in ("optimal", "unbounded")

    allowed = [
        revert
        for _, revert in found
        if not any(
            protected[edit.line] or (edit.column >= 0 and protected[model.rows + edit.column])
            for edit in revert
        )
    ]
    if not works(allowed):
        return
    needed = _minimal_subset(allowed, works, budget)
    yield joined(reversed(needed))
    for spared in needed[::-1][:_ALTERNATIVES]:
        if works(others := [revert for revert in allowed if revert != spared]):
            yield joined(reversed(_minimal_subset(others, works, budget)))


def _minimal_subset(
    reverts: list[Step], works: Callable[[Iterable[Step]], bool], budget: Budget
) -> list[Step]:
    """Reduce the reverts to a subset that still works, and from which none can be removed."""
    needed, _, untried = deletion_filter(reverts, lambda _, rest: works(rest), budget, len(reverts) // 2 + 1)
    # Undoing a change can tighten a model, so a later deletion may have made an earlier revert needless.
    if 1 < len(needed) < len(reverts) and not untried:
        return _minimal_subset(needed, works, budget)
    return needed + untried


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
    sizes = [_apart(*pair) for pair in zip(now, was, strict=True) if _differ(*pair)]
    return (
        [Difference(max(sizes), (Edit("lower", line, was[0]), Edit("upper", line, was[1])))] if sizes else []
    )


def _differ(first: float, second: float) -> bool:
    """Writers keep different numbers of digits."""
    return not math.isclose(first, second, rel_tol=1e-9)


def _apart(first: float, second: float) -> float:
    return abs(math.log10(first / second)) if 0 < first * second < math.inf else 1.0
