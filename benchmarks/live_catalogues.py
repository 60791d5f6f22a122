"""Rotating catalogues of candidates with features, beside Vowpal Wabbit at its best settings for each."""

import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from vowpalwabbit import Workspace

from benchmarks.figures import Figure, interval
from benchmarks.runs import SEEDS
from proctor.core.splits import generator
from proctor.exam.bootstrap import contrast, mean_of
from proctor.live.decider import Decider
from proctor.live.log.group_commit import GroupCommit

CATALOGUES = ("news", "shop", "headlines")
ROUNDS = 3000
_TUNING_SEED = 100
_EXPLORERS = ("--epsilon 0.02", "--epsilon 0.1", "--squarecb", "--squarecb --gamma_scale 1000")
_RATES = ("-l 0.1", "-l 0.5", "-l 2", "-l 8", "-l 32")


class Visit(NamedTuple):
    """`rates` are the candidates' true click rates, and a click comes if `luck` is below the rate."""

    context: dict[str, Any]
    candidates: dict[str, dict[str, Any]]
    rates: dict[str, float]
    luck: float


def visits(kind: str, seed: int, rounds: int = ROUNDS) -> list[Visit]:
    """The oldest item is replaced every 20 visits."""
    rng = generator("catalogue", kind, seed)
    size, new_item, new_user, rate = {"news": _news, "shop": _shop, "headlines": _headlines}[kind](rng)
    items = [new_item() for _ in range(size + rounds // 20)]
    made = []
    for visit in range(rounds):
        context = new_user()
        live = {f"item-{at}": items[at] for at in visit // 20 + rng.permutation(size)}
        rates = {key: rate(context, item) for key, item in live.items()}
        shown = {
            key: {name: value for name, value in item.items() if name != "hidden"}
            for key, item in live.items()
        }
        made.append(Visit(context, shown, rates, rng.random()))
    return made


World = tuple[int, Callable[[], Any], Callable[[], Any], Callable[[Any, Any], float]]


def _news(rng: np.random.Generator) -> World:
    """A reader clicks half the articles on their own topic of four, and one in twenty of the rest."""
    return (
        20,
        lambda: {"topic": f"t{rng.integers(4)}"},
        lambda: {"likes": f"t{rng.integers(4)}"},
        lambda user, item: 0.5 if user["likes"] == item["topic"] else 0.05,
    )


def _shop(rng: np.random.Generator) -> World:
    """Tastes and styles are six numbers each. Price matters by segment, and each item has a hidden
    quality."""
    affinity = rng.normal(size=(6, 6)) / 5

    def item() -> dict[str, Any]:
        return {
            "style": rng.normal(size=6).round(2).tolist(),
            "price": round(rng.random(), 2),
            "hidden": rng.normal(),
        }

    def rate(user: Any, item: Any) -> float:
        price = item["price"] * {"thrifty": -2, "usual": -0.5, "lavish": 1}[user["segment"]]
        return float(
            1 / (1 + np.exp(2 - user["taste"] @ affinity @ item["style"] - price - item["hidden"] / 3))
        )

    def user() -> dict[str, Any]:
        segment = str(rng.choice(["thrifty", "usual", "lavish"]))
        return {"taste": rng.normal(size=6).round(2).tolist(), "segment": segment}

    return 30, item, user, rate


def _headlines(rng: np.random.Generator) -> World:
    """An item is known only by its title, in which three words of seven belong to its hidden topic."""
    rates = rng.beta(0.6, 2.5, size=(5, 6))

    def item() -> dict[str, Any]:
        topic = rng.integers(6)
        words = [f"topic{topic}word{at}" for at in rng.choice(10, 3, replace=False)]
        words += [f"word{at}" for at in rng.integers(200, size=4)]
        return {"title": " ".join(rng.permutation(words)), "hidden": topic}

    return (
        25,
        item,
        lambda: {"region": f"r{rng.integers(5)}", "device": f"d{rng.integers(3)}"},
        lambda user, item: float(rates[int(user["region"][1:]), item["hidden"]]),
    )


def ours(made: list[Visit], seed: int, **options: Any) -> list[float]:
    """Return the true click rate of each choice."""
    earned = []
    with (
        TemporaryDirectory() as folder,
        patch.object(GroupCommit, "wait", lambda self: None),
        Decider(f"{folder}/store", seed=seed, **options) as decider,
    ):
        for visit in made:
            decision = decider.choose(visit.context, candidates=visit.candidates)
            earned.append(visit.rates[decision.action])
            decider.reward(decision.id, visit.luck < earned[-1])
    return earned


def _vowpal_features(features: dict[str, Any]) -> str:
    parts = []
    for name, value in features.items():
        if isinstance(value, list):
            parts += [f"{name}{at}:{number}" for at, number in enumerate(value)]
        elif isinstance(value, str):
            parts += [f"{name}={word}" for word in value.split()]
        else:
            parts.append(f"{name}:{value}")
    return " ".join(parts)


def vowpal_wabbit(made: list[Visit], seed: int, options: str) -> list[float]:
    """With `--ignore i` among the options, it does without the candidates' keys."""
    model = Workspace(f"--cb_explore_adf -q sa --quiet {options}")
    rng = generator("vowpal", seed)
    known: dict[str, str] = {}
    earned = []
    for visit in made:
        for key in visit.candidates.keys() - known.keys():
            known[key] = f"|a {_vowpal_features(visit.candidates[key])} |i {key}"
        shared = f"shared |s {_vowpal_features(visit.context)}"
        lines = [known[key] for key in visit.candidates]
        chances = np.array(model.predict([shared, *lines]))
        at = int(rng.choice(len(lines), p=chances / chances.sum()))
        earned.append(list(visit.rates.values())[at])
        lines[at] = f"0:{-int(visit.luck < earned[-1])}:{chances[at]} {lines[at]}"
        model.learn([shared, *lines])
    return earned


def _tuned(kind: str) -> str:
    """Return Vowpal Wabbit's best of 21 settings, on a catalogue of this kind that is not examined."""
    made = visits(kind, _TUNING_SEED)
    settings = map(" ".join, product(_EXPLORERS, _RATES))
    scores = {each: np.mean(vowpal_wabbit(made, 0, each)) for each in settings}
    best = max(scores, key=lambda each: scores[each])
    keyless = f"{best} --ignore i"
    return keyless if np.mean(vowpal_wabbit(made, 0, keyless)) > scores[best] else best


def catalogues(data: Path) -> Iterator[Figure]:
    for kind in CATALOGUES:
        options = _tuned(kind)
        made = [visits(kind, seed) for seed in SEEDS]
        own = np.array([ours(each, seed) for each, seed in zip(made, SEEDS, strict=True)])
        peer = np.array([vowpal_wabbit(each, seed, options) for each, seed in zip(made, SEEDS, strict=True)])
        details = {
            "interval": interval(mean_of(own)),
            "lead": interval(contrast(own, peer, same_seeds=True).difference),
            "last_quarter": [float(each[:, -ROUNDS // 4 :].mean()) for each in (own, peer)],
            "best": float(np.mean([max(visit.rates.values()) for each in made for visit in each])),
            "vowpal_wabbit": options,
        }
        met = bool(own.mean() >= peer.mean())
        yield Figure(f"catalogue_{kind}", own.mean(), peer.mean(), "≥ the baseline", met, details)


def speed(data: Path) -> Iterator[Figure]:
    """The time to choose among the shop's 30 candidates and to reward, with and without the disk's wait."""
    wait = GroupCommit.wait
    waits = []

    def timed_wait(self: GroupCommit) -> None:
        start = time.perf_counter()
        wait(self)
        waits.append(time.perf_counter() - start)

    totals = []
    with (
        TemporaryDirectory() as folder,
        patch.object(GroupCommit, "wait", timed_wait),
        Decider(f"{folder}/store", seed=0) as decider,
    ):
        for visit in visits("shop", 0):
            start = time.perf_counter()
            decision = decider.choose(visit.context, candidates=visit.candidates)
            decider.reward(decision.id, visit.luck < visit.rates[decision.action])
            totals.append(time.perf_counter() - start)
    working = 1000 * float(np.median(np.subtract(totals, waits)))
    details = {"with_the_disk_ms": 1000 * float(np.median(totals))}
    yield Figure("candidates_ms", working, None, "< 1", working < 1, details)
