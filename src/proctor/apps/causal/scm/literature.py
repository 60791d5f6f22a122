"""These benchmark SCMs come from the literature on causal Bayesian optimisation."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

from proctor import InputError
from proctor.apps.causal.data.dataset import Array
from proctor.apps.causal.data.space import InterventionSpace
from proctor.apps.causal.scm.problems import Problem
from proctor.apps.causal.scm.random_scm import NOISES, Mechanism, Term
from proctor.apps.causal.scm.scm import SCM, Node
from proctor.extend import read_document

NETWORKS = ("ecoli70", "magic-niab")
_NORMAL = NOISES["gaussian"]


def _share(rng: np.random.Generator, rows: int) -> Array:
    return rng.random(rows)


def toygraph() -> Problem:
    """Return the chain of three variables from Aglietti et al., arXiv 2005.11741."""
    nodes = (
        Node("X", (), lambda e: e, _NORMAL),
        Node("Z", (0,), lambda x, e: np.exp(-x) + e, _NORMAL),
        Node("Y", (1,), lambda z, e: np.cos(z) - np.exp(-z / 20) + e, _NORMAL),
    )
    return _minimise_last({"X": (-5, 5), "Z": (-5, 20)}, nodes)


def psa() -> Problem:
    """Return the model of prostate-specific antigen under aspirin and statin (Aglietti et al.)."""

    def cancer(age: Array, bmi: Array, aspirin: Array, statin: Array, e: Array) -> Array:
        return np.asarray(expit(2.2 - 0.05 * age + 0.01 * bmi - 0.04 * statin + 0.02 * aspirin))

    def antigen(age: Array, bmi: Array, aspirin: Array, statin: Array, ill: Array, e: Array) -> Array:
        return 6.8 + 0.04 * age - 0.15 * bmi - 0.6 * statin + 0.55 * aspirin + ill + 0.4 * e

    nodes = (
        Node("age", (), lambda u: 55 + 20 * u, _share),
        Node("bmi", (0,), lambda age, e: 27 - 0.01 * age + 0.7 * e, _NORMAL),
        Node("aspirin", (0, 1), lambda age, bmi, e: expit(-8 + 0.1 * age + 0.03 * bmi), _NORMAL),
        Node("statin", (0, 1), lambda age, bmi, e: expit(-13 + 0.1 * age + 0.2 * bmi), _NORMAL),
        Node("cancer", (0, 1, 2, 3), cancer, _NORMAL),
        Node("psa", (0, 1, 2, 3, 4), antigen, _NORMAL),
    )
    return _minimise_last({"aspirin": (0, 1), "statin": (0, 1)}, nodes)


def epidemiology() -> Problem:
    """Return the model of viral load under two treatments (Branchini et al., arXiv 2208.10981)."""

    def load(b: Array, t: Array, between: Array, r: Array, e: Array) -> Array:
        return np.asarray(0.5 + np.cos(4 * t) + np.sin(2 * r - between) + b + e)

    nodes = (
        Node("B", (), lambda u: 2 * u - 1, _share),
        Node("T", (), lambda u: 4 + 4 * u, _share),
        Node("L", (0, 1), lambda b, t, e: expit(0.5 * t + b), _NORMAL),
        Node("R", (2, 1), lambda between, t, e: 4 + between * t, _NORMAL),
        Node("Y", (0, 1, 2, 3), load, _NORMAL),
    )
    return _minimise_last({"T": (4, 8), "R": (5, 15)}, nodes)


CLASSICS: Mapping[str, Callable[[], Problem]] = {
    "toygraph": toygraph,
    "psa": psa,
    "epidemiology": epidemiology,
}


def gaussian_network(path: Path) -> SCM:
    """Read a linear Gaussian network, as pgmpy writes those of the bnlearn repository."""
    content = read_document(path)
    try:
        names = content["nodes"]
        nodes = []
        for name in names:
            own = content["cpds"][name]
            weights = {key: value[0] for key, value in own["coefficients"].items()}
            terms = [Term(at, np.positive, 1, 0, 0, weights[each]) for at, each in enumerate(own["parents"])]
            mechanism = Mechanism(tuple(terms), (), own["variance"][0] ** 0.5)
            shifted = partial(_shifted, mechanism, weights["(Intercept)"])
            nodes.append(Node(name, tuple(map(names.index, own["parents"])), shifted, _NORMAL))
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: not a Gaussian network in pgmpy's JSON ({error!r})") from None
    return SCM(tuple(nodes), linear=True)


def _shifted(mechanism: Mechanism, level: float, *inputs: Array) -> Array:
    return level + mechanism(*inputs)


def _minimise_last(bounds: Mapping[str, tuple[float, float]], nodes: tuple[Node, ...]) -> Problem:
    """Make the problem of lowering the last variable by setting any of those that have bounds."""
    low, high = np.array([bounds.get(node.name, (np.nan, np.nan)) for node in nodes]).T
    space = InterventionSpace(low, high, len(bounds))
    return Problem(SCM(nodes), len(nodes) - 1, space, truth_rows=4096)
