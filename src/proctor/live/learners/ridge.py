"""Each action's reward as a linear function of the context, learned one outcome at a time.

It is a Kalman filter on the weights. Numbers and categories have a full covariance, so that with them alone
it equals ridge regression on all the outcomes. Words, of which there are too many, have only variances.
"""

import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from proctor.live.values.features import BUCKETS, Features, bucket, features_of, is_sentence, split_embeddings

Array = NDArray[Any]
MAX_NUMBERS = 512
MAX_CATEGORIES = 64
"""The most categories with a full covariance. Later ones, and numbers past their limit, are hashed as words
are.
"""
COVARIANCE_CELLS = 2**21
"""An embedding has a full covariance only where all the actions' matrices would stay under this size."""
_SHORTEST_EMBEDDING = 128
_BIAS_VARIANCE = 4.0
_WORD_VARIANCE = 0.12


class Row(NamedTuple):
    """`terms` are places among the hashed weights, and `values` are what those weights are multiplied by."""

    dense: Array
    terms: Array
    values: Array


class _Layout(NamedTuple):
    """Where some named numbers go. Those at the places `hashed` have no column, and go to `buckets`.

    Those that are `due` get a column when they are learned.
    """

    key: object
    columns: Array
    hashed: Array
    buckets: Array
    due: list[int]


_NO_PLACES = np.zeros(0, np.int64)
_NO_LAYOUT = _Layout(None, _NO_PLACES, _NO_PLACES, _NO_PLACES, [])


