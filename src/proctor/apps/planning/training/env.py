"""The planning game with its verifier, and the scripted players."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from proctor.apps.planning.plans.simulator import simulate
from proctor.apps.planning.plans.skeleton import Outline, companions, f1, measures
from proctor.apps.planning.policy.plan_builder import ACTIONS, OBSERVATIONS, Board, Move, Observation, State
from proctor.apps.planning.tools.argument_binding import wired
from proctor.extend import generator
from proctor.extend.plans import Plan

WEIGHTS = {"tools": 0.5, "links": 0.5, "groups": 0.05}


@dataclass(frozen=True)
class Request:
    """A problem. `catalogue` names its tools, and `reference` is the right plan if that is known."""

    text: str
    catalogue: str
    reference: Outline | None


@dataclass(frozen=True)
class Verifier:
    """Besides the reference plan: the user's own check, and whether plans are simulated."""

    check: Callable[[Plan], object] | None = None
    simulated: bool = False


class PlanningEnv(gym.Env[Observation, int]):
    """Everything is paid at the end."""

    observation_space, action_space = OBSERVATIONS, ACTIONS  # type: ignore[assignment]

    def __init__(self, request: Request, board: Board, verifier: Verifier) -> None:
        self.request = request
        self.board = board
        self.verifier = verifier

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        self.state = State()
        return self.board.observe(self.state), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        before = self.state
        self.state = self.board.after(self.state, self.board.move(self.state, action))
        if self.state.over:
            return self.board.observe(before), 0.0, True, False, self._verdict()
        return self.board.observe(self.state), 0.0, False, False, {"rewards": {}}

    def close(self) -> None:
        self.board.forget()

    def _verdict(self) -> dict[str, Any]:
        outline = self.state.outline
        truth = self.request.reference
        tools = self.board.toolbox.catalogue
        rewards = {}
        metrics = {}
        success = True
        if truth is not None:
            metrics = measures(outline, truth, tools)
            # Unlike the published link-F1, the reward pays for rightly having no links, if there are steps.
            rewards = {
                "tools": metrics["node_f1"],
                "links": f1(outline.links, truth.links, metrics["node_f1"]),
            }
            rewards["groups"] = f1(companions(outline), companions(truth), metrics["node_f1"])
            success = rewards["tools"] == rewards["links"] == 1
        if self.verifier.check:
            success = bool(outline.tools) and bool(self.verifier.check(self._plan()))
            rewards["check"] = float(success)
        if self.verifier.simulated and truth is not None:
            rewards["simulated"] = self._simulated(truth) if outline.honours(truth) else 0.0
        return {"rewards": rewards, "metrics": metrics, "success": success}

    def _plan(self) -> Plan:
        tools = self.board.toolbox.catalogue
        return wired(self.board.titled(self.state).plan(self.request.text, tools), tools)

    def _simulated(self, truth: Outline) -> float:
        tools = self.board.toolbox.catalogue
        text = self.request.text
        plan, yardstick = (each.plan(text, tools) for each in (self.state.outline, truth))
        return simulate(plan, yardstick, tools, generator("simulation", text)).score / 5


def follow(choose: Callable[[PlanningEnv], Outline | None], env: PlanningEnv, *_: Any) -> int:
    """The rule that builds the chosen outline, without those of its tools that are not on offer."""
    board = env.board
    state = env.state
    target = choose(env) or State().outline
    places = [board.toolbox.places.get(name, -1) for name in target.tools]
    kept = np.flatnonzero(np.isin(places, board.offered)).tolist()
    done = len(state.outline.tools)
    if not state.linking:
        move = Move("tool", places[kept[done]]) if done < len(kept) else Move("stop")
    else:
        own = kept[done - 1]
        lacking = [
            at
            for at in range(done - 1)
            if kept[at] in target.after[own] and at not in state.outline.after[-1]
        ]
        groups = list(dict.fromkeys(target.groups[each] for each in kept))
        move = Move("after", lacking[-1]) if lacking else Move("group", groups.index(target.groups[own]))
    return board.action(state, move) or 0
