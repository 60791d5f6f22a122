"""This module generates textbook models, each with the optional parts that real ones have."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.problems.model_builder import ModelBuilder, random_data, rounded, scale

_PLACES = (
    "leeds", "lyon", "porto", "graz", "turin", "ghent", "cork", "malmo", "brno", "split", "riga", "basel",
)  # fmt: skip
_GOODS = ("bolt", "hinge", "panel", "frame", "valve", "pump", "cable", "motor", "gear", "shaft")
_MATERIALS = ("oats", "barley", "maize", "soya", "bran", "whey", "peas", "lime", "rye", "millet")
_QUALITIES = ("protein", "fibre", "fat", "calcium", "salt", "ash", "starch")
_MACHINES = ("lathe", "press", "oven", "paint", "pack")
_INTEGER_SHARE = 0.2


def transport(rng: Generator) -> Model:
    places = _some(rng, _PLACES, 6, 12)
    plants = places[: len(places) // 3 + 1]
    markets = places[len(places) // 3 + 1 :]
    demand = random_data(rng, scale(rng, 1, 4), len(markets))
    supply = random_data(rng, 1, len(plants))
    supply = rounded(supply * demand.sum() / supply.sum() * rng.uniform(1.05, 1.6))
    builder = ModelBuilder()
    lanes = (
        random_data(rng, 0.9 * demand, len(plants), len(markets), spread=0.2)
        if rng.random() < 0.4
        else np.inf
    )
    ship = builder.columns(
        "ship", plants, markets, cost=random_data(rng, 8, len(plants), len(markets)), upper=lanes
    )
    sited = rng.random() < 0.3
    opened = builder.columns(
        "open", plants if sited else (), cost=demand.sum(), upper=1, integer=_is_integer(rng)
    )
    for index, plant in enumerate(plants):
        capacity = [(-supply[index], opened[index])] if sited else []
        builder.row("supply", plant, [(1, ship[index]), *capacity], "<=", 0 if sited else supply[index])
    arriving = rounded(rng.uniform(0.95, 1, ship.shape), 2) if rng.random() < 0.25 else np.ones(ship.shape)
    sense = "=" if rng.random() < 0.4 else ">="
    for index, market in enumerate(markets):
        builder.row("demand", market, [(arriving[:, index], ship[:, index])], sense, demand[index])
    if rng.random() < 0.4:
        emitted = random_data(rng, scale(rng, -1, 1), *ship.shape, spread=0.4)
        allowed = emitted.mean() * demand.sum() * rng.uniform(1.05, 1.5)
        builder.row("emissions", (), [(emitted, ship)], "<=", rounded(allowed, 2))
    return builder.model()


def blending(rng: Generator) -> Model:
    materials = _some(rng, _MATERIALS, 4, 9)
    qualities = _some(rng, _QUALITIES, 2, 6)
    blends = range(1, rng.integers(2, 5))
    content = np.array([random_data(rng, scale(rng, -2, 2), len(materials), spread=0.7) for _ in qualities])
    content *= rng.random(content.shape) < 0.85
    batch = random_data(rng, scale(rng, 0, 4), len(blends))
    shares = rng.dirichlet(np.full(len(materials), 2.0), len(blends))
    builder = ModelBuilder()
    most = rounded(batch * rng.uniform(0.5, 0.9), 2)[:, None] if rng.random() < 0.4 else np.inf
    use = builder.columns("use", blends, materials, cost=random_data(rng, 30, len(materials)), upper=most)
    as_ratios = rng.random() < 0.35
    for index, blend in enumerate(blends):
        builder.row("batch", blend, [(1, use[index])], "=", batch[index])
        for quality, amounts in zip(qualities, content, strict=True):
            for name, sense, margin in (
                ("least", ">=", rng.uniform(0.7, 0.97)),
                ("most", "<=", rng.uniform(1.03, 1.4)),
            ):
                level = amounts @ shares[index] * margin
                if rng.random() < 0.3:
                    continue
                if as_ratios:
                    excess = rounded(amounts - rounded(level, 2), 6)
                    builder.row(name, (blend, quality), [(excess, use[index])], sense, 0)
                else:
                    total = rounded(level * batch[index])
                    builder.row(name, (blend, quality), [(amounts, use[index])], sense, total)
    if len(blends) > 1 or rng.random() < 0.5:
        stock = rounded(batch @ shares * rng.uniform(1.1, 2, len(materials)), 2)
        for index, material in enumerate(materials):
            builder.row("stock", material, [(1, use[:, index])], "<=", stock[index])
    return builder.model()


def production(rng: Generator) -> Model:
    goods = _some(rng, _GOODS, 2, 5)
    machines = _some(rng, _MACHINES, 1, 4)
    months = range(1, rng.integers(3, 7))
    shape = len(goods), len(months)
    orders = random_data(rng, random_data(rng, scale(rng, 1, 3.5), len(goods), 1), *shape)
    hours = random_data(rng, scale(rng, -1.5, 1), len(machines), len(goods), spread=0.6)
    hours *= rng.random(hours.shape) < 0.85
    builder = ModelBuilder(maximise=True)
    make = builder.columns("make", goods, months, cost=-random_data(rng, 5, len(goods), 1))
    store = builder.columns(
        "store", goods, months, cost=-0.5, upper=rounded(orders.mean(), 1) if rng.random() < 0.6 else np.inf
    )
    as_rows = rng.random() < 0.5
    price = random_data(rng, 12, len(goods), 1)
    market = rounded(orders * rng.uniform(1.2, 2.5))
    sell = builder.columns("sell", goods, months, cost=price, lower=0 if as_rows else orders, upper=market)
    opening = rounded(orders[:, 0] * pick(rng, [0, 0.3]), 2)
    kept = pick(rng, [1, 1, 0.98, 0.9])
    for (item, month), ordered in np.ndenumerate(orders):
        index = (goods[item], months[month])
        carried = [(kept, store[item, month - 1])] if month else []
        flows = [(1, make[item, month]), (-1, sell[item, month]), (-1, store[item, month]), *carried]
        builder.row("balance", index, flows, "=", 0 if month else -opening[item])
        if as_rows:
            builder.row("orders", index, [(1, sell[item, month])], ">=", ordered)
    overtime = rng.random() < 0.4
    for machine, needs in zip(machines, hours, strict=True):
        available = random_data(
            rng, (needs @ orders).max() * rng.uniform(1, 1.4) + 1e-3, len(months), spread=pick(rng, [0, 0.1])
        )
        extra = builder.columns(
            "overtime", [machine], months if overtime else (), cost=-20, upper=rounded(available[0] / 8, 1)
        )
        for month in range(len(months)):
            terms = [(needs, make[:, month]), (-1, extra[:, month : month + 1])]
            builder.row("hours", (machine, months[month]), terms, "<=", available[month])
    return builder.model()


def lot_sizing(rng: Generator) -> Model:
    goods = _some(rng, _GOODS, 1, 3)
    weeks = range(1, rng.integers(4, 8))
    demand = random_data(rng, random_data(rng, scale(rng, 1, 3), len(goods), 1), len(goods), len(weeks))
    demand *= rng.random(demand.shape) < 0.9
    builder = ModelBuilder()
    make = builder.columns("make", goods, weeks, cost=random_data(rng, 3, len(goods), 1))
    room = rounded(demand.max() * rng.uniform(0.5, 2), 1) if rng.random() < 0.5 else np.inf
    stock = builder.columns("stock", goods, weeks, cost=random_data(rng, 1, len(goods), 1), upper=room)
    setup = builder.columns("setup", goods, weeks, cost=demand.mean(), upper=1, integer=_is_integer(rng))
    largest = rounded(demand.max(axis=1) * rng.uniform(1.2, 4), 2)
    has_minimum = rng.random() < 0.3
    for (item, week), wanted in np.ndenumerate(demand):
        index = (goods[item], weeks[week])
        carried = [(1, stock[item, week - 1])] if week else []
        builder.row("demand", index, [(1, make[item, week]), (-1, stock[item, week]), *carried], "=", wanted)
        builder.row("link", index, [(1, make[item, week]), (-largest[item], setup[item, week])], "<=", 0)
        if has_minimum:
            smallest = rounded(largest[item] / 10, 1)
            builder.row("min_lot", index, [(1, make[item, week]), (-smallest, setup[item, week])], ">=", 0)
    pace = random_data(rng, scale(rng, -1, 0.5), len(goods))
    changeover = rounded(pace * demand.mean(axis=1) * pick(rng, [0, 0.2]), 2)
    capacity = rounded(((pace @ demand).max() + changeover.sum()) * rng.uniform(1, 1.4))
    for week in range(len(weeks)):
        builder.row(
            "capacity", weeks[week], [(pace, make[:, week]), (changeover, setup[:, week])], "<=", capacity
        )
    if rng.random() < 0.4:
        for item, good in enumerate(goods):
            builder.row("closing", good, [(1, stock[item, -1])], ">=", rounded(demand[item].mean() / 4, 1))
    return builder.model()


def scheduling(rng: Generator) -> Model:
    return (_rota, _assignment, _project)[rng.integers(3)](rng)


def flow(rng: Generator) -> Model:
    nodes = _some(rng, _PLACES, 5, 12)
    goods = _some(rng, _GOODS, 1, 2)
    pairs = {(node, (node + 1) % len(nodes)) for node in range(len(nodes) - 1)}
    pairs |= {
        (int(min(pair)), int(max(pair)))
        for pair in rng.integers(len(nodes), size=(len(nodes), 2))
        if pair[0] != pair[1]
    }
    tails, heads = np.array(sorted(pairs)).T
    arcs = [f"{nodes[tail]},{nodes[head]}" for tail, head in zip(tails, heads, strict=True)]
    # Supplies are those of some flows along paths, so that most nodes only pass goods on.
    carried = np.zeros((len(goods), len(arcs)))
    for path, amount in enumerate(random_data(rng, scale(rng, 0.5, 3), int(rng.integers(2, 6)))):
        here = rng.integers(len(nodes) // 3 + 1)
        end = rng.integers(len(nodes) // 2 + 1, len(nodes))
        while here < end:
            step = rng.choice(np.flatnonzero(tails == here))
            carried[path % len(goods), step] += amount
            here = heads[step]
    total = carried.sum(axis=0)
    capacity = rounded(
        np.maximum(total, total.mean()) * rng.uniform(1.1, 1.8, len(arcs) if rng.random() < 0.7 else 1), 2
    )
    shared = len(goods) > 1 or rng.random() < 0.3
    builder = ModelBuilder()
    send = builder.columns(
        "send", goods, arcs, cost=random_data(rng, 5, len(arcs)), upper=np.inf if shared else capacity
    )
    spare = rng.random() < 0.6
    for item, good in enumerate(goods):
        for node, name in enumerate(nodes):
            net = float(
                rounded(carried[item, tails == node].sum() - carried[item, heads == node].sum(), 8).round(8)
            )
            terms = [(1, send[item, tails == node]), (-1, send[item, heads == node])]
            if spare and net > 0:
                builder.row("source", (good, name), terms, "<=", rounded(1.3 * net, 2))
            elif spare and net < 0:
                builder.row("sink", (good, name), [(-sign, columns) for sign, columns in terms], ">=", -net)
            else:
                builder.row("balance", (good, name), terms, "=", net)
    for arc in range(len(arcs) if shared else 0):
        builder.row("capacity", arcs[arc], [(1, send[:, arc])], "<=", capacity[arc])
    return builder.model()


def _rota(rng: Generator) -> Model:
    """Generate a staffing model, in which each shift covers a run of periods."""
    periods = range(1, rng.integers(7, 15))
    length = int(rng.integers(2, 6))
    needed = np.ceil(random_data(rng, scale(rng, 0.6, 1.8), len(periods), spread=0.3))
    builder = ModelBuilder()
    most = np.ceil(needed.max() * rng.uniform(0.6, 1)) if rng.random() < 0.6 else np.inf
    start = builder.columns(
        "start", periods, cost=random_data(rng, 100, len(periods)), upper=most, integer=_is_integer(rng)
    )
    temps = builder.columns(
        "temps", periods if rng.random() < 0.5 else (), cost=90, upper=np.ceil(needed.mean() / 5)
    )
    desks = np.ceil(needed.max() * rng.uniform(1.1, 1.5)) if rng.random() < 0.4 else None
    for period in range(len(periods)):
        on_duty = start[np.arange(period - length + 1, period + 1)]
        builder.row(
            "cover", periods[period], [(1, on_duty), (1, temps[period : period + 1])], ">=", needed[period]
        )
        if desks:
            builder.row("desks", periods[period], [(1, on_duty)], "<=", desks)
    builder.row("headcount", (), [(1, start)], "<=", np.ceil(needed.sum() / length * rng.uniform(1.2, 1.7)))
    return builder.model()


def _assignment(rng: Generator) -> Model:
    """Generate a model that assigns jobs to machines with limited hours."""
    jobs = range(1, rng.integers(4, 9))
    machines = _some(rng, _MACHINES, 2, 4)
    hours = random_data(rng, random_data(rng, scale(rng, 0, 2), len(jobs), 1), len(jobs), len(machines))
    builder = ModelBuilder()
    run = builder.columns(
        "run", jobs, machines, cost=random_data(rng, 10, *hours.shape), upper=1, integer=_is_integer(rng)
    )
    sense = "=" if rng.random() < 0.7 else ">="
    for index, search in enumerate(jobs):
        builder.row("once", search, [(1, run[index])], sense, 1)
    available = random_data(
        rng, hours.mean() * len(jobs) / len(machines) * rng.uniform(1.1, 1.6), len(machines), spread=0.1
    )
    limited = rng.random() < 0.4
    for index, machine in enumerate(machines):
        builder.row("hours", machine, [(hours[:, index], run[:, index])], "<=", available[index])
        if limited:
            builder.row("tools", machine, [(1, run[:, index])], "<=", len(jobs) // len(machines) + 1)
        if rng.random() < 0.3:
            builder.row("apart", machine, [(1, rng.choice(run[:, index], 2, replace=False))], "<=", 1)
    return builder.model()


def _project(rng: Generator) -> Model:
    """Generate a project schedule with precedences, deadlines, and durations that money can shorten."""
    jobs = range(1, rng.integers(6, 13))
    days = np.ceil(random_data(rng, scale(rng, 0.5, 1.7), len(jobs), spread=0.5))
    before = [rng.permutation(search)[: rng.integers(1, 3)] for search in range(len(jobs))]
    earliest = np.zeros(len(jobs))
    for search, earlier in enumerate(before):
        earliest[search] = max((earliest[other] + days[other] for other in earlier), default=0)
    due = np.ceil((earliest + days) * rng.uniform(1.05, 1.5))
    builder = ModelBuilder()
    as_bounds = rng.random() < 0.4
    crashing = rng.random() < 0.5
    start = builder.columns("start", jobs, cost=1, upper=due - days if as_bounds else np.inf)
    crash = builder.columns(
        "crash", jobs if crashing else (), cost=3, upper=np.floor(days / 4) if crashing else 0
    )
    for search, earlier in enumerate(before):
        for other in earlier:
            terms = [(1, start[search]), (-1, start[other]), (1, crash[other : other + 1])]
            builder.row("after", (jobs[other], jobs[search]), terms, ">=", days[other])
        if not as_bounds and (rng.random() < 0.6 or search == len(jobs) - 1):
            builder.row(
                "due",
                jobs[search],
                [(1, start[search]), (-1, crash[search : search + 1])],
                "<=",
                due[search] - days[search],
            )
    if crashing:
        prices = random_data(rng, 200, len(jobs))
        builder.row("budget", (), [(prices, crash)], "<=", rounded(prices @ days / 12, 2))
    return builder.model()


def _some(rng: Generator, words: Sequence[str], least: int, most: int) -> list[str]:
    return [words[index] for index in rng.permutation(len(words))[: rng.integers(least, most + 1)]]


def _is_integer(rng: Generator) -> bool:
    """Integer solves cost about ten linear ones, so most models with decisions to round are left relaxed."""
    return bool(rng.random() < _INTEGER_SHARE)
