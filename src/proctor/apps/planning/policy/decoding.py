"""A trained policy at the board: the small network, or a language model."""

import math
from collections.abc import Callable
from pathlib import Path

from proctor import Policy
from proctor.apps.planning.policy import text_view
from proctor.apps.planning.policy.network import load_policy
from proctor.apps.planning.policy.plan_builder import Board, State
from proctor.extend import RunFolder, Turn

Player = Callable[[Board, State], tuple[int | None, float]]
"""Gives its likeliest action, or None if that is malformed, and the probability that it gave it."""


def load_player(source: str | Path | None) -> Player:
    if source is not None and Path(source).is_dir() and RunFolder(Path(source)).recipe().get("model"):
        from proctor import load

        speaker: Policy = load(source).policy

        def speak(board: Board, state: State) -> tuple[int | None, float]:
            chat = [("system", text_view.VIEW.instructions), ("user", text_view.describe(board, state))]
            turn = speaker.act([[{"role": role, "content": content} for role, content in chat]])[0]
            return text_view.parse(board, state, turn.action), _probability(turn)

        return speak
    policy = load_policy(source)

    def choose(board: Board, state: State) -> tuple[int | None, float]:
        turn = policy.act([board.observe(state)])[0]
        return turn.action, _probability(turn)

    return choose


def played(player: Player, board: Board) -> tuple[State, list[float]]:
    """The end of the game, and for each step the probability of its tool and its links. A malformed move
    leaves no steps."""
    state = State()
    confidences = list[float]()
    while not state.over:
        action, probability = player(board, state)
        if action is None:
            return State(), []
        move = board.move(state, action)
        if move.kind == "tool":
            confidences.append(probability)
        elif state.linking:
            confidences[-1] *= probability
        state = board.after(state, move)
    return state, confidences


def _probability(turn: Turn) -> float:
    assert turn.log_probs is not None
    return min(1.0, math.exp(turn.log_probs.sum()))
