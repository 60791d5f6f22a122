"""LP repair on mistakes made in programs: in programs kept for the exam, and in public Pyomo programs."""

import runpy
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, redirect_stdout
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

import numpy as np

import proctor
from benchmarks.figures import Figure, interval
from benchmarks.runs import SEEDS, share_data
from proctor.apps.lp import repair
from proctor.apps.lp.api.attempts import Attempts
from proctor.apps.lp.causes.truth import Verifier
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.model.faults import mistyped, slipped
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.objects.tools import open_model
from proctor.apps.lp.policies.cause_ranker import CauseRanker
from proctor.apps.lp.policies.loading import CauseFinder, Repairer, find_repairer
from proctor.apps.lp.programs.cases import HELD_OUT_KINDS, KINDS, SHORTAGE, Case, draw_case
from proctor.apps.lp.programs.library import SPLITS
from proctor.apps.lp.solvers.highs import Budget, Solver, screen
from proctor.apps.lp.solvers.iis import find_iis
from proctor.apps.lp.structure.indexing import Indexing
from proctor.core.splits import generator
from proctor.exam.bootstrap import contrast, mean_of
from proctor.exam.run_scores import read_runs
from proctor.exam.statistics import estimate
from proctor.runs.folder import RunFolder
from proctor.runs.weights import load_network

RUNS = [Path(f"runs/bench-lp-causes-{seed}") for seed in SEEDS]
BASELINES = ("supervised", "heuristic", "elastic")
"""These repair line by line. The first is the network that is trained on faults planted in the matrix."""
_MISTAKES = {kind: weight for kind, weight in KINDS.items() if kind != SHORTAGE}
_PER_PROGRAM = 6
_SECONDS = 20


class Outcome(NamedTuple):
    cause: bool
    suspect: bool
    restored: bool
    shortage: bool
    probability: float


def programs(data: Path) -> Iterator[Figure]:
    mistakes = _outcomes(_cases("mistakes", _MISTAKES, 160))
    shortages = _outcomes(_cases("shortages", {SHORTAGE: 1}, 50), baselines=())
    yield _figure("cause_right", mistakes, "cause", 0.9, against="suspect")
    yield _figure("optimum_restored", mistakes, "restored", 0.75)
    yield _figure("shortages_called_so", shortages, "shortage", 0.85)
    false = _table(mistakes["causes"], "shortage")
    yield Figure(
        "mistakes_called_shortages",
        false.mean(),
        None,
        "at most 0.1",
        false.mean() <= 0.1,
        {"all": interval(mean_of(false))},
    )
    yield _sure(
        "sure_and_wrong",
        [each for found in (mistakes, shortages) for seed in found["causes"] for each in seed],
    )


def new_kinds(data: Path) -> Iterator[Figure]:
    yield _figure(
        "new_kinds_suspect_right", _outcomes(_cases("new kinds", HELD_OUT_KINDS, 60)), "suspect", 0.8
    )


def public(data: Path) -> Iterator[Figure]:
    """Plant slips, blanks and wrong units in the `Param`s of Pyomo programs that people wrote."""
    paths = sorted(
        path for path in (data / "lp" / "pyomo").resolve().glob("*.py") if "_inf_" not in path.name
    )
    found = _outcomes([case for path in paths for case in _planted(path)])
    yield _figure("public_cause_right", found, "cause", 0.9, against="suspect")
    yield _figure("public_optimum_restored", found, "restored", 0.75)
    yield _sure("public_sure_and_wrong", [each for seed in found["causes"] for each in seed])


def checking(data: Path) -> Iterator[Figure]:
    """Each policy gets three solves on each problem of the runs' own exam."""
    exams = [each.exam for each in read_runs(_runs())]
    tables = {
        policy: np.array([[row["success"] for row in exam.scores[policy]] for exam in exams], float)
        for policy in exams[0].scores
    }
    for rival in ("cloning", "supervised"):
        lead = contrast(tables["grpo"], tables[rival], same_seeds=True).difference
        details = {
            "lead": interval(lead),
            **{policy: table.mean(axis=1).tolist() for policy, table in tables.items()},
        }
        met = (lead.low or 0) > 0
        yield Figure(
            f"checks_over_{rival}", tables["grpo"].mean(), tables[rival].mean(), "clear of zero", met, details
        )


def seconds(data: Path) -> Iterator[Figure]:
    """Time `repair` at its defaults, once its networks are loaded, on files of 1,500 to 3,000 rows."""
    rng = generator("lp causes", "timed")
    taken: list[float] = []
    with tempfile.TemporaryDirectory() as folder:
        while len(taken) < 16:
            model = draw_case(SPLITS["exam"], KINDS, rng, size=rng.uniform(3, 6), most_lines=8000).broken
            if 1500 <= model.rows <= 3000:
                (path := Path(folder, "model.mps")).write_text(mps_text(model))
                start = time.perf_counter()
                repair(path, folder)
                taken.append(time.perf_counter() - start)
    middle = median(taken[1:])
    yield Figure("seconds_at_2000_rows", middle, None, "at most 3", middle <= 3, {"most": max(taken[1:])})


@cache
def _runs() -> list[Path]:
    """Train the recipe with each seed. The later seeds' rankers learn from the first one's examples."""
    for seed, run in zip(SEEDS, RUNS, strict=True):
        if not (run / "exam.json").exists():
            share_data(RUNS[0], run, "causes", seed)
            proctor.train("lp-causes", run, overrides={"seed": seed}, resume=run.exists(), device="cpu")
    return RUNS


def _cases(stream: str, kinds: Mapping[str, int], count: int) -> list[Case]:
    rngs = (generator("lp causes", stream, number) for number in range(count))
    return [draw_case(SPLITS["exam"], kinds, rng, size=pick(rng, (1, 2), (4, 1))) for rng in rngs]


