"""This module decodes a plan greedily from a trained policy, which is a small network or a language model."""

import math
from collections.abc import Callable
from pathlib import Path

from proctor import Policy
from proctor.apps.planning.policy import text_view
from proctor.apps.planning.policy.network import load_policy
from proctor.apps.planning.policy.plan_builder import PlanBuilder, State
from proctor.extend import RunFolder, Turn

GreedyPolicy = Callable[[PlanBuilder, State], tuple[int | None, float]]
"""A policy returns its likeliest action, or None if that is malformed, and that action's probability."""


def load_greedy_policy(source: str | Path | None) -> GreedyPolicy:
    if source is not None and Path(source).is_dir() and RunFolder(Path(source)).recipe().get("model"):
        from proctor import load

        language_model: Policy = load(source).policy

        def speak(builder: PlanBuilder, state: State) -> tuple[int | None, float]:
            chat = [("system", text_view.VIEW.instructions), ("user", text_view.describe(builder, state))]
            turn = language_model.act([[{"role": role, "content": content} for role, content in chat]])[0]
            return text_view.parse(builder, state, turn.action), _probability(turn)

        return speak
    policy = load_policy(source)

    def choose(builder: PlanBuilder, state: State) -> tuple[int | None, float]:
        turn = policy.act([builder.observe(state)])[0]
        return turn.action, _probability(turn)

    return choose


def decode_plan(policy: GreedyPolicy, builder: PlanBuilder) -> tuple[State, list[float]]:
    """Return the final state and each step's probability. A malformed move gives an empty plan."""
    state = State()
    confidences = list[float]()
    while not state.over:
        action, probability = policy(builder, state)
        if action is None:
            return State(), []
        move = builder.move(state, action)
        if move.kind == "tool":
            confidences.append(probability)
        elif state.linking:
            confidences[-1] *= probability
        state = builder.after(state, move)
    return state, confidences


def _probability(turn: Turn) -> float:
    assert turn.log_probs is not None
    return min(1.0, math.exp(turn.log_probs.sum()))
