"""The prior over the causal graph comes from the surrogate, and from what the design of the table implies."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import rankdata

from proctor.apps.causal.data.dataset import Array, Dataset, Flags
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.model.inference import posterior_mode
from proctor.apps.causal.model.mechanism import Regression

_OVERLOOKED = 0.02
"""Any variable that is not an effect of the target has this prior chance, for the surrogate misses some."""
_MOST_OVERLOOKED = 12
_UPSTREAM = 0.3
_MOST_READINGS = 8
_ROWS_FOR_SURROGATE = 30
_MEDIATOR_LOG_ODDS = 1.0


class GraphPosterior(Protocol):
    def edges(self, dataset: Dataset, known: Array | None = None) -> Array: ...


@dataclass(frozen=True)
class Knowledge:
    """This is what is known of the graph before the outcomes are looked at."""

    causes: Collection[int] = ()
    not_causes: Collection[int] = ()
    exogenous: Collection[int] = ()
    """These variables are knobs, which nothing in the table causes."""
    ignored: Collection[int] = ()
    """These are left out of the graph: other outcomes, and columns that are computed from others."""


@dataclass(frozen=True)
class Structure:
    """`edges` are prior probabilities, [causes, effects], with NaN where a knob is as likely as any other.

    A regression cannot tell a cause from an effect, so `upstream` is each variable's probability of not being
    an effect of the target.
    """

    edges: Array
    upstream: Array


def prior_structure(
    dataset: Dataset, space: InterventionSpace, posterior: GraphPosterior, knowledge: Knowledge
) -> Structure:
    variables = np.arange(dataset.size)
    target = dataset.target
    used = ~np.isin(variables, list(knowledge.ignored)) | (variables == target)
    knobs = used & (dataset.was_set.all(axis=0) | np.isin(variables, list(knowledge.exogenous)))
    readings = np.flatnonzero(used & ~knobs & (variables != target))
    edges = np.zeros((dataset.size, dataset.size))
    upstream = np.ones(dataset.size)
    designed = dataset.was_set[:, knobs].all() and knobs[space.settable[used[space.settable]]].all()
    if designed and len(readings) <= _MOST_READINGS:
        upstream[readings] = _mediators(dataset, space, np.flatnonzero(knobs), readings)
        edges[np.ix_(knobs, readings)] = np.nan
        edges[readings, target] = np.where(upstream[readings] > 0.5, 0.5, 0)
    elif len(readings):
        edges = _surrogate_edges(dataset, posterior, knowledge, used, knobs)
        upstream = _not_descendants(dataset, edges)
        edges[:, target] = _with_overlooked(dataset, edges[:, target], upstream, readings)
        edges[:, variables != target] *= edges[:, variables != target] > _UPSTREAM
    edges[knobs, target] = np.nan
    edges[list(knowledge.causes), target] = upstream[list(knowledge.causes)] = 1
    edges[list(knowledge.not_causes), target] = 0
    edges[target] = edges[~used] = 0
    edges[:, list(dataset.categories)] = 0
    return Structure(edges, np.where(knobs, 1, upstream))


def _surrogate_edges(
    dataset: Dataset, posterior: GraphPosterior, knowledge: Knowledge, used: Flags, knobs: Flags
) -> Array:
    """Ask the surrogate, which reads each category as the mean outcome of its rows."""
    target = dataset.target
    values = dataset.values.copy()
    for variable in dataset.categories:
        codes = np.unique(values[:, variable], return_inverse=True)[1]
        values[:, variable] = (np.bincount(codes, values[:, target]) / np.bincount(codes))[codes]
    known = np.full((dataset.size, dataset.size), np.nan)
    known[:, knobs] = known[list(knowledge.not_causes), target] = known[target, list(knowledge.causes)] = 0
    known[list(knowledge.causes), target] = 1
    used = used & (np.ptp(values, axis=0) > 0)
    table = Dataset(values[:, used], dataset.was_set[:, used], int(used[:target].sum()))
    edges = np.zeros_like(known)
    edges[np.ix_(used, used)] = posterior.edges(table, known[np.ix_(used, used)])
    return edges


def _not_descendants(dataset: Dataset, edges: Array) -> Array:
    """Return the probability that each variable, if it is related to the target, is not downstream of it."""
    target = dataset.target
    reach = edges[target]
    for _ in range(dataset.size):
        reach = np.maximum(reach, (reach[:, None] * edges).max(axis=0) * (np.arange(dataset.size) != target))
    forward = np.maximum(edges[:, target], _OVERLOOKED)
    upstream = np.where(reach > 0.05, forward / (forward + reach), 1)
    # The mean of an effect follows its cause. The factors of a pure interaction change only the spread.
    ranks = rankdata(dataset.values, axis=0)
    basis = np.linalg.qr(np.vander(ranks[:, target] / len(ranks), 4, increasing=True)).Q[:, 1:]
    scores = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(min=1e-9)
    correlations = np.abs(scores.T @ scores) / len(scores) ** 0.5
    np.fill_diagonal(correlations, 0)
    unrelated = (np.square(basis.T @ scores).sum(axis=0) < 12) & (correlations.max(axis=0) < 3.3)
    return np.where(unrelated & (len(ranks) >= _ROWS_FOR_SURROGATE), 1, upstream)


def _with_overlooked(dataset: Dataset, chances: Array, upstream: Array, readings: NDArray[np.intp]) -> Array:
    """Return the target's prior parents: the surrogate's, and a few that it may have overlooked."""
    eligible = readings[upstream[readings] > 0.25]
    doubtful = eligible[chances[eligible] < _OVERLOOKED]
    dropped = doubtful[np.argsort(-chances[doubtful])[_MOST_OVERLOOKED:]]
    kept = np.isin(np.arange(dataset.size), np.setdiff1d(eligible, dropped))
    return np.where(kept, chances.clip(_OVERLOOKED, 1 - 1e-4), 0)


def _mediators(
    dataset: Dataset, space: InterventionSpace, knobs: NDArray[np.intp], readings: NDArray[np.intp]
) -> Array:
    """Return each reading's probability of coming before the outcome, from the evidence for each order."""

    def evidence(node: int, *causes: int) -> float:
        inputs = np.array([*knobs, *causes], np.intp)
        return posterior_mode(Regression(dataset, space, node, inputs).head(100))[1]

    target = dataset.target
    with_all = evidence(target, *readings) if len(readings) else 0.0
    log_odds = [
        with_all + evidence(each) - evidence(target, *readings[readings != each]) - evidence(each, target)
        for each in readings.tolist()
    ]
    return np.asarray(expit(np.array(log_odds) + _MEDIATOR_LOG_ODDS))
