"""The router with a tenth of its answers rated, and a provider at a tenth of the default's price."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.figures import Figure, interval
from proctor.apps.router.config import Config
from proctor.apps.router.replies import Reply
from proctor.apps.router.requests import Prompt
from proctor.apps.router.rewards import RewardTracker
from proctor.core.splits import generator
from proctor.exam.bootstrap import mean_of
from proctor.live.log.group_commit import GroupCommit

REQUESTS = 3000
SIMULATIONS = 20
_QUALITY = 0.8
_LAST = 300


class Ending(NamedTuple):
    """`share` is the cheap provider's, of the last requests."""

    share: float
    was_promoted: bool


def simulated(cheap_quality: float, seed: int, **options: Any) -> Ending:
    """A rating is 0 or 1. The default's are 1 four times in five, and an answer of its costs $0.0035."""
    rng = generator("ratings", cheap_quality, seed)
    providers = [
        {
            "name": name,
            "url": "http://127.0.0.1",
            "model": name,
            "input_price": 2.5 * price,
            "output_price": 10 * price,
        }
        for name, price in (("dear", 1), ("cheap", 0.1))
    ]
    routes = []
    was_promoted = False
    with TemporaryDirectory() as folder, patch.object(GroupCommit, "wait", lambda self: None):
        settings = {"store": f"{folder}/store", "providers": providers, "default": "dear", "seed": seed}
        tracker = RewardTracker(Config.model_validate(settings | options))
        for _ in range(REQUESTS):
            words = rng.zipf(1.3, rng.integers(5, 40)) % 5000
            text = " ".join(f"w{'abcdefghij'[each % 10]}{each // 10 or ''}" for each in words)
            prompt = Prompt("chat", {"messages": [{"role": "user", "content": text}]})
            decision = tracker.choose(prompt.features(), None, ["dear", "cheap"])
            tracker.answered(decision, 1.0, Reply("", 1000, 100))
            routes.append(decision.action)
            if rng.random() < 0.1:
                quality = cheap_quality if decision.action == "cheap" else _QUALITY
                tracker.rated(decision.id, float(rng.random() < quality))
                was_promoted |= tracker.decider.status()["stage"] == "full"
        tracker.close()
    return Ending(Counter(routes[-_LAST:])["cheap"] / _LAST, was_promoted)


def sparse_ratings(data: Path) -> Iterator[Figure]:
    def endings(quality: float) -> tuple[np.ndarray, np.ndarray]:
        shares, promoted = np.array([simulated(quality, seed) for seed in range(SIMULATIONS)]).T
        return shares, promoted

    shares, promoted = endings(_QUALITY)
    details: dict[str, Any] = {
        "interval": interval(mean_of(shares[None])),
        "over_80_percent": int((shares >= 0.8).sum()),
        "promoted": int(promoted.sum()),
    }
    yield Figure("equal_provider_share", shares.mean(), None, "≥ 0.8", bool(shares.mean() >= 0.8), details)
    worse = {f"{gap}": endings(_QUALITY - gap) for gap in (0.1, 0.2, 0.3)}
    details = {gap: {"promoted": int(own[1].sum()), "share": own[0].mean()} for gap, own in worse.items()}
    count = sum(each["promoted"] for each in details.values())
    yield Figure("worse_provider_promoted", count, None, "0", not count, details)
