"""This module presents LP repair as a Gymnasium environment."""

from typing import Any

import gymnasium as gym

from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.repair_state import ACTIONS, OBSERVATIONS, Observation, State
from proctor.apps.lp.env.verifier import WEIGHTS, Preset, Problem, judge
from proctor.apps.lp.model.model import SYMBOLS, Model
from proctor.apps.lp.reports.text_json import number


class RepairEnv(gym.Env[Observation, int]):
    """An action is the index of a move. All the reward comes when the repair is submitted."""

    observation_space = OBSERVATIONS
    action_space = ACTIONS

    def __init__(self, problem: Problem, preset: Preset = "default") -> None:
        self._problem = problem
        self._preset = preset
        self.session = problem.session
        self.state = State()

    @property
    def moves(self) -> list[Move]:
        return self.session.moves(self.state)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        self.state = State()
        return self.session.observe(self.state), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        move = self.moves[action]
        before = self.state
        self.state = self.session.after(self.state, move)
        info: dict[str, Any] = {"rewards": {}, "note": format_move(self.session.model, move)}
        has_failed = self._problem.sudden_death and any(
            edit.line not in self._problem.lines for edit in move.step
        )
        if not (self.state.submitted or has_failed):
            return self.session.observe(self.state), 0.0, False, False, info
        info |= judge(self._problem, self.state, self._preset)
        reward = sum(WEIGHTS[name] * value for name, value in info["rewards"].items())
        return self.session.observe(before), reward, True, False, info


def format_move(model: Model, move: Move) -> str:
    """Write a move as text. A step on several lines is described by what it does to the first."""
    if move.line < 0:
        return move.kind
    name = model.names[move.line]
    if not move.step:
        return f"{move.kind} {name}"
    edit = move.step[0]
    others = f" and {len(move.step) - 1} alike" if len(move.step) > 1 else ""
    if edit.change == "drop":
        return f"drop {name}{others}"
    if edit.change == "sense":
        return f"set {name} sense {SYMBOLS[int(edit.new)]}{others}"
    if edit.change == "type":
        return f"set {name} {'integer' if edit.new else 'continuous'}"
    column = f" {model.names[model.rows + edit.column]}" if edit.change == "coefficient" else ""
    return f"set {name} {edit.change}{column} {number(edit.new)}{others}"
