"""The Decider's bandits: reward and speed beside two peers, recovery from a shift, and a real log."""

import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from mabwiser.mab import MAB, LearningPolicy
from sklearn.datasets import load_digits, make_gaussian_quantiles
from vowpalwabbit import Workspace

from benchmarks.figures import Figure, interval
from benchmarks.runs import SEEDS
from proctor.core.splits import generator
from proctor.exam.bootstrap import contrast, mean_of
from proctor.live.decider import Decider
from proctor.live.deployment.off_policy_evaluation import Log
from proctor.live.learners.exploration import KINDS
from proctor.live.log_reader import read_log

Round = Callable[[list[float], int], bool]
"""Chooses for these pixels, learns whether that was the digit, and says so."""
_DIGITS = list(range(10))
_SHIFTS = {
    "swap": ([0.8, 0.5, 0.3, 0.2], [0.2, 0.5, 0.3, 0.8]),
    "close": ([0.6, 0.5, 0.4, 0.3], [0.3, 0.4, 0.5, 0.6]),
    "neglected_rises": ([0.5, 0.3, 0.2, 0.2], [0.5, 0.3, 0.2, 0.9]),
}


@cache
def _rounds(seed: int) -> list[tuple[list[float], int]]:
    pixels, digits = load_digits(return_X_y=True)
    order = generator("digits", seed).permutation(len(digits))
    return list(zip((pixels[order] / 16).tolist(), digits[order].tolist(), strict=True))


def _ours(decider: Decider) -> Round:
    def play(pixels: list[float], digit: int) -> bool:
        decision = decider.choose(pixels)
        decider.reward(decision.id, float(right := bool(decision.action == digit)))
        return right

    return play


def _mabwiser(alpha: float, seed: int) -> Round:
    """It has to be fitted once before it chooses, which a row of zeros does without teaching it anything."""
    bandit = MAB(_DIGITS, LearningPolicy.LinUCB(alpha=alpha), seed=seed)
    bandit.fit([0], [0], [[0.0] * 64])

    def play(pixels: list[float], digit: int) -> bool:
        action = bandit.predict([pixels])
        bandit.partial_fit([action], [float(action == digit)], [pixels])
        return bool(action == digit)

    return play


def _vowpal_wabbit(seed: int) -> Round:
    model, rng = Workspace("--cb_explore_adf --squarecb -q sa --quiet"), generator("vowpal", seed)

    def play(pixels: list[float], digit: int) -> bool:
        shared = "shared |s " + " ".join(f"p{at}:{value}" for at, value in enumerate(pixels) if value)
        lines = [f"|a d{each}" for each in _DIGITS]
        chances = np.array(model.predict([shared, *lines]))
        action = int(rng.choice(10, p=chances / chances.sum()))
        lines[action] = f"0:{-int(action == digit)}:{chances[action]} {lines[action]}"
        model.learn([shared, *lines])
        return action == digit

    return play


def digits(data: Path) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        rows: dict[str, list[list[bool]]] = {}
        for seed in SEEDS:
            players = {
                kind: _ours(Decider(f"{folder}/{kind}-{seed}", _DIGITS, learner=kind, seed=seed))
                for kind in KINDS
            }
            players |= {f"mabwiser_{alpha}": _mabwiser(alpha, seed) for alpha in (1.0, 0.25)}
            for name, play in (players | {"vowpal_wabbit": _vowpal_wabbit(seed)}).items():
                rows.setdefault(name, []).append([play(*each) for each in _rounds(seed)])
        least = min(each.propensity for seed in SEEDS for each in read_log(f"{folder}/kernel-{seed}"))
    scores = {name: np.array(own, float) for name, own in rows.items()}
    ours, best = scores["kernel"], scores["mabwiser_0.25"]
    details = {name: interval(mean_of(own)) for name, own in scores.items()}
    lead = interval(contrast(ours, best, same_seeds=True).difference)
    met = bool(ours.mean() >= 0.88 and least >= 0.001)
    more: dict[str, Any] = {"least_propensity": least, "lead": lead}
    yield Figure("digits_reward", ours.mean(), best.mean(), "≥ 0.88", met, details | more)


