"""This module repairs a model, writes the result, and verifies the file by reading it back and solving it."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proctor import InputError
from proctor.apps.lp.api import reference_diff as references
from proctor.apps.lp.api.explain import TIME_LIMIT, VERDICTS, Backend, Explanation, backend_of
from proctor.apps.lp.api.search import repairs
from proctor.apps.lp.api.submodel import Submodel
from proctor.apps.lp.formats.files import open_model, write_edited
from proctor.apps.lp.formats.source_text import Document
from proctor.apps.lp.model.model import Flags, Model, Step
from proctor.apps.lp.model.names import protected_lines
from proctor.apps.lp.reports.html import RepairOption, write_page
from proctor.apps.lp.reports.text_json import (
    chance_text,
    diff_lines,
    edit_records,
    identity,
    iis_lines,
    iis_record,
    objective_text,
)
from proctor.apps.lp.solvers.elastic import smallest_relaxation
from proctor.apps.lp.solvers.highs import Budget, Solution
from proctor.apps.lp.solvers.iis import IIS
from proctor.extend import drafting, unused_path

if TYPE_CHECKING:
    from proctor.apps.lp.policies.loading import Ranking, Repairer

_LISTED = 20
_PRINTED = 5
_SECONDS_FOR_ALTERNATIVES = 4.0
_METHODS = {
    "policy": "Repair by the trained networks",
    "supervised": "Repair by the supervised network",
    "heuristic": "Repair by the sibling heuristic",
    "reference": "Repair by undoing what is to blame",
    "elastic": "The smallest elastic relaxation. It makes the model solve, and may not be what was meant",
}


@dataclass(frozen=True)
class Repair(Explanation):
    """`status` is repaired, feasible, unbounded or unrepaired. `str()` gives the command's text."""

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


def repair(
    model: Any,
    out: str | Path = ".",
    *,
    policy: str | Path = "shipped",
    protect: str | Iterable[str] = (),
    reference: Any = None,
    alternatives: int = 2,
    report: bool = False,
    solver: str = "highs",
    time_limit: float = TIME_LIMIT,
) -> Repair:
    """Repair a model, and write the result into the folder `out` under a name not yet taken.

    The model and the `reference`, the last one that worked, are what `explain` takes. Neither is changed.
    """
    backend = backend_of(solver)
    document = open_model(model)
    label = document.label
    broken = document.model
    protected = protected_lines(broken, [protect] if isinstance(protect, str) else protect, label)
    good = None if reference is None else open_model(reference)
    # Only now is torch worth its import time.
    from proctor.apps.lp.policies.loading import find_repairer

    repairer = find_repairer(policy)
    budget = Budget.of(time_limit)
    status = backend.screen(broken, budget).status
    if status == "optimal":
        solution = backend.solve(broken, budget)
        text = f"{label}: feasible; there is nothing to repair"
        return Repair(label, "feasible", _text=(text,), **_outcome(solution))
    if status != "infeasible":
        verdict = "unbounded" if status == "unbounded" else "unrepaired"
        return Repair(label, verdict, _text=(f"{label}: {VERDICTS[status]}",))
    if good and backend.screen(good.model, budget).status == "infeasible":
        raise InputError(f"--reference {good.label}: is infeasible too; give the last model that worked")

    search = _RepairSearch(document, backend.iis(broken, budget.share(0.3)), protected, backend, budget)
    result = search.run(repairer, good.model if good else None, Path(out), alternatives)
    if report:
        page = write_page(Path(out), document, search.iis, search.ranking[:_PRINTED], search.options)
        return replace(result, report=str(page))
    return result


