"""Random laboratories have knobs that every run sets, and an outcome with peaks, ridges and interactions."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from proctor.apps.causal.data.dataset import Array, Dataset, Setting
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.scm.problems import Problem
from proctor.apps.causal.scm.random_scm import NOISES, pick
from proctor.apps.causal.scm.scm import SCM, Node

Surface = Callable[[Array], Array]
"""A surface maps points of the unit cube, [..., inputs], to values."""
_PILOT_ROWS = 256


def _waves(size: int, rng: np.random.Generator) -> Surface:
    frequencies = rng.standard_t(5, (size, 24)) / rng.lognormal(np.log(0.4), 0.5, (size, 1))
    phases = rng.uniform(0, 2 * np.pi, 24)
    return lambda points: np.cos(points @ frequencies + phases).sum(axis=-1)


def _peaks(size: int, rng: np.random.Generator) -> Surface:
    centres = rng.random((rng.integers(1, 5), size))
    widths = rng.lognormal(np.log(0.16 * size**0.5), 0.5, centres.shape)
    heights = rng.uniform(0.3, 1, len(centres))
    return lambda points: (
        -np.exp(-np.square((points[..., None, :] - centres) / widths).sum(axis=-1)) @ heights
    )


def _ridge(size: int, rng: np.random.Generator) -> Surface:
    centre = rng.uniform(-0.1, 1.1, size)
    axes = rng.standard_normal((size, size))
    power = rng.uniform(0.5, 1.3)
    return lambda points: np.square((points - centre) @ axes).sum(axis=-1) ** power


def _products(size: int, rng: np.random.Generator) -> Surface:
    groups = np.array_split(rng.permutation(size), -(-size // rng.integers(2, 4)))
    centre = 0.5 + rng.normal(0, 0.15, size) * rng.integers(2)
    return lambda points: np.sum(
        [(3 * (points - centre))[..., each].prod(axis=-1) for each in groups], axis=0
    )


def _yield(size: int, rng: np.random.Generator) -> Surface:
    """Each input has its own effect on a rate, and the outcome saturates as a reaction's yield does."""
    effects = [_waves(1, rng) for _ in range(size)]
    weights = rng.exponential(0.4, size) / size**0.5
    return lambda points: np.tanh(
        sum(weights[at] * each(points[..., [at]]) for at, each in enumerate(effects)) + 0.5
    )


_SURFACES = (_waves, _peaks, _peaks, _ridge, _products, _yield)


def laboratory_scm(knobs: int, mediators: int, rng: np.random.Generator) -> tuple[SCM, dict[int, Array]]:
    """Draw an SCM of knobs, then mediators, then the outcome. Return it with its categories' levels."""
    share = pick([0, 0, 0.3, 1], rng)
    levels = {at: np.arange(rng.integers(3, 10), dtype=float) for at in range(knobs) if rng.random() < share}
    nodes = [Node(f"x{at}", (), np.positive, partial(_usual, levels.get(at))) for at in range(knobs)]
    active = rng.permutation(knobs)[: min(6, rng.integers(2, knobs + 3))]
    causes = active.tolist()
    for number in range(mediators):
        parents = rng.permutation(active)[: rng.integers(1, 4)].tolist()
        nodes.append(_effect(nodes, parents, levels, pick([_waves, _ridge, _yield], rng), rng))
        causes = [*(each for each in causes if each not in parents), knobs + number]
    nodes.append(_effect(nodes, causes, levels, pick(_SURFACES, rng), rng))
    return SCM(tuple(nodes), categories=tuple(levels)), levels


