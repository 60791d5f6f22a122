"""These sample modules parse batches of orders and price them.

The parsers and the SQLite catalogue are real. A sleep stands in for the latency of a remote service.
"""

import ast
import json
import math
import random
import sqlite3
import threading
import time
from collections.abc import Callable, Collection, Sequence
from itertools import chain
from typing import Any

import yaml

from proctor.apps.orchestration.modules import Request
from proctor.apps.orchestration.orchestrator import Orchestrator

Orders = list[dict[str, Any]]
SECONDS_AN_ORDER = 0.002
_ITEMS = 500
_POPULAR = 50
_PARTS = 4
_SERVICE_LIMIT = 12
_CACHE = {item: 100 + 7 * item for item in range(_POPULAR)}
_CATALOGUE = sqlite3.connect(":memory:", check_same_thread=False)
_ONE_AT_A_TIME = threading.Lock()
_CATALOGUE.execute("create table prices (item integer primary key, cents integer)")
_CATALOGUE.executemany("insert into prices values (?, ?)", [(item, 100 + 7 * item) for item in range(_ITEMS)])
_JITTER = random.Random()


def read_json(lines: list[str]) -> Orders:
    return [json.loads(line) for line in lines]


def read_yaml(lines: list[str]) -> Orders:
    """Parse orders in any of the three dialects, slowly."""
    return [yaml.safe_load(line) for line in lines]


def read_python(lines: list[str]) -> Orders:
    return [ast.literal_eval(line) for line in lines]


def price_from_cache(orders: Orders) -> Orders:
    """Price orders from a cache that holds only the popular items."""
    return [order | {"cents": _CACHE[order["item"]]} for order in orders]


def price_one_by_one(orders: Orders) -> Orders:
    time.sleep(SECONDS_AN_ORDER * len(orders))
    return _priced(orders)


def price_in_bulk(orders: Orders) -> Orders:
    """Price orders in one round trip, which is sometimes very slow."""
    time.sleep(0.0005 * len(orders) + (0.1 if _JITTER.random() < 0.25 else 0.012))
    return _priced(orders)


def order_service(value: list[Any], needs: Sequence[str]) -> Orders:
    """Parse a short batch of JSON, price it, or do both."""
    time.sleep(0.005)
    if len(value) > _SERVICE_LIMIT:
        raise ValueError(f"the service takes {_SERVICE_LIMIT} orders at most")
    orders = read_json(value) if "parse" in needs else value
    return _priced(orders) if "price" in needs else orders


def _priced(orders: Orders) -> Orders:
    query = "select cents from prices where item = ?"
    with _ONE_AT_A_TIME:
        prices = [_CATALOGUE.execute(query, [order["item"]]).fetchone()[0] for order in orders]
    return [order | {"cents": cents} for order, cents in zip(orders, prices, strict=True)]


def _is_complete(request: Request, orders: Orders) -> bool:
    keys = {"item", "count", "gift", *(["cents"] if "price" in request.needs else [])}
    return len(orders) == len(request.payload) and all(order.keys() == keys for order in orders)


def _features(request: Request) -> list[float]:
    """Describe a request by its length and by the look of its first line."""
    first = str(request.payload[0])
    item = int("".join(filter(str.isdigit, first.partition(",")[0])))
    return [math.log(len(request.payload)), '"' in first, "'" in first, item < _POPULAR]


def _quarters(payload: list[Any]) -> list[list[Any]]:
    step = math.ceil(len(payload) / _PARTS)
    return [payload[start : start + step] for start in range(0, len(payload), step)]


def _breakable(module: Callable[..., Orders], broken: Collection[str]) -> Callable[..., Orders]:
    def call(*arguments: Any) -> Orders:
        if module.__name__ in broken:
            raise ConnectionError("refused")
        return module(*arguments)

    return call


def build(broken: Collection[str] = ()) -> Orchestrator:
    """Return an orchestrator of the sample modules. A module fails while its name is in `broken`."""
    made = Orchestrator(
        check=_is_complete,
        features=_features,
        split=_quarters,
        merge=lambda parts: list(chain.from_iterable(parts)),
        patience=0.05,
    )
    for module, capabilities, cost in (
        (read_json, ["parse"], 0.005),
        (read_yaml, ["parse"], 0.005),
        (read_python, ["parse"], 0.005),
        (price_from_cache, ["price"], 0.005),
        (price_one_by_one, ["price"], 0.01),
        (price_in_bulk, ["price"], 0.03),
        (order_service, ["parse", "price"], 0.08),
    ):
        made.register(_breakable(module, broken), capabilities, name=module.__name__, cost=cost)
    return made


def _as_yaml(order: Any) -> str:
    return json.dumps(order).replace('"', "")


def draw_requests(count: int, seed: int, urgent: float = 0.0) -> list[Request]:
    """Draw batches of 1 to 60 orders, written in JSON, Python or YAML. One in ten mixes dialects.

    A share of them is `urgent`, with a deadline of 30 to 90 ms.
    """
    rng = random.Random(seed)
    requests = []
    dialects: list[Callable[[Any], str]] = [json.dumps, json.dumps, repr, _as_yaml]
    for _ in range(count):
        items = _POPULAR if rng.random() < 0.3 else _ITEMS
        orders = [
            {"item": rng.randrange(items), "count": rng.randint(1, 99), "gift": rng.random() < 0.2}
            for _ in range(round(60 ** rng.random()))
        ]
        usual = rng.choice(dialects)
        mixed = rng.random() < 0.1
        lines = [(rng.choice(dialects) if mixed else usual)(order) for order in orders]
        needs = rng.choices([("parse", "price"), ("price",), ("parse",)], [7, 2, 1])[0]
        deadline = 0.03 * 3 ** rng.random() if urgent and rng.random() < urgent else None
        requests.append(Request(lines if "parse" in needs else orders, needs, deadline))
    return requests


orchestrator = build()
requests = draw_requests(1000, seed=0)
with_deadlines = draw_requests(1000, seed=0, urgent=0.5)
