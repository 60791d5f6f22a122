"""This module repairs a model, writes the result, and verifies the file by reading it back and solving it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from proctor import InputError
from proctor.apps.lp.api.attempts import Attempt, Attempts
from proctor.apps.lp.api.causes import LIKELY, Cause
from proctor.apps.lp.api.explain import TIME_LIMIT, Explanation, OpenedModel, shortfall_lines
from proctor.apps.lp.api.shortfall import prices_of
from proctor.apps.lp.formats.files import write_edited
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.names import protected_lines
from proctor.apps.lp.objects.pyomo_models import PyomoModel
from proctor.apps.lp.objects.tools import apply_edits, names_of
from proctor.apps.lp.reports.html import RepairOption, write_page
from proctor.apps.lp.reports.text_json import (
    chance_text,
    diff_lines,
    edit_records,
    identity,
    iis_lines,
    iis_record,
    objective_text,
    wrapped_entry,
)
from proctor.apps.lp.solvers.highs import Solution
from proctor.extend import drafting, unused_path

_LISTED = 20
_PRINTED = 5
_SECONDS_FOR_ALTERNATIVES = 1.5
_SECONDS_FOR_AN_OPTIMUM = 10.0
"""Any integer point verifies a repair, so branch and bound goes on for longer only if it has found none."""


@dataclass(frozen=True)
class Repair(Explanation):
    """`status` is repaired, feasible, unbounded or unrepaired. `str()` gives the command's text."""

    causes: list[dict[str, Any]] = field(default_factory=list)
    """These come likeliest first, each with its `kind`, `text`, `probability` and `names`."""
    suspects: list[dict[str, Any]] = field(default_factory=list)
    edits: list[dict[str, Any]] = field(default_factory=list)
    method: str | None = None
    """This says what made the edits: policy, supervised, heuristic, reference or elastic."""
    objective: float | None = None
    optimal: bool = False
    """This is False if time ran out after a solution was found but before it was proved optimal."""
    output: str | None = None
    alternatives: list[dict[str, Any]] = field(default_factory=list)
    """These are other feasible repairs, each with its `edits`, `objective` and `optimal`."""
    _models: tuple[Model, Model] | None = field(default=None, repr=False, compare=False)

    def apply(self, model: Any) -> None:
        """Make the edits in a model of Pyomo, PuLP, gurobipy, linopy or highspy."""
        if self._models is None:
            raise InputError(f"{self.path}: is {self.status}, so there are no edits to apply")
        apply_edits(model, *self._models)


def repair(
    model: Any,
    out: str | Path = ".",
    *,
    policy: str | Path = "shipped",
    protect: Any = (),
    relax: str | Iterable[str] | Mapping[str, float] = (),
    reference: Any = None,
    alternatives: int = 2,
    report: bool = False,
    solver: str = "highs",
    time_limit: float = TIME_LIMIT,
) -> Repair:
    """Repair a model, and write the result into the folder `out` under a name not yet taken.

    The model and the `reference`, the last one that worked, are what `explain` takes. Neither is changed.
    `protect` takes names, patterns, and a tool's own variables and constraints. `relax` names the only
    families that may give, with their prices.
    """
    opened = OpenedModel(model, solver, time_limit)
    label = opened.label
    protected = protected_lines(opened.document.model, names_of(protect, opened.adapter), label)
    prices = prices_of(opened.model, relax, label) if relax else None
    good = None if reference is None else OpenedModel(reference, solver, time_limit)
    # Only now is torch worth its import time.
    from proctor.apps.lp.policies.loading import find_repairer

    repairer = find_repairer(policy)
    opened.restart_clock()
    if (status := opened.status()) == "feasible":
        solution = opened.backend.solve(opened.document.model, opened.document.nonlinear, opened.budget)
        text = f"{label}: feasible; there is nothing to repair"
        return Repair(label, status, _text=(text,), notes=opened.notes, **_outcome(solution))
    if status != "infeasible":
        return Repair(label, status.replace("unknown", "unrepaired"), **opened.without_conflict(status))
    if good and good.status() == "infeasible":
        raise InputError(f"--reference {good.label}: is infeasible too; give the last model that worked")
    iis = opened.backend.iis(opened.model, opened.budget.share(0.3))
    attempts = Attempts(opened.model, iis, opened.form.lifted(protected), repairer, opened.budget)
    writer = _RepairWriter(opened, attempts, Path(out))
    writer.search(attempts.in_order(good.model if good else None, prices), alternatives)
    return writer.result(report=report)