class _RepairSearch:
    def __init__(
        self, document: Document, iis: IIS, protected: Flags, backend: Backend, budget: Budget
    ) -> None:
        self.document = document
        self.model = document.model
        self.iis = iis
        self.protected = protected
        self.backend = backend
        self.budget = self._last_resort = budget
        self.ranking: Ranking = []
        self.options: list[RepairOption] = []
        self._notes: list[str] = []
        self._submodel: Submodel | None = None

    def run(self, repairer: Repairer, good: Model | None, out: Path, alternatives: int) -> Repair:
        for method, attempts in self._methods(repairer, good):
            for edits in attempts:
                repaired = self.model.edited(edits)
                if written := self._write_verified(repaired, out):
                    self.options = [RepairOption(_METHODS[method], repaired, written[1])]
                    self._add_alternatives(attempts, alternatives)
                    return self._repaired(method, *written)
        if not self._last_resort.seconds:
            cause = "Raise --time-limit"
        elif self.protected[self.iis.lines].any():
            cause = "What is protected may leave no way out"
        else:
            cause = "The relaxed model has no optimum; it may be unbounded"
        return self._result("unrepaired", [f"No repair found, and no model written. {cause}."])

    def _methods(self, repairer: Repairer, good: Model | None) -> Iterator[tuple[str, Iterator[Step]]]:
        if good is not None:
            yield "reference", self._reverts(good)
            self._notes.append(
                "Undoing them does not help: a variable may have gone, or the cause be protected."
            )
        self._submodel = submodel = Submodel(self.model, self.iis, self.protected, self.budget.share(0.5))
        self.ranking = [
            (int(submodel.lines[line]), chance) for line, chance in repairer.rank(submodel.session)
        ]
        if repairer.strategy:
            yield repairer.method, repairs(submodel, repairer)
            self._notes.append("Five edits found no repair that solves.")
        self._last_resort = self.budget.share(0.6)
        yield "elastic", filter(None, [smallest_relaxation(self.model, self._last_resort, self.protected)])

    def _reverts(self, good: Model) -> Iterator[Step]:
        found = references.differences(self.model, good)
        self._notes.append(f"Differences from the reference: {len(found):,}.")
        for edits in references.minimal_reverts(self.model, found, self.protected, self.budget.share(0.6)):
            blamed = dict.fromkeys([*(line for line, _ in self.ranking), *(edit.line for edit in edits)])
            self.ranking = [(line, None) for line in blamed]
            yield edits

    def _add_alternatives(self, attempts: Iterator[Step], count: int) -> None:
        """Look briefly for other repairs. None may change all the lines that an earlier one does."""
        budget = Budget(min(self.budget.deadline, time.monotonic() + _SECONDS_FOR_ALTERNATIVES))
        if self._submodel:
            self._submodel.session.set_budget(budget)
        seen = [set(self.model.changed_lines(self.options[0].model))]
        while len(seen) <= count and budget.seconds and (edits := next(attempts, None)):
            repaired = self.model.edited(edits)
            lines = set(self.model.changed_lines(repaired))
            if any(earlier <= lines for earlier in seen):
                continue
            solution = self.backend.solve(repaired, budget.share(0.5))
            if solution.status in ("optimal", "feasible"):
                self.options.append(RepairOption(f"Alternative {len(seen)}", repaired, solution))
                seen.append(lines)

    def _write_verified(self, repaired: Model, folder: Path) -> tuple[Path, Solution] | None:
        """Write the model, and give the file its name only once it has been read back and solved."""
        stem = f"{self.document.stem}.repaired"
        suffix = self.document.suffix
        with drafting(folder / f"{stem}{suffix}") as draft:
            solution = self.backend.solve(write_edited(self.document, repaired, draft), self.budget)
            if solution.status not in ("optimal", "feasible"):
                return None
            output = unused_path(folder, stem, suffix)
            draft.rename(output)
        return output, solution

    def _repaired(self, method: str, output: Path, solution: Solution) -> Repair:
        model = self.model
        chosen, *others = self.options
        text = [f"{chosen.title}:", *diff_lines(model, chosen.model), ""]
        for other in others:
            text.append(f"{other.title} ({objective_text(other.solution)}):")
            text += [*diff_lines(model, other.model, 2), ""]
        text += [f"Repaired: {output}", f"Read back and solved: {objective_text(solution)}"]
        return replace(
            self._result("repaired", text),
            edits=edit_records(model, chosen.model),
            method=method,
            output=str(output),
            alternatives=[
                {"edits": edit_records(model, each.model), **_outcome(each.solution)} for each in others
            ],
            **_outcome(solution),
        )

    def _result(self, status: str, ending: Sequence[str]) -> Repair:
        label = self.document.label
        model = self.model
        suspects = [
            {**identity(model, line), "probability": chance} for line, chance in self.ranking[:_LISTED]
        ]
        text = [f"{label}: infeasible", "", *iis_lines(model, self.iis, brief=True), ""]
        shown = [
            f"  {chance_text(chance, place):>4}  {identity(model, line)['kind']:<6}  {model.names[line]}"
            for place, (line, chance) in enumerate(self.ranking[:_PRINTED], start=1)
            if chance is None or chance >= 0.01 or place == 1
        ]
        text += [*(["Suspects:", *shown, ""] if shown else []), *self._notes, *ending]
        return Repair(label, status, iis_record(model, self.iis), _text=tuple(text), suspects=suspects)


def _outcome(solution: Solution) -> dict[str, Any]:
    return {"objective": solution.objective, "optimal": solution.status == "optimal"}
