"""Who ranks the suspects and picks the edits: trained networks, or a scripted player."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from proctor.apps.lp import baselines
from proctor.apps.lp.features import Move
from proctor.apps.lp.network import MoveScorer
from proctor.apps.lp.suspects import SuspectHead
from proctor.apps.lp.workbench import ACTIONS, CHECKED, OBSERVATIONS, State, Workbench
from proctor.core.device import seeded
from proctor.core.episode import Turn
from proctor.core.errors import InputError, nearest
from proctor.core.policy import NetworkPolicy
from proctor.runs.checkpoints import load_weights
from proctor.runs.folder import RunFolder
from proctor.runs.terminal import note

WEIGHTS = Path(__file__).parent / "weights"
Ranking = list[tuple[int, float | None]]


@dataclass(frozen=True)
class Repairer:
    method: str
    rank: Callable[[Workbench], Ranking]
    """Lines, the likeliest first. Only a trained head gives probabilities."""
    strategies: Sequence[baselines.Strategy]
    """Tried in turn. After the last comes the elastic relaxation."""


def find_repairer(policy: str | Path) -> Repairer:
    """'shipped', 'heuristic', 'elastic', or a run folder. Nothing that the run names is imported."""
    if policy == "heuristic":
        return Repairer("heuristic", _by_heuristic, [baselines.heuristic])
    if policy == "elastic":
        return Repairer("elastic", _by_violation, [])
    files = WEIGHTS / "policy.safetensors", WEIGHTS / "suspects.safetensors"
    if policy != "shipped":
        run = RunFolder(Path(policy))
        if not run.path.exists():
            hint = nearest(str(policy), ("shipped", "heuristic", "elastic"))
            raise InputError(f"--policy {policy}: neither a run folder nor a name; {hint}")
        run.manifest()
        has_head = run.checkpoints("suspects").exists()
        files = run.best_policy(), run.best("suspects") if has_head else files[1]
        if not has_head:
            note(f"warning: {policy} has no 'suspects' stage, so the shipped head ranks the suspects")
    with seeded("replaced by the file's weights"):
        network, head = NetworkPolicy(OBSERVATIONS, ACTIONS, MoveScorer()), SuspectHead()
    load_weights(files[0], network)
    load_weights(files[1], head)
    strategies = [partial(_guided, network, head), partial(_likeliest, network)]
    return Repairer("policy", lambda bench: list(head.rank(bench)), strategies)


def _likeliest(policy: NetworkPolicy, bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    move: Move = bench.moves(state)[policy.act([bench.observe(state)])[0].action]
    return move


def _guided(
    policy: NetworkPolicy, head: SuspectHead, bench: Workbench, state: State, rng: np.random.Generator
) -> Move:
    """The policy, with its first edit held to the head's first suspect, so that the two agree."""
    if state.steps or state.known != "slack":
        return Move("slack") if state == State() else _likeliest(policy, bench, state, rng)
    if not state.suspects:
        return Move("name", head.rank(bench)[0][0])
    moves, seen = bench.moves(state), bench.observe(state)
    turns = [
        Turn(seen, index) for index, move in enumerate(moves) if move.edit and move.line == state.suspects[0]
    ]
    if not turns:
        return Move("submit")
    with torch.no_grad():
        move: Move = moves[turns[int(policy.log_probs(turns)[0].argmax())].action]
    return move


def _by_heuristic(bench: Workbench) -> Ranking:
    edits = sorted(
        (move for move in bench.moves(CHECKED) if move.proposal), key=baselines.promise, reverse=True
    )
    return [(line, None) for line in dict.fromkeys(move.line for move in edits)]


def _by_violation(bench: Workbench) -> Ranking:
    gaps = np.abs(bench.version(()).slack.violations)
    return [(int(line), None) for line in np.argsort(-gaps, kind="stable") if gaps[line]]
