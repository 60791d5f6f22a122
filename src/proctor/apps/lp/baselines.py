"""Scripted players. Like the policy, they see the workbench and never the fault."""

from collections.abc import Callable

import numpy as np

from proctor.apps.lp.features import Move
from proctor.apps.lp.workbench import State, Workbench

Strategy = Callable[[Workbench, State, np.random.Generator], Move]


def heuristic(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """The sibling heuristic: of the single edits that clear the conflict, undo the oddest number.

    It knows the familiar faults, and can copy a sibling. Failing those, it makes the least move.
    """
    if query := _needed_query(bench, state):
        return query
    edits = [move for move in bench.moves(state) if move.proposal]
    return _carry_out(bench, state, max(edits, key=promise, default=None))


def supervised(
    rank: Callable[[Workbench], list[tuple[int, float]]],
    bench: Workbench,
    state: State,
    rng: np.random.Generator,
) -> Move:
    """No reinforcement learning: the head that was trained on planted faults picks the line.

    The edit is the heuristic's favourite there, among those that leave the line able to bind.
    """
    if state.known != "slack" or state.edits:
        return heuristic(bench, state, rng)
    line = state.suspects[0] if state.suspects else rank(bench)[0][0]
    edits = [move for move in bench.moves(state) if move.proposal and move.line == line]
    binding = [move for move in edits if move.proposal and not move.proposal.redundant]
    return _carry_out(bench, state, max(binding or edits, key=promise, default=None))


def elastic(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """Blame the largest violation of the elastic relaxation, and relax that line."""
    if query := _needed_query(bench, state):
        return query
    gaps = np.abs(bench.version(state.edits).slack.violations)
    relaxations = [
        move for move in bench.moves(state) if move.proposal and move.proposal.reasons & {"least", "elastic"}
    ]
    return _carry_out(bench, state, max(relaxations, key=lambda move: gaps[move.line], default=None))


def random_drop(bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    """Blame a random member of the conflict. Drop it if it is a row, and otherwise drop a random row."""
    moves = bench.moves(state)
    if state.known == "nothing":
        return _first(moves, "conflict") or Move("submit")
    names = [move for move in moves if move.kind == "name"]
    if names and not state.just_named:
        return names[rng.integers(len(names))]
    drops = [move for move in moves if move.kind == "drop"]
    drops = [move for move in drops if move.line in state.suspects[-1:]] or drops
    return drops[rng.integers(len(drops))] if drops else Move("submit")


def promise(move: Move) -> tuple[int, float]:
    """How much the heuristic likes an edit."""
    assert move.proposal is not None
    reasons = move.proposal.reasons
    if reasons & {"sense", "sign", "decade", "sibling"}:
        return 2, move.gain
    return int(move.proposal.member is not None), move.gain


def _needed_query(bench: Workbench, state: State) -> Move | None:
    """What has to be asked before an edit can be chosen; or to submit, if there is nothing to ask."""
    if state.known == "slack":
        return None
    moves = bench.moves(state)
    return _first(moves, "conflict") or _first(moves, "slack") or Move("submit")


def _carry_out(bench: Workbench, state: State, edit: Move | None) -> Move:
    """Name the line as a suspect, and then make the edit."""
    if edit is None:
        return Move("submit")
    naming = Move("name", edit.line)
    return naming if naming in bench.moves(state) else edit


def _first(moves: list[Move], kind: str) -> Move | None:
    return next((move for move in moves if move.kind == kind), None)


STRATEGIES: dict[str, Strategy] = {"heuristic": heuristic, "elastic": elastic, "random": random_drop}
