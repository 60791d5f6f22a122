"""This module measures by how much a model falls short, and finds the smallest relaxations that mend it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from proctor import InputError
from proctor.apps.lp.model.index_ranges import grouped
from proctor.apps.lp.model.model import Flags, Floats, Model, Step
from proctor.apps.lp.model.names import matching_lines
from proctor.apps.lp.reports.text_json import identity
from proctor.apps.lp.solvers.elastic import Elastic, loosening
from proctor.apps.lp.solvers.highs import Budget, is_large
from proctor.apps.lp.solvers.iis import IIS
from proctor.apps.lp.structure.indexing import Indexing

_MOST_FAMILIES = 5
_SECONDS_EACH = 3.0


@dataclass(frozen=True, eq=False)
class Shortfall:
    """The model is feasible if each line's limit moves by its gap, and nothing else changes."""

    model: Model
    gaps: Floats

    @property
    def lines(self) -> list[int]:
        """These are the lines that must give, the furthest first."""
        order = np.argsort(-np.abs(self.gaps), kind="stable")
        return order[: np.count_nonzero(self.gaps)].tolist()  # type: ignore[no-any-return]

    @property
    def limits(self) -> Floats:
        return np.where(self.gaps > 0, self.model.upper, self.model.lower)[self.lines]

    @property
    def is_need(self) -> bool:
        """Tell whether the limits shrink, as a demand does, and do not grow, as a capacity does."""
        return bool((self.limits * self.gaps[self.lines]).sum() < 0)

    @property
    def step(self) -> Step:
        return tuple(loosening(self.model, line, self.gaps[line]) for line in self.lines)

    def record(self) -> dict[str, Any]:
        lines = [
            {**identity(self.model, line), "amount": _short(abs(self.gaps[line]))} for line in self.lines
        ]
        return {"total": _short(np.abs(self.gaps).sum()), "lines": lines}

    def __str__(self) -> str:
        first, *others = self.lines
        most = f"{abs(self.gaps[first]):.6g} in {self.model.names[first]}"
        if not others:
            return f"short by {most}"
        groups = list(map(str, grouped(self.model, sorted(self.lines))))
        where = ", ".join(groups[:3]) + ", ..." * (len(groups) > 3)
        return f"short by {np.abs(self.gaps).sum():.6g} in all, in {where} (the most is {most})"


def shortfalls(model: Model, iis: IIS, protected: Flags, budget: Budget) -> list[Shortfall]:
    """Return the least relaxation of each family that is enough alone. Needs come before capacities."""
    family_of = Indexing(model).family_of
    is_data = np.nan_to_num([model.lower, model.upper], posinf=0, neginf=0).astype(bool).sum(axis=0)
    lines = [
        line for line, part in iis.members if is_data[line] and not protected[line] and part != "integer"
    ]
    found = []
    for family in list(dict.fromkeys(family_of[lines].tolist()))[: 2 if is_large(model) else _MOST_FAMILIES]:
        found += _least(model, protected | (family_of != family), budget.brief(_SECONDS_EACH))

    def rank(each: Shortfall) -> tuple[bool, bool, float]:
        is_equality = bool(model.lower[each.lines[0]] == model.upper[each.lines[0]])
        return (
            not each.is_need,
            is_equality,
            float(np.abs(each.gaps).sum() / (np.abs(each.limits).sum() + 1e-9)),
        )

    return sorted(found, key=rank) or _least(model, protected, budget.brief(_SECONDS_EACH))


def priced_relaxation(model: Model, prices: Floats, protected: Flags, budget: Budget) -> list[Shortfall]:
    """Return the cheapest relaxation of the lines that have a price, if there is one."""
    return _least(model, protected | np.isnan(prices), budget, np.nan_to_num(prices, nan=1.0))


def prices_of(model: Model, relax: str | Iterable[str] | Mapping[str, float], label: str) -> Floats:
    """Read `FAMILY` or `FAMILY=PRICE` into a price for each line. A line that may not give has NaN."""
    given = [f"{name}={price}" for name, price in relax.items()] if isinstance(relax, Mapping) else relax
    prices = np.full(len(model.names), np.nan)
    for text in [given] if isinstance(given, str) else given:
        pattern, _, price = (
            text.rpartition("=") if "=" in text and text not in model.names else (text, "", "1")
        )
        try:
            value = float(price)
        except ValueError:
            value = np.nan
        if not 0 < value < np.inf:
            raise InputError(f"--relax {text}: the price after '=' must be a number above zero")
        prices[matching_lines(model, [pattern], label, "--relax")] = value
    return prices


def _least(model: Model, hard: Flags, budget: Budget, prices: Floats | None = None) -> list[Shortfall]:
    gaps = Elastic(model, budget, hard, presolve=is_large(model), prices=prices).violations()
    return [] if gaps is None or not (gaps * ~hard).any() else [Shortfall(model, gaps * ~hard)]


def _short(amount: float) -> float:
    return float(f"{amount:.9g}")
