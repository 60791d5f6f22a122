"""This module holds the scripted policies. Like the network, they never see the planted faults."""

import math
from collections.abc import Callable, Collection

import numpy as np

from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.repair_state import MAX_EDITS, RepairSession, State

Strategy = Callable[[RepairSession, State, np.random.Generator], Move]
Scorer = Callable[[RepairSession, State], dict[Move, float]]
"""A scorer rates the steps that are available once slack has been checked."""
_LIKELY = {"sense": 3.5, "decade": 2.5, "typical": 2.5, "least": 1.5, "missing": 1.0}


def heuristic(session: RepairSession, state: State, rng: np.random.Generator) -> Move:
    """Correct the number that differs most from its siblings, among the edits that help the most."""
    return greedy(heuristic_scores, session, state, rng)


def greedy(scorer: Scorer, session: RepairSession, state: State, rng: np.random.Generator) -> Move:
    """Take the step that scores best."""
    if query := needed_query(session, state):
        return query
    scores = scorer(session, state)
    return max(admissible(scores, state), key=scores.__getitem__, default=Move("submit"))


def admissible(moves: Collection[Move], state: State) -> Collection[Move]:
    """Return the steps worth taking. The last step allowed should be one that makes the model feasible."""
    finishing = [move for move in moves if move.proposal and not move.proposal.left.broken]
    return finishing if finishing and state.taken == MAX_EDITS - 1 else moves


def heuristic_scores(session: RepairSession, state: State) -> dict[Move, float]:
    return {move: _heuristic_score(move) for move in _proposed(session, state)}


def ranked(session: RepairSession, state: State) -> list[int]:
    """Return the lines that the heuristic would edit, best first."""
    scores = heuristic_scores(session, state)
    return list(dict.fromkeys(move.line for move in sorted(scores, key=scores.__getitem__, reverse=True)))


def _heuristic_score(move: Move) -> float:
    """Score a move. The constants were fitted to planted faults, so that this is a strong baseline."""
    assert move.proposal is not None
    proposal = move.proposal
    return (
        move.gain
        + sum(_LIKELY.get(reason, 0.0) for reason in proposal.reasons)
        - 3 * proposal.redundant
        - 5.5 * (proposal.parameter is not None)
        - 6 * math.log1p(proposal.left.broken)
    )


def elastic(session: RepairSession, state: State, rng: np.random.Generator) -> Move:
    """Blame the largest violation of the elastic relaxation, and relax that line."""
    if query := needed_query(session, state):
        return query
    relaxations = [
        move
        for move in _proposed(session, state)
        if move.proposal and move.proposal.reasons & {"least", "elastic"} and len(move.step) == 1
    ]
    gaps = np.abs(session.edited_model(state.steps).violations)
    return max(relaxations, key=lambda move: gaps[move.line], default=Move("submit"))


def random_drop(session: RepairSession, state: State, rng: np.random.Generator) -> Move:
    """Drop a random row of the IIS, until the model is feasible."""
    moves = session.moves(state)
    drops = [move for move in moves if move.kind == "drop"]
    return drops[rng.integers(len(drops))] if drops else _first(moves, "conflict") or Move("submit")


def echo_and_drop(session: RepairSession, state: State, rng: np.random.Generator) -> Move:
    """Name the whole first IIS, and then drop random rows."""
    return Move("echo") if state == State() else random_drop(session, state, rng)


def echo_and_drop_worst(session: RepairSession, state: State, rng: np.random.Generator) -> Move:
    """Name the whole first IIS, and then drop the rows that leave the fewest violations."""
    if query := Move("echo") if state == State() else needed_query(session, state):
        return query
    left = {move.line: move.proposal.left.broken for move in _proposed(session, state) if move.proposal}
    drops = [move for move in session.moves(state) if move.kind == "drop" and len(move.step) == 1]
    return min(drops, key=lambda move: left.get(move.line, math.inf), default=Move("submit"))


def needed_query(session: RepairSession, state: State) -> Move | None:
    """Return the query that must come before an edit, `submit` if there is none, or None if ready."""
    if state.known == "slack":
        return None
    moves = session.moves(state)
    return _first(moves, "conflict") or _first(moves, "slack") or Move("submit")


def _proposed(session: RepairSession, state: State) -> list[Move]:
    return [move for move in session.moves(state) if move.proposal]


def _first(moves: list[Move], kind: str) -> Move | None:
    return next((move for move in moves if move.kind == kind), None)


STRATEGIES: dict[str, Strategy] = {
    "heuristic": heuristic,
    "elastic": elastic,
    "random": random_drop,
    "echo": echo_and_drop,
}
