"""What each client has spent, its budget, and the router's Prometheus metrics."""

import time
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from prometheus_client import Counter, Gauge

from proctor.apps.router.config import Client, Provider
from proctor.apps.router.replies import Reply
from proctor.extend import Refusal, Store

_LABELS = ["client", "provider"]
_SPEND = Counter("proctor_router_spend_dollars", "Dollars spent", _LABELS)
_TOKENS = Counter("proctor_router_tokens", "Tokens used", [*_LABELS, "kind"])
_REQUESTS = Counter("proctor_router_requests", "Requests sent to providers", [*_LABELS, "outcome"])
_LEFT = Gauge("proctor_router_budget_left_dollars", "What is left of a budget", ["client"])
_TABLE = """CREATE TABLE IF NOT EXISTS {0}_spend (client TEXT, day TEXT, dollars DOUBLE PRECISION,
    PRIMARY KEY (client, day))"""
_ADD = """INSERT INTO {0}_spend VALUES (?, ?, ?)
    ON CONFLICT (client, day) DO UPDATE SET dollars = {0}_spend.dollars + excluded.dollars"""
_PERIOD_STARTS = {"day": "%Y-%m-%d", "month": "%Y-%m-01", "ever": "0"}
_LONGEST_RESERVATION = 900.0


class Ledger:
    """A request reserves its likely cost until it ends, so that many at once cannot run far past a budget."""

    def __init__(self, store: Store, clients: Sequence[Client]) -> None:
        self._store = store
        self._clients = {each.name: each for each in clients if each.budget is not None}
        self._spent: dict[str, float] = {}
        self._unwritten = defaultdict[tuple[str, str], float](float)
        self._reserved = defaultdict[str, dict[object, tuple[float, float]]](dict)
        store.run(_TABLE)
        self.reread()

    def check(self, name: str) -> None:
        """Refuse a client whose budget is used up."""
        if client := self._clients.get(name):
            reserved = sum(dollars for dollars, _ in self._reserved[name].values())
            if self._spent[name] + reserved >= (client.budget or 0):
                period = "" if client.per == "ever" else f" for this {client.per}"
                is_spent = self._spent[name] >= (client.budget or 0)
                cause = "is used up" if is_spent else "is held by requests in progress"
                raise Refusal(
                    429,
                    f"the budget of ${client.budget:g} that '{name}' has{period} {cause}",
                    {"x-should-retry": "false"} if is_spent else {},
                    type="insufficient_quota",
                    code="insufficient_quota",
                )

    def reserve(self, name: str, call: object, dollars: float) -> None:
        if name in self._clients:
            self._reserved[name][call] = dollars, time.monotonic()

    def record(self, name: str, call: object, provider: Provider, reply: Reply | None, outcome: str) -> None:
        """End a call's reservation, and charge its reply if there was any."""
        self._reserved[name].pop(call, None)
        _REQUESTS.labels(name, provider.name, outcome).inc()
        if reply is None:
            return
        dollars = provider.dollars(reply.input_tokens, reply.output_tokens, reply.cached_tokens)
        _SPEND.labels(name, provider.name).inc(dollars)
        _TOKENS.labels(name, provider.name, "input").inc(reply.input_tokens)
        _TOKENS.labels(name, provider.name, "output").inc(reply.output_tokens)
        if dollars:
            self._spent[name] = self._spent.get(name, 0.0) + dollars
            self._unwritten[name, _today("day")] += dollars
            self._write()

    def reread(self) -> None:
        """Read the totals from the store, which other routers may have added to."""
        self._write()
        total = "SELECT COALESCE(SUM(dollars), 0) FROM {0}_spend WHERE client = ? AND day >= ?"
        oldest = time.monotonic() - _LONGEST_RESERVATION
        for name, client in self._clients.items():
            self._spent[name] = self._store.run(total, name, _today(client.per))[0][0]
            self._reserved[name] = {
                call: own for call, own in self._reserved[name].items() if own[1] > oldest
            }
            _LEFT.labels(name).set((client.budget or 0) - self._spent[name])

    def _write(self) -> None:
        for key, dollars in list(self._unwritten.items()):
            self._store.run(_ADD, *key, dollars)
            del self._unwritten[key]


def _today(period: str) -> str:
    """Return the first day of the present period, in UTC."""
    return datetime.now(UTC).strftime(_PERIOD_STARTS[period])
