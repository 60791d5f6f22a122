"""This module turns `--policy` into what ranks suspects and picks edits: networks, or a scripted policy."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from proctor import InputError, load
from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.causes.diagnosis import Diagnosis
from proctor.apps.lp.env.repair_state import ACTIONS, CHECKED, OBSERVATIONS, RepairSession, State
from proctor.apps.lp.model.model import Floats
from proctor.apps.lp.policies import baselines, checking, text_view
from proctor.apps.lp.policies.cause_ranker import CauseRanker
from proctor.apps.lp.policies.network import MoveScorer
from proctor.apps.lp.policies.suspect_ranker import SuspectRanker
from proctor.extend import NetworkPolicy, RunFolder, Turn, did_you_mean, find_weights, load_network, note

WEIGHTS = Path(__file__).parent.with_name("weights")
_PARTS = {"grpo": "grpo", "cloning": "cloning", "supervised": "suspects"}
"""This maps each trained policy to the stage of training that gives its weights."""
NAMES = ("shipped", *_PARTS, "heuristic", "elastic")
_POLICY_SHARE = 0.1
"""On validation problems, a larger weight for the policy does worse than the suspect ranker alone."""
_WORTH_A_SOLVE = 0.002
Ranking = list[tuple[int, float | None]]


@dataclass(frozen=True)
class CauseFinder:
    """The policy chooses the first checks, if there is one, and the ranker chooses the rest."""

    ranker: CauseRanker
    policy: NetworkPolicy | None

    def weigh(self, diagnosis: Diagnosis, solves: int, factors: Floats | None = None) -> Floats:
        """Return the hypotheses' probabilities, after up to this many checks, weighed by any `factors`."""
        factors = np.ones(len(diagnosis.hypotheses)) if factors is None else factors
        beliefs = checking.Beliefs(diagnosis, self.ranker)
        checked: frozenset[int] = frozenset()
        while len(checked) < solves and diagnosis.budget.seconds:
            offered = beliefs.offered(checked)
            chances = beliefs.after(checked)[offered]
            is_early = len(checked) < checking.SOLVES
            if not diagnosis.needs_a_solve(offered[0]) or (chances.max() < _WORTH_A_SOLVE and not is_early):
                break
            action = (
                self.policy.act([beliefs.observe(checked)])[0].action
                if self.policy and is_early
                else chances.argmax()
            )
            checked |= {int(offered[action])}
        weighed = beliefs.after(checked) * factors
        return weighed / float(weighed.sum())


@dataclass(frozen=True)
class Repairer:
    method: str
    rank: Callable[[RepairSession], Ranking]
    """This returns lines, the likeliest fault first. Only a trained ranker gives probabilities."""
    steps: baselines.Scorer = baselines.heuristic_scores
    strategy: baselines.Strategy | None = None
    """With no strategy, the repair is the elastic relaxation."""
    cause_finder: CauseFinder | None = None
    acts_on_causes: bool = False
    """If this is False, causes are only listed, and the strategy makes the repair."""


def find_repairer(policy: str | Path) -> Repairer:
    """Return the repairer for one of NAMES or for a run folder. Nothing that the run names is imported."""
    if policy == "heuristic":
        return Repairer("heuristic", _by_heuristic, strategy=baselines.heuristic)
    if policy == "elastic":
        return Repairer("elastic", _by_violation)
    if (
        policy not in NAMES
        and RunFolder(Path(policy)).started
        and RunFolder(Path(policy)).recipe().get("model")
    ):
        return _in_words(Path(policy))
    is_cause_run = policy not in NAMES and RunFolder(Path(policy)).checkpoints("causes").exists()
    by_lines = trained(weight_files("shipped" if is_cause_run else policy))[
        str(policy) if policy in _PARTS else "combined"
    ]
    finder = load_cause_finder(policy if is_cause_run else "shipped")
    return replace(by_lines, cause_finder=finder, acts_on_causes=is_cause_run or policy == "shipped")


