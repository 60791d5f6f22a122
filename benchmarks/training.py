"""Group training: GRPO beside shuffled rewards, a curriculum, the monitor, and a language model."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import proctor
from benchmarks import language_learning, language_speed
from benchmarks.figures import Figure, in_parallel, interval, main
from benchmarks.runs import SEEDS
from proctor.exam.bootstrap import contrast
from proctor.exam.statistics import estimate

RECIPE = Path(__file__).parent.parent / "examples" / "couriers.yaml"
# The demo's recipe at about a third of its size.
SHORT_LP = {
    "stages.suspects": False,
    "exam": False,
    "demonstrations.problems": 120,
    "demonstrations.validation_problems": 20,
    "grpo.steps": 30,
    "grpo.groups": 12,
    "grpo.validation_problems": 16,
}


def learns(data: Path) -> Iterator[Figure]:
    yield _figure("example_reward", "at least 90% of the way from random to nearest", shuffle=False)


def control(data: Path) -> Iterator[Figure]:
    yield _figure("example_shuffled_reward", "under 25% of the way from random to nearest", shuffle=True)


def curriculum(data: Path) -> Iterator[Figure]:
    """The hard level alone gets five times the steps."""
    alone = {"curriculum": None, "grpo.steps": 200}
    ours, theirs = (in_parallel(_opens, [own | {"seed": seed} for seed in SEEDS]) for own in ({}, alone))
    details = {"by_seed": ours, "hard_alone": theirs, "over_seeds": interval(estimate(ours))}
    met = min(ours) > 0.9 and max(theirs) < 0.1
    yield Figure(
        "curriculum_success", fmean(ours), fmean(theirs), "succeeds where hard alone fails", met, details
    )


def monitor(data: Path) -> Iterator[Figure]:
    naive = in_parallel(
        _alerts, [("lp-repair-naive", {"seed": seed, "exam": False, "grpo.steps": 1}) for seed in SEEDS]
    )
    caught = sum("gameable_reward" in names for names in naive)
    yield Figure(
        "exploit_caught", caught, None, f"all {len(SEEDS)} seeds", caught == len(SEEDS), {"alerts": naive}
    )
    healthy = in_parallel(_alerts, [("lp-repair", SHORT_LP | {"seed": seed}) for seed in range(10)])
    alarms = [name for names in healthy for name in names]
    yield Figure(
        "false_alarms", len(alarms), None, "at most 1 in 10 runs", len(alarms) <= 1, {"alerts": alarms}
    )


def _opens(overrides: dict[str, Any]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        exam = proctor.train(RECIPE.with_name("lock.yaml"), folder, overrides=overrides).exam
    assert exam is not None
    return exam.results["grpo"]["success"].mean


def ppo_beside_grpo(data: Path) -> Iterator[Figure]:
    """Train each learner's example recipe, and pair their rewards on the problems of the one exam."""
    tables = []
    for recipe in (RECIPE.with_name("couriers-ppo.yaml"), RECIPE):
        rows = []
        for seed in SEEDS:
            with tempfile.TemporaryDirectory() as folder:
                exam = proctor.train(recipe, folder, overrides={"seed": seed}).exam
            assert exam is not None
            rows.append([row["reward"] for row in exam.scores[exam.candidate]])
        tables.append(np.array(rows))
    ppo, grpo = tables
    details = {
        "ppo": interval(estimate(ppo.mean(axis=1))),
        "grpo": interval(estimate(grpo.mean(axis=1))),
        "lead": interval(contrast(ppo, grpo).difference),
    }
    yield Figure("example_reward_by_ppo", ppo.mean(), grpo.mean(), "for information", True, details)


def _alerts(job: tuple[str, dict[str, Any]]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        return [alert.name for alert in proctor.train(job[0], folder, overrides=job[1]).alerts]


def _figure(name: str, target: str, *, shuffle: bool) -> Figure:
    results = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            exam = proctor.train(
                RECIPE, folder, overrides={"seed": seed, "grpo.shuffle_rewards": shuffle}
            ).exam
        assert exam is not None
        results.append({player: row["reward"].mean for player, row in exam.results.items()})
    ours, random, nearest = (
        estimate([row["grpo"] for row in results]),
        results[0]["random"],
        results[0]["nearest"],
    )
    share = (ours.mean - random) / (nearest - random)
    details = {"over_seeds": interval(ours), "random": random, "share": share}
    return Figure(name, ours.mean, nearest, target, share < 0.25 if shuffle else share >= 0.9, details)


if __name__ == "__main__":
    main(
        __doc__,
        {
            ("example_reward",): learns,
            ("example_reward_by_ppo",): ppo_beside_grpo,
            ("example_shuffled_reward",): control,
            ("curriculum_success",): curriculum,
            ("exploit_caught", "false_alarms"): monitor,
            **{
                (f"lm_step_speed_{tokens}", f"lm_step_memory_{tokens}"): partial(language_speed.step, tokens)
                for tokens in (16, 128, 256)
            },
            **{
                (f"lm_{name}", f"lm_{name}_time"): partial(language_learning.gym, name)
                for name in language_learning.GYM
            },
        },
        {
            ("lm_largest",): partial(language_learning.over_its_start, "largest", "untrained", 0.2),
            ("lm_calculator",): partial(language_learning.over_its_start, "calculator", "cloning", 0.1),
            ("lm_lp_repair",): partial(language_learning.over_its_start, "lp_repair", "cloning", 0.1),
            ("lm_false_alarms", "lm_gaming_caught"): language_learning.monitor,
        },
    )
