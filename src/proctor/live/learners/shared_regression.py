"""One regression for all candidates, on the products of the context's features and a candidate's.

It is a Kalman filter on the weights. The first pairs of numbers and categories that recur have a full
covariance. All other pairs have only a variance, in a table of fixed size where a new pair takes an old one's
slot, so a catalogue can turn over for ever.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

import numpy as np

from proctor.live.learners.ridge import Array
from proctor.live.values.features import Features, split_embeddings

_SLOT_BITS = 19
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MAX_COLUMNS = 256
_RECURRING = 2
_LONGEST_SHORT = 32
_MOST_SHORT_TERMS = 48
_SKETCH = 16
_LEVEL_PRIOR = 4.0
_CONSTANT_PRIOR = 0.3
_FEATURE_PRIOR = 0.3
_WORD_PRIOR = 0.7
_BARE_KEY_PRIOR = 1.0
_KEY_PRIOR = 0.05
_EMBEDDING_PRIOR = 2.0
_MEAN, _VARIANCE, _COUNT, _COLUMN = range(4)
_NONE = np.zeros((0, 3))


class Side(NamedTuple):
    """The features of a context or of a candidate. Each row is a feature's hash, its value and its prior.

    `long` features, those of embeddings and long texts, are too many to cross with each other. Two embeddings
    meet through their `sketch`, a random projection, and element by element if they are of one length.
    """

    short: Array
    long: Array
    sketch: Array
    embedding: Array


class Design(NamedTuple):
    """A sparse matrix of pairs of features, with a row for each candidate."""

    candidates: int
    rows: Array
    keys: Array
    values: Array
    priors: Array


def side_of(features: Features, key: str | None = None) -> Side:
    """Encode a context's features, or those of the candidate that has this `key`."""
    named, embeddings = split_embeddings(features.names, _LONGEST_SHORT)
    short = [(_hash("", True), 1.0, _CONSTANT_PRIOR)]
    short += [(_hash(features.names[at], True), features.numbers[at], _FEATURE_PRIOR) for at in named]
    short += [(_hash(f"={name}", True), 1.0, _FEATURE_PRIOR) for name in dict.fromkeys(features.categories)]
    if key is not None:
        # A candidate that has no features is known by its key alone.
        is_bare = not (features.names or features.categories or features.terms)
        short.append((_hash(f"#{key}", False), 1.0, _BARE_KEY_PRIOR if is_bare else _KEY_PRIOR))
    terms = sorted(set(features.terms))
    words = [(2 * term, len(terms) ** -0.5, _WORD_PRIOR) for term in terms]
    long = [_NONE]
    if len(words) > _MOST_SHORT_TERMS:
        long.append(np.array(words))
    else:
        short += words
    units = [_unit(features.numbers[places]) for places in embeddings]
    for places, unit in zip(embeddings, units, strict=True):
        long.append(_numbered(features.names[places[0]], unit, _EMBEDDING_PRIOR))
    if not units:
        return Side(np.array(short), np.concatenate(long), _NONE, np.zeros(0))
    sketch = _numbered("#sketch", _projection(len(units[0])) @ units[0], _EMBEDDING_PRIOR)
    return Side(np.array(short), np.concatenate(long), sketch, units[0])


def design_of(context: Side, candidates: Sequence[Side], place: int | None = None) -> Design:
    """Cross a context with each candidate. The `place` in a ranking has an effect of its own."""
    short = [each.short for each in candidates]
    blocks = [_crossed(short, np.concatenate([context.short, context.long]))]
    priors = blocks[0][-1]
    # Each candidate's first pair is that of the two constants, whose weight is the level of all rewards.
    priors[list(accumulate(map(len, short[:-1]), initial=0))] = _LEVEL_PRIOR
    if any(map(len, long := [each.long for each in candidates])):
        blocks.append(_crossed(long, context.short))
    if len(context.embedding):
        blocks.append(_crossed([each.sketch for each in candidates], context.sketch))
        matches = [_matched(context.embedding, each.embedding) for each in candidates]
        blocks.append(_crossed(matches, context.short[:1]))
    if place:
        effect = np.array([[_hash(f"#place {place}", True), 1.0, _LEVEL_PRIOR]])
        blocks.append(_crossed([effect] * len(candidates), context.short[:1]))
    parts = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks, strict=True))
    return Design(len(candidates), *parts)


