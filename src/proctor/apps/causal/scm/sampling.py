"""Simulated tables as varied as those that people bring, for the surrogate to learn from."""

from dataclasses import replace

import numpy as np

from proctor.apps.causal.data.dataset import Array, Records
from proctor.apps.causal.discovery.surrogate import LONGEST_TABLE
from proctor.apps.causal.scm.random_scm import NOISES, Kind, Style, any_style
from proctor.apps.causal.scm.scm import World

_DESIGNED = 0.12


def varied_style(kind: Kind, rng: np.random.Generator) -> Style:
    """Wider than the levels, because real data has weak causes, unequal noise and derived columns."""
    style = replace(any_style(kind, rng), density=rng.uniform(0.7, 1.7))
    if (luck := rng.random()) < 0.4:
        return style
    return replace(
        style,
        graph="process" if luck > 0.72 else style.graph,
        noises=style.noises if rng.random() < 0.6 else ("gaussian", "uniform", *NOISES),
        weights=((0.5, 2.0), (0.15, 1.0), (0.3, 4.0))[rng.integers(3)],
        compounding=rng.random() < 0.3,
        noise_spread=rng.uniform(0, 0.8),
        density=rng.uniform(0.3, 1.7),
        exact=0.3 * (rng.random() < 0.2),
    )


def any_target(world: World, style: Style, rng: np.random.Generator) -> int:
    """An outcome is often the end of the line, and now and then has no cause in the table."""
    edges = world.edges()
    luck = rng.random()
    caused = edges.any(axis=0)
    if style.graph == "process" and luck > 0.06:
        return int(np.argmax(edges.sum(axis=0) * 1.1 + edges.sum(axis=1) * caused))
    weights = ~caused if luck < 0.06 else edges.sum(axis=0) * ~edges.any(axis=1) if luck < 0.4 else caused
    return int(rng.choice(len(edges), p=weights / weights.sum()))


def row_counts(rng: np.random.Generator) -> tuple[int, int]:
    """Observations and experiments."""
    if rng.random() < 0.35:
        return 100, int(rng.integers(0, 61))
    rows = int(np.exp(rng.uniform(np.log(12), np.log(LONGEST_TABLE if rng.random() < 0.12 else 400))))
    experiments = 0 if rng.random() < 0.4 else min(300, int(rows * rng.random() ** 1.5))
    return rows - experiments, experiments


def standard_table(world: World, target: int, observed: int, tried: int, rng: np.random.Generator) -> Records:
    """Observations, then experiments that each set one variable to within two deviations of its mean."""
    records = world.observe(observed, target, rng)
    chosen = rng.choice(np.delete(np.arange(records.size), target), (tried, 1))
    values = records.values.mean(axis=0) + records.values.std(axis=0) * rng.uniform(-2, 2, (tried, 1))
    return records.extended(
        world.sample(np.where(np.arange(records.size) == chosen, values, np.nan), target, rng)
    )


def varied_table(world: World, target: int, observed: int, tried: int, rng: np.random.Generator) -> Records:
    """Experiments are spread over all variables, or dwell on a few, as a campaign's do."""
    size = len(world.nodes)
    usual = world.observe(64, target, rng).values
    spread = usual.std(axis=0)
    reach = rng.uniform(1, 3) * (spread if rng.random() < 0.7 else spread.min() * 1.5)
    reach = reach * (10 ** rng.uniform(0, 1.2, size) if rng.random() < 0.15 else 1)
    if rng.random() < _DESIGNED:
        return _designed(world, target, observed + tried, usual, rng)
    interest = np.ones(size)
    if rng.random() < 0.45:
        interest = rng.gamma(0.4, size=size) + 1e-3
        interest[world.ancestors(target)] *= rng.choice([1, 10])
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
    return world.sample(np.vstack([np.full((observed, size), np.nan), settings]), target, rng)


def _designed(world: World, target: int, rows: int, usual: Array, rng: np.random.Generator) -> Records:
    """The variables without causes are factors, set in every row to a few levels. The table may not say."""
    factors = ~world.edges().any(axis=0) & (np.arange(len(world.nodes)) != target)
    levels = np.linspace(-1.5, 1.5, rng.choice([2, 3, 5, 100]))
    values = usual.mean(axis=0) + usual.std(axis=0) * rng.choice(levels, (rows, len(factors)))
    records = world.sample(np.where(factors, values, np.nan), target, rng)
    return records if rng.random() < 0.5 else replace(records, was_set=np.zeros_like(records.was_set))
