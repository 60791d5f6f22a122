"""A Bayesian regression fits one variable to lines, curves and products of its likely parents.

A curve is a Gaussian process, tabulated on knots. It enters only if the marginal likelihood favours it. All
values here are standard scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import expit

from proctor.apps.causal.data.dataset import Array

KNOTS = 65
_LENGTHS = (0.5, 0.2, 0.1, 0.05)
"""These are the length scales that a curve may have, as shares of its span."""
_AMPLITUDES = 2.0 ** np.arange(-0.5, 10)
"""These are the amplitudes that a curve or a product may have, in deviations of the noise."""
_SLOPE_VARIANCE = 4.0
_LOG_ODDS_AGAINST = 2.5
_KEPT = 0.25
"""These are the prior log-odds against a curve or a product, and the least probability of keeping one."""
_MOST_INTERACTING = 6
_CHOOSING_ROWS = 1000


@dataclass(frozen=True)
class Block:
    """A block is some columns of the design. `amplitude` is their weights' prior deviation over the noise's.

    With two parents it is their product. With one it is a line or, with a `basis` [KNOTS, columns], a curve.
    """

    parents: tuple[int, ...]
    columns: Array
    amplitude: float
    probability: float
    basis: Array | None = None


@dataclass(frozen=True)
class Fit:
    """The blocks stand in falling probability, after a constant, and the models are the lists' prefixes.

    With L the Cholesky factor of the precision, a prefix's weights are L⁻ᵀ(kept · (z + σε)). So one
    factorisation serves them all.
    """

    blocks: Sequence[Block]
    inverse_factor: Array
    """This is L⁻¹."""
    scores: Array
    """This is z."""
    probabilities: Array
    """Each column is in the model with this probability."""
    total: float
    """This is the sum of the squared outcomes."""
    residuals: Array

    def mean(self) -> Array:
        return np.asarray((self.probabilities * self.scores) @ self.inverse_factor)

    def draws(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw weights [count, columns], and each draw's noise as a multiple of the residuals'."""
        kept = self.probabilities >= (rng.permutation(count)[:, None] + 0.5) / count
        left = np.maximum(self.total - kept @ self.scores**2, 1e-12)
        noise = np.sqrt(left / rng.chisquare(max(2, len(self.residuals) - 1), count))
        scores = self.scores + noise[:, None] * rng.standard_normal(kept.shape)
        weights = (kept * scores) @ self.inverse_factor
        return weights, noise / max(1e-9, float(np.sqrt(np.mean(self.residuals**2))))


