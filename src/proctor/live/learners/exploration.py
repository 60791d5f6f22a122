"""Turning predicted rewards into the chances of actions, and of places in a ranking."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from proctor.live.learners.ridge import Array

KINDS = ("linucb", "thompson", "squarecb", "kernel")
_GAMMA = 10.0
_DRAWS = 256


@dataclass(frozen=True)
class Distribution:
    """The probability of each action on offer, and the reward that the learner expects of it."""

    probabilities: Array
    means: Array


@dataclass(frozen=True)
class Orderings:
    """A learner ranks by one row of `scores`, [rows, candidates]. It draws the row, and breaks ties,
    evenly."""

    scores: Array
    means: Array

    def chance(self, candidate: int, place: int) -> float:
        """Return the exact probability that a candidate is ranked at this place."""
        own = self.scores[:, candidate, None]
        above = (self.scores > own).sum(axis=1)
        tied = (self.scores == own).sum(axis=1)
        return float((((above <= place) & (place < above + tied)) / tied).mean())

    def draw(self, rng: np.random.Generator) -> Array:
        row = self.scores[rng.integers(len(self.scores))]
        return np.lexsort((rng.random(len(row)), -row))

    def first_place(self) -> Distribution:
        best = self.scores == self.scores.max(axis=1, keepdims=True)
        return Distribution((best / best.sum(axis=1, keepdims=True)).mean(axis=0), self.means)


def thompson_scores(means: Array, spreads: Array) -> Array:
    """Use the same draws every time, so that the probabilities are known before an action is drawn."""
    return np.asarray(means + spreads * _normals(len(means)))


def inverse_gap_weights(gaps: Array, outcomes: float) -> Array:
    """Return SquareCB's probabilities (Foster and Rakhlin, arXiv 2002.04926), for gaps from 0 to 1."""
    shares = 1 / (len(gaps) + _GAMMA * math.sqrt(len(gaps) * outcomes) * gaps)
    shares[gaps.argmin()] += 1 - shares.sum()
    return np.asarray(shares)


def plackett_luce_scores(probabilities: Array) -> Array:
    """Return scores whose orderings are draws without replacement from these probabilities."""
    noise = np.random.default_rng(0).gumbel(size=(_DRAWS, len(probabilities)))
    return np.asarray(np.log(probabilities) + noise)


@lru_cache(32)
def _normals(actions: int) -> Array:
    return np.random.default_rng(0).standard_normal((_DRAWS, actions))
