"""GRPO alone on the example task, beside the same run with shuffled rewards."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import proctor
from benchmarks.figures import Figure, interval, main
from proctor.exam.statistics import estimate

RECIPE = Path(__file__).parent.parent / "examples" / "couriers.yaml"
SEEDS = (0, 1, 2)


def learns(data: Path) -> Iterator[Figure]:
    yield _figure("example_reward", "at least 90% of the way from random to nearest", shuffle=False)


def control(data: Path) -> Iterator[Figure]:
    yield _figure("example_shuffled_reward", "under 25% of the way from random to nearest", shuffle=True)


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
    main(__doc__, {("example_reward",): learns, ("example_shuffled_reward",): control})
