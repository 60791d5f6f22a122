"""This module decides which repairs to try, and in which order: by cause, line by line, or by relaxation."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from proctor.apps.lp.api.causes import LIKELY, Cause, CauseSearch
from proctor.apps.lp.api.reference_causes import ReferenceCauses
from proctor.apps.lp.api.search import repairs
from proctor.apps.lp.api.shortfall import Shortfall, priced_relaxation, shortfalls
from proctor.apps.lp.api.submodel import Submodel
from proctor.apps.lp.model.model import Flags, Floats, Model, Step, joined
from proctor.apps.lp.solvers.elastic import smallest_relaxation
from proctor.apps.lp.solvers.highs import Budget
from proctor.apps.lp.solvers.iis import IIS

if TYPE_CHECKING:
    from proctor.apps.lp.policies.loading import Ranking, Repairer

_BY_LINES = {
    "policy": "Repair by the trained networks, line by line",
    "supervised": "Repair by the supervised network, line by line",
    "heuristic": "Repair by the sibling heuristic",
}
_FEW_ROWS = 12
_UNMENDED = 0.3
"""A cause that cannot be made to give a feasible model keeps this share of its probability."""
_SURE = 0.95
_WORTH_MEASURING = 0.05


@dataclass(frozen=True)
class Attempt:
    """`remark` follows the word "Alternative" in place of the title. `causes` are those that the step
    undoes."""

    method: str
    title: str
    step: Step
    causes: tuple[Cause, ...] = ()
    remark: str = ""


class Attempts:
    def __init__(self, model: Model, iis: IIS, protected: Flags, repairer: Repairer, budget: Budget) -> None:
        self.model = model
        self.iis = iis
        self.protected = protected
        self.repairer = repairer
        self.budget = budget
        self.heading = "Causes"
        self.notes: list[str] = []
        self.shortfalls: list[Shortfall] = []
        self._search: CauseSearch | None = None
        self._reference: ReferenceCauses | None = None
        self._submodel: Submodel | None = None
        self._ranking: Ranking = []
        self._unmended: list[Cause] = []
        self._has_repair = False
        self._is_limited = False

    def in_order(self, good: Model | None, prices: Floats | None) -> Iterator[Attempt]:
        """Yield attempts, the best first. Once one has worked, the rest are of its kind."""
        if good is not None and prices is None:
            yield from self._by_reference(good)
            if self._has_repair:
                return
            self.notes.append(
                "Undoing the differences does not help: a variable may have gone, or the cause be protected."
            )
        self._diagnose()
        if prices is not None:
            self._is_limited = True
            self.shortfalls = priced_relaxation(self.model, prices, self.protected, self.budget.share(0.6))
            yield from (
                Attempt("elastic", "The cheapest relaxation of what may give", each.step)
                for each in self.shortfalls
            )
            return
        if self._trusts_causes:
            yield from self._by_causes()
        if not self._has_repair:
            yield from self._by_lines()
        self.budget = self.budget.share(0.6)
        if not self._has_repair and (step := smallest_relaxation(self.model, self.budget, self.protected)):
            title = "The smallest elastic relaxation. It makes the model solve, and may not be what was meant"
            yield Attempt("elastic", title, step)

    def only_alternatives_for(self, seconds: float) -> Budget:
        """Note that a repair has been found, and give the search for others this much time."""
        self._has_repair = True
        self.budget = Budget(min(self.budget.deadline, time.monotonic() + seconds))
        if self._search:
            self._search.budget = self.budget
        if self._submodel:
            self._submodel.session.set_budget(self.budget)
        return self.budget

    def listed_causes(self, chosen: Attempt | None) -> list[Cause]:
        """Return the causes to show. Those that the chosen repair undoes have the values that it uses."""
        undone = list(chosen.causes) if chosen else []
        if self._reference and not self._search:
            return undone + self._reference.summary(undone)
        found = list(map(self._with_shortfall, self._search.causes)) if self._search else []
        found = [_discounted(cause) if cause in self._unmended else cause for cause in found]
        if self._unmended:
            found.sort(key=lambda cause: -(cause.probability or 0))
        if undone:
            found = [undone[0] if cause.probability == undone[0].probability else cause for cause in found]
            found[1:1] = [replace(cause, text=f"A further mistake: {cause.text}") for cause in undone[1:]]
        return found + (self._reference.vanished if self._reference else [])

    def suspects(self) -> Ranking:
        """Rank lines by their causes, or by the line ranker where no cause is trusted."""
        if (
            not self._search
            or not self._search.is_structured
            or not (self._trusts_causes or self._is_limited)
        ):
            return self._ranking
        chances = self._search.line_probabilities()
        for line, chance in self._ranking:
            chances[line] += self._search.unknown * (chance or 0.0)
        is_inside = np.isin(np.arange(len(chances)), self.iis.lines)
        order = np.lexsort((~is_inside, -chances.round(3)))
        return [(line, min(1.0, float(chances[line]))) for line in order[:100].tolist() if chances[line] > 0]

    def why_none(self) -> str:
        if not self.budget.seconds:
            return "Raise --time-limit"
        if self._is_limited:
            return "What --relax lets give is not enough"
        if self.protected[self.iis.lines].any():
            return "What is protected may leave no way out"
        return "The relaxed model has no optimum; it may be unbounded"

    @property
    def _trusts_causes(self) -> bool:
        search = self._search
        if not (search and self.repairer.acts_on_causes):
            return False
        first = search.causes[0]
        if (first.probability or 0) < max(LIKELY / 2, search.unknown):
            return False
        # Where the names show no program, the line ranker knows better, so it must agree.
        agrees = any(self.model.names[line] in first.names for line, _ in self._ranking[:1])
        return search.is_structured or agrees or self.model.rows <= _FEW_ROWS

    def _diagnose(self) -> None:
        if not self.repairer.cause_finder:
            return
        search = CauseSearch(self.model, self.protected, self.repairer.cause_finder, self.budget.share(0.6))
        self._search = search
        if (search.causes[0].probability or 0) < _SURE or not search.is_structured:
            self._rank_lines()
            search.reweigh(self._ranking)
        if any(
            cause.kind == "shortage" and (cause.probability or 0) >= _WORTH_MEASURING
            for cause in search.causes
        ):
            self.shortfalls = shortfalls(self.model, self.iis, self.protected, self.budget)

    def _rank_lines(self) -> Submodel:
        if self._submodel is None:
            self._submodel = submodel = Submodel(self.model, self.iis, self.protected, self.budget.share(0.5))
            self._ranking = [
                (int(submodel.lines[line]), chance) for line, chance in self.repairer.rank(submodel.session)
            ]
        return self._submodel

    def _with_shortfall(self, cause: Cause) -> Cause:
        if cause.kind != "shortage" or not self.shortfalls:
            return cause
        first = self.shortfalls[0]
        text = f"Nothing looks wrong, and the model asks for more than there is: it is {first}."
        return replace(cause, text=text, names=[self.model.names[line] for line in first.lines])

    def _by_causes(self) -> Iterator[Attempt]:
        assert self._search is not None
        for place, cause in enumerate(chain(self._search.causes, self._search.unlisted())):
            if not self._has_repair and (cause.probability or 0) < LIKELY / 2:
                return
            doubt = ". It is a guess" * ((cause.probability or 0) < LIKELY)
            if cause.kind == "shortage":
                title = f"The smallest relaxation of the shortage{doubt}"
                yield from (
                    Attempt("elastic", title, each.step, (), ", a relaxation") for each in self.shortfalls
                )
            elif not self._search.may_act_on(cause):
                continue
            elif undone := self._search.mended(cause):
                number = place + 1
                title = f"Repair of cause {number}" + " and the further mistakes" * (len(undone) > 1) + doubt
                remark = f", for cause {number}" * (place < len(self._search.causes))
                step = joined(each.step for each in undone)
                yield Attempt(
                    "policy",
                    "Repair of the likeliest cause that can be mended" if self._unmended else title,
                    step,
                    tuple(undone),
                    remark * (not self._unmended),
                )
            elif not self._has_repair:
                self._unmended.append(cause)
        if self._has_repair and not self.shortfalls and not self._search.is_huge:
            found = shortfalls(self.model, self.iis, self.protected, self.budget)
            yield from (Attempt("elastic", "", each.step, (), ", a relaxation") for each in found)

    def _by_lines(self) -> Iterator[Attempt]:
        repairer = self.repairer
        submodel = self._rank_lines()
        if not repairer.strategy:
            return
        if repairer.acts_on_causes:
            self.notes.append(
                "No cause above is both likely and enough, so the repair is sought line by line."
            )
        is_guess = repairer.acts_on_causes and not (self._ranking and (self._ranking[0][1] or 0) > 0.5)
        title = _BY_LINES[repairer.method] + ". It is a guess" * is_guess
        for step in repairs(submodel, repairer):
            # Whether a whole family is the wrong way round, or should go, was for the causes to say.
            is_drastic = sum(edit.change in ("sense", "drop") for edit in step) > 5
            if not (is_drastic and repairer.acts_on_causes and self._search and self._search.is_structured):
                yield Attempt(repairer.method, title, step)
        self.notes += ["Five edits found no repair that solves."] * (not self._has_repair)

    def _by_reference(self, good: Model) -> Iterator[Attempt]:
        self._reference = reference = ReferenceCauses(
            self.model, good, self.protected, self.budget.share(0.6)
        )
        for causes in reference.to_blame():
            step = joined(cause.step for cause in causes)
            self._ranking = [
                (line, None) for line in dict.fromkeys([*dict(self._ranking), *(edit.line for edit in step)])
            ]
            if not self._has_repair:
                blamed = "The first is" if len(causes) == 1 else f"The first {len(causes)} are"
                self.heading = f"Differences from the reference: {reference.count:,}. {blamed} to blame"
            yield Attempt("reference", "Repair by undoing what is to blame", step, tuple(causes))


def _discounted(cause: Cause) -> Cause:
    probability = _UNMENDED * (cause.probability or 0)
    return replace(
        cause, text=f"{cause.text} That is not enough to make the model feasible.", probability=probability
    )
