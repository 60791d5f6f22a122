"""What a Decider loses when only clicks are reported, beside one that is sent every zero at once."""

import heapq
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.figures import Figure, in_parallel
from proctor.live.decider import Decider
from proctor.live.log.group_commit import GroupCommit

# By segment and action. The first action is the usual default, and each segment has one that is twice as
# good.
CLICK_RATES = np.array([[6, 12, 2, 2, 2], [6, 2, 12, 2, 2], [6, 2, 2, 12, 2]]) / 100
SEEDS = 10


class Traffic(NamedTuple):
    """Clicks come after `delay` seconds on average. With `zeros`, every other decision gets 0 at once."""

    seed: int
    visits: int = 12_000
    delay: float = 0.0
    zeros: bool = False
    options: tuple[tuple[str, Any], ...] = ()


def serve(traffic: Traffic, store: Path) -> tuple[np.ndarray, dict[str, Any]]:
    """Serve one visit a second on a simulated clock. Return each decision's true click rate, and the
    status."""
    rng = np.random.default_rng(traffic.seed)
    now = time.time()
    rates = []
    clicks: list[tuple[float, str]] = []
    with (
        patch("time.time", lambda: now),
        patch("time.monotonic", lambda: now),
        patch.object(GroupCommit, "wait", lambda self: None),
        Decider(store, range(5), seed=traffic.seed, **dict(traffic.options)) as decider,
    ):
        for _ in range(traffic.visits):
            now += 1
            segment = int(rng.integers(3))
            decision = decider.choose({"segment": f"s{segment}"})
            rates.append(CLICK_RATES[segment, decision.action])
            delay = rng.exponential(traffic.delay)
            if rng.random() < rates[-1]:
                heapq.heappush(clicks, (now + delay, decision.id))
            elif traffic.zeros:
                decider.reward(decision.id, 0)
            while clicks and clicks[0][0] <= now:
                decider.reward(heapq.heappop(clicks)[1], 1)
        return np.array(rates), decider.status()


def click_rate(traffic: Traffic) -> float:
    with TemporaryDirectory() as folder:
        return float(serve(traffic, Path(folder, "store.db"))[0].mean())


def clicks_only(data: Path) -> Iterator[Figure]:
    zeros = np.array(in_parallel(click_rate, [Traffic(seed, zeros=True) for seed in range(SEEDS)]))
    for name, delay, options in (
        ("clicks_only", 0, ()),
        ("clicks_only_patience_600", 0, (("patience", 600),)),
        ("clicks_only_a_minute_late", 60, ()),
    ):
        cases = [Traffic(seed, delay=delay, options=options) for seed in range(SEEDS)]
        rates = np.array(in_parallel(click_rate, cases))
        ratio = rates.mean() / zeros.mean()
        error = (rates - zeros).std(ddof=1) / SEEDS**0.5 / zeros.mean()
        details = {"ratio": ratio, "interval": [ratio - 2.26 * error, ratio + 2.26 * error]}
        yield Figure(name, rates.mean(), zeros.mean(), "within 5% of the baseline", ratio >= 0.95, details)
