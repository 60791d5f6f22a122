"""Campaigns in the laboratory problems. Each is kept under runs/bench-causal, so a broken run goes on."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import proctor
from benchmarks.causal_peers import PEERS
from benchmarks.causal_worlds import CLASSIC, MEASURED, STRUCTURED, Array, Function, LookUp, measured
from proctor.core.splits import generator
from proctor.runs.atomic import write_atomically

FOLDER = Path("runs/bench-causal/campaigns")
CAMPAIGNS = 20


def campaign(method: str, problem: str, data: Path, number: int) -> dict[str, list[float]]:
    """Return the `regret` of the best run after each experiment, and whether Proctor's intervals covered."""
    path = FOLDER / method / f"{problem}-{number}.json"
    if not path.exists():
        rng = generator("exam", "laboratory", problem, number)
        if problem in MEASURED:
            record = _on_look_up(method, measured(problem, data), rng)
        else:
            record = _on_function(method, {**CLASSIC, **STRUCTURED}[problem](rng), rng)
        write_atomically(path, json.dumps(record))
    return dict(json.loads(path.read_bytes()))


def _on_function(method: str, world: Function, rng: np.random.Generator) -> dict[str, list[float]]:
    rows = world.start(rng)
    record: dict[str, list[float]] = {"covered": [], "best_covered": [], "best_regret": []}
    for _ in range(world.batches):
        points = PEERS[method][0](world, rows, rng) if method in PEERS else _advised(world, rows, rng, record)
        rows = pd.concat([rows, world.run(points, rng)], ignore_index=True)
    best = np.maximum.accumulate(world.truth(rows[world.names].to_numpy()))
    return record | {"regret": (world.optimum - best[world.observations :]).tolist()}


def _advised(
    world: Function, rows: pd.DataFrame, rng: np.random.Generator, record: dict[str, list[float]]
) -> Array:
    readings = [name for name in rows.columns if name.startswith("m")]
    bounds = dict.fromkeys(world.names, (0, 1))
    seed = int(rng.integers(2**31))
    advice = proctor.apps.causal.suggest(rows, "y", "max", bounds=bounds, fixed=readings, count=4, seed=seed)
    experiments = [advice.best, *advice.suggestions]
    points = np.array(
        [[each.values.get(name, world.usual) for name in world.names] for each in experiments], float
    )
    trials = zip(experiments, world.run(points, rng)["y"], strict=True)
    best_covered, *covered = (float(each.low <= outcome <= each.high) for each, outcome in trials)
    record["covered"] += covered
    record["best_covered"].append(best_covered)
    record["best_regret"].append(world.optimum - float(world.truth(points[:1])[0]))
    return points[1:]


def _on_look_up(method: str, world: LookUp, rng: np.random.Generator) -> dict[str, list[float]]:
    tried = list[int]()
    covered = list[float]()
    places = {tuple(row): place for place, row in enumerate(world.candidates.to_numpy().tolist())}
    for _ in range(world.batches):
        if method in PEERS:
            tried += PEERS[method][1](world, tried, rng)
            continue
        rows = world.candidates.iloc[tried].assign(y=world.results[tried])
        seed = int(rng.integers(2**31))
        advice = proctor.apps.causal.suggest(
            rows, "y", "max", candidates=world.candidates, count=5, seed=seed
        )
        for each in advice.suggestions:
            tried.append(places[tuple(each.values[name] for name in world.candidates.columns)])
            covered += [float(each.low <= world.results[tried[-1]] <= each.high)] * bool(len(rows))
    regret = world.results.max() - np.maximum.accumulate(world.results[tried])
    return {"regret": regret.tolist(), "covered": covered}