def laboratory_problem(rng: np.random.Generator) -> Problem:
    """Draw a campaign that starts from six random runs, with observations as well now and then."""
    knobs = int(rng.integers(2, 11))
    scm, levels = laboratory_scm(knobs, pick([0, 0, 0, 1, 2], rng), rng)
    low = np.where(np.arange(len(scm.nodes)) < knobs, 0, np.nan)
    high = low + [len(levels.get(at, (0, 1))) - 1 for at in range(len(low))]
    space = InterventionSpace(low, high, knobs, required=tuple(range(knobs)), levels=levels)
    problem = Problem(
        scm, len(low) - 1, space, observations=pick([0, 0, 0, 30], rng), first_design=6, truth_rows=8
    )
    found = space.sample(600, rng)
    usual = float(problem.expected(found).mean())
    for step in (0.2, 0.1, 0.05, 0.02, 0.01):
        best = found[problem.expected(found).argsort()[:8]]
        steps = step * high * rng.standard_normal((160, len(low)))
        found = np.vstack([best, space.repaired(best.repeat(20, axis=0) + steps)])
    return replace(problem, scale=(usual, float(problem.expected(found).min())))


def laboratory_table(size: int, observed: int, tried: int, rng: np.random.Generator) -> tuple[SCM, Dataset]:
    """Draw a table of `size` columns whose experiments close in on the best so far, and its SCM.

    Some tables have an outcome with no cause, and some have a common cause that is not recorded.
    """
    mediators = int(rng.integers(min(4, size - 2)))
    knobs = size - 1 - mediators
    scm, levels = laboratory_scm(knobs, mediators, rng)
    target = size - 1
    if rng.random() < 0.2:
        scm = replace(
            scm, nodes=(*scm.nodes[:-1], Node("y", (), np.positive, pick(list(NOISES.values()), rng)))
        )
    dataset = scm.observe(observed + tried, target, rng)
    settings: Setting = np.where(np.arange(size) < knobs, dataset.values[:tried], np.nan)
    if tried and rng.random() < 0.5:
        pull = np.linspace(0, 0.9, tried)[:, None] * ~np.isin(np.arange(size), list(levels))
        settings += pull * (dataset.values[dataset.values[:, target].argmin()] - settings)
    dataset = dataset.rows(np.arange(tried, observed + tried)).extended(scm.sample(settings, target, rng))
    if tried and rng.random() < 0.2:
        hidden = rng.standard_normal(observed + tried) * rng.uniform(0.5, 1.5)
        idle = [at for at in range(knobs) if at not in scm.ancestors(target)][:1]
        for at in (*idle, target):
            dataset.values[:, at] += hidden * dataset.values[:, at].std() * ~dataset.was_set[:, at]
    return scm, dataset


def _usual(levels: Array | None, rng: np.random.Generator, rows: int) -> Array:
    return rng.random(rows) if levels is None else rng.choice(levels, rows)


def _effect(
    nodes: Sequence[Node],
    parents: list[int],
    levels: dict[int, Array],
    make: Callable[[int, np.random.Generator], Surface],
    rng: np.random.Generator,
) -> Node:
    """Draw a variable that mostly lies from 0 to 1, and whose noise may grow with its value."""
    surface = make(len(parents), rng)
    places = {at: rng.random(len(levels[each])) for at, each in enumerate(parents) if each in levels}

    def shape(*inputs: Array) -> Array:
        columns = [places[at][own.astype(int)] if at in places else own for at, own in enumerate(inputs)]
        return surface(np.stack(np.broadcast_arrays(*columns), axis=-1))

    pilot = shape(*SCM(tuple(nodes)).observe(_PILOT_ROWS, 0, rng).values.T[parents])
    centre = pilot.mean()
    spread = pilot.std() + 1e-9
    noise = 10 ** rng.uniform(-2, -0.4)
    unevenness = rng.normal(0, 0.5) * rng.integers(2)

    def mechanism(*inputs: Array) -> Array:
        scores = (shape(*inputs[:-1]) - centre) / spread
        return np.asarray(0.5 + (scores + noise * np.exp(unevenness * np.tanh(scores)) * inputs[-1]) / 4)

    return Node(f"x{len(nodes)}", tuple(parents), mechanism, NOISES[pick(["gaussian", "student"], rng)])
