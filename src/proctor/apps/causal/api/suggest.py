"""`suggest` goes from a table of results to the next experiments."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import torch

from proctor import InputError
from proctor.apps.causal.acquisition.acquisition_rules import RULES, GraphPosterior
from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.acquisition.residual_gp import similarity
from proctor.apps.causal.api.advice import Advice, Experiment, Layout, Value
from proctor.apps.causal.data.columns import INTERVENED
from proctor.apps.causal.data.dataset import STEPS, Array, Setting
from proctor.apps.causal.data.prepare import Bounds, PreparedData, SuggestOptions, prepare
from proctor.apps.causal.discovery.order_mcmc import DagScore
from proctor.apps.causal.training.loading import load_policy, load_surrogate
from proctor.extend import Table, collate, find_name, generator, numbers, one_blas_thread, read_table

Data = pd.DataFrame | str | Path
MAX_COUNT = 100
_GOALS = {"min": 1, "minimize": 1, "minimise": 1, "max": -1, "maximize": -1, "maximise": -1}
_RUNS = 400
_ALIKE = 0.5
_COLLINEAR = 0.995
_shipped_surrogate = cache(lambda: load_surrogate("shipped"))
_shipped_policy = cache(lambda: load_policy("shipped"))


def suggest(
    data: Data | Sequence[Data],
    target: str,
    goal: Literal["min", "max"],
    *,
    bounds: Bounds | None = None,
    fixed: Iterable[str] = (),
    causes: Iterable[str] = (),
    not_causes: Iterable[str] = (),
    count: int = 1,
    at_most: int | None = None,
    surrogate: str | Path | None = None,
    policy: str | Path = "shipped",
    seed: int = 0,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> Advice:
    """Find the causes of the target, and `count` experiments that each set `at_most` columns.

    `data` is a DataFrame, a CSV, TSV or Excel file, or several of them. Its optional column `intervened`
    names what was set in each row, joined by +. `fixed` columns cannot be set, and the others stay within
    their `bounds`, or else their range in the table. `causes` and `not_causes` are of direct causes.
    """
    if (sign := _GOALS.get(str(goal).lower())) is None:
        raise InputError(f"the goal is 'min' or 'max', not {goal!r}")
    if not 1 <= count <= MAX_COUNT or (at_most is not None and at_most < 1):
        raise InputError(f"count must be from 1 to {MAX_COUNT}, and at_most at least 1")
    lists = [[each] if isinstance(each, str) else list(each) for each in (fixed, causes, not_causes)]
    options = SuggestOptions(target, sign, _checked(bounds or {}), lists[0], lists[1], lists[2], at_most)
    sources = [data] if isinstance(data, pd.DataFrame | str | Path) else data
    table = _joined([_table(each, str(target), sheet, decimal) for each in sources])
    columns = list(table.frame.columns)
    rng = generator("suggest", seed)
    rank = _ranker(policy)
    posterior = _graph_posterior(surrogate or ("shipped" if policy in RULES else policy), rng)
    with one_blas_thread():
        prepared = prepare(table, options, rng)
        edges = posterior.edges(prepared.dataset, prepared.known)
        candidates = CandidateSet(prepared.dataset, edges, prepared.space, rng)
        batch = _diverse_batch(candidates, rank(candidates), count)
        settings = np.vstack([candidates.best, prepared.space.nothing(), batch])
        best, usual, *suggestions = _experiments(prepared, candidates, settings, columns)
    units = {each.column: each.unit for each in prepared.variables}
    return Advice(
        target=prepared.options.target,
        goal="min" if sign == 1 else "max",
        parents=_parents(prepared, candidates),
        suggestions=suggestions,
        best=best,
        usual=usual,
        rows=len(prepared.dataset.values),
        experiments=len(prepared.dataset.settings),
        notes=prepared.notes + _warnings(prepared, candidates, len(batch) < count),
        _layout=Layout(columns, table.separator, table.decimal, units),
        _write_plot=partial(_write_plot, prepared, candidates),
    )


def _ranker(policy: str | Path) -> Callable[[CandidateSet], Array]:
    if policy in RULES:
        return RULES[policy]
    trained = _shipped_policy() if policy == "shipped" else load_policy(policy)

    @torch.inference_mode()
    def logits(candidates: CandidateSet) -> Array:
        batch = collate(trained.observation_space, [candidates.features], trained.device)
        return np.array(trained.network(batch)[0, :, 0].numpy())

    return logits


def _graph_posterior(surrogate: str | Path, rng: np.random.Generator) -> GraphPosterior:
    if surrogate == "dag":
        return DagScore(rng)
    return _shipped_surrogate() if surrogate == "shipped" else load_surrogate(surrogate)


def _checked(bounds: Bounds) -> Bounds:
    checked = {}
    for name, pair in bounds.items():
        try:
            low, high = (None if each is None else float(each) for each in pair)
        except (TypeError, ValueError):
            raise InputError(f"bounds: '{name}' needs a low and a high number, not {pair!r:.60}") from None
        checked[name] = low, high
    return checked


def _table(data: Data, target: str, sheet: str | None, decimal: str | None) -> Table:
    if isinstance(data, pd.DataFrame):
        return Table.from_frame(data, decimal or ".")
    if not isinstance(data, str | Path):
        raise InputError(f"the data must be a DataFrame or the path of a file, not {type(data).__name__}")
    return read_table(Path(data), target, sheet=sheet, decimal=decimal, spare=INTERVENED)


def _joined(tables: Sequence[Table]) -> Table:
    """Join tables into one. Later tables are matched to the first by their columns' names."""
    if len(tables) == 1:
        return tables[0]
    first = tables[0]
    names = [*first.frame.columns, INTERVENED]
    frames = []
    for table in tables:
        frame = table.frame.rename(columns=lambda name: find_name(name, names) or name)
        if frame.columns.has_duplicates:
            raise InputError(
                f"{table.source}: two columns are called '{frame.columns[frame.columns.duplicated()][0]}'"
            )
        for name in frame.columns if table.decimal != first.decimal else ():
            read = numbers(frame[name], table.decimal)
            respelled = [f"{value} ".replace(".", first.decimal) + read.unit for value in read.values]
            frame[name] = frame[name].astype(object).where(np.isnan(read.values), respelled)
        frames.append(frame.set_axis([f"{row} of {table.source}" for row in frame.index]))
    notes = tuple(note for table in tables for note in table.notes)
    return Table(pd.concat(frames), first.source, first.separator, first.decimal, notes)