class SharedRegression:
    """Variances are multiples of the noise's."""

    def __init__(self) -> None:
        self.keys = np.zeros(2**_SLOT_BITS, np.uint64)
        self.table = np.zeros((2**_SLOT_BITS, 4))
        """Each slot's mean, variance, number of outcomes, and column. Column 0 stands for none."""
        self.weights = np.zeros(1)
        self.covariance: Array = np.zeros((1, 1))

    def predict(self, design: Design) -> tuple[Array, Array]:
        """Return the mean and the variance of each candidate's reward."""
        _, found = self._look_up(design)
        dense = self._dense(design, found)
        means = np.bincount(design.rows, found[:, _MEAN] * design.values, design.candidates)
        variances = np.bincount(design.rows, found[:, _VARIANCE] * design.values**2, design.candidates)
        variances += ((dense @ self.covariance) * dense).sum(axis=1)
        return means + dense @ self.weights, variances.clip(0)

    def learn(self, design: Design, reward: float) -> tuple[float, float]:
        """Learn the reward of a design's one candidate. Return the prediction's error, and its variance."""
        slots, found = self._look_up(design)
        (dense,) = self._dense(design, found)
        gain = self.covariance @ dense
        spread = found[:, _VARIANCE] * design.values
        error = reward - dense @ self.weights - found[:, _MEAN] @ design.values
        total = 1 + gain @ dense + spread @ design.values
        self.weights += gain * (error / total)
        gain /= total**0.5
        self.covariance -= np.dot(gain[:, None], gain[None])
        found[:, _MEAN] += spread * (error / total)
        found[:, _VARIANCE] -= spread**2 / total
        found[:, _COUNT] += 1
        # A pair that has a column keeps its slot.
        free = (self.table[slots, _COLUMN] == 0) & (design.values != 0)
        self.keys[slots[free]] = design.keys[free]
        self.table[slots[free]] = found[free]
        if len(self.weights) < _MAX_COLUMNS:
            self._give_columns(slots[free & (found[:, _COUNT] >= _RECURRING) & _may_have_column(design.keys)])
        return float(error), float(total)

    def amend(self, design: Design, change: float) -> None:
        """Add `change` to a reward that was learned earlier."""
        slots, found = self._look_up(design)
        (dense,) = self._dense(design, found)
        gain = self.covariance @ dense
        spread = found[:, _VARIANCE] * design.values * (found[:, _COUNT] > 0)
        # The prediction for this candidate must not move further than the reward did.
        change /= max(1.0, gain @ dense + spread @ design.values)
        self.weights += gain * change
        self.table[slots, _MEAN] += spread * change

    def reset_covariance(self) -> None:
        """Keep the weights, but be about as unsure of them as at the start."""
        self.covariance = _FEATURE_PRIOR**2 * np.diag(np.arange(len(self.weights)) > 0)
        used = np.flatnonzero(self.keys)
        self.table[used[self.table[used, _COLUMN] == 0], _COUNT] = 0

    def state(self) -> dict[str, Array]:
        used = np.flatnonzero(self.keys)
        return {
            "keys": self.keys[used],
            "table": self.table[used],
            "weights": self.weights,
            "covariance": self.covariance,
        }

    def restore(self, arrays: dict[str, Array]) -> None:
        slots = _slots(arrays["keys"])
        self.keys[slots] = arrays["keys"]
        self.table[slots] = arrays["table"]
        self.weights = arrays["weights"].copy()
        self.covariance = arrays["covariance"].copy()

    def _look_up(self, design: Design) -> tuple[Array, Array]:
        slots = _slots(design.keys)
        found = self.table.take(slots, axis=0)
        found[(self.keys.take(slots) != design.keys).nonzero()[0]] = 0
        np.copyto(found[:, _VARIANCE], design.priors, where=found[:, _COUNT] == 0)
        return slots, found

    def _dense(self, design: Design, found: Array) -> Array:
        width = len(self.weights)
        cells = design.rows * width + found[:, _COLUMN].astype(np.int64)
        return np.bincount(cells, design.values, design.candidates * width).reshape(design.candidates, width)

    def _give_columns(self, slots: Array) -> None:
        before = len(self.weights)
        if len(slots):
            slots = np.unique(slots)[: _MAX_COLUMNS - before]
            covariance = np.diag(np.concatenate([np.zeros(before), self.table[slots, _VARIANCE]]))
            covariance[:before, :before] = self.covariance
            self.covariance = covariance
            self.weights = np.concatenate([self.weights, self.table[slots, _MEAN]])
            self.table[slots, :_COUNT] = 0
            self.table[slots, _COLUMN] = np.arange(before, len(self.weights))


def _crossed(candidates: Sequence[Array], context: Array) -> tuple[Array, Array, Array, Array]:
    own = np.concatenate(candidates).T.copy()
    rows = np.arange(len(candidates)).repeat(list(map(len, candidates)))
    # The candidates' features are the last axis because they are more, and NumPy's inner loop is along it.
    keys = (own[0].astype(np.uint64) << np.uint64(32)) | context[:, :1].astype(np.uint64)
    values = (context[:, 1:2] * own[1]).ravel()
    # A large number gets a small weight, so that its units matter little.
    priors = (context[:, 2:] * own[2]).ravel() / np.maximum(1, values**2)
    return np.concatenate([rows] * len(context)), keys.ravel(), values, priors


def _matched(context: Array, candidate: Array) -> Array:
    if len(context) != len(candidate):
        return _NONE
    products = context * candidate
    similarity = [_hash("#similarity", True), products.sum(), len(products) / 16]
    return np.vstack([similarity, _numbered("#products", products, len(products) / 4)])


def _numbered(name: str, values: Array, prior: float) -> Array:
    hashes = (_hash(name, False) + 2 * np.arange(len(values))) % 2**32
    return np.column_stack([hashes, values, np.full(len(values), prior)])


def _unit(vector: Array) -> Array:
    return np.asarray(vector / (np.linalg.norm(vector) or 1))


def _hash(name: str, may_have_column: bool) -> int:
    """Hash a feature's name in any letter case. The last bit says whether its pairs may get a column."""
    return crc32(name.casefold().encode(errors="replace"), 1) & ~1 | may_have_column


def _may_have_column(keys: Array) -> Array:
    both = np.uint64(2**32 + 1)
    return np.asarray(keys & both == both)


def _slots(keys: Array) -> Array:
    return np.asarray(((keys * _MIXER) >> np.uint64(64 - _SLOT_BITS)).view(np.int64))


@lru_cache(8)
def _projection(length: int) -> Array:
    # The legacy generator's stream is the same in every version of NumPy, as stored weights need.
    return np.random.RandomState(0).normal(0, _SKETCH**-0.5, (_SKETCH, length))
