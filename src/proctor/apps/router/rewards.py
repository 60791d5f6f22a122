"""The bandit's choices of route, their costs and their rewards are tracked here, in a single thread."""

import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor import Decider, Decision, InputError
from proctor.apps.router.config import Config, Provider
from proctor.apps.router.replies import Reply
from proctor.extend import UNLOGGED, Store, database_address

NAME = "router"
_DAY = 86_400
_PROOF = 5.0
"""A provider is proven once its recent ratings add up to this."""
_UNPROVEN_SHARE = 0.1
_FIRST_ALLOWANCE = 2.0
_LARGEST_ALLOWANCE = 5.0
_REREAD_SECONDS = 30.0
_RATINGS = """SELECT route, COUNT(quality), SUM(quality), SUM(quality * quality) FROM (
    SELECT route, quality FROM {0}_answers WHERE waiting = 0 ORDER BY time DESC LIMIT 5000
) AS recent GROUP BY route"""
_TABLES = """CREATE TABLE IF NOT EXISTS {0}_answers (id TEXT PRIMARY KEY, time DOUBLE PRECISION, route TEXT,
    price DOUBLE PRECISION, quality DOUBLE PRECISION, waiting INTEGER);
CREATE INDEX IF NOT EXISTS {0}_waiting ON {0}_answers (waiting, time);
CREATE TABLE IF NOT EXISTS {0}_completions (id TEXT PRIMARY KEY, time DOUBLE PRECISION, completion TEXT,
    client TEXT);
CREATE INDEX IF NOT EXISTS {0}_completion_ids ON {0}_completions (completion);
CREATE INDEX IF NOT EXISTS {0}_completion_times ON {0}_completions (time)"""
_ANSWER = """SELECT a.id, route, price, quality, client FROM {0}_answers a
    LEFT JOIN {0}_completions c ON c.id = a.id WHERE """
_SAVINGS_KEPT = 2000
_FEWEST_SAVINGS = 30
_MARGIN_STEP = 0.005
_FEWEST_COMPARED = 40
_STANDARD_ERRORS = 2.4
_MARGIN_IN_DOUBT = 0.3
"""This share of the margin is enough for a canary to be widened, and seldom for a promotion."""


@dataclass(frozen=True)
class Route:
    provider: Provider
    passages: int


