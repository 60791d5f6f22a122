"""Repairing a file: suspects, edits, and a written model that has been read back and solved."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from proctor.apps.lp.baselines import Strategy
from proctor.apps.lp.conflict import Conflict
from proctor.apps.lp.elastic import smallest_relaxation
from proctor.apps.lp.explanation import TIME_LIMIT, VERDICTS
from proctor.apps.lp.files import read_model, split_name, write_model
from proctor.apps.lp.model import Edit, Model
from proctor.apps.lp.notation import (
    conflict_lines,
    conflict_record,
    diff_lines,
    edit_records,
    identity,
    number,
)
from proctor.apps.lp.solver import Budget, Solution, screen, solve
from proctor.apps.lp.workbench import State, Workbench
from proctor.runs.files import drafting, unused

if TYPE_CHECKING:
    from proctor.apps.lp.repairers import Repairer

_LISTED, _PRINTED = 20, 5
_METHODS = {
    "policy": "Repair by the trained policy:",
    "heuristic": "Repair by the sibling heuristic:",
    "elastic": "The smallest elastic relaxation. It makes the model solve, and may not be what was meant:",
}


@dataclass(frozen=True)
class Repair:
    """`status` is repaired, feasible, unbounded or unrepaired. `str()` gives the command's text."""

    path: str
    status: str
    conflict: dict[str, Any] | None = None
    suspects: list[dict[str, Any]] = field(default_factory=list)
    edits: list[dict[str, Any]] = field(default_factory=list)
    method: str | None = None
    """Who made the edits: policy, heuristic or elastic."""
    objective: float | None = None
    optimal: bool = False
    """False if time ran out with a solution found, but not proved best."""
    output: str | None = None
    _text: tuple[str, ...] = field(default=(), repr=False)

    def record(self) -> dict[str, Any]:
        return {
            "model": self.path,
            **{key: value for key, value in vars(self).items() if key not in ("path", "_text")},
        }

    def __str__(self) -> str:
        return "\n".join(self._text)


def repair(
    path: str | Path, out: str | Path = ".", *, policy: str | Path = "shipped", time_limit: float = TIME_LIMIT
) -> Repair:
    """Repair an LP or MPS file, and write the result into the folder `out` under a name not yet taken.

    `policy` is 'shipped', 'heuristic', 'elastic' or a run folder.
    """
    model = read_model(Path(path))
    # Only now is torch worth its import time.
    from proctor.apps.lp.repairers import find_repairer

    repairer, budget = find_repairer(policy), Budget.of(time_limit)
    status = screen(model, budget).status
    if status == "optimal":
        solution = solve(model, budget)
        return Repair(
            str(path),
            "feasible",
            objective=solution.objective,
            optimal=solution.status == "optimal",
            _text=(f"{path}: feasible; there is nothing to repair",),
        )
    if status != "infeasible":
        verdict = "unbounded" if status == "unbounded" else "unrepaired"
        return Repair(str(path), verdict, _text=(f"{path}: {VERDICTS[status]}",))

    bench = Workbench(model, budget.share(0.6))
    diagnosis = _diagnosis(str(path), model, bench.version(()).conflict, repairer.rank(bench))
    for method, edits in _attempts(bench, repairer, budget):
        repaired = model.edited(edits)
        if written := _write_verified(repaired, Path(path), Path(out), budget):
            output, solution = written
            fell_back = (
                [f"The {repairer.method} found no repair that solves."] if method != repairer.method else []
            )
            proof = (
                "optimal"
                if solution.status == "optimal"
                else "feasible (time ran out before it was proved optimal)"
            )
            value = "" if solution.objective is None else f", objective {number(solution.objective)}"
            text = ("", *fell_back, _METHODS[method], *diff_lines(model, repaired), "", f"Repaired: {output}")
            return replace(
                diagnosis,
                status="repaired",
                edits=edit_records(model, repaired),
                method=method,
                objective=solution.objective,
                optimal=solution.status == "optimal",
                output=str(output),
                _text=(*diagnosis._text, *text, f"Read back and solved: {proof}{value}"),
            )
    cause = (
        "The relaxed model has no optimum; it may be unbounded" if budget.seconds else "Raise --time-limit"
    )
    return replace(diagnosis, _text=(*diagnosis._text, "", f"No repair found, and nothing written. {cause}."))


def play_out(bench: Workbench, strategy: Strategy) -> tuple[Edit, ...] | None:
    """A player's edits, less any that later ones made needless, or None if they do not solve."""
    state, rng = State(), np.random.default_rng(0)
    while not state.submitted and bench.budget.seconds:
        state = state.after(strategy(bench, state, rng))
    edits = state.edits
    if bench.version(edits).solution.status != "optimal":
        return None
    for edit in state.edits[:-1]:
        fewer = tuple(other for other in edits if other != edit)
        if bench.version(fewer).solution.status == "optimal":
            edits = fewer
    return edits


def _attempts(bench: Workbench, repairer: Repairer, budget: Budget) -> Iterator[tuple[str, Sequence[Edit]]]:
    for strategy in repairer.strategies:
        if edits := play_out(bench, strategy):
            yield repairer.method, edits
    if relaxation := smallest_relaxation(bench.model, budget.share(0.5)):
        yield "elastic", relaxation


def _diagnosis(
    path: str, model: Model, conflict: Conflict, ranking: list[tuple[int, float | None]]
) -> Repair:
    suspects = [{**identity(model, line), "probability": chance} for line, chance in ranking[:_LISTED]]
    text = [f"{path}: infeasible", "", *conflict_lines(model, conflict, brief=True), "", "Suspects:"]
    for place, suspect in enumerate(suspects[:_PRINTED], start=1):
        chance = suspect["probability"]
        if chance is None or chance >= 0.005 or place == 1:
            label = f"{place}." if chance is None else ">99%" if chance > 0.99 else f"{chance:.0%}"
            text.append(f"  {label:>4}  {suspect['kind']:<6}  {suspect['name']}")
    return Repair(path, "unrepaired", conflict_record(model, conflict), suspects, _text=tuple(text))


def _write_verified(model: Model, source: Path, folder: Path, budget: Budget) -> tuple[Path, Solution] | None:
    """The file gets its name only once it has been read back as the same model, and has solved."""
    stem, suffix = split_name(source)
    with drafting(folder / f"{stem}.repaired{suffix}") as draft:
        solution = solve(write_model(model, draft), budget)
        if solution.status not in ("optimal", "feasible"):
            return None
        output = unused(folder, f"{stem}.repaired", suffix)
        draft.rename(output)
    return output, solution