class _RepairWriter:
    """This takes the first attempt whose file solves, and words the result."""

    def __init__(self, opened: OpenedModel, attempts: Attempts, folder: Path) -> None:
        self.opened = opened
        self.attempts = attempts
        self.folder = folder
        self.stated = opened.document.model
        self.options: list[RepairOption] = []
        self.chosen: Attempt | None = None
        self.output: Path | None = None

    def search(self, attempts: Iterable[Attempt], alternatives: int) -> None:
        """An alternative may not change all the lines that an earlier repair does."""
        opened = self.opened
        budget = opened.budget
        seen: list[set[int]] = []
        for attempt in attempts:
            repaired = opened.form.lowered(opened.model.edited(attempt.step))
            lines = set(self.stated.changed_lines(repaired))
            if lines and self.chosen is None and (solution := self._write_verified(repaired)):
                self.chosen = attempt
                self.options.append(RepairOption(attempt.title, repaired, solution))
                seen.append(lines)
                budget = self.attempts.only_alternatives_for(_SECONDS_FOR_ALTERNATIVES)
            elif lines and self.chosen and not any(earlier <= lines for earlier in seen):
                solution = opened.backend.solve(repaired, opened.document.nonlinear, budget.share(0.5))
                if solution.status in ("optimal", "feasible"):
                    self.options.append(
                        RepairOption(f"Alternative {len(seen)}{attempt.remark}", repaired, solution)
                    )
                    seen.append(lines)
            if self.chosen and (len(seen) > alternatives or not budget.seconds):
                return

    def result(self, *, report: bool) -> Repair:
        opened = self.opened
        attempts = self.attempts
        model = opened.model
        causes = list(map(self._with_origin, attempts.listed_causes(self.chosen)))
        suspects = attempts.suspects()[:_LISTED]
        shown = [
            (chance_text(cause.probability, place), cause.text)
            for place, cause in enumerate(causes[:_PRINTED], start=1)
        ]
        is_doubtful = bool(causes) and causes[0].probability is not None and causes[0].probability < LIKELY
        heading = "No cause is likely. These are the least unlikely" if is_doubtful else attempts.heading
        keep = {edit.column for cause in causes[:1] for edit in cause.step}
        text = [f"{opened.label}: infeasible", ""]
        text += [f"{heading}:", *(line for entry in shown for line in wrapped_entry(*entry)), ""] * bool(
            shown
        )
        text += [*iis_lines(model, attempts.iis, brief=True, keep=keep), ""]
        text += self._suspect_lines(suspects) * (is_doubtful or not causes)
        shortfall = shortfall_lines(attempts.shortfalls)
        text += [*shortfall, ""] * (
            len(attempts.shortfalls) > 1 and causes[0].kind == "shortage" if causes else False
        )
        result = Repair(
            opened.label,
            "repaired" if self.chosen else "unrepaired",
            iis_record(model, attempts.iis),
            _text=(*text, *attempts.notes, *self._repair_lines()),
            shortfall=[each.record() for each in attempts.shortfalls],
            notes=opened.notes,
            causes=[cause.record() for cause in causes],
            suspects=[{**identity(model, line), "probability": chance} for line, chance in suspects],
            **self._repair_fields(),
        )
        if not report:
            return result
        page = write_page(
            self.folder,
            opened.document,
            model,
            attempts.iis,
            (heading, shown),
            suspects[:_PRINTED],
            self.options,
            shortfall[1:],
            keep,
        )
        return replace(result, report=str(page))

    def _write_verified(self, repaired: Model) -> Solution | None:
        """Write the model, and give the file its name only once it has been read back and solved."""
        opened = self.opened
        stem = f"{opened.document.stem}.repaired"
        suffix = opened.document.suffix
        with drafting(self.folder / f"{stem}{suffix}") as draft:
            written = write_edited(opened.document, repaired, draft)
            solve = partial(opened.backend.solve, written.model, written.nonlinear)
            solution = solve(replace(opened.budget, stall=_SECONDS_FOR_AN_OPTIMUM))
            if solution.status == "unknown":
                solution = solve(opened.budget)
            if solution.status not in ("optimal", "feasible"):
                return None
            self.output = unused_path(self.folder, stem, suffix)
            draft.rename(self.output)
        return solution

    def _with_origin(self, cause: Cause) -> Cause:
        opened = self.opened
        if not cause.step or not isinstance(opened.adapter, PyomoModel):
            return cause
        origin = opened.adapter.origin(
            opened.form.lowered(opened.model.edited(cause.step)), is_data=cause.kind == "data"
        )
        words = {"parameter": "the Param", "rule": "the rule"}
        see = " and ".join(f"{word} {origin[key]}" for key, word in words.items() if key in origin)
        return replace(cause, text=f"{cause.text} See {see}." if see else cause.text, origin=origin)

    def _suspect_lines(self, suspects: list[tuple[int, float | None]]) -> list[str]:
        model = self.opened.model
        shown = [
            f"  {chance_text(chance, place):>4}  {identity(model, line)['kind']:<6}  {model.names[line]}"
            for place, (line, chance) in enumerate(suspects[:_PRINTED], start=1)
            if chance is None or chance >= 0.01 or place == 1
        ]
        return ["Suspects:", *shown, ""] * bool(shown)

    def _repair_lines(self) -> list[str]:
        if not self.options:
            return [f"No repair found, and no model written. {self.attempts.why_none()}."]
        chosen, *others = self.options
        text = [f"{chosen.title}:", *diff_lines(self.stated, chosen.model), ""]
        for other in others:
            text += [
                f"{other.title} ({objective_text(other.solution)}):",
                *diff_lines(self.stated, other.model, 2),
                "",
            ]
        return [*text, f"Repaired: {self.output}", f"Read back and solved: {objective_text(chosen.solution)}"]

    def _repair_fields(self) -> dict[str, Any]:
        if not self.chosen:
            return {}
        chosen, *others = self.options
        return {
            "edits": edit_records(self.stated, chosen.model),
            "method": self.chosen.method,
            "output": str(self.output),
            "alternatives": [
                {"edits": edit_records(self.stated, each.model), **_outcome(each.solution)} for each in others
            ],
            "_models": (self.stated, chosen.model),
            **_outcome(chosen.solution),
        }


def _outcome(solution: Solution) -> dict[str, Any]:
    return {"objective": solution.objective, "optimal": solution.status == "optimal"}
