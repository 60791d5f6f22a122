"""The bandit's choices of route, their costs and their rewards are tracked here, in a single thread."""

import time
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from proctor import Decider, Decision, InputError
from proctor.apps.router.config import Config, Provider
from proctor.extend import UNLOGGED, Store, database_address

NAME = "router"
_DAY = 86_400
_UNKNOWN_QUALITY = 0.5
_PROOF = 5.0
"""A provider is proven once its recent ratings add up to this."""
_UNPROVEN_SHARE = 0.1
_FIRST_ALLOWANCE = 2.0
_LARGEST_ALLOWANCE = 5.0
_REREAD_SECONDS = 30.0
_RATINGS = """SELECT route, COUNT(*), SUM(quality) FROM (
    SELECT route, quality FROM {0}_answers WHERE waiting = 0 ORDER BY time DESC LIMIT 5000
) AS recent GROUP BY route"""
_TABLE = """CREATE TABLE IF NOT EXISTS {0}_answers (id TEXT PRIMARY KEY, time DOUBLE PRECISION, route TEXT,
    price DOUBLE PRECISION, quality DOUBLE PRECISION, waiting INTEGER)"""


@dataclass(frozen=True)
class Route:
    provider: Provider
    passages: int


class RewardTracker:
    """An answer's price in time and money waits in the store until its quality is known.

    Without ratings the cheapest provider would look best. So, at any stage of the rollout, providers that
    ratings have not proven share an allowance: a tenth of the requests, and one more for each rating.
    """

    def __init__(self, config: Config) -> None:
        counts = sorted({0, *config.passages}) if config.documents else [0]
        self.config = config
        self.routes = {
            provider.name + f"+{count}" * bool(count): Route(provider, count)
            for provider in config.providers
            for count in counts
        }
        if not database_address(config.store):
            # The hashes of a prompt's words can be guessed, so a new store is for its owner alone.
            with suppress(OSError):
                Path(config.store).expanduser().touch(0o600, exist_ok=False)
        self.decider = Decider(
            config.store,
            self.routes,
            name=NAME,
            learner=config.learner,
            default=config.default,
            rollout=config.rollout,
            seed=config.seed,
            missing_reward="ignore",
            retention=config.retention_days * _DAY,
        )
        self.store = Store(config.store, NAME, create=True)
        self.store.run(_TABLE)
        self.store.run("CREATE INDEX IF NOT EXISTS {0}_waiting ON {0}_answers (waiting, time)")
        self._by_trust = sorted(
            config.providers,
            key=lambda each: (each.name != config.default, -each.input_price - each.output_price),
        )
        self._allowance = _FIRST_ALLOWANCE
        self._highest_price = 0.0
        self._needs_ratings = config.reward.quality > 0
        self._read_ratings()

    def choose(self, context: Mapping[str, Any], key: str | None, providers: Collection[str]) -> Decision:
        """Choose a route among these providers. The default, or else the dearest, needs no proof."""
        first = next(each.name for each in self._by_trust if each.name in providers)
        trusted = {first, *filter(self._is_proven, providers)}
        offered = providers if self._allowance >= 1 else trusted
        allowed = [name for name, route in self.routes.items() if route.provider.name in offered]
        decision = self.decider.choose(context, key=key, allowed=allowed)
        if len(providers) > 1:
            self._allow(_UNPROVEN_SHARE - (self.routes[decision.action].provider.name not in trusted))
        return decision

    def failed(self, decision: Decision, seconds: float, error: bool) -> None:
        """Reward a failure as worse than the dearest recent answer would be with a rating of 0."""
        price = self.config.reward.latency * seconds + self._highest_price
        self.decider.reward(decision.id, -price, error=error, estimated=self._needs_ratings)

    def answered(self, decision: Decision, seconds: float, dollars: float) -> None:
        price = self.config.reward.latency * seconds + self.config.reward.cost * dollars
        self._highest_price = max(price, 0.99 * self._highest_price)
        if decision.id != UNLOGGED:
            row = decision.id, time.time(), decision.action, price
            self.store.run("INSERT INTO {0}_answers VALUES (?, ?, ?, ?, NULL, 1)", *row)

    def rated(self, id: str, quality: float) -> bool:
        """Record an answer's rating, however late. Return False if it has had one already."""
        if id == UNLOGGED:
            return False
        if not (found := self.store.run("SELECT route, price, quality FROM {0}_answers WHERE id = ?", id)):
            raise InputError("no finished answer has this id")
        route, price, earlier = found[0]
        if earlier is not None:
            return False
        self.decider.reward(id, self.config.reward.quality * quality - price)
        self.store.run("UPDATE {0}_answers SET quality = ?, waiting = 0 WHERE id = ?", quality, id)
        self._counts[route] += 1
        self._sums[route] = self._sums.get(route, 0.0) + quality
        self._allow(1)
        return True

    def settle(self) -> None:
        """Estimate the rewards of the answers that have waited long enough, and forget the old ones."""
        if time.monotonic() > self._read_at + _REREAD_SECONDS:
            self._read_ratings()
        waiting = "SELECT id, route, price FROM {0}_answers WHERE waiting = 1 AND time < ? ORDER BY time"
        due = time.time() - self.config.feedback_wait
        for id, route, price in self.store.run(f"{waiting} LIMIT 200", due):
            quality = (self._sums.get(route, 0.0) + _UNKNOWN_QUALITY) / (self._counts[route] + 1)
            reward = self.config.reward.quality * quality - price
            self.decider.reward(id, reward, estimated=self._needs_ratings)
            self.store.run("UPDATE {0}_answers SET waiting = 2 WHERE id = ? AND waiting = 1", id)
        oldest = time.time() - self.config.retention_days * _DAY
        self.store.run("DELETE FROM {0}_answers WHERE waiting IN (0, 2) AND time < ?", oldest)

    def close(self) -> None:
        self.decider.close()
        self.store.close()

    def _is_proven(self, provider: str) -> bool:
        own = (total for route, total in self._sums.items() if route.partition("+")[0] == provider)
        return not self._needs_ratings or sum(own) >= _PROOF

    def _allow(self, requests: float) -> None:
        self._allowance = min(_LARGEST_ALLOWANCE, self._allowance + requests)

    def _read_ratings(self) -> None:
        """Read the ratings from the store, which other routers may have added to."""
        rows = self.store.run(_RATINGS)
        self._counts = Counter({route: count for route, count, _ in rows})
        self._sums: dict[str, float] = {route: total for route, _, total in rows}
        self._read_at = time.monotonic()