def _diverse_batch(candidates: CandidateSet, preference: Array, count: int) -> Setting:
    """Return the best candidates that are unlike each other, and variants of the first if those run out."""
    space = candidates.space
    ranked = candidates.settings[np.lexsort([candidates.forecast.mean, -preference])]
    if count == 1:
        return ranked[:1]
    useful = candidates.predict(ranked).mean < candidates.usual
    models = ranked[candidates.rng.integers(min(3, len(ranked)), size=20 * count)]
    others = np.where(
        np.isnan(models),
        np.nan,
        space.choices[np.arange(models.shape[1]), candidates.rng.integers(STEPS, size=models.shape)],
    )
    others = others[candidates.predict(others).mean.argsort()]
    at_random = [space.random(candidates.rng) for _ in others]
    options = np.vstack([ranked[:1], ranked[useful], others, ranked[~useful], at_random])
    picked = list[int]()
    nearness = np.zeros(len(options))
    while len(picked) < count and nearness.min() < 1 - 1e-9:
        picked.append(int((nearness < _ALIKE).argmax() if nearness.min() < _ALIKE else nearness.argmin()))
        nearness = np.maximum(nearness, similarity(options, options[picked[-1:]], space)[:, 0])
    return options[picked]


def _experiments(
    prepared: PreparedData, candidates: CandidateSet, settings: Setting, columns: list[str]
) -> list[Experiment]:
    runs = candidates.fitted.posterior_draws(_RUNS, candidates.rng, noisy=True).outcomes(settings[None])
    model_error = np.sqrt(candidates.residual_gp.predict(settings)[1])
    runs = runs + model_error * candidates.rng.standard_normal(runs.shape)
    expected = prepared.options.sign * candidates.predict(settings).mean
    deviations = prepared.options.sign * (runs - runs.mean(axis=0))
    low, high = expected + np.quantile(deviations, [0.025, 0.975], axis=0)

    def values(setting: Setting) -> dict[str, Value]:
        found: dict[str, Value] = {}
        for place in np.flatnonzero(~np.isnan(setting)).tolist():
            variable = prepared.variables[place]
            value = float(setting[place])
            found[variable.column] = variable.labels[int(value)] if variable.labels else value
        return {name: found[name] for name in columns if name in found}

    rows = zip(settings, expected.tolist(), low.tolist(), high.tolist(), strict=True)
    return [Experiment(values(setting), *outcome) for setting, *outcome in rows]


def _write_plot(prepared: PreparedData, candidates: CandidateSet, path: Path, advice: Advice) -> None:
    # Matplotlib is slow to import, and most callers draw nothing.
    from proctor.apps.causal.api.plot import write_plot

    write_plot(path, advice, prepared, candidates)


def _parents(prepared: PreparedData, candidates: CandidateSet) -> dict[str, float]:
    """Return each column's probability of being a parent. For categories, it is the highest of theirs."""
    parents: dict[str, float] = {}
    for place in np.argsort(-candidates.parents.round(6), kind="stable"):
        if place != prepared.dataset.target:
            parents.setdefault(prepared.variables[place].column, round(float(candidates.parents[place]), 6))
    return parents


def _warnings(prepared: PreparedData, candidates: CandidateSet, exhausted: bool) -> list[str]:
    dataset = prepared.dataset
    names = [each.column for each in prepared.variables]
    cautions = []
    correlations = np.triu(np.abs(np.corrcoef(dataset.values.T)), 1)
    for first, second in np.argwhere(correlations > _COLLINEAR):
        if dataset.target not in (first, second) and candidates.parents[[first, second]].max() > 0.3:
            cautions.append(
                f"{names[first]} and {names[second]}: are nearly collinear. Set one alone to tell them apart."
            )
    if candidates.residual_gp.variance:
        cautions.append(
            "The experiments disagree with the fitted model: a common cause may be missing from the table."
        )
    if np.isnan(candidates.best).all():
        cautions.append("No setting is yet believed to help, so the suggestions are for learning.")
    return cautions + ["The bounds allow no more different experiments."] * exhausted
