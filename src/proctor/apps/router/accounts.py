"""Routes chosen, what their answers cost, and the rewards that follow. It is all for one thread."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from proctor.apps.router.config import Config, Provider
from proctor.core.errors import InputError
from proctor.live.decider import UNLOGGED, Decider
from proctor.live.records import Decision
from proctor.live.store import Store

NAME = "router"
_DAY, _UNKNOWN_QUALITY = 86_400, 0.5
_TABLE = """CREATE TABLE IF NOT EXISTS {0}_answers (id TEXT PRIMARY KEY, time DOUBLE PRECISION, route TEXT,
    price DOUBLE PRECISION, quality DOUBLE PRECISION, waiting INTEGER)"""


@dataclass(frozen=True)
class Route:
    provider: Provider
    passages: int


class Accounts:
    """An answer's price in time and money waits in the store until its quality is known."""

    def __init__(self, config: Config) -> None:
        counts = sorted({0, *config.passages}) if config.documents else [0]
        self.config = config
        self.routes = {
            provider.name + f"+{count}" * bool(count): Route(provider, count)
            for provider in config.providers
            for count in counts
        }
        self.decider = Decider(
            config.store,
            self.routes,
            name=NAME,
            learner=config.learner,
            default=config.default,
            rollout=config.rollout,
            seed=config.seed,
            retention=config.retention_days * _DAY,
        )
        self.store = Store(config.store, NAME, create=True)
        self.store.run(_TABLE)
        self.store.run("CREATE INDEX IF NOT EXISTS {0}_waiting ON {0}_answers (waiting, time)")

    def choose(self, context: Mapping[str, Any], key: str | None, providers: Collection[str]) -> Decision:
        allowed = [name for name, route in self.routes.items() if route.provider.name in providers]
        return self.decider.choose(context, key=key, allowed=allowed)

    def failed(self, decision: Decision, seconds: float, error: bool) -> None:
        self.decider.reward(decision.id, -self.config.reward.latency * seconds, error=error)

    def answered(self, decision: Decision, seconds: float, dollars: float) -> None:
        price = self.config.reward.latency * seconds + self.config.reward.cost * dollars
        if decision.id != UNLOGGED:
            row = decision.id, time.time(), decision.action, price
            self.store.run("INSERT INTO {0}_answers VALUES (?, ?, ?, ?, NULL, 1)", *row)

    def rated(self, id: str, quality: float) -> bool:
        """False if the answer has had its reward already."""
        if id == UNLOGGED:
            return False
        if not (found := self.store.run("SELECT price FROM {0}_answers WHERE id = ?", id)):
            raise InputError("no finished answer has this id")
        if first := self.decider.reward(id, self.config.reward.quality * quality - found[0][0]):
            self.store.run("UPDATE {0}_answers SET quality = ?, waiting = 0 WHERE id = ?", quality, id)
        return first

    def settle(self) -> None:
        """Reward the answers that have waited long enough, and forget the old ones."""
        waiting = "SELECT id, route, price FROM {0}_answers WHERE waiting = 1 AND time < ? LIMIT 200"
        if due := self.store.run(waiting, time.time() - self.config.feedback_wait):
            recent = "SELECT route, quality FROM {0}_answers WHERE waiting = 0 ORDER BY time DESC LIMIT 5000"
            usual = dict(
                self.store.run(f"SELECT route, AVG(quality) FROM ({recent}) AS recent GROUP BY route")
            )
            for id, route, price in due:
                quality = _UNKNOWN_QUALITY if usual.get(route) is None else usual[route]
                self.decider.reward(id, self.config.reward.quality * quality - price)
                self.store.run("UPDATE {0}_answers SET waiting = 2 WHERE id = ?", id)
        oldest = time.time() - self.config.retention_days * _DAY
        self.store.run("DELETE FROM {0}_answers WHERE waiting IN (0, 2) AND time < ?", oldest)

    def close(self) -> None:
        self.decider.close()
        self.store.close()
