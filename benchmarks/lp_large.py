"""LP repair at 100,000 rows, on models with one mistyped number."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from benchmarks.figures import Figure

ROWS = 100_000


def large(data: Path) -> Iterator[Figure]:
    """The whole command, with its imports."""
    runs = {}
    for name, write in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            text, fault = write(ROWS)
            Path(folder, "model.lp").write_text(text)
            command = [Path(sys.executable).with_name("proctor"), "lp", "repair", "model.lp", "--json"]
            start = time.perf_counter()
            with subprocess.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.PIPE) as process:
                assert process.stdout is not None
                record, usage = json.load(process.stdout), os.wait4(process.pid, 0)[2]
            runs[name] = {
                "seconds": time.perf_counter() - start,
                "mb": usage.ru_maxrss / 1024,
                "right": [edit["name"] for edit in record["edits"]] == [fault],
            }
    slowest, largest = (max(run[key] for run in runs.values()) for key in ("seconds", "mb"))
    yield Figure("large_seconds", slowest, None, "under 30 s and 1 GB", slowest < 30 and largest < 1024, runs)


def lot_sizing(rows: int) -> tuple[str, str]:
    """Products share a plant over a year of weeks. One demand is a thousand times too large."""
    rng, weeks, products = np.random.default_rng(0), range(52), range(rows // 52 - 1)
    demand = rng.integers(20, 60, (len(products), 52))
    demand[len(products) // 2, 30] *= 1000
    costs = (f"+ {2 + (p + t) % 3} make({p},{t}) + 0.1 stock({p},{t})" for p in products for t in weeks)
    balances = (
        f"balance({p},{t}): make({p},{t}){f' + stock({p},{t - 1})' if t else ''} - stock({p},{t})"
        f" = {demand[p, t]}"
        for p in products
        for t in weeks
    )
    plant = (
        f"plant({t}): {' + '.join(f'make({p},{t})' for p in products)} <= {50 * len(products) + 500}"
        for t in weeks
    )
    bounds = (f"make({p},{t}) <= 90" for p in products for t in weeks)
    text = "\n".join(["min", *costs, "st", *balances, *plant, "bounds", *bounds, "end"])
    return text, f"balance({len(products) // 2},30)"


def dispatch(rows: int) -> tuple[str, str]:
    """Four generators and a battery meet an hourly load. One load is ten times too large."""
    rng, hours, units = np.random.default_rng(0), range(rows // 10), range(4)
    load = (300 + 80 * np.sin(np.arange(len(hours)) * np.pi / 12) + rng.normal(0, 10, len(hours))).round()
    load[len(hours) // 2] *= 10
    lines = ["min", *(f"+ {10 + 7 * g} out({g},{t})" for g in units for t in hours), "st"]
    for t in hours:
        before = (t - 1) % len(hours)
        supply = " + ".join(f"out({g},{t})" for g in units)
        lines.append(f"load({t}): {supply} + draw({t}) - fill({t}) = {load[t]:g}")
        lines.append(f"battery({t}): level({t}) - level({before}) - 0.9 fill({t}) + draw({t}) = 0")
        lines += [f"up({g},{t}): out({g},{t}) - out({g},{before}) <= {20 + 10 * g}" for g in units]
        lines += [f"down({g},{t}): out({g},{before}) - out({g},{t}) <= {20 + 10 * g}" for g in units]
    lines += ["bounds", *(f"out({g},{t}) <= {160 - 20 * g}" for g in units for t in hours)]
    lines += [f"level({t}) <= 200" for t in hours]
    return "\n".join([*lines, "end"]), f"load({len(hours) // 2})"


def transport(rows: int) -> tuple[str, str]:
    """Each customer can be served by three depots. One depot's supply has the wrong sign."""
    rng, depots = np.random.default_rng(0), rows // 5
    routes = [(d % depots, c) for c in range(4 * depots) for d in range(c // 4, c // 4 + 3)]
    leaving: list[list[str]] = [[] for _ in range(depots)]
    for depot, customer in routes:
        leaving[depot].append(f"ship({depot},{customer})")
    supply = rng.integers(200, 260, depots)
    supply[depots // 2] *= -1
    lines = ["min", *(f"+ {rng.integers(1, 20)} ship({d},{c})" for d, c in routes), "st"]
    for customer in range(4 * depots):
        own = " + ".join(f"ship({d},{c})" for d, c in routes[3 * customer : 3 * customer + 3])
        lines.append(f"demand({customer}): {own} >= {rng.integers(20, 60)}")
    lines += [f"supply({d}): {' + '.join(own)} <= {supply[d]}" for d, own in enumerate(leaving)]
    return "\n".join([*lines, "end"]), f"supply({depots // 2})"


def budget(rows: int) -> tuple[str, str]:
    """Every site has a need, and one budget pays for all. It is a hundredth of what it should be.

    So the conflict is the whole model.
    """
    rng, sites = np.random.default_rng(0), range(rows - 1)
    needs, prices = rng.integers(20, 60, len(sites)), rng.integers(2, 9, len(sites))
    lines = ["min", *(f"+ {1 + site % 5} buy({site})" for site in sites), "st"]
    lines += [f"need({site}): buy({site}) + own({site}) >= {needs[site]}" for site in sites]
    lines += ["budget:", *(f"+ {prices[site]} buy({site})" for site in sites), f"<= {needs @ prices // 100}"]
    return "\n".join([*lines, "bounds", *(f"own({site}) <= 10" for site in sites), "end"]), "budget"


MODELS: dict[str, Callable[[int], tuple[str, str]]] = {
    "lot sizing": lot_sizing,
    "dispatch": dispatch,
    "transport": transport,
    "budget": budget,
}
"""Each gives the text of a model of about so many rows, and the name of its faulty row."""