class RidgeRegression:
    """A ridge regression for each action.

    Weights have a last axis of two: the fit to the rewards, and the fit to a constant one. Together they give
    the fit that shrinks towards any level, which need not be known while learning.
    """

    def __init__(self) -> None:
        self._last = _NO_LAYOUT
        self.columns: dict[str, int] = {}
        self._folded: dict[str, int] = {}
        self._folded_count = 0
        self.categories = 0
        self.weights = np.zeros((0, 1, 2))
        self.covariance = np.zeros((0, 1, 1))
        self.words: dict[int, Array] = {}
        """By action, [BUCKETS, 3]: the two weights, and how far the variance has fallen."""

    def add_actions(self, count: int) -> None:
        """Add actions until there are `count` in all."""
        new = count - len(self.weights)
        width = 1 + len(self.columns)
        if new > 0:
            self.weights = np.concatenate([self.weights, np.zeros((new, width, 2))])
            self.covariance = np.concatenate([self.covariance, np.tile(_prior(width), (new, 1, 1))])

    def row(self, features: Features, *, learning: bool = False) -> Row:
        """Encode a context's features. New names get their columns only while `learning`."""
        if learning:
            self._widen(features)
        dense = np.zeros(1 + len(self.columns))
        terms = list(features.terms)
        layout = self._layout(features.names)
        # A number that has no column lands on the constant's, which is set afterwards.
        dense[layout.columns] = features.numbers
        dense[0] = features.constant
        for name in features.categories:
            if column := self._column(f"={name}"):
                dense[column] = 1
            if (digits := re.fullmatch(r"(.*)=(\d{1,15})", name)) and (number := self._column(digits[1])):
                # A table's reader cannot tell that the 12 in a column of stores is text.
                dense[number] = features_of([int(digits[2])]).numbers[0]
            if not column and self.categories == MAX_CATEGORIES:
                terms.append(bucket(name))
        places = np.unique(terms) if terms else _NO_PLACES
        values = np.full(len(places), max(1, len(places)) ** -0.5)
        if len(layout.hashed):
            # The scale gives a hashed number the same prior as one with a column.
            numbers = features.numbers[layout.hashed] / _WORD_VARIANCE**0.5
            places, inverse = np.unique(np.concatenate([places, layout.buckets]), return_inverse=True)
            values = np.bincount(inverse, np.concatenate([values, numbers]))
        return Row(dense, places, values)

    def means(self, row: Row, level: float, actions: Array | None = None) -> Array:
        """Predict the reward of each action, or of these, shrunk towards `level`."""
        fits = row.dense @ self.weights[self._selected(actions)]
        for at, table in self._tables(row, actions):
            fits[at] += row.values @ table.take(row.terms, axis=0)[:, :2]
        return np.asarray(fits[:, 0] + level * (1 - fits[:, 1]))

    def variances(self, row: Row, actions: Array | None = None) -> Array:
        """Return the variances of those predictions, as multiples of the noise's."""
        variances = (self.covariance[self._selected(actions)] @ row.dense) @ row.dense
        if len(row.terms):
            squares = row.values**2
            variances += _WORD_VARIANCE * squares.sum()
            for at, table in self._tables(row, actions):
                variances[at] -= squares @ table[row.terms, 2]
        return np.asarray(variances.clip(0))

    def learn(self, row: Row, action: int, reward: float, level: float) -> tuple[float, float]:
        """Learn an outcome. Return the prediction's error, and its variance as a multiple of the noise's."""
        weights = self.weights[action]
        gain = self.covariance[action] @ row.dense
        errors = np.array([reward, 1]) - row.dense @ weights
        total = 1 + gain @ row.dense
        if len(row.terms):
            if action not in self.words:
                self.words[action] = np.zeros((BUCKETS, 3), np.float32)
            own = self.words[action][row.terms]
            spread = row.values * (_WORD_VARIANCE - own[:, 2])
            errors = errors - row.values @ own[:, :2]
            total = total + row.values @ spread
            self.words[action][row.terms] = (
                own + np.column_stack([np.outer(spread, errors), spread**2]) / total
            )
        weights += gain[:, None] * (errors / total)
        scaled = gain / total**0.5
        self.covariance[action] -= np.dot(scaled[:, None], scaled[None])
        return float(errors[0] - level * errors[1]), float(total)

    def amend(self, row: Row, action: int, change: float) -> None:
        """Add `change` to a reward that was learned earlier. Without hashed terms, the result is exact."""
        gain = self.covariance[action] @ row.dense
        if len(row.terms) and action in self.words:
            spread = row.values * (_WORD_VARIANCE - self.words[action][row.terms, 2])
            # The prediction for this row must not move further than the reward did.
            change /= max(1.0, gain @ row.dense + spread @ row.values)
            self.words[action][row.terms, 0] += spread * change
        self.weights[action, :, 0] += gain * change

    def reset_covariance(self, actions: int | slice) -> None:
        """Keep the weights, but be as unsure of them as at the start."""
        self.covariance[actions] = _prior(1 + len(self.columns))

    def forget(self, action: int) -> None:
        self.weights[action] = 0
        self.words.pop(action, None)
        self.reset_covariance(action)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays = {"weights": self.weights, "covariance": self.covariance}
        for action, table in self.words.items():
            used = np.flatnonzero(table[:, 2])
            arrays |= {f"terms {action}": used, f"words {action}": table[used]}
        return {
            "columns": list(self.columns),
            "categories": self.categories,
            "worded": list(self.words),
        }, arrays

    def restore(self, state: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.columns = {name: at for at, name in enumerate(state["columns"], start=1)}
        self._folded_count = -1
        self.categories = state["categories"]
        self.words = {}
        self._last = _NO_LAYOUT
        self.weights = arrays["weights"].copy()
        self.covariance = arrays["covariance"].copy()
        for action in state["worded"]:
            self.words[action] = np.zeros((BUCKETS, 3), np.float32)
            self.words[action][arrays[f"terms {action}"]] = arrays[f"words {action}"]

    def _selected(self, actions: Array | None) -> Array | slice:
        """Return an index for these actions. All of them in order are a slice, which copies nothing."""
        if actions is None or np.array_equal(actions, np.arange(len(self.weights))):
            return slice(None)
        return actions

    def _tables(self, row: Row, actions: Array | None) -> list[tuple[int, Array]]:
        if not len(row.terms):
            return []
        wanted = range(len(self.weights)) if actions is None else actions.tolist()
        return [(at, self.words[action]) for at, action in enumerate(wanted) if action in self.words]

    def _column(self, name: str) -> int:
        """Return the column of this name in any letter case, or 0."""
        if self._folded_count != len(self.columns):
            self._folded = {each.casefold(): column for each, column in reversed(self.columns.items())}
            self._folded_count = len(self.columns)
        return self.columns.get(name) or self._folded.get(name.casefold(), 0)

    def _layout(self, names: tuple[str, ...]) -> _Layout:
        if self._last.key != (key := (names, len(self.columns), len(self.weights))):
            columns = np.array([self._column(name) for name in names], int)
            due = self._due_columns(names, columns)
            hashed = np.setdiff1d(np.flatnonzero(columns == 0), due).astype(np.int64)
            buckets = np.array([bucket(f"#{names[at]}") for at in hashed], np.int64)
            self._last = _Layout(key, columns, hashed, buckets, due)
        return self._last

    def _due_columns(self, names: tuple[str, ...], columns: Array) -> list[int]:
        """Return the places of the numbers that get a column when they are learned.

        Ordinary numbers come first, and an embedding gets columns for all of its numbers or for none.
        """
        ordinary, embeddings = split_embeddings(names, _SHORTEST_EMBEDDING)
        in_embeddings = sum(map(len, split_embeddings(tuple(self.columns), _SHORTEST_EMBEDDING)[1]))
        room = MAX_NUMBERS - (len(self.columns) - self.categories - in_embeddings)
        due = [at for at in ordinary if not columns[at]][: max(0, room)]
        for places in embeddings:
            width = 1 + len(self.columns) + len(due) + len(places)
            if not columns[places].any() and len(self.weights) * width**2 <= COVARIANCE_CELLS:
                due += places
        return due

    def _widen(self, features: Features) -> None:
        before = len(self.columns)
        numbers = [features.names[at] for at in self._layout(features.names).due]
        categories = (each for each in dict.fromkeys(features.categories) if not is_sentence(each))
        names = [name for each in categories if not self._column(name := f"={each}")]
        names = names[: MAX_CATEGORIES - self.categories]
        for name in [*numbers, *names]:
            self.columns[name] = len(self.columns) + 1
        self.categories += len(names)
        if new := len(self.columns) - before:
            wider = np.tile(_prior(1 + len(self.columns)), (len(self.weights), 1, 1))
            wider[:, :-new, :-new] = self.covariance
            self.weights = np.pad(self.weights, ((0, 0), (0, new), (0, 0)))
            self.covariance = wider


def _prior(width: int) -> Array:
    return np.diag([_BIAS_VARIANCE, *[1.0] * (width - 1)])