def _in_words(run: Path) -> Repairer:
    """Return a repairer whose edits a language model chooses. The shipped rankers list causes and
    suspects."""
    if (task := RunFolder(run).recipe()["task"]["name"]) != "lp-repair":
        raise InputError(f"--policy {run}: trained a language model on '{task}', and not on lp-repair")
    model = load(run)
    rank = load_network(SuspectRanker, WEIGHTS / "suspects.safetensors").rank
    steps = partial(text_view.steps_by_asking, model)
    return Repairer("policy", rank, steps, partial(text_view.ask, model), load_cause_finder("shipped"))


def load_cause_finder(source: str | Path) -> CauseFinder:
    """Load the networks of a run of `lp-causes`. No policy ships, since the ranker chooses checks as well."""
    ranker = load_network(CauseRanker, find_weights(source, WEIGHTS / "causes.safetensors", "causes"))
    run = RunFolder(Path(source))
    if source == "shipped" or not any(run.checkpoints(stage).exists() for stage in ("cloning", "grpo")):
        return CauseFinder(ranker, None)

    def make() -> NetworkPolicy:
        return NetworkPolicy(
            checking.OBSERVATIONS, checking.ACTIONS, MoveScorer(features=checking.CHECKING_FEATURES)
        )

    return CauseFinder(ranker, load_network(make, run.best_policy()))


def trained(files: Mapping[str, Path]) -> dict[str, Repairer]:
    """Return a repairer for each weight file, and one that combines the policy with the suspect ranker."""
    ranker = load_network(SuspectRanker, files["supervised"])
    networks = {name: load_policy(files[name]) for name in ("grpo", "cloning") if name in files}
    both = partial(combined_scores, networks["grpo"], ranker)
    return {
        "combined": Repairer("policy", ranker.rank, both, partial(baselines.greedy, both)),
        **{
            name: Repairer("policy", ranker.rank, partial(_log_probs, network), partial(greedy_move, network))
            for name, network in networks.items()
        },
        "supervised": Repairer(
            "supervised", ranker.rank, ranker.steps, partial(baselines.greedy, ranker.steps)
        ),
    }


def weight_files(policy: str | Path) -> dict[str, Path]:
    """Return the weight file of each trained policy. A run may lack the one for 'cloning'."""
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
        note(f"warning: {policy} has no 'suspects' stage, so the shipped suspect ranker is used")
    return {"supervised": shipped["supervised"], **own, "grpo": find_weights(policy, shipped["grpo"])}


def load_policy(path: Path) -> NetworkPolicy:
    return load_network(lambda: NetworkPolicy(OBSERVATIONS, ACTIONS, MoveScorer()), path)


def greedy_move(
    policy: NetworkPolicy, session: RepairSession, state: State, rng: np.random.Generator
) -> Move:
    move: Move = session.moves(state)[policy.act([session.observe(state)])[0].action]
    return move


def combined_scores(
    policy: NetworkPolicy, ranker: SuspectRanker, session: RepairSession, state: State
) -> dict[Move, float]:
    """Score each step by the ranker's log-probability, plus a small share of the overconfident policy's."""
    own = _log_probs(policy, session, state)
    return {move: score + _POLICY_SHARE * own[move] for move, score in ranker.steps(session, state).items()}


@torch.no_grad()
def _log_probs(policy: NetworkPolicy, session: RepairSession, state: State) -> dict[Move, float]:
    seen = session.observe(state)
    steps = {index: move for index, move in enumerate(session.moves(state)) if move.step}
    scores = policy.log_probs([Turn(seen, index) for index in steps])[0][:, 0].tolist() if steps else []
    return dict(zip(steps.values(), scores, strict=True))


def _by_heuristic(session: RepairSession) -> Ranking:
    return [(line, None) for line in baselines.ranked(session, CHECKED)]


def _by_violation(session: RepairSession) -> Ranking:
    session.moves(CHECKED)
    gaps = np.abs(session.edited_model(()).violations)
    return [(int(line), None) for line in np.argsort(-gaps, kind="stable") if gaps[line]]