def nonlinear(data: Path) -> Iterator[Figure]:
    """The action to take is a point's shell, of scikit-learn's four nested ones in four dimensions."""
    rows: dict[str, list[list[bool]]] = {}
    for seed in SEEDS:
        points, shells = make_gaussian_quantiles(n_samples=2000, n_features=4, n_classes=4, random_state=seed)
        for kind in ("kernel", "linucb"):
            with (
                TemporaryDirectory() as folder,
                Decider(f"{folder}/store", range(4), learner=kind, seed=seed) as decider,
            ):
                rows.setdefault(kind, []).append(list(map(_ours(decider), points.tolist(), shells.tolist())))
    kernel, linear = (np.array(each, float) for each in rows.values())
    lead = contrast(kernel, linear, same_seeds=True).difference
    details = {"interval": interval(mean_of(kernel)), "lead": interval(lead)}
    yield Figure(
        "nonlinear_reward", kernel.mean(), linear.mean(), "a lead clear of zero", (lead.low or 0) > 0, details
    )


def _race(first: Round, second: Round) -> list[float]:
    """The milliseconds of a round for each. They take turns of 100 rounds."""
    rounds, seconds = _rounds(0), [0.0, 0.0]
    for start in range(0, len(rounds), 100):
        for place, play in enumerate((first, second)):
            began = time.perf_counter()
            for each in rounds[start : start + 100]:
                play(*each)
            seconds[place] += time.perf_counter() - began
    return [1000 * each / len(rounds) for each in seconds]


def speed(data: Path) -> Iterator[Figure]:
    with TemporaryDirectory() as folder:
        ours, theirs = _race(_ours(Decider(f"{folder}/store", _DIGITS, seed=0)), _mabwiser(0.25, 0))
    details = {"ms": ours, "mabwiser_ms": theirs}
    yield Figure("speed_over_mabwiser", theirs / ours, 1, "≥ 3", theirs >= 3 * ours, details)


def ageing(data: Path) -> Iterator[Figure]:
    """A store of a million decisions, none of them forgotten, beside a new one."""
    with TemporaryDirectory() as folder:
        old, new = (_ours(Decider(f"{folder}/{name}", _DIGITS, seed=0)) for name in ("old", "new"))
        for each in islice(cycle(_rounds(1)), 1_000_000):
            old(*each)
        aged, fresh = np.median([_race(old, new) for _ in range(5)], axis=0).tolist()
        start = time.perf_counter()
        Decider(f"{folder}/old", _DIGITS, seed=0)
        details = {"ms": aged, "fresh_ms": fresh, "restart_seconds": time.perf_counter() - start}
    yield Figure("time_after_a_million", aged / fresh, 1, "≤ 1.05", aged <= 1.05 * fresh, details)


def shift(data: Path) -> Iterator[Figure]:
    """The share of the best reward that is earned from 400 to 500 decisions after a change, in 20 seeds."""
    shares = {name: [_after_shift(*pair, seed) for seed in range(20)] for name, pair in _SHIFTS.items()}
    details = {name: interval(mean_of(np.array([own]))) for name, own in shares.items()}
    worst = min(float(np.mean(own)) for own in shares.values())
    yield Figure("reward_after_a_shift", worst, None, "≥ 0.9", worst >= 0.9, details)


def _after_shift(before: list[float], after: list[float], seed: int) -> float:
    earned = []
    with TemporaryDirectory() as folder, Decider(f"{folder}/store", range(4), seed=seed) as decider:
        for chances, luck in zip(
            [before] * 1500 + [after] * 500, generator("shift", seed).random(2000), strict=True
        ):
            decision = decider.choose()
            decider.reward(decision.id, float(luck < chances[decision.action]))
            earned.append(chances[decision.action] / max(chances))
    return float(np.mean(earned[-100:]))


def open_bandit(data: Path) -> Iterator[Figure]:
    log = Log(read_log(data / "live" / "obd" / "bts_men.csv.gz", context=["position"]))
    found = log.evaluate("uniform", log.policy("uniform"))
    assert found.snips is not None
    for name, value, known, digits in (
        ("ips", found.ips.mean, 0.00301, 5),
        ("snips", found.snips.mean, 0.00319, 5),
        ("effective_size", found.effective_sample_size, 656, 0),
    ):
        yield Figure(f"open_bandit_{name}", value, known, f"{known}", round(value, digits) == known)
