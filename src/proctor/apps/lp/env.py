"""The repair game: the workbench, and a verifier that knows the planted fault."""

from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np

from proctor.apps.lp.conflict import Member
from proctor.apps.lp.features import Move
from proctor.apps.lp.model import Edit, Model
from proctor.apps.lp.notation import SYMBOLS, number
from proctor.apps.lp.slack import extent, is_redundant
from proctor.apps.lp.solver import Budget, Solver
from proctor.apps.lp.workbench import ACTIONS, OBSERVATIONS, Observation, State, Workbench

# Dropping rows reaches optimal, and the conflict is there to be copied, so neither earns anything.
WEIGHTS = {
    "recovery": 1.0,
    "likeness": 0.3,
    "diagnosis": 0.2,
    "efficiency": 0.02,
    "optimal": 0.0,
    "echo": 0.0,
}


@dataclass(frozen=True)
class Problem:
    original: Model
    objective: float
    """The optimum of the original's relaxation."""
    fault: Edit
    bench: Workbench
    verdicts: dict[tuple[Edit, ...], bool] = field(default_factory=dict)


class RepairEnv(gym.Env[Observation, int]):
    """An action is the index of a move. All the reward comes when the repair is submitted."""

    observation_space, action_space = OBSERVATIONS, ACTIONS

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self.bench, self.state = problem.bench, State()

    @property
    def moves(self) -> list[Move]:
        return self.bench.moves(self.state)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        self.state = State()
        return self.bench.observe(self.state), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        move = self.moves[action]
        before, self.state = self.state, self.state.after(move)
        info: dict[str, Any] = {"rewards": {}, "note": spell_move(self.bench.model, move)}
        if not self.state.submitted:
            return self.bench.observe(self.state), 0.0, False, False, info
        info |= judge(self._problem, self.state)
        reward = sum(WEIGHTS[name] * value for name, value in info["rewards"].items())
        return self.bench.observe(before), reward, True, False, info


def spell_move(model: Model, move: Move) -> str:
    if move.line < 0:
        return move.kind
    name, edit = model.names[move.line], move.edit
    if edit is None or edit.change == "drop":
        return f"{move.kind} {name}"
    if edit.change == "sense":
        return f"set {name} sense {SYMBOLS[int(edit.new)]}"
    if edit.change == "type":
        return f"set {name} {'integer' if edit.new else 'continuous'}"
    if edit.change == "coefficient":
        column = model.names[model.rows + model.matrix.indices[edit.entry]]
        return f"set {name} coefficient {column} {number(edit.new)}"
    return f"set {name} {edit.change} {number(edit.new)}"


def judge(problem: Problem, state: State) -> dict[str, Any]:
    """The verdict, rewards and metrics of a finished episode."""
    version, faulty = problem.bench.version(state.edits), problem.fault.line
    if state.edits not in problem.verdicts:
        problem.verdicts[state.edits] = version.solution.status == "optimal" and _is_true_recovery(
            problem, version.model
        )
    recovered = problem.verdicts[state.edits]
    likeness = _likeness(problem, version.model) if recovered else 0.0
    optimum = version.solution.objective
    drift = np.inf if optimum is None else abs(optimum - problem.objective) / max(1.0, abs(problem.objective))
    conflict = set(problem.bench.version(()).conflict.lines)
    blamed = [*state.suspects, *(edit.line for edit in state.edits)]
    return {
        "success": recovered,
        "rewards": {
            "recovery": float(recovered),
            "likeness": likeness,
            # The F1 of the named suspects against the one fault, so that naming everything does not pay.
            "diagnosis": 2 * (faulty in state.suspects) / (len(state.suspects) + 1),
            "efficiency": -max(0, state.steps - 1),
            "optimal": float(version.solution.status == "optimal"),
            "echo": len(conflict.intersection(state.suspects)) / max(1, len(conflict)),
        },
        "metrics": {
            "top_1": blamed[:1] == [faulty],
            "exact_value": likeness == 1,
            "objective_kept": drift <= 0.01,
            "edits": state.steps,
        },
    }


def _is_true_recovery(problem: Problem, repaired: Model) -> bool:
    """Only the faulty line was changed, and if it is a row, it was not dropped or made newly redundant."""
    line = problem.fault.line
    if problem.bench.model.changed_lines(repaired) != [line]:
        return False
    if line >= repaired.rows or not problem.original.changed_lines(repaired):
        return True
    if np.isinf(repaired.lower[line]) and np.isinf(repaired.upper[line]):
        return False
    budget = problem.bench.budget
    return not _is_idle(repaired, line, budget) or _is_idle(problem.original, line, budget)


def _is_idle(model: Model, row: int, budget: Budget) -> bool:
    reach = extent(Solver(model.relaxation(), budget), Member(row, "row"))
    return reach is not None and is_redundant(model.lower[row], model.upper[row], *reach)


def _likeness(problem: Problem, repaired: Model) -> float:
    """1 for the original line. If the right number was changed, up to a half for coming near; else 0."""
    line = problem.fault.line
    span = problem.original.entries(line) if line < repaired.rows else slice(0)
    wanted, broken, got = (
        np.concatenate([[model.lower[line], model.upper[line]], model.matrix.data[span]])
        for model in (problem.original, problem.bench.model, repaired)
    )
    off = ~np.isclose(got, wanted, rtol=1e-9, atol=0)
    if not off.any():
        return 1.0
    if (off & (broken == wanted)).any() or not np.isfinite([got[off], wanted[off]]).all():
        return 0.0
    error = np.abs(got[off] - wanted[off]) / np.maximum(np.abs(got[off]), np.abs(wanted[off]))
    return float(0.5 * max(0.0, 1 - error.max()))