def fit(outcome: Array, values: Array, places: Array, chances: Array) -> Fit:
    """Fit the outcome. `values` and knot `places` are [rows, variables]; `chances` are of being a parent."""
    parents = np.flatnonzero(chances)
    lines = [Block((int(each),), values[:, [each]], 10.0, float(chances[each])) for each in parents]
    noise = _factored(outcome, [line for line in lines if line.probability > 0.5]).residuals.std()
    amplitude = _SLOPE_VARIANCE**0.5 / max(float(noise), 1e-4)
    lines = [replace(line, amplitude=amplitude) for line in lines]
    # A sample is enough to choose the forms, and all the rows then fit them.
    sample = slice(None, None, -(-len(outcome) // _CHOOSING_ROWS))
    likely = [replace(line, columns=line.columns[sample]) for line in lines if line.probability > 0.5]
    bends = _curves(outcome[sample], values[sample], places[sample], chances, likely) if likely else []
    bends = [replace(bend, columns=_columns(bend.parents, bend.basis, values, places)) for bend in bends]
    return _factored(outcome, sorted([*lines, *bends], key=lambda block: -block.probability))


def _columns(parents: tuple[int, ...], basis: Array | None, values: Array, places: Array) -> Array:
    if basis is None:
        return np.asarray(values[:, list(parents)].prod(axis=1, keepdims=True))
    own = places[:, parents[0]]
    below = np.minimum(own.astype(np.intp), KNOTS - 2)
    return np.asarray(basis[below] + (own - below)[:, None] * np.diff(basis, axis=0)[below])


def _curves(outcome: Array, values: Array, places: Array, chances: Array, lines: list[Block]) -> list[Block]:
    """Choose curves and products by coordinate ascent: each in turn takes its best form, or leaves."""
    strongest = sorted(lines, key=lambda line: -abs(line.columns[:, 0] @ outcome))[:_MOST_INTERACTING]
    options = [line.parents for line in lines]
    options += combinations([line.parents[0] for line in strongest], 2)
    chosen: dict[tuple[int, ...], Block] = {}
    rest = _Residual(outcome, lines)
    for _ in range(3):
        before = {key: block.amplitude for key, block in chosen.items()}
        for parents in options:
            if chosen.pop(parents, None):
                rest = _Residual(outcome, [*lines, *chosen.values()])
            block = _best_form(rest, parents, values, places, float(chances[list(parents)].min()))
            if block.probability > _KEPT:
                chosen[parents] = block
                rest = _Residual(outcome, [*lines, *chosen.values()])
        if before == {key: block.amplitude for key, block in chosen.items()} or len(options) == 1:
            break
    return list(chosen.values())


class _Residual:
    """The residuals that some blocks leave, against which a further block is judged."""

    def __init__(self, outcome: Array, blocks: Sequence[Block]) -> None:
        design, inverse_factor = _whitened(len(outcome), blocks)
        self.directions = inverse_factor @ design.T
        self.residuals = outcome - (self.directions @ outcome) @ self.directions
        self.total = max(float(self.residuals @ outcome), 1e-12)

    def gain(self, columns: Array) -> tuple[float, float]:
        """Return the most that the columns add to the log marginal likelihood, and the amplitude for it."""
        overlap = self.directions @ columns
        sizes, axes = np.linalg.eigh(columns.T @ columns - overlap.T @ overlap)
        sizes = sizes.clip(min=0)
        squares = _AMPLITUDES[:, None] ** 2
        explained = ((self.residuals @ columns @ axes) ** 2 / (sizes + 1 / squares)).sum(axis=1)
        left = np.maximum(1 - explained / self.total, 1e-9)
        gains = -(len(columns) * np.log(left) + np.log1p(squares * sizes).sum(axis=1)) / 2
        return float(gains.max()), float(_AMPLITUDES[gains.argmax()])


def _best_form(
    rest: _Residual, parents: tuple[int, ...], values: Array, places: Array, chance: float
) -> Block:
    if len(parents) == 2:
        product = _columns(parents, None, values, places)
        gain, amplitude = rest.gain(product)
        return Block(parents, product, amplitude, min(chance, float(expit(gain - _LOG_ODDS_AGAINST))))
    best = None
    most = -np.inf
    # The third length goes first: where it finds nothing at all, nor will the others.
    for length in (_LENGTHS[2], *_LENGTHS[:2], _LENGTHS[3]):
        columns = _columns(parents, _basis(length), values, places)
        gain, amplitude = rest.gain(columns)
        if gain > most:
            probability = min(chance, float(expit(gain - _LOG_ODDS_AGAINST)))
            best = Block(parents, columns, amplitude, probability, _basis(length))
            most = gain
        if most < -0.5 and len(columns) > 60:
            break
    assert best is not None
    return best


@cache
def _basis(length: float) -> Array:
    """Return columns whose outer product is an RBF kernel on the knots, less its linear part."""
    knots = np.linspace(0, 1, KNOTS)
    straight = np.linalg.qr(np.vander(knots, 2)).Q
    bend = np.eye(KNOTS) - straight @ straight.T
    sizes, axes = np.linalg.eigh(bend @ np.exp(-(((knots[:, None] - knots) / length) ** 2) / 2) @ bend)
    kept = sizes > 1e-4 * sizes[-1]
    return np.asarray(axes[:, kept] * np.sqrt(sizes[kept] * KNOTS / sizes.sum()))


def _whitened(rows: int, blocks: Sequence[Block]) -> tuple[Array, Array]:
    design = np.hstack([np.ones((rows, 1)), *(block.columns for block in blocks)])
    ridge = [1e-3, *(block.amplitude**-2 for block in blocks for _ in range(block.columns.shape[1]))]
    return design, dtrtri(dpotrf(design.T @ design + np.diag(ridge), lower=True)[0], lower=True)[0]


def _factored(outcome: Array, blocks: Sequence[Block]) -> Fit:
    design, inverse_factor = _whitened(len(outcome), blocks)
    scores = inverse_factor @ (outcome @ design)
    chances = np.array([1.0, *(block.probability for block in blocks for _ in range(block.columns.shape[1]))])
    residuals = outcome - design @ ((chances * scores) @ inverse_factor)
    # A long table's columns are large, and only their number is wanted again.
    blocks = [replace(block, columns=block.columns[:0].copy()) for block in blocks]
    return Fit(blocks, inverse_factor, scores, chances, float(outcome @ outcome), residuals)
