"""`suggest` goes from a table of results to the next experiments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from proctor import InputError
from proctor.apps.causal.acquisition.acquisition_rules import RULES
from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.acquisition.features import features
from proctor.apps.causal.api.advice import Advice, Layout
from proctor.apps.causal.api.analysis import Analysis
from proctor.apps.causal.api.cautions import cautions
from proctor.apps.causal.api.charts import Charts
from proctor.apps.causal.data.columns import Value
from proctor.apps.causal.data.dataset import Array
from proctor.apps.causal.data.options import (
    Options,
    Price,
    Range,
    as_list,
    checked_choices,
    checked_costs,
    checked_goals,
    checked_ranges,
)
from proctor.apps.causal.data.prepare import prepare
from proctor.apps.causal.data.tables import Data, read_candidates, read_results
from proctor.apps.causal.discovery.order_mcmc import DagScore
from proctor.apps.causal.model.structure import GraphPosterior
from proctor.apps.causal.training.loading import load_policy, load_surrogate
from proctor.extend import collate, generator, one_blas_thread

MAX_COUNT = 100
_shipped_surrogate = cache(lambda: load_surrogate("shipped"))
_shipped_policy = cache(lambda: load_policy("shipped"))


def suggest(
    data: Data | Sequence[Data] | None,
    target: str | Mapping[str, str | float],
    goal: str | float | None = None,
    *,
    bounds: Mapping[str, Range] | None = None,
    choices: Mapping[str, Iterable[Value]] | None = None,
    log: Iterable[str] = (),
    integers: Iterable[str] = (),
    constraints: Iterable[str] = (),
    candidates: Data | None = None,
    limits: Mapping[str, Range] | None = None,
    costs: Mapping[str, Price] | None = None,
    fixed: Iterable[str] = (),
    causes: Iterable[str] = (),
    not_causes: Iterable[str] = (),
    count: int = 1,
    at_most: int | None = None,
    budget: int = 20,
    surrogate: str | Path | None = None,
    policy: str | Path = "improvement",
    seed: int = 0,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> Advice:
    """Find the causes of the target, and the `count` experiments to run next.

    `data` is a DataFrame, a CSV, TSV or Excel file, or several of them, and may be empty. Its optional column
    `intervened` names what was set in each row, joined by +. The `goal` is "min", "max" or a value to reach,
    and `target` may instead be a dict of several columns' goals.

    A column is set within its `bounds` or to one of its `choices`, or else within its range in the table,
    unless it is `fixed`. `constraints` are linear, as in "a + b <= 10", and `candidates` is a table of the
    only runs allowed. `limits` are ranges for measured outcomes, and `costs` are prices per unit or per
    choice.
    """
    if not 1 <= count <= MAX_COUNT or budget < 1 or (at_most is not None and at_most < 1):
        raise InputError(f"count must be from 1 to {MAX_COUNT}, and at_most and budget at least 1")
    options = Options(
        goals=checked_goals(target, goal),
        bounds=checked_ranges(bounds, "bounds"),
        choices=checked_choices(choices),
        limits=checked_ranges(limits, "limits"),
        costs=checked_costs(costs),
        log=as_list(log),
        integers=as_list(integers),
        constraints=as_list(constraints),
        fixed=as_list(fixed),
        causes=as_list(causes),
        not_causes=as_list(not_causes),
        at_most=at_most,
    )
    table = read_results(data, options.outcomes[0], sheet, decimal, options.categories)
    pool = None if candidates is None else read_candidates(candidates, decimal, options.categories)
    rng = generator("suggest", seed)
    rank = _ranker(policy, budget)
    posterior = _graph_posterior(surrogate or ("shipped" if policy in RULES else policy), rng)
    with one_blas_thread():
        prepared = prepare(table, pool, options, rng)
        analysis = Analysis(prepared, posterior, rng)
        chosen, batch = analysis.choose(rank, count)
        best, usual, *suggestions = analysis.experiments(np.vstack([chosen, prepared.space.nothing(), batch]))
    units = {each.column: each.unit for each in prepared.variables}
    first: tuple[str, Any] = next(iter(prepared.options.goals.items()))
    return Advice(
        target=first[0],
        goal=first[1],
        goals=prepared.options.goals,
        parents=analysis.parents(),
        confirmed=analysis.confirmed(),
        suggestions=suggestions,
        best=best,
        usual=usual,
        pareto=analysis.pareto(),
        rows=len(prepared.dataset.values),
        experiments=len(prepared.dataset.settings),
        pending=len(prepared.pending),
        notes=prepared.notes + cautions(analysis, chosen, exhausted=len(batch) < count),
        _layout=Layout(
            prepared.columns, table.separator, table.decimal, units, prepared.names(prepared.space.settable)
        ),
        _charts=Charts(analysis, chosen),
    )


def _ranker(policy: str | Path, budget: int) -> Callable[[CandidateSet, int], Array]:
    if policy in RULES:
        return lambda candidates, chosen: RULES[policy](candidates)
    trained = _shipped_policy() if policy == "shipped" else load_policy(policy)

    @torch.inference_mode()
    def logits(candidates: CandidateSet, chosen: int) -> Array:
        observation = features(candidates, max(1, budget - chosen))
        batch = collate(trained.observation_space, [observation], trained.device)
        return np.array(trained.network(batch)[0, :, 0].numpy())

    return logits


def _graph_posterior(surrogate: str | Path, rng: np.random.Generator) -> GraphPosterior:
    if surrogate == "dag":
        return DagScore(rng)
    return _shipped_surrogate() if surrogate == "shipped" else load_surrogate(surrogate)