class RewardTracker:
    """An answer's price in time and money waits in the store until its quality is known.

    Without ratings the cheapest provider would look best. So, at any stage of the rollout, providers that
    ratings have not proven share an allowance: a tenth of the requests, and one more for each good rating.

    An answer that is never rated teaches nothing. Ratings are too few to prove that a cheaper provider is
    better, so it is preferred until they show that it is worse, and is promoted once they show it no worse.
    """

    def __init__(self, config: Config) -> None:
        counts = sorted({0, *config.passages}) if config.documents else [0]
        writers = [each for each in config.providers if each.writes] or config.providers
        self.config = config
        self._control = ""
        self.routes = {
            provider.name + f"+{count}" * bool(count): Route(provider, count)
            for provider in writers
            for count in counts
        }
        self._control_suffix = f"+{counts[1]}" if len(counts) > 1 else ""
        if not database_address(config.store):
            # The hashes of a prompt's words can be guessed, so a new store is for its owner alone.
            with suppress(OSError):
                Path(config.store).expanduser().touch(0o600, exist_ok=False)
        self.decider = self._open(has_control=config.default is not None)
        if config.default is None and self.decider.status()["share"] < 1:
            # The store's rollout began with a default, whose role the dearest provider now takes.
            self.decider.close()
            self.decider = self._open(has_control=True)
        self.store = Store(config.store, NAME, create=True)
        for statement in _TABLES.split(";"):
            self.store.run(statement)
        self._by_trust = sorted(
            writers,
            key=lambda each: (each.name != config.default, -each.input_price - each.output_price),
        )
        self._allowance = _FIRST_ALLOWANCE
        self._highest_price = 0.0
        self._needs_ratings = config.reward.quality > 0
        self._savings = deque[float](maxlen=_SAVINGS_KEPT)
        """For the learner's last answers, the share of the default's price that each one saved."""
        self._margin: float | None = None
        self._read_ratings()

    def choose(self, context: Mapping[str, Any], key: str | None, providers: Collection[str]) -> Decision:
        """Choose a route among these providers. The default, or else the dearest, needs no proof."""
        first = next(each.name for each in self._by_trust if each.name in providers)
        trusted = {first, *filter(self._is_proven, providers)}
        offered = providers if self._allowance >= 1 else trusted
        allowed = [name for name, route in self.routes.items() if route.provider.name in offered]
        self._control = first + self._control_suffix
        decision = self.decider.choose(context, key=key, allowed=allowed, prefer=self._preferences(allowed))
        if len(providers) > 1:
            self._allow(_UNPROVEN_SHARE - (self.routes[decision.action].provider.name not in trusted))
        return decision

    def failed(self, decision: Decision, seconds: float, error: bool) -> None:
        """Reward a failure as worse than the dearest recent answer would be with a rating of 0."""
        price = self.config.reward.latency * seconds + self._highest_price
        self.decider.reward(decision.id, -price, error=error, estimated=self._needs_ratings)

    def answered(self, decision: Decision, seconds: float, reply: Reply, client: str = "") -> None:
        tokens = reply.input_tokens, reply.output_tokens, reply.cached_tokens
        dollars = self.routes[decision.action].provider.dollars(*tokens)
        price = self.config.reward.latency * seconds + self.config.reward.cost * dollars
        self._highest_price = max(price, 0.99 * self._highest_price)
        if decision.id == UNLOGGED:
            return
        if decision.arm == "learner" and (usual := self._by_trust[0].dollars(*tokens)):
            self._savings.append(1 - dollars / usual)
        now = time.time()
        with self.store.writing():
            self.store.run(
                "INSERT INTO {0}_answers VALUES (?, ?, ?, ?, NULL, 1)",
                decision.id,
                now,
                decision.action,
                price,
            )
            self.store.run(
                "INSERT INTO {0}_completions VALUES (?, ?, ?, ?)", decision.id, now, reply.id, client
            )
        if not self._needs_ratings:
            self.decider.reward(decision.id, -price)

    def rated(self, id: str, quality: float, client: str = "") -> bool:
        """Record the rating of a decision or a completion, however late. Return False if it has had one."""
        if id == UNLOGGED:
            return False
        if len(found := self._answers(id, client)) != 1:
            raise InputError(
                "several answers have this id; send the header X-Proctor-Decision instead"
                if found
                else "no finished answer has this id"
            )
        id, route, price, earlier = found[0]
        if earlier is not None:
            return False
        self._update_margin()
        self.decider.reward(id, self.config.reward.quality * quality - price)
        self.store.run("UPDATE {0}_answers SET quality = ?, waiting = 0 WHERE id = ?", quality, id)
        self._ratings[route.partition("+")[0]] += (1, quality, quality**2)
        self._allow(quality)
        return True

    def provider_of(self, response: str, client: str) -> str | None:
        """Return the provider that made a response, and so is the only one that can continue it."""
        with suppress(OSError):
            for _, route, _, _ in self._answers(response, client):
                return str(route.partition("+")[0])
        return None

    def settle(self) -> None:
        """Now and then, read the ratings again and forget the old answers."""
        if time.monotonic() > self._read_at + _REREAD_SECONDS:
            self._read_ratings()
            oldest = time.time() - self.config.retention_days * _DAY
            self.store.run("DELETE FROM {0}_answers WHERE waiting IN (0, 1, 2) AND time < ?", oldest)
            self.store.run("DELETE FROM {0}_completions WHERE time < ?", oldest)

    def close(self) -> None:
        self.decider.close()
        self.store.close()

    def _open(self, *, has_control: bool) -> Decider:
        config = self.config
        return Decider(
            config.store,
            self.routes,
            name=NAME,
            learner=config.learner,
            default=(lambda context: self._control) if has_control else None,
            rollout=config.rollout,
            seed=config.seed,
            missing_reward="ignore",
            patience=config.feedback_wait,
            retention=config.retention_days * _DAY,
        )

    def _answers(self, id: str, client: str) -> list[Any]:
        """Return the answers with this id that are the client's. The router's own key has them all."""
        rows = self.store.run(_ANSWER + "a.id = ?", id.removeprefix("chatcmpl-"))
        rows = rows or self.store.run(_ANSWER + "completion = ? LIMIT 100", id)
        return [row[:-1] for row in rows if not client or row[-1] in (client, None)]

    def _preferences(self, routes: list[str]) -> dict[str, float]:
        """Prefer each route by the share of the dearest one's price that it saves."""
        prices = {name: self.routes[name].provider.dollars(3, 1) for name in routes}
        reward = self.config.reward
        if not (
            self._needs_ratings and reward.tolerance and reward.cost and (dearest := max(prices.values()))
        ):
            return {}
        return {name: 1 - price / dearest for name, price in prices.items()}

    def _update_margin(self) -> None:
        """Allow the learner as much of the tolerance as it saves of the default's price."""
        reward = self.config.reward
        if self.config.default and (len(self._savings) >= _FEWEST_SAVINGS or not reward.tolerance):
            saved = max(0.0, sum(self._savings) / max(1, len(self._savings))) if reward.cost else 0.0
            margin = reward.quality * reward.tolerance * saved
            margin *= 1 if self._are_within_tolerance() else _MARGIN_IN_DOUBT
            if self._margin is None or abs(margin - self._margin) > _MARGIN_STEP * reward.quality:
                self.decider.set_rules(margin=margin)
                self._margin = margin

    def _are_within_tolerance(self) -> bool:
        """Tell whether the other providers' own ratings are clearly within the tolerance of the default's.

        A learner that sends a worse provider only some of its requests is itself only a little worse, so the
        rollout's test is slow to see that.
        """
        default = self._by_trust[0].name
        others = sum((own for name, own in self._ratings.items() if name != default), np.zeros(3))
        counts, sums, squares = np.array([others, self._ratings[default]]).T
        if counts.min() < _FEWEST_COMPARED:
            return False
        means = sums / counts
        error = np.sqrt(np.maximum(0, squares / counts - means**2) @ (1 / counts))
        return bool(means[0] - means[1] - _STANDARD_ERRORS * error > -self.config.reward.tolerance)

    def _is_proven(self, provider: str) -> bool:
        return not self._needs_ratings or bool(self._ratings[provider][1] >= _PROOF)

    def _allow(self, requests: float) -> None:
        self._allowance = min(_LARGEST_ALLOWANCE, self._allowance + requests)

    def _read_ratings(self) -> None:
        """Read the ratings from the store, which other routers may have added to."""
        self._ratings = defaultdict[str, NDArray[np.float64]](lambda: np.zeros(3))
        """For each provider, the number of its recent ratings, their sum and the sum of their squares."""
        for route, *sums in self.store.run(_RATINGS):
            self._ratings[route.partition("+")[0]] += [each or 0 for each in sums]
        self._read_at = time.monotonic()
