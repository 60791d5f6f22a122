"""This module scores an episode against the planted faults, with true recovery, rewards and metrics."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, Literal, TypeAlias

import numpy as np

from proctor.apps.lp.env.repair_state import RepairSession, State
from proctor.apps.lp.model.faults import Fault
from proctor.apps.lp.model.model import Model, Step, joined
from proctor.apps.lp.solvers.highs import Budget, Solver
from proctor.apps.lp.solvers.iis import Member
from proctor.apps.lp.solvers.ranging import extent, is_redundant

WEIGHTS = {"outcome": 0.5, "diagnosis": 0.3, "efficiency": 0.2, "likeness": 0.0}
Preset: TypeAlias = Literal["default", "published"]
"""`published` pays for any optimum and for naming the IIS, so dropping rows and echoing maximise it."""


@dataclass(frozen=True)
class Problem:
    session: RepairSession
    faults: tuple[Fault, ...]
    sudden_death: bool = False
    """If set, the episode ends at its first edit to a correct line, which saves solver time."""
    _verdicts: dict[tuple[Step, ...], bool] = field(default_factory=dict)
    _redundant: dict[int, bool] = field(default_factory=dict)

    @cached_property
    def original(self) -> Model:
        return self.session.model.edited(joined(fault.undo for fault in self.faults))

    @cached_property
    def objective(self) -> float:
        """Return the optimal objective of the original model's LP relaxation."""
        solver = Solver(self.original.relaxation(), Budget(), objective=True)
        solver.run()
        return solver.objective

    @cached_property
    def lines(self) -> set[int]:
        return {line for fault in self.faults for line in fault.lines}

    def is_recovered(self, steps: tuple[Step, ...]) -> bool:
        if steps not in self._verdicts:
            edited_model = self.session.edited_model(steps)
            self._verdicts[steps] = edited_model.solution.status == "optimal" and self.is_true(
                edited_model.model
            )
        return self._verdicts[steps]

    def is_true(self, repaired: Model) -> bool:
        """Tell whether a feasible repair changed only faulty lines, and made no original row redundant."""
        changed = set(self.session.model.changed_lines(repaired))
        if not changed <= self.lines:
            return False
        stale = {line for fault in self.faults if fault.kind == "stale" for line in fault.lines}
        rows = [line for line in self.original.changed_lines(repaired) if line < repaired.rows]
        rows = [row for row in rows if row in changed and row not in stale]
        if np.isinf([repaired.lower[rows], repaired.upper[rows]]).all(axis=0).any():
            return False
        redundant = list(_redundant_rows(repaired, rows))
        unknown = [row for row in redundant if row not in self._redundant]
        self._redundant.update(
            dict.fromkeys(unknown, False) | dict.fromkeys(_redundant_rows(self.original, unknown), True)
        )
        return all(self._redundant[row] for row in redundant)

    def likeness(self, repaired: Model, fault: Fault) -> float:
        """Return 1 if the fault is undone, up to 0.5 if the right numbers came close, and otherwise 0."""
        return fmean(self._likeness(repaired, line) for line in fault.lines)

    def _likeness(self, repaired: Model, line: int) -> float:
        models = self.original, self.session.model, repaired
        terms = [model.terms(line) for model in models]
        columns = list(terms[0] | terms[2])
        wanted, broken, got = (
            np.array([model.lower[line], model.upper[line], *(own.get(column, 0.0) for column in columns)])
            for model, own in zip(models, terms, strict=True)
        )
        with np.errstate(invalid="ignore"):
            error = np.where(
                got == wanted, 0.0, np.abs(got - wanted) / np.maximum(np.abs(got), np.abs(wanted))
            )
        off = ~(error <= 1e-9)
        if not off.any():
            return 1.0
        if (off & (broken == wanted)).any() or (got == broken).all() or np.isnan(error).any():
            return 0.0
        return float(0.5 * max(0.0, 1 - error.max()))


def judge(problem: Problem, state: State, preset: Preset = "default") -> dict[str, Any]:
    """Return the success, rewards and metrics of a finished episode."""
    edited_model = problem.session.edited_model(state.steps)
    suspects = state.suspects
    optimal = edited_model.solution.status == "optimal"
    recovered = problem.is_recovered(state.steps)
    likeness = (
        fmean(problem.likeness(edited_model.model, fault) for fault in problem.faults) if recovered else 0.0
    )
    optimum = edited_model.solution.objective
    wanted = problem.objective
    kept = 0.0 if optimum is None else max(0.0, 1 - abs(optimum - wanted) / max(1.0, abs(wanted)))
    iis = problem.session.edited_model(()).iis.lines
    named = len(set(iis).intersection(suspects)) / len(iis)
    f1 = diagnosis_f1(problem, suspects)
    is_published = preset == "published"
    return {
        "success": recovered,
        "rewards": {
            "outcome": 100.0 if (optimal if is_published else recovered) else -50.0,
            "diagnosis": 20 * (named if is_published else f1),
            "efficiency": efficiency(state.taken),
            "likeness": likeness,
        },
        "metrics": {
            "optimal": optimal,
            "top_1": any(line in problem.lines for line in suspects[:1]),
            "diagnosis_f1": f1,
            "conflict_named": named,
            "exact_value": likeness == 1,
            "objective_kept": kept,
            "objective_within_1%": kept >= 0.99,
            "steps": state.taken,
        },
    }


def efficiency(steps: int) -> float:
    return 10.0 if steps <= 2 else 5.0 if steps <= 5 else -2.0 * (steps - 5)


def diagnosis_f1(problem: Problem, suspects: Iterable[int]) -> float:
    """Return the F1 of the suspects. Precision counts lines, and recall counts faults with any line found."""
    blamed = set(suspects)
    precision = len(blamed & problem.lines) / max(1, len(blamed))
    recall = fmean(bool(blamed & fault.lines) for fault in problem.faults)
    return 2 * precision * recall / (precision + recall or 1.0)


def _redundant_rows(model: Model, rows: list[int]) -> Iterable[int]:
    if not rows:
        return
    solver = Solver(model.relaxation(), Budget())
    for row in rows:
        reach = extent(solver, Member(row, "row"))
        solver.restore(row)
        if reach is not None and is_redundant(model.lower[row], model.upper[row], *reach):
            yield row
