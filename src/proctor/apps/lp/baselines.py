"""Scripted players. Like the policy, they see the workbench and never the faults."""

from collections.abc import Callable

import numpy as np

from proctor.apps.lp.features import Move
from proctor.apps.lp.workbench import State, Workbench

Strategy = Callable[[Workbench, State, np.random.Generator], Move]
W = [2.0, 1.0, 1.0, 1.0, 1.0, 1.0]


def heuristic(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """The sibling heuristic: of the edits that help, undo the oddest number."""
    return needed_query(bench, state) or max(_proposed(bench, state), key=promise, default=Move("submit"))


def promise(move: Move) -> float:
    """How much the heuristic likes an edit. It knows the familiar faults, and can copy a sibling."""
    assert move.proposal is not None
    proposal = move.proposal
    is_familiar = bool(proposal.reasons & {"sense", "sign", "decade", "sibling", "missing"})
    return (
        move.gain
        + W[0] * is_familiar
        + W[1] * (not proposal.left.count)
        - W[2] * proposal.redundant
        - W[3] * (proposal.parameter is not None)
        + W[4] * ("missing" in proposal.reasons)
        - W[5] * np.log1p(proposal.left.count)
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
