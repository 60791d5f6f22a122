"""Who ranks the suspects and picks the edits: trained networks, or a scripted player."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from proctor import InputError
from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.repair_state import ACTIONS, CHECKED, OBSERVATIONS, State, Workbench
from proctor.apps.lp.policies import baselines
from proctor.apps.lp.policies.network import MoveScorer
from proctor.apps.lp.policies.suspect_ranker import SuspectHead
from proctor.extend import NetworkPolicy, RunFolder, Turn, did_you_mean, find_weights, load_network, note

WEIGHTS = Path(__file__).parent.with_name("weights")
_PARTS = {"grpo": "grpo", "cloning": "cloning", "supervised": "suspects"}
"""Each trained player, and the stage whose weights it has."""
NAMES = ("shipped", *_PARTS, "heuristic", "elastic")
_POLICY_SHARE = 0.1
"""On validation problems, more than this does worse than the head alone."""
Ranking = list[tuple[int, float | None]]


@dataclass(frozen=True)
class Repairer:
    method: str
    rank: Callable[[Workbench], Ranking]
    """Lines, the likeliest first. Only a trained head gives probabilities."""
    steps: baselines.Scorer = baselines.promises
    strategy: baselines.Strategy | None = None
    """Without one, the elastic relaxation is the repair."""


def find_repairer(policy: str | Path) -> Repairer:
    """One of NAMES, or a run folder. Nothing that the run names is imported."""
    if policy == "heuristic":
        return Repairer("heuristic", _by_heuristic, strategy=baselines.heuristic)
    if policy == "elastic":
        return Repairer("elastic", _by_violation)
    return trained(weight_files(policy))[str(policy) if policy in _PARTS else "combined"]


def trained(files: Mapping[str, Path]) -> dict[str, Repairer]:
    """The two networks 'combined', and each of _PARTS that has a file. The head ranks for them all."""
    head = load_network(SuspectHead, files["supervised"])
    networks = {name: load_policy(files[name]) for name in ("grpo", "cloning") if name in files}
    both = partial(jointly, networks["grpo"], head)
    return {
        "combined": Repairer("policy", head.rank, both, partial(baselines.greedy, both)),
        **{
            name: Repairer("policy", head.rank, partial(_log_probs, network), partial(likeliest, network))
            for name, network in networks.items()
        },
        "supervised": Repairer("supervised", head.rank, head.steps, partial(baselines.greedy, head.steps)),
    }


def weight_files(policy: str | Path) -> dict[str, Path]:
    """Those of _PARTS. A run may have no 'cloning'."""
    shipped = {name: WEIGHTS / f"{stem}.safetensors" for name, stem in _PARTS.items()}
    if policy in NAMES:
        return shipped
    run = RunFolder(Path(policy))
    if not run.path.exists():
        raise InputError(
            f"--policy {policy}: neither a run folder nor a name; {did_you_mean(str(policy), NAMES)}"
        )
    run.manifest()
    stages = {name: stage for name, stage in _PARTS.items() if run.checkpoints(stage).exists()}
    own = {name: find_weights(policy, shipped[name], stage) for name, stage in stages.items()}
    if "supervised" not in own:
        note(f"warning: {policy} has no 'suspects' stage, so the shipped head stands in")
    return {"supervised": shipped["supervised"], **own, "grpo": find_weights(policy, shipped["grpo"])}


def load_policy(path: Path) -> NetworkPolicy:
    return load_network(lambda: NetworkPolicy(OBSERVATIONS, ACTIONS, MoveScorer()), path)


def likeliest(policy: NetworkPolicy, bench: Workbench, state: State, rng: np.random.Generator) -> Move:
    move: Move = bench.moves(state)[policy.act([bench.observe(state)])[0].action]
    return move


def jointly(policy: NetworkPolicy, head: SuspectHead, bench: Workbench, state: State) -> dict[Move, float]:
    """The head's log-probability of each step, and a share of the policy's, which is the surer of itself."""
    own = _log_probs(policy, bench, state)
    return {move: score + _POLICY_SHARE * own[move] for move, score in head.steps(bench, state).items()}


@torch.no_grad()
def _log_probs(policy: NetworkPolicy, bench: Workbench, state: State) -> dict[Move, float]:
    seen = bench.observe(state)
    steps = {index: move for index, move in enumerate(bench.moves(state)) if move.step}
    scores = policy.log_probs([Turn(seen, index) for index in steps])[0][:, 0].tolist() if steps else []
    return dict(zip(steps.values(), scores, strict=True))


def _by_heuristic(bench: Workbench) -> Ranking:
    return [(line, None) for line in baselines.ranked(bench, CHECKED)]


def _by_violation(bench: Workbench) -> Ranking:
    bench.moves(CHECKED)
    gaps = np.abs(bench.version(()).violations)
    return [(int(line), None) for line in np.argsort(-gaps, kind="stable") if gaps[line]]
