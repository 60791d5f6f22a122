"""The ablations behind the agents' defaults, on environments that no other benchmark holds out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.figures import Figure, in_parallel
from benchmarks.runs import SEEDS
from proctor.agents.registry import AGENTS


@dataclass(frozen=True)
class Ablation:
    """The steps on each environment, the settings that all variants share, and each variant's own."""

    steps: dict[str, int]
    shared: dict[str, Any]
    variants: dict[str, dict[str, Any]]


_PLAIN = {"layer_norm": False, "n_steps": 1, "normalize_observations": False}
_LADDER: dict[str, dict[str, Any]] = {
    "plain": _PLAIN,
    "layer_norm": _PLAIN | {"layer_norm": True},
    "layer_norm, n_steps": _PLAIN | {"layer_norm": True, "n_steps": 3},
    "layer_norm, n_steps, normalize_observations": {
        "layer_norm": True,
        "n_steps": 3,
        "normalize_observations": True,
    },
}
ABLATIONS = {
    "ppo": Ablation(
        {"Pendulum-v1": 40_000, "LunarLanderContinuous-v3": 40_000, "InvertedDoublePendulum-v5": 30_000},
        {"agent": "ppo"},
        {"deviations by state": {"log_std_init": None}, "free deviations": {"log_std_init": -0.5}},
    ),
    "dqn": Ablation(
        {"CartPole-v1": 20_000, "Acrobot-v1": 20_000, "LunarLander-v3": 30_000},
        {"agent": "dqn"},
        _LADDER
        | {
            "normalize_observations": _PLAIN | {"normalize_observations": True},
            "layer_norm, normalize_observations": _PLAIN
            | {"layer_norm": True, "normalize_observations": True},
            "pqn": {"agent": "pqn", "normalize_rewards": True},
        },
    ),
    "sac": Ablation(
        {"Pendulum-v1": 4000, "InvertedDoublePendulum-v5": 6000},
        {
            "agent": "sac",
            "net_arch": (64, 64),
            "batch_size": 128,
            "learning_rate": 1e-3,
            "initial_ent_coef": 1.0,
            "tau": 0.005,
        },
        _LADDER | {"initial_ent_coef, tau": _PLAIN | {"initial_ent_coef": 0.2, "tau": 0.02}},
    ),
}


def ablation(name: str, data: Path) -> Iterator[Figure]:
    """Give each variant's return on each environment. The value is the number of variants."""
    plan = ABLATIONS[name]
    found = {
        variant: {
            env: in_parallel(partial(_late_return, env, steps, plan.shared | own), SEEDS)
            for env, steps in plan.steps.items()
        }
        for variant, own in plan.variants.items()
    }
    means = {variant: {env: fmean(scores) for env, scores in row.items()} for variant, row in found.items()}
    yield Figure(
        f"ablation_{name}", len(found), None, "for comparison", True, {"means": means, "by_seed": found}
    )


def _late_return(env: str, steps: int, settings: dict[str, Any], seed: int) -> float:
    """Return the mean of the last 100 training episodes that end in the second half of a run."""
    own = {key: value for key, value in settings.items() if key != "agent"}
    agent = AGENTS[settings["agent"]](env, seed=seed, device="cpu", preset=False, schedule_steps=steps, **own)
    agent.learn(steps // 2)._recent.clear()
    return float(agent.learn(steps // 2).metrics()["reward"])
