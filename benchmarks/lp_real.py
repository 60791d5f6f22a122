"""LP repair on public models, which no training sees: planted faults, people's faults, and time."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.figures import Figure, in_parallel, interval
from proctor.apps.lp import explain, repair
from proctor.apps.lp.api.reference_diff import differences
from proctor.apps.lp.env.repair_state import RepairSession
from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.model.faults import FaultKind, value_at
from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, EQUAL, Change, Edit, Model, Step
from proctor.apps.lp.policies.loading import find_repairer
from proctor.apps.lp.problems.levels import BUDGET
from proctor.apps.lp.problems.saboteur import Saboteur
from proctor.apps.lp.solvers.highs import Solver
from proctor.core.splits import generator
from proctor.exam.statistics import estimate, paired_difference

FAULTS_PER_KIND = 3
RANKERS = ("shipped", "heuristic", "elastic")
TARGETS = {"familiar": 0.96, "unfamiliar": None, "held_out": 0.8}
_SIDES: dict[int, Change] = {AT_MOST: "upper", EQUAL: "both", AT_LEAST: "lower"}


class Trial(NamedTuple):
    group: str
    kind: str
    hits: list[float]
    """For each of RANKERS, and then for a random member of the conflict."""
    forecasts: list[tuple[float, bool]]


def planted(data: Path) -> Iterator[Figure]:
    """Faults within one model are alike, so the unit of the means and intervals is the model."""
    models = in_parallel(_trials, sorted((data / "lp" / "feasible").iterdir()))
    for group, target in TARGETS.items():
        own = [found for model in models if (found := [each for each in model if each.group == group])]
        means = np.array([np.mean([trial.hits for trial in found], axis=0) for found in own])
        rates = dict(zip((*RANKERS, "random"), means.T, strict=True))
        ours, theirs = float(rates["shipped"].mean()), float(rates["heuristic"].mean())
        trials = [trial for found in own for trial in found]
        details = {
            "models": len(own),
            "faults": len(trials),
            **{ranker: interval(estimate(rate)) for ranker, rate in rates.items()},
            "lead": interval(paired_difference(rates["shipped"], rates["heuristic"])),
            "by_kind": {
                kind: fmean(trial.hits[0] for trial in trials if trial.kind == kind)
                for kind in sorted({trial.kind for trial in trials})
            },
            "calibration_error": calibration_error([pair for trial in trials for pair in trial.forecasts]),
        }
        aim = f"at least {target}" if target else "no worse than the heuristic"
        yield Figure(f"real_top_1_{group}", ours, theirs, aim, ours >= (target or theirs), details)


def by_people(data: Path) -> Iterator[Figure]:
    """The faulty lines are those that differ from the feasible twin."""
    paths = sorted((data / "lp" / "infeasible").glob("optichat_*_inf_1.lp"))
    twins = [data / "lp" / "feasible" / path.name.replace("_inf_1", "") for path in paths]
    rows = dict(zip((twin.stem for twin in twins), map(_against_twin, paths, twins), strict=True))
    totals = {name: sum(row[name] for row in rows.values()) for name in ("top_1", "heuristic", "random")}
    means = {name: fmean(row[name] for row in rows.values()) for name in ("precision", "recall")}
    details = {**totals, **means, "by_model": rows}
    yield Figure("people_top_1", totals["top_1"], totals["random"], "6 of 7", totals["top_1"] >= 6, details)


def infeasible(data: Path) -> Iterator[Figure]:
    paths = sorted((data / "lp" / "infeasible").iterdir())
    certified = sum(bool((explain(path).conflict or {}).get("irreducible")) for path in paths)
    yield Figure("infeasible_certified", certified, None, f"all {len(paths)}", certified == len(paths))
    methods, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            start = time.perf_counter()
            methods.append(repair(path, folder).method)
            seconds.append(time.perf_counter() - start)
    repaired = sum(method is not None for method in methods)
    details = {"by_policy": methods.count("policy"), "median": median(seconds), "most": max(seconds)}
    met = repaired == len(paths) and max(seconds) < 30 and median(seconds) < 2
    yield Figure("infeasible_repaired", repaired, None, "all, each in 30 s, the median in 2 s", met, details)


def calibration_error(forecasts: Sequence[tuple[float, bool]]) -> float:
    """The gap between stated and true shares in ten bins of equal width, weighted by their counts."""
    chances, outcomes = np.array(forecasts, float).T
    bins = np.minimum(10 * chances, 9).astype(int)
    return float(np.abs(np.bincount(bins, chances - outcomes)).sum() / len(forecasts))


def _against_twin(path: Path, twin: Path) -> dict[str, Any]:
    model = read_model(path)
    changes = differences(model, read_model(twin))
    faulty = {model.names[edit.line] for change in changes for edit in change.revert}
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = (repair(path, folder, policy=name, alternatives=0) for name in RANKERS[:2])
    assert ours.conflict is not None
    edited, rows = {edit["name"] for edit in ours.edits}, ours.conflict["rows"]
    return {
        "top_1": ours.suspects[0]["name"] in faulty,
        "heuristic": theirs.suspects[0]["name"] in faulty,
        "random": len(faulty.intersection(rows)) / len(rows),
        "precision": len(edited & faulty) / len(edited),
        "recall": len(edited & faulty) / len(faulty),
        "faulty": len(faulty),
    }


def _trials(path: Path) -> list[Trial]:
    model, repairers = read_model(path), [find_repairer(name) for name in RANKERS]
    optimum = Solver(model.relaxation(), BUDGET, objective=True)
    optimum.run()
    saboteur, trials = Saboteur(model, optimum, generator("benchmark", path.name)), []
    for (group, kind), step in _faults(saboteur):
        session, lines = RepairSession(model.edited(step), BUDGET, by_size=True), {edit.line for edit in step}
        rankings, conflict = [each.rank(session) for each in repairers], session.edited_model(()).iis.lines
        hits = [float(any(line in lines for line, _ in ranking[:1])) for ranking in rankings]
        forecasts = [(chance or 0.0, line in lines) for line, chance in rankings[0][:3]]
        trials.append(Trial(group, kind, [*hits, fmean(line in lines for line in conflict)], forecasts))
    return trials


def _faults(saboteur: Saboteur) -> Iterator[tuple[tuple[str, str], Step]]:
    numbers: tuple[FaultKind, ...] = ("bound", "coefficient", "rhs")
    kinds: dict[str, tuple[FaultKind, ...]] = {"familiar": ("sense", *numbers), "unfamiliar": numbers}
    for group, own in kinds.items():
        for kind in own:
            faults = [saboteur.plant(kind, familiar=group == "familiar") for _ in range(FAULTS_PER_KIND)]
            yield from (((group, kind), fault.step) for fault in dict.fromkeys(faults) if fault)
    for name, slip in HELD_OUT.items():
        found: list[Step] = []
        for _ in range(100):
            step = slip(saboteur.model, saboteur.rng)
            if len(found) < FAULTS_PER_KIND and step and step not in found and saboteur.breaks(step):
                found.append(step)
        yield from ((("held_out", name), step) for step in found)


def _swapped(model: Model, rng: np.random.Generator) -> Step:
    """Two neighbouring rows have each other's right-hand side."""
    first, senses = int(rng.integers(model.rows - 1)), model.senses()
    places = [Edit(_SIDES[senses[row]], row) for row in (first, first + 1) if senses[row] in _SIDES]
    values = [value_at(model, place) for place in places]
    if len(set(values)) < 2:
        return ()
    return tuple(place._replace(new=value) for place, value in zip(places, values[::-1], strict=True))


def _stray(model: Model, rng: np.random.Generator, *, moved: bool) -> Step:
    """A row's term is on the next column: in place of its own, or as well."""
    entry = int(rng.integers(model.matrix.nnz))
    row, column = int(model.entry_rows()[entry]), int(model.matrix.indices[entry])
    other = (column + int(rng.choice([-1, 1]))) % model.columns
    if other in model.terms(row):
        return ()
    added = Edit("coefficient", row, float(model.matrix.data[entry]), other)
    return (added, Edit("coefficient", row, 0.0, column)) if moved else (added,)


HELD_OUT: dict[str, Callable[[Model, np.random.Generator], Step]] = {
    "swapped right-hand sides": _swapped,
    "index off by one": lambda model, rng: _stray(model, rng, moved=True),
    "extra term": lambda model, rng: _stray(model, rng, moved=False),
}
"""Kinds of fault that the saboteur of training does not know."""
