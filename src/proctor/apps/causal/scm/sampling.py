"""The surrogate's training tables are simulated here, to be as varied as those that people bring."""

from dataclasses import replace

import numpy as np

from proctor.apps.causal.data.dataset import Array, Dataset
from proctor.apps.causal.discovery.surrogate import LONGEST_TABLE
from proctor.apps.causal.scm.random_scm import NOISES, Kind, Style, any_style
from proctor.apps.causal.scm.scm import SCM

_DESIGNED = 0.12


def varied_style(kind: Kind, rng: np.random.Generator) -> Style:
    """Draw a style with what real data has: weak causes, unequal noise and derived columns."""
    style = replace(any_style(kind, rng), density=rng.uniform(0.7, 1.7))
    if (uniform := rng.random()) < 0.4:
        return style
    return replace(
        style,
        graph="process" if uniform > 0.72 else style.graph,
        noises=style.noises if rng.random() < 0.6 else ("gaussian", "uniform", *NOISES),
        weights=((0.5, 2.0), (0.15, 1.0), (0.3, 4.0))[rng.integers(3)],
        compounding=rng.random() < 0.3,
        noise_spread=rng.uniform(0, 0.8),
        density=rng.uniform(0.3, 1.7),
        exact=0.3 * (rng.random() < 0.2),
    )


def any_target(scm: SCM, style: Style, rng: np.random.Generator) -> int:
    """Draw a target. It often has no effects, and now and then has no cause in the table."""
    edges = scm.edges()
    uniform = rng.random()
    caused = edges.any(axis=0)
    if style.graph == "process" and uniform > 0.06:
        return int(np.argmax(edges.sum(axis=0) * 1.1 + edges.sum(axis=1) * caused))
    sinks = edges.sum(axis=0) * ~edges.any(axis=1)
    weights = ~caused if uniform < 0.06 else sinks if uniform < 0.4 else caused
    return int(rng.choice(len(edges), p=weights / weights.sum()))


def row_counts(rng: np.random.Generator) -> tuple[int, int]:
    """Draw the numbers of observations and of experiments."""
    if rng.random() < 0.35:
        return 100, int(rng.integers(0, 61))
    rows = int(np.exp(rng.uniform(np.log(12), np.log(LONGEST_TABLE if rng.random() < 0.12 else 400))))
    experiments = 0 if rng.random() < 0.4 else min(300, int(rows * rng.random() ** 1.5))
    return rows - experiments, experiments


def standard_table(scm: SCM, target: int, observed: int, tried: int, rng: np.random.Generator) -> Dataset:
    """Draw observations, then experiments that each set one variable within two deviations of its mean."""
    dataset = scm.observe(observed, target, rng)
    chosen = rng.choice(np.delete(np.arange(dataset.size), target), (tried, 1))
    values = dataset.values.mean(axis=0) + dataset.values.std(axis=0) * rng.uniform(-2, 2, (tried, 1))
    settings = np.where(np.arange(dataset.size) == chosen, values, np.nan)
    return dataset.extended(scm.sample(settings, target, rng))


def varied_table(scm: SCM, target: int, observed: int, tried: int, rng: np.random.Generator) -> Dataset:
    """Draw a table whose experiments cover all variables, or dwell on a few as a campaign's do."""
    size = len(scm.nodes)
    usual = scm.observe(64, target, rng).values
    spread = usual.std(axis=0)
    reach = rng.uniform(1, 3) * (spread if rng.random() < 0.7 else spread.min() * 1.5)
    reach = reach * (10 ** rng.uniform(0, 1.2, size) if rng.random() < 0.15 else 1)
    if rng.random() < _DESIGNED:
        return _designed(scm, target, observed + tried, usual, rng)
    interest = np.ones(size)
    if rng.random() < 0.45:
        interest = rng.gamma(0.4, size=size) + 1e-3
        interest[scm.ancestors(target)] *= rng.choice([1, 10])
    interest[target] = 0
    most = 1 if rng.random() < 0.65 else rng.integers(2, 7)
    ranks = (rng.exponential(size=(tried, size)) / (interest + 1e-300)).argsort(axis=1).argsort(axis=1)
    chosen = (ranks < rng.integers(1, most + 1, (tried, 1))) & (interest > 0)
    offsets = (
        rng.uniform(-1, 1, (tried, size)),
        rng.normal(0, 0.7, (tried, size)),
        np.where(rng.random((tried, size)) < rng.beta(0.5, 0.5, size), -1, 1),
    )[rng.integers(3)]
    settings = np.where(chosen, usual.mean(axis=0) + reach * offsets, np.nan)
    return scm.sample(np.vstack([np.full((observed, size), np.nan), settings]), target, rng)


def _designed(scm: SCM, target: int, rows: int, usual: Array, rng: np.random.Generator) -> Dataset:
    """Draw a designed experiment, which sets the root variables in every row. The table may not say so."""
    factors = ~scm.edges().any(axis=0) & (np.arange(len(scm.nodes)) != target)
    levels = np.linspace(-1.5, 1.5, rng.choice([2, 3, 5, 100]))
    values = usual.mean(axis=0) + usual.std(axis=0) * rng.choice(levels, (rows, len(factors)))
    dataset = scm.sample(np.where(factors, values, np.nan), target, rng)
    return dataset if rng.random() < 0.5 else replace(dataset, was_set=np.zeros_like(dataset.was_set))
