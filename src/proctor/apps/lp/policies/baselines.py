"""Scripted players. Like the policy, they see the workbench and never the faults."""

import math
from collections.abc import Callable

import numpy as np

from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.repair_state import MAX_EDITS, State, Workbench

Strategy = Callable[[Workbench, State, np.random.Generator], Move]
Scorer = Callable[[Workbench, State], dict[Move, float]]
"""Scores the steps on offer once slack has been checked."""
_LIKELY = {"sense": 3.5, "decade": 2.5, "typical": 2.5, "least": 1.5, "missing": 1.0}


def heuristic(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """The sibling heuristic: undo the oddest number, among the edits that leave the least broken."""
    return greedy(promises, bench, state, rng)


def greedy(scorer: Scorer, bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """Take the step that scores best; and as the last one allowed, the best that leaves nothing broken."""
    if query := needed_query(bench, state):
        return query
    scores = scorer(bench, state)
    finishing = [move for move in scores if move.proposal and not move.proposal.left.broken]
    moves = finishing if finishing and state.taken == MAX_EDITS - 1 else scores
    return max(moves, key=scores.__getitem__, default=Move("submit"))


def promises(bench: Workbench, state: State) -> dict[Move, float]:
    return {move: _promise(move) for move in _proposed(bench, state)}


def ranked(bench: Workbench, state: State) -> list[int]:
    """The lines that the heuristic would edit, its favourite first."""
    scores = promises(bench, state)
    return list(dict.fromkeys(move.line for move in sorted(scores, key=scores.__getitem__, reverse=True)))


def _promise(move: Move) -> float:
    """The numbers were fitted to planted faults, so that the heuristic is no straw man."""
    assert move.proposal is not None
    proposal = move.proposal
    return (
        move.gain
        + sum(_LIKELY.get(reason, 0.0) for reason in proposal.reasons)
        - 3 * proposal.redundant
        - 5.5 * (proposal.parameter is not None)
        - 6 * math.log1p(proposal.left.broken)
    )


def elastic(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """Blame the largest violation of the elastic relaxation, and relax that line."""
    if query := needed_query(bench, state):
        return query
    relaxations = [
        move
        for move in _proposed(bench, state)
        if move.proposal and move.proposal.reasons & {"least", "elastic"} and len(move.step) == 1
    ]
    gaps = np.abs(bench.version(state.steps).violations)
    return max(relaxations, key=lambda move: gaps[move.line], default=Move("submit"))


def random_drop(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """Drop a random row of the conflict, until there is none."""
    moves = bench.moves(state)
    drops = [move for move in moves if move.kind == "drop"]
    return drops[rng.integers(len(drops))] if drops else _first(moves, "conflict") or Move("submit")


def echo_and_drop(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """Name the whole first conflict, and then drop random rows."""
    return Move("echo") if state == State() else random_drop(bench, state, rng)


def echo_and_drop_worst(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """Name the whole first conflict, and then drop the rows that leave the least broken."""
    if query := Move("echo") if state == State() else needed_query(bench, state):
        return query
    left = {move.line: move.proposal.left.broken for move in _proposed(bench, state) if move.proposal}
    drops = [move for move in bench.moves(state) if move.kind == "drop" and len(move.step) == 1]
    return min(drops, key=lambda move: left.get(move.line, math.inf), default=Move("submit"))


def needed_query(bench: Workbench, state: State) -> Move | None:
    """What has to be asked before an edit can be chosen; or to submit, if there is nothing to ask."""
    if state.known == "slack":
        return None
    moves = bench.moves(state)
    return _first(moves, "conflict") or _first(moves, "slack") or Move("submit")


def _proposed(bench: Workbench, state: State) -> list[Move]:
    return [move for move in bench.moves(state) if move.proposal]


def _first(moves: list[Move], kind: str) -> Move | None:
    return next((move for move in moves if move.kind == kind), None)


STRATEGIES: dict[str, Strategy] = {
    "heuristic": heuristic,
    "elastic": elastic,
    "random": random_drop,
    "echo": echo_and_drop,
}
