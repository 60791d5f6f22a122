"""A contextual bandit whose candidates have features, and may be new at every call."""

import json
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from proctor.live.learners.exploration import (
    Orderings,
    inverse_gap_weights,
    plackett_luce_scores,
    thompson_scores,
)
from proctor.live.learners.kernel_features import KernelFeatures
from proctor.live.learners.ridge import Array
from proctor.live.learners.shared_regression import Design, SharedRegression, Side, design_of, side_of
from proctor.live.values.features import Features, features_of
from proctor.live.values.outliers import RewardClip

_OPTIMISM = 0.6
_THOMPSON_WIDTH = 0.6
_NOISE_MEMORY = 200
_SLACK = 0.2
_ALARM = 30.0
_LANDMARKS = 14
_SCALARS = ("origin", "noise", "shortfall", "learned", "forgotten")
_FIRST_TRIES = 8
_FIRST_TRIES_UNTIL = 100


class CandidateBandit:
    """Each candidate is the JSON of its key and its features. One model judges them all.

    When rewards fall short of what it predicted for long enough (Page's CUSUM test), it explores afresh.
    """

    def __init__(self, kind: str, nonlinear: bool) -> None:
        self.kind = kind
        self.clip = RewardClip()
        self.kernels = (KernelFeatures(), KernelFeatures()) if nonlinear else None
        self._last: tuple[Any, Side] | None = None
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.regression = SharedRegression()
        self.origin = 0.0
        """The first reward. The regression is of the differences from it."""
        self.noise = 0.0
        self.shortfall = 0.0
        self.learned = 0
        self.forgotten = 0
        """The number of the last decision before the last change."""
        self.tried: list[str] = []
        """The keys of the first few candidates that had a reward."""

    def predict(
        self, context: Any, candidates: Sequence[str], place: int | None = None
    ) -> tuple[Array, Array]:
        means, variances = self.regression.predict(self._design(context, candidates, place))
        return means + self.origin, variances

    def orderings(self, context: Any, candidates: Sequence[str]) -> Orderings:
        means, variances = self.regression.predict(self._design(context, candidates))
        noise = math.sqrt(self.noise) or 1.0
        spreads = noise * np.sqrt(variances)
        if self.kind == "thompson":
            scores = thompson_scores(means, _THOMPSON_WIDTH * spreads)
        elif self.kind == "squarecb" and self.noise:
            gaps = (means.max() - means) / (2 * noise)
            scores = plackett_luce_scores(inverse_gap_weights(gaps, self.learned))
        else:
            # Rounding keeps candidates that are alike tied, in whatever order their terms were summed.
            scores = ((means + _OPTIMISM * spreads) / noise).round(9)[None]
        return Orderings(self._with_first_tries(scores, candidates), (means / noise).round(9))

    def learn(self, context: Any, candidate: str, place: int | None, reward: float, number: int) -> None:
        reward = self.clip.clip(reward)
        if self.clip.was_misled():
            self._start_afresh()
        if not self.learned:
            self.origin = reward
        if self._is_new and (key := _key_of(candidate)) not in self.tried:
            self.tried.append(key)
        if self.kernels:
            self.kernels[0].observe(features_of(context), _LANDMARKS)
            self.kernels[1].observe(_parsed(candidate)[0], _LANDMARKS)
        error, variance = self.regression.learn(
            self._design(context, [candidate], place), reward - self.origin
        )
        self.learned += 1
        self.noise += (error**2 / variance - self.noise) / min(self.learned, _NOISE_MEMORY)
        if self.noise:
            surprise = max(-3.0, min(3.0, -error / math.sqrt(self.noise * variance)))
            self.shortfall = max(0.0, self.shortfall + surprise - _SLACK)
        if self.shortfall > _ALARM:
            self.regression.reset_covariance()
            self.shortfall = 0.0
            self.forgotten = number

    def amend(
        self, context: Any, candidate: str, place: int | None, assumed: float, reward: float, number: int
    ) -> None:
        """Replace the reward that was assumed for a decision by the one that came late."""
        change = self.clip.clip(reward) - assumed
        # Where every reward comes late, these are all that shows how large the noise is.
        self.noise += change**2 / min(max(1, self.learned), _NOISE_MEMORY)
        if number > self.forgotten:
            self.regression.amend(self._design(context, [candidate], place), change)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        state = {name: getattr(self, name) for name in _SCALARS} | {"clip": self.clip.model_dump()}
        state["tried"] = list(self.tried)
        arrays = self.regression.state()
        for at, kernel in enumerate(self.kernels or ()):
            state[f"kernel {at}"], own = kernel.state()
            arrays |= {f"kernel {at} {name}": array for name, array in own.items()}
        return state, arrays

    def restore(self, state: dict[str, Any], arrays: dict[str, Array]) -> None:
        vars(self).update({name: state[name] for name in _SCALARS})
        self.clip = RewardClip(**state["clip"])
        self.tried = list(state["tried"])
        self.regression.restore(arrays)
        for at, kernel in enumerate(self.kernels or ()):
            own = {name.removeprefix(f"kernel {at} "): array for name, array in arrays.items()}
            kernel.restore(state[f"kernel {at}"], own)

    @property
    def _is_new(self) -> bool:
        return len(self.tried) < _FIRST_TRIES and self.learned < _FIRST_TRIES_UNTIL

    def _with_first_tries(self, scores: Array, candidates: Sequence[str]) -> Array:
        """At first, put the untried candidates ahead in half of the orderings.

        The bonus is a multiple of the noise, and one candidate's noise does not show how far others differ.
        """
        if not (self._is_new and self.tried):
            return scores
        is_untried = np.array([_key_of(each) not in self.tried for each in candidates])
        return np.vstack([scores, scores + is_untried * (np.ptp(scores) + 1)]) if is_untried.any() else scores

    def _design(self, context: Any, candidates: Sequence[str], place: int | None = None) -> Design:
        if self.kernels is None:
            # A reward often follows its decision closely, and then has the very same parsed context.
            if self._last is None or self._last[0] is not context:
                self._last = context, side_of(features_of(context, word_pairs=False))
            return design_of(self._last[1], list(map(_linear_side, candidates)), place)
        sides = [side_of(self.kernels[1].of(features), key) for features, key in map(_parsed, candidates)]
        return design_of(side_of(self.kernels[0].of(features_of(context))), sides, place)


def _key_of(candidate: str) -> str:
    return json.dumps(json.loads(candidate)[0])


def _parsed(candidate: str) -> tuple[Features, str]:
    key, features = json.loads(candidate)
    if isinstance(features, dict):
        # An id is no quantity, and the key already stands for it.
        features = {name: value for name, value in features.items() if name.lower() != "id"}
    return features_of(features, word_pairs=False), json.dumps(key)


@lru_cache(4096)
def _linear_side(candidate: str) -> Side:
    return side_of(*_parsed(candidate))