def _planted(path: Path) -> Iterator[Case]:
    import pyomo.environ as pyo

    with tempfile.TemporaryDirectory() as folder, chdir(folder), redirect_stdout(None):
        try:
            source = runpy.run_path(str(path))["model"]
        except FileNotFoundError:
            # This program reads a data file that was not published with it.
            return
    intended = open_model(source)[0].model
    parameters = [each for each in source.component_objects(pyo.Param) if each.mutable and len(each)]
    rng = generator("lp causes", path.name)
    seen = set()
    for _ in range(80):
        parameter = pick(rng, parameters)
        before = parameter.extract_values()
        kind, changed = _with_a_mistake(before, rng)
        try:
            parameter.store_values(changed, check=False)
            broken = open_model(source)[0].model
        except (ValueError, ZeroDivisionError):
            broken = intended
        parameter.store_values(before, check=False)
        key = parameter.name, kind
        if (
            broken.names == intended.names
            and key not in seen
            and broken.changed_lines(intended)
            and screen(broken, Budget.of(2)).status == "infeasible"
        ):
            seen.add(key)
            yield Case(broken, intended, kind, path.stem, whole=intended)
        if len(seen) == _PER_PROGRAM:
            return


def _with_a_mistake(values: Mapping[Any, float], rng: np.random.Generator) -> tuple[str, dict[Any, float]]:
    kind = pick(
        rng, ("slip", "blank", "table unit"), [KINDS[each] for each in ("slip", "blank", "table unit")]
    )
    index = pick(rng, list(values))
    if kind == "table unit":
        factor = float(pick(rng, (1000, 1000, 100, 60, 24, 7, 12))) ** pick(rng, (-1, 1))
        return kind, {each: value * factor for each, value in values.items()}
    return kind, {
        index: pick(rng, (slipped, mistyped), (2, 1))(rng, values[index]) if kind == "slip" else 0.0
    }


def _outcomes(cases: Sequence[Case], baselines: Sequence[str] = BASELINES) -> dict[str, list[list[Outcome]]]:
    """Return for each way of repairing a list of outcomes for each seed."""
    repairers = {"causes": list(map(_as_shipped, _runs()))}
    repairers |= {name: [replace(find_repairer(name), cause_finder=None)] for name in baselines}
    return {
        name: [[_outcome(case, each) for case in cases] for each in own] for name, own in repairers.items()
    }


def _as_shipped(run: Path) -> Repairer:
    """Return the default repairer, with this run's ranker in place of the shipped one."""
    ranker = load_network(CauseRanker, RunFolder(run).best("causes"))
    return replace(find_repairer("shipped"), cause_finder=CauseFinder(ranker, None))


def _outcome(case: Case, repairer: Repairer) -> Outcome:
    model = case.broken
    budget = Budget.of(_SECONDS)
    attempts = Attempts(
        model, find_iis(model, budget.share(0.2)), np.zeros(len(model.names), bool), repairer, budget
    )
    optima = ((each, _optimum(model.edited(each.step))) for each in attempts.in_order(None, None))
    chosen, optimum = next((pair for pair in optima if pair[1] is not None), (None, None))
    intended = _intended_optimum(case)
    first = next(iter(attempts.listed_causes(chosen)), None)
    is_shortage = bool(first and first.kind == "shortage")
    is_right = (
        is_shortage
        if case.kind == SHORTAGE
        else bool(
            first and first.step and Verifier(Indexing(model), case.intended).merit(model.edited(first.step))
        )
    )
    return Outcome(
        is_right,
        any(line in model.changed_lines(case.intended) for line, _ in attempts.suspects()[:1]),
        optimum is not None
        and intended is not None
        and abs(optimum - intended) <= 0.02 * abs(intended) + 1e-9,
        is_shortage,
        (first and first.probability) or 0.0,
    )


@cache
def _intended_optimum(case: Case) -> float | None:
    return _optimum(case.whole or case.intended)


def _optimum(model: Model) -> float | None:
    """Solve to a tenth of the tolerance by which optima are compared, or as far as three seconds allow."""
    solver = Solver(model, Budget.of(3), objective=True, presolve=True)
    solver.highs.setOptionValue("mip_rel_gap", 0.002)
    return solver.objective if solver.run() in ("optimal", "feasible") else None


def _table(outcomes: Sequence[Sequence[Outcome]], measure: str) -> Any:
    return np.array([[getattr(each, measure) for each in seed] for seed in outcomes], float)


def _figure(
    name: str, found: Mapping[str, list[list[Outcome]]], measure: str, aim: float, against: str = ""
) -> Figure:
    """The baselines name no causes, so where causes are judged, their first suspects are."""
    ours = _table(found["causes"], measure)
    theirs = {key: _table(found[key], against or measure) for key in BASELINES if key in found}
    details = {"cases": ours.shape[1], "by_seed": ours.mean(axis=1).tolist(), "all": interval(mean_of(ours))}
    details |= {key: interval(estimate(table[0])) for key, table in theirs.items()}
    details |= {f"own_{against}": interval(mean_of(_table(found["causes"], against)))} if against else {}
    best = max((table.mean() for table in theirs.values()), default=None)
    return Figure(name, ours.mean(), best, f"at least {aim}", ours.mean() >= aim, details)


def _sure(name: str, outcomes: Sequence[Outcome]) -> Figure:
    sure = [each for each in outcomes if each.probability > 0.8]
    wrong = fmean(not each.cause for each in sure)
    return Figure(name, wrong, None, "at most 0.1", wrong <= 0.1, {"share_sure": len(sure) / len(outcomes)})
