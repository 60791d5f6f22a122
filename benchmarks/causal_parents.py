"""How well the surrogate finds parents: beside the whole-DAG score, by teacher, by transfer, and on Sachs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.causal_runs import full_runs, trained
from benchmarks.figures import Figure, Measurement, in_parallel, interval
from benchmarks.runs import SEEDS
from proctor.apps.causal.data.dataset import Array, Dataset, Flags, parent_f1
from proctor.apps.causal.discovery.order_mcmc import DagScore
from proctor.apps.causal.model.structure import GraphPosterior
from proctor.apps.causal.scm.random_scm import LEVELS, Kind, Style, random_scm
from proctor.apps.causal.scm.sampling import standard_table
from proctor.apps.causal.training.loading import load_surrogate
from proctor.core.splits import generator
from proctor.exam.bootstrap import contrast, mean_of

SIZES, SCMS, DAG_SCMS = (5, 10, 20, 30), 300, 50
_REAGENTS = {"aktinhib": "akt", "g0076": "pkc", "psitect": "pip2", "u0126": "mek", "ly": "pip3"}
_REAGENTS |= {"pma": "pkc", "b2camp": "pka"}
_SMALL = {"validation_problems": 10, "epochs": 1, "batch_size": 2, "optimiser": "muon", "anneal": 0.5}


@cache
def _cases(size: int, kind: Kind, count: int) -> list[tuple[Dataset, Flags]]:
    """Random graphs. Every second target has children, and the others are any variable with a cause."""
    cases, rng = list[tuple[Dataset, Flags]](), generator("exam", "parents", size, kind)
    while len(cases) < count:
        scm = random_scm(size, Style(kind=kind), rng)
        edges = scm.edges()
        if len(targets := np.flatnonzero(edges.any(axis=0) & (edges.any(axis=1) | bool(len(cases) % 2)))):
            target = int(rng.choice(targets))
            cases.append((standard_table(scm, target, 100, 50, rng), edges[:, target]))
    return cases


def _graph_posterior(source: str | Path) -> GraphPosterior:
    return DagScore(generator("dag")) if source == "dag" else _loaded(source)


_loaded = cache(load_surrogate)


def _scores(sizes: Sequence[int], kind: Kind, count: int, source: str | Path) -> Array:
    cases = [case for size in sizes for case in _cases(size, kind, count)]
    return np.array(
        [parent_f1(_graph_posterior(source).edges(rows)[:, rows.target], true) for rows, true in cases]
    )


def _table(sources: Sequence[str | Path], sizes: Sequence[int], kind: Kind, count: int = SCMS) -> Array:
    return np.array(in_parallel(partial(_scores, sizes, kind, count), sources))


def parents(kind: Kind, least: float, data: Path) -> Iterator[Figure]:
    table, slow = _table(["shipped"], SIZES, kind), _table(["dag"], SIZES, kind, DAG_SCMS)
    for size, part, dag in zip(
        SIZES, *(np.split(each, len(SIZES), axis=1) for each in (table, slow)), strict=True
    ):
        ours, children = mean_of(part), mean_of(part[:, ::2])
        details = {
            "interval": interval(ours),
            "with_children": interval(children),
            "lead": interval(contrast(part[:, :DAG_SCMS], dag).difference),
        }
        met = min(ours.mean, children.mean) > least
        yield Figure(_name(kind, size), ours.mean, dag.mean(), f"> {least}", met, details)


def teachers(data: Path) -> Iterator[Figure]:
    """Equal small budgets on the first three levels, because the expert is slow on the last two."""
    stages = {"surrogate": _SMALL | {"problems": 250, "epochs": 2, "learning_rate": 0.005}}
    recipe = {"task": "causal", "levels": ["tiny", "small", "medium"], "stages": stages}
    runs = trained(
        {
            f"{teacher}-{seed}": (recipe, {"task.teacher": teacher, "seed": seed})
            for teacher in ("truth", "expert")
            for seed in SEEDS
        }
    )
    yield _paired("f1_by_teacher", _table(runs, (5, 10), "linear"), "the truth above the expert")


def transfer(data: Path) -> Iterator[Figure]:
    """Equal small budgets of non-linear SCMs, from the linear surrogate and from nothing."""
    linear = [run / "checkpoints" / "surrogate" / "best.safetensors" for run in full_runs()]
    recipes = {}
    for name, frozen, rate in (
        ("transfer", ["opening.*", "*.send.*", "*.pool.*"], 0.003),
        ("scratch", [], 0.005),
    ):
        own = _SMALL | {"problems": 120, "freeze": frozen, "learning_rate": rate}
        stages = {f"transfer_{number}": own for number in (1, 2, 3)}
        recipe = {"task": "causal", "levels": list(LEVELS), "stages": stages}
        for seed, start in zip(SEEDS, linear, strict=True):
            recipes[f"{name}-{seed}"] = (
                recipe,
                {"seed": seed, "task.surrogate": str(start) if frozen else None},
            )
    table = _table([*trained(recipes), *linear], (10, 20), "periodic")
    figure = _paired("f1_by_transfer", table[: 2 * len(SEEDS)], "transfer above scratch")
    yield replace(figure, details={**figure.details, "linear_only": table[2 * len(SEEDS) :].mean()})


def sachs(data: Path) -> Iterator[Figure]:
    """F1 of directed edges against the consensus graph, taking each reagent to set the protein it acts on."""
    frame = pd.read_csv(data / "causal" / "sachs_conditions.tsv", sep="\t")
    names, true = list(frame.columns[:11]), np.zeros((11, 11), bool)
    for cause, effect in re.findall(r"(\w+) --> (\w+)", (data / "causal" / "sachs_graph.txt").read_text()):
        true[names.index(cause), names.index(effect)] = True
    was_set = np.zeros((len(frame), 11), bool)
    for reagent, protein in _REAGENTS.items():
        was_set[:, names.index(protein)] |= frame[reagent].to_numpy() > 0
    dataset = Dataset(frame[names].to_numpy(), was_set, names.index("erk"))
    dag, ours = (parent_f1(_graph_posterior(source).edges(dataset), true) for source in ["dag", "shipped"])
    yield Figure("sachs_edge_f1", ours, dag, "runs, as a check", True)


def _paired(name: str, table: Array, target: str) -> Figure:
    first, second = np.split(table, 2)
    lead = contrast(first, second, same_seeds=True).difference
    return Figure(name, first.mean(), second.mean(), target, (lead.low or 0) > 0, {"lead": interval(lead)})


def _name(kind: Kind, size: int) -> str:
    return f"parent_f1_{'linear' if kind == 'linear' else 'nonlinear'}_{size}"


MEASUREMENTS: dict[object, Measurement] = {
    tuple(_name("linear", size) for size in SIZES): partial(parents, "linear", 0.9),
    tuple(_name("periodic", size) for size in SIZES): partial(parents, "periodic", 0.75),
    ("f1_by_teacher",): teachers,
    ("f1_by_transfer",): transfer,
    ("sachs_edge_f1",): sachs,
}
