"""Contextual bandits: three ways to explore on one regression. All are blind to the rewards' units."""

import json
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from proctor.live.learners.ridge import Array, RidgeRegression
from proctor.live.values.features import features_of
from proctor.live.values.outliers import RewardClip

KINDS = ("linucb", "thompson", "squarecb")
_ALPHA = 0.15
_OPTIMISM = 1.5
_THOMPSON_WIDTH = 0.5
_GAMMA = 10.0
_UNTRIED = 0.3
_SLACK = 0.2
_ALARM = 30.0
_NOISE_MEMORY = 200
_RISE_SLACK = 0.6
_RISE_ALARM = 8.0
_NEGLECTED = 0.2


class Bandit:
    """Gives a probability for each action. When the rewards of the actions played fall short of what it
    predicted for long enough (Page's CUSUM test), the world has changed, and it explores afresh. A
    neglected action that does better than predicted is tried again at once, and relearned if that goes on."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.clip = RewardClip()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.regression = RidgeRegression()
        self.counts = np.zeros(0)
        """Of each action's outcomes since the last change."""
        self.rises = np.zeros(0)
        self.forgotten = np.zeros(0)
        """For each action, the number of the last decision that it has stopped relying on."""
        self.low = math.inf
        self.high = -math.inf
        self.noise = 0.0
        self.shortfall = 0.0
        self.learned = self.changes = 0

    def probabilities(self, context: Any, offered: Sequence[int]) -> Array:
        """Return the probability of each of the actions at these places."""
        places = np.array(offered)
        means, variances = (each[places] for each in self.predict(context, max(offered) + 1))
        counts = self.counts[places]
        span = self.high - self.low
        if not (tried := counts > 0).all():
            # An action whose rewards never come must not take every decision.
            shares = _even(~tried) * (_UNTRIED if counts.sum() >= len(counts) else 1)
            if shares.sum() < 0.99:
                shares[tried] = (1 - _UNTRIED) * self.probabilities(context, places[tried].tolist())
            return shares
        if not span > 0:
            return _even(tried)
        means = means + math.sqrt(self.noise) * self.rises[places]
        # This keeps a few unlucky outcomes from burying an action.
        unlucky = _OPTIMISM * math.sqrt(self.noise) / np.sqrt(counts)
        if self.kind == "linucb":
            bounds = means + _ALPHA * span * np.sqrt(variances) + unlucky
            return _even(bounds == bounds.max())
        if self.kind == "thompson":
            spread = np.hypot(_THOMPSON_WIDTH * np.sqrt(self.noise * variances), unlucky / _OPTIMISM)
            wins = np.bincount((means + spread * _normals(len(means))).argmax(axis=1), minlength=len(means))
            return np.asarray(wins / wins.sum())
        # Inverse gap weighting: Foster and Rakhlin, arXiv 2002.04926.
        gaps = (means.max() - means) / span
        shares = 1 / (len(means) + _GAMMA * math.sqrt(len(means) * counts.sum()) * gaps)
        shares[gaps.argmin()] += 1 - shares.sum()
        return np.asarray(shares)

    def predict(self, context: Any, actions: int) -> tuple[Array, Array]:
        self._hold(actions)
        row = self.regression.row(features_of(context))
        return self.regression.means(row, self.low if self.learned else 0), self.regression.variances(row)

    def learn(self, context: Any, action: int, reward: float, number: int = 0) -> None:
        reward = self.clip.clip(reward)
        if self.clip.was_misled():
            self._start_afresh()
        self._hold(action + 1)
        self.low = min(self.low, reward)
        self.high = max(self.high, reward)
        row = self.regression.row(features_of(context), learning=True)
        error, variance = self.regression.learn(row, action, reward, self.low)
        self.learned += 1
        self.counts[action] += 1
        self.noise += (error**2 / variance - self.noise) / min(self.learned, _NOISE_MEMORY)
        if self.noise:
            surprise = max(-3.0, min(3.0, -error / math.sqrt(self.noise * variance)))
            self.shortfall = max(0.0, self.shortfall + surprise - _SLACK)
            neglected = self.counts[action] < _NEGLECTED * self.counts.max()
            self.rises[action] = max(0.0, self.rises[action] - surprise - _RISE_SLACK) * neglected
        if self.rises[action] > _RISE_ALARM:
            self.regression.reset_covariance(action)
            self.counts[action] = 0
            self.rises[action] = 0
            self.forgotten[action] = number
        if self.shortfall > _ALARM:
            self.regression.reset_covariance(slice(None))
            self.counts[:] = 0
            self.shortfall = 0.0
            self.changes = self.changes + 1
            self.forgotten[:] = number

    def amend(self, context: Any, action: int, assumed: float, reward: float, number: int) -> None:
        """Replace the reward that was assumed for a decision by the one that came late."""
        reward = self.clip.clip(reward)
        self._hold(action + 1)
        self.low = min(self.low, reward)
        self.high = max(self.high, reward)
        if number > self.forgotten[action]:
            self.regression.amend(self.regression.row(features_of(context)), action, reward - assumed)

    def dump(self) -> bytes:
        state, arrays = self.regression.state()
        state |= {name: getattr(self, name) for name in _SCALARS} | {"clip": self.clip.model_dump()}
        return save(
            arrays
            | {
                "counts": self.counts,
                "rises": self.rises,
                "forgotten": self.forgotten,
                "state": np.frombuffer(json.dumps(state).encode(), np.uint8),
            }
        )

    def restore(self, content: bytes) -> None:
        arrays = load(content)
        state = json.loads(arrays["state"].tobytes())
        self.regression.restore(state, arrays)
        self.counts = arrays["counts"].copy()
        self.rises = arrays["rises"].copy()
        vars(self).update({name: state[name] for name in _SCALARS})
        # Format 1 has neither of these.
        self.forgotten = arrays.get("forgotten", np.zeros(len(self.counts))).copy()
        self.clip = (
            RewardClip(**state["clip"]) if "clip" in state else RewardClip.spanning(self.low, self.high)
        )

    def _hold(self, actions: int) -> None:
        if actions > len(self.counts):
            self.regression.add_actions(actions)
            self.counts, self.rises, self.forgotten = (
                np.pad(each, (0, actions - len(each))) for each in (self.counts, self.rises, self.forgotten)
            )


_SCALARS = ("low", "high", "noise", "shortfall", "learned", "changes")


def _even(chosen: Array) -> Array:
    return np.asarray(chosen / chosen.sum())


@cache
def _normals(actions: int) -> Array:
    """Return the same draws every time, so that Thompson's probabilities are known before an action is
    drawn."""
    return np.random.default_rng(0).standard_normal((256, actions))
