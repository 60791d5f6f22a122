"""This module ranks the causes of a user's infeasible model, and turns a cause into edits that mend it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from proctor.apps.lp.causes.common_sense import credibility
from proctor.apps.lp.causes.diagnosis import Diagnosis
from proctor.apps.lp.causes.hypothesis import DATA_KINDS, Hypothesis
from proctor.apps.lp.model.model import Flags, Floats, Model, Step
from proctor.apps.lp.model.names import plain_name
from proctor.apps.lp.solvers.highs import Budget, Solver, is_large, size_of

if TYPE_CHECKING:
    from proctor.apps.lp.policies.loading import CauseFinder, Ranking

LIKELY = 0.3
"""The repair of a cause with a lower probability is called a guess."""
_STRONG = 0.6
_LEAST_LISTED = 0.01
_MOST_LISTED = 8
_MOST_MISTAKES = 4
_SECONDS_A_SEARCH = 2.0
_HUGE = 300_000
_MOST_BLOCKS = 12
_MOST_NAMES = 1000
_LONG_ROW = 500


@dataclass(frozen=True, eq=False)
class Cause:
    """`kind` is formula, data or shortage. A shortage has no `step` of its own."""

    kind: str
    text: str
    probability: float | None
    names: list[str]
    step: Step = ()
    origin: dict[str, str] = field(default_factory=dict)
    """For a Pyomo model, this names the `parameter` and the `rule`."""

    def record(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "text": self.text,
            "probability": self.probability,
            "names": self.names,
            **self.origin,
        }


class CauseSearch:
    """The search runs on a copy with its lines sorted by name, so that their order in a file has no
    effect."""

    def __init__(self, model: Model, protected: Flags, finder: CauseFinder, budget: Budget) -> None:
        self.model = model
        self.protected = protected
        self.finder = finder
        self.budget = budget
        keys = [
            plain_name(re.sub(r"\d+", lambda number: number[0].zfill(6), name.split("#")[0]))
            for name in model.names
        ]
        rows = np.array(sorted(range(model.rows), key=keys.__getitem__), np.int64)
        columns = np.array(sorted(range(model.rows, len(keys)), key=keys.__getitem__), np.int64)
        self._lines = np.append(rows, columns)
        self.diagnosis = Diagnosis(
            model.select(rows, columns - model.rows),
            replace(budget, stall=_SECONDS_A_SEARCH),
            protected[self._lines],
        )
        self.is_huge = size_of(model) > _HUGE
        """In a huge model, a hypothesis is checked only by the solve that verifies the repair."""
        solves = 0 if self.is_huge else 2 if is_large(model) else 8 if size_of(model) > 10_000 else 24
        factors = [credibility(each, self.diagnosis.formulas) for each in self.diagnosis.hypotheses]
        self.probabilities = finder.weigh(self.diagnosis, solves, np.array(factors))
        self._sort()

    @property
    def is_structured(self) -> bool:
        """Tell whether most columns seem to come from a program: they have indices, or form a few large
        blocks."""
        families = [each for each in self.diagnosis.indexing.families if not each.is_row]
        names = self.diagnosis.model.names
        indexed = sum(
            len(each.lines) for each in families if each.sets and re.search(r"[(\[_]", names[each.lines[0]])
        )
        is_numbered = not any(each.is_named for each in families) and len(families) <= min(
            _MOST_BLOCKS, self.model.columns / 6
        )
        return 2 * indexed >= self.model.columns or is_numbered

    def reweigh(self, ranking: Ranking) -> None:
        """Favour the hypotheses that change a line which the line ranker suspects.

        That ranker knows more of faults in a single row. The constants were chosen on validation problems.
        """
        chances = np.zeros(len(self._lines))
        chances[[line for line, _ in ranking]] = [chance or 0.0 for _, chance in ranking]
        chances = chances[self._lines]
        support = [chances[each.patch.lines].max(initial=0.0) for each in self.diagnosis.hypotheses[:-2]]
        weighed = self.probabilities * (np.array([*support, 0.3, 0.3]) + 0.03) ** 0.7
        self.probabilities = weighed / weighed.sum()
        self._sort()

    def line_probabilities(self) -> Floats:
        """Return the chance that each line is faulty, which is that of the hypotheses that change it."""
        chances = np.zeros(len(self._lines))
        for hypothesis, chance in zip(self.diagnosis.hypotheses, self.probabilities, strict=True):
            chances[self._lines[hypothesis.patch.lines]] += chance
        return chances

    def may_act_on(self, cause: Cause) -> bool:
        """Switching a whole rule off mends almost anything, so that needs strong evidence."""
        is_drastic = self.diagnosis.hypotheses[self._variants[cause][0]].kind == "rule"
        return not is_drastic or (cause.probability or 0) >= _STRONG

    def mended(self, cause: Cause, depth: int = 1) -> list[Cause] | None:
        """Return the cause with edits that make the model feasible, followed by any further mistakes."""
        first, *others = self._variants[cause]
        for index in [first, *(index for index in others[:3] if self.diagnosis.needs_a_solve(index))]:
            if index != first and self.probabilities[index] < 0.02 * self.probabilities[first]:
                break
            for hypothesis in self._ever_wider(index):
                if self._is_feasible(hypothesis.patch.applied(self.diagnosis.model)):
                    return [self._cause(hypothesis, cause.probability)]
            if index == first and self.diagnosis.is_refuted[first]:
                break
        if depth == _MOST_MISTAKES or (cause.probability or 0) < LIKELY or not self.budget.seconds:
            return None
        search = CauseSearch(self.model.edited(cause.step), self.protected, self.finder, self.budget)
        following = search.causes[0]
        if not following.step or (following.probability or 0) < LIKELY or not search.may_act_on(following):
            return None
        rest = search.mended(following, depth + 1)
        return rest and [cause, *rest]

    def unlisted(self) -> Iterator[Cause]:
        """Yield causes that are too unlikely to list. Their repairs can still serve as alternatives."""
        return map(self._register, self._order[len(self.causes) : 0 if self.is_huge else _MOST_LISTED])

    def _sort(self) -> None:
        places = self.diagnosis.places
        self._totals = np.bincount(places, self.probabilities)
        self.unknown = float(self.probabilities[-1])
        self._order = [
            place for place in np.argsort(-self._totals, kind="stable").tolist() if place != places[-1]
        ]
        self._variants: dict[Cause, list[int]] = {}
        count = np.clip(np.count_nonzero(self._totals[self._order] >= _LEAST_LISTED), 1, _MOST_LISTED)
        self.causes = list(map(self._register, self._order[:count]))

    def _register(self, place: int) -> Cause:
        own = np.flatnonzero(self.diagnosis.places == place)
        variants = own[np.argsort(-self.probabilities[own], kind="stable")].tolist()
        # Scaling a long row's every term comes to the same as scaling its limit, which is one edit.
        patches = {index: self.diagnosis.hypotheses[index].patch for index in variants}
        variants.sort(key=lambda index: len(patches[index].rows) > _LONG_ROW * len(patches[index].lines))
        cause = self._cause(self.diagnosis.hypotheses[variants[0]], float(self._totals[place]))
        self._variants[cause] = variants
        return cause

    def _twin_text(self, hypothesis: Hypothesis) -> str:
        """Word another change that gives the same model, as scaling the other side of a row does."""
        hypotheses = self.diagnosis.hypotheses
        own = next(index for index, each in enumerate(hypotheses) if each.place == hypothesis.place)
        twins = (
            hypotheses[index] for index in np.flatnonzero(self.diagnosis.places == self.diagnosis.places[own])
        )
        twin = next(
            (
                each
                for each in twins
                if each.place != hypothesis.place and np.isclose(each.factor * hypothesis.factor, 1)
            ),
            None,
        )
        return f" Or, which comes to the same: {twin.text}" if twin else ""

    def _ever_wider(self, index: int) -> Iterator[Hypothesis]:
        """Yield a hypothesis that could be enough and, if its factor was a guess, wider and wider ones."""
        hypothesis = self.diagnosis.hypotheses[index]
        if self.diagnosis.needs_a_solve(index):
            yield hypothesis
            for widening in (1.05, 1.15, 1.4, 2.0) if hypothesis.rescaled else ():
                assert hypothesis.rescaled is not None
                yield hypothesis.rescaled(hypothesis.factor * widening ** np.sign(hypothesis.factor - 1))

    def _is_feasible(self, model: Model) -> bool:
        """A model that the solver cannot decide in the time is given the benefit of the doubt."""
        return self.is_huge or Solver(model, self.budget.share(0.3), presolve=True).run() != "infeasible"

    def _cause(self, hypothesis: Hypothesis, probability: float | None) -> Cause:
        if hypothesis.kind == "shortage":
            return Cause("shortage", hypothesis.text, probability, [])
        rows = self.model.rows
        step = tuple(
            edit._replace(
                line=int(self._lines[edit.line]),
                column=int(self._lines[rows + edit.column]) - rows if edit.column >= 0 else -1,
            )
            for edit in hypothesis.patch.step(self.diagnosis.model)
        )
        names = [self.model.names[line] for line in sorted({edit.line for edit in step})[:_MOST_NAMES]]
        is_data = hypothesis.kind in DATA_KINDS or bool(
            hypothesis.kind == "missing member" and hypothesis.traits["blank"]
        )
        text = hypothesis.text + " Those rows then never bind." * self.diagnosis.switches_off(hypothesis)
        text += self._twin_text(hypothesis)
        return Cause("data" if is_data else "formula", text, probability, names, step)
