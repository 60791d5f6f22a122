"""Random SCMs come in five levels of size, with four kinds of mechanism."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias, TypeVar, get_args

import numpy as np

from proctor.apps.causal.data.dataset import Array
from proctor.apps.causal.scm.random_dags import GRAPHS
from proctor.apps.causal.scm.scm import SCM, Node

Kind: TypeAlias = Literal["linear", "saturating", "curved", "periodic"]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""The kinds rise in complexity. An SCM of one kind also has mechanisms of the earlier kinds."""
Item = TypeVar("Item")
_PILOT_ROWS = 256


@dataclass(frozen=True)
class Level:
    variables: tuple[int, int]
    edges: tuple[int, int]
    noise: tuple[float, float]


LEVELS = {
    "tiny": Level((3, 5), (2, 4), (0.1, 0.3)),
    "small": Level((5, 8), (4, 8), (0.3, 0.6)),
    "medium": Level((8, 12), (8, 15), (0.6, 1.0)),
    "large": Level((12, 20), (15, 30), (1.0, 1.5)),
    "huge": Level((20, 30), (30, 60), (1.5, 2.0)),
}
NOISES: Mapping[str, Callable[[np.random.Generator, int], Array]] = {
    "gaussian": lambda rng, rows: rng.standard_normal(rows),
    "uniform": lambda rng, rows: rng.uniform(-(3**0.5), 3**0.5, rows),
    "laplace": lambda rng, rows: rng.laplace(0, 0.5**0.5, rows),
    "student": lambda rng, rows: rng.standard_t(5, rows) * 0.6**0.5,
    "exponential": lambda rng, rows: rng.standard_exponential(rows) - 1,
    "two-valued": lambda rng, rows: rng.choice([-1.0, 1.0], rows),
}
"""Each distribution has mean 0 and variance 1."""
_SHAPES: Mapping[Kind, Sequence[Callable[[Array], Array]]] = {
    "linear": [np.positive],
    "saturating": [np.tanh, lambda z: np.maximum(z, 0), lambda z: np.exp(1.5 * np.tanh(z / 3))],
    "curved": [lambda z: z**2 / (1 + z**2 / 60), np.abs, lambda z: np.exp(-(z**2) / 2)],
    "periodic": [np.sin, np.cos],
}


@dataclass(frozen=True)
class Style:
    """A style says how an SCM is drawn, apart from its size."""

    graph: str = "random"
    kind: Kind = "linear"
    noises: tuple[str, ...] = ("gaussian",)
    weights: tuple[float, float] = (0.5, 2.0)
    compounding: bool = True
    """Linear weights apply to raw values, so variance grows down the graph. Otherwise, to standard scores."""
    noise_spread: float = 0.0
    """Each variable's noise gets a further log-normal factor, whose logarithm has this deviation."""
    density: float = 1.0
    """The level's number of edges is multiplied by this."""
    exact: float = 0.0
    """This share of the effects is all but determined by their causes."""


@dataclass(frozen=True)
class Term:
    """A term is weight · (shape(gain · x + shift) − centre), where x is the parent at `place`."""

    place: int
    shape: Callable[[Array], Array]
    gain: float
    shift: float
    centre: float
    weight: float

    def __call__(self, parents: Sequence[Array]) -> Array:
        return self.weight * (self.shape(self.gain * parents[self.place] + self.shift) - self.centre)


@dataclass(frozen=True)
class Mechanism:
    """A mechanism is a sum of terms, of products of two terms, and of scaled noise."""

    terms: tuple[Term, ...]
    products: tuple[tuple[Term, Term], ...]
    deviation: float

    def __call__(self, *inputs: Array) -> Array:
        parts = [term(inputs) for term in self.terms]
        parts += [first(inputs) * second(inputs) for first, second in self.products]
        return sum(parts, start=self.deviation * inputs[-1])


def pick(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]


def level_of(size: int) -> Level:
    """Return the highest level that has SCMs of this many variables, or else the nearest."""
    return next((level for level in reversed(LEVELS.values()) if level.variables[0] <= size), LEVELS["tiny"])


def any_style(kind: Kind, rng: np.random.Generator) -> Style:
    """Draw a family of graphs other than `process`, half the time `random`, and a continuous noise."""
    graph = "random" if rng.random() < 0.375 else pick(list(GRAPHS)[:-1], rng)
    return Style(graph, kind, ("gaussian" if rng.random() < 0.4 else pick(list(NOISES)[:-1], rng),))


def random_scm(size: int, style: Style, rng: np.random.Generator, level: Level | None = None) -> SCM:
    """Draw an SCM. Its variables are shuffled, so that their order says nothing of the graph."""
    level = level or level_of(size)
    count = round(style.density * rng.integers(*level.edges, endpoint=True))
    edges = GRAPHS[style.graph](size, max(1, count), rng)
    places = rng.permutation(size)
    nodes: dict[int, Node] = {}
    pilot = np.zeros((size, _PILOT_ROWS))
    for index, place in enumerate(places):
        parents = np.flatnonzero(edges[:, index])
        unit = rng.uniform(*level.noise)
        noise = NOISES[pick(style.noises, rng)]
        inputs = list(pilot[parents])
        term = partial(_term, inputs, rng)
        weights = rng.uniform(*style.weights, len(parents)) * rng.choice([-1, 1], len(parents))
        terms = [
            Term(at, np.positive, 1, 0, 0, weight)
            if (kind := _kind_up_to(style.kind, rng)) == "linear" and style.compounding
            else term(at, kind, weight * unit)
            for at, weight in enumerate(weights)
        ]
        interacts = style.kind == "periodic" and len(parents) > 1 and rng.random() < 0.3
        products = [(term(0, "saturating", weights[0] * unit), term(1, "linear", 0.7))] if interacts else []
        quiet = 10 ** rng.uniform(-3, -1) if len(parents) and rng.random() < style.exact else 1
        deviation = unit * quiet * rng.lognormal(0, style.noise_spread)
        mechanism = Mechanism(tuple(terms), tuple(products), deviation)
        pilot[index] = mechanism(*inputs, noise(rng, _PILOT_ROWS))
        nodes[place] = Node(f"x{place}", tuple(places[parents].tolist()), mechanism, noise)
    return SCM(tuple(nodes[place] for place in range(size)), linear=style.kind == "linear")


def _kind_up_to(highest: Kind, rng: np.random.Generator) -> Kind:
    return highest if highest == "linear" else pick(KINDS[: KINDS.index(highest) + 1], rng)


def _term(inputs: Sequence[Array], rng: np.random.Generator, place: int, kind: Kind, size: float) -> Term:
    """Draw a term that bends among the parent's usual values, and whose deviation there is `size`."""
    values = inputs[place]
    shape = pick(_SHAPES[kind], rng)
    gain = rng.uniform(0.8, 2.5) * rng.choice([-1, 1]) / values.std()
    shift = -gain * (values.mean() + rng.uniform(-0.7, 0.7) * values.std())
    shaped = shape(gain * values + shift)
    return Term(place, shape, gain, shift, shaped.mean(), size / max(shaped.std(), 0.05))
