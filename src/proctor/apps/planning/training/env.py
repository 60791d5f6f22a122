"""This module defines the planning environment, its rewards, and the scripted policy that builds a plan."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from proctor.apps.planning.plans.measures import f1, group_pairs, measures
from proctor.apps.planning.plans.simulator import simulate
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.plan_builder import (
    ACTIONS,
    OBSERVATIONS,
    Move,
    Observation,
    PlanBuilder,
    State,
)
from proctor.apps.planning.tools.argument_binding import bind_results
from proctor.extend import generator
from proctor.extend.plans import Plan

WEIGHTS = {"tools": 0.5, "links": 0.5, "groups": 0.05}


@dataclass(frozen=True)
class Request:
    """A request is one problem. `catalogue` names its tools, and `reference` is the right plan, if known."""

    text: str
    catalogue: str
    reference: Skeleton | None


@dataclass(frozen=True)
class Verifier:
    """This says what rewards a plan besides its reference: the user's own check, and the simulator."""

    check: Callable[[Plan], object] | None = None
    simulated: bool = False


class PlanningEnv(gym.Env[Observation, int]):
    """An episode builds one plan, and all of the reward comes at its end."""

    observation_space, action_space = OBSERVATIONS, ACTIONS  # type: ignore[assignment]

    def __init__(self, request: Request, builder: PlanBuilder, verifier: Verifier) -> None:
        self.request = request
        self.builder = builder
        self.verifier = verifier

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        self.state = State()
        return self.builder.observe(self.state), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        before = self.state
        self.state = self.builder.after(self.state, self.builder.move(self.state, action))
        if self.state.over:
            return self.builder.observe(before), 0.0, True, False, self._verdict()
        return self.builder.observe(self.state), 0.0, False, False, {"rewards": {}}

    def close(self) -> None:
        self.builder.forget()

    def _verdict(self) -> dict[str, Any]:
        skeleton = self.state.skeleton
        truth = self.request.reference
        tools = self.builder.tool_index.catalogue
        rewards = {}
        metrics = {}
        success = True
        if truth is not None:
            metrics = measures(skeleton, truth, tools)
            # Unlike the published link-F1, the reward pays for rightly having no links, if there are steps.
            rewards = {
                "tools": metrics["node_f1"],
                "links": f1(skeleton.links, truth.links, metrics["node_f1"]),
            }
            rewards["groups"] = f1(group_pairs(skeleton), group_pairs(truth), metrics["node_f1"])
            success = rewards["tools"] == rewards["links"] == 1
        if self.verifier.check:
            success = bool(skeleton.tools) and bool(self.verifier.check(self._plan()))
            rewards["check"] = float(success)
        if self.verifier.simulated and truth is not None:
            rewards["simulated"] = self._simulated(truth) if skeleton.satisfies(truth) else 0.0
        return {"rewards": rewards, "metrics": metrics, "success": success}

    def _plan(self) -> Plan:
        tools = self.builder.tool_index.catalogue
        return bind_results(self.builder.titled(self.state).plan(self.request.text, tools), tools)

    def _simulated(self, truth: Skeleton) -> float:
        tools = self.builder.tool_index.catalogue
        text = self.request.text
        plan, reference = (each.plan(text, tools) for each in (self.state.skeleton, truth))
        return simulate(plan, reference, tools, generator("simulation", text)).score / 5


def follow(choose: Callable[[PlanningEnv], Skeleton | None], env: PlanningEnv, *_: Any) -> int:
    """Return the next action towards the chosen skeleton, skipping tools that are not on offer."""
    builder = env.builder
    state = env.state
    target = choose(env) or State().skeleton
    places = [builder.tool_index.places.get(name, -1) for name in target.tools]
    kept = np.flatnonzero(np.isin(places, builder.offered)).tolist()
    done = len(state.skeleton.tools)
    if not state.linking:
        move = Move("tool", places[kept[done]]) if done < len(kept) else Move("stop")
    else:
        own = kept[done - 1]
        lacking = [
            at
            for at in range(done - 1)
            if kept[at] in target.after[own] and at not in state.skeleton.after[-1]
        ]
        groups = list(dict.fromkeys(target.groups[each] for each in kept))
        move = Move("after", lacking[-1]) if lacking else Move("group", groups.index(target.groups[own]))
    return builder.action(state, move) or 0
