"""A contextual bandit with a regression for each action. It is blind to the rewards' units."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from proctor.live.learners.exploration import Distribution, inverse_gap_weights, thompson_scores
from proctor.live.learners.kernel_features import SAMPLE, KernelFeatures
from proctor.live.learners.ridge import COVARIANCE_CELLS, Array, RidgeRegression
from proctor.live.values.features import Features, features_of
from proctor.live.values.outliers import RewardClip

_ALPHA = 0.15
_OPTIMISM = 1.5
_THOMPSON_WIDTH = 0.5
_BENEFIT_OF_DOUBT = 2.0
_MOST_LANDMARKS = 400
_KERNEL_ALPHA = 0.25
_KERNEL_OPTIMISM = 2.5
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

    def __init__(self, kind: str, nonlinear: bool = False) -> None:
        self.kind = kind
        self.kernel = KernelFeatures() if nonlinear else None
        self.clip = RewardClip()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.regression = RidgeRegression()
        self.first_outcomes: list[list[Any]] = []
        """Each one's context, action, reward and number, until the kernel has its scales."""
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

    def distribution(
        self, context: Any, offered: Sequence[int], prefer: Sequence[float] = ()
    ) -> Distribution:
        """Return the probability of each of the actions at these places.

        An action that has a preference of 1 is taken unless another is clearly better.
        """
        places = np.array(offered)
        self.hold(max(offered) + 1)
        means, variances = self._predict(context, places)
        if any(prefer):
            doubt = np.sqrt(self.noise * (variances + variances[means.argmax()]))
            means = means + _BENEFIT_OF_DOUBT * np.array(prefer) * doubt
        counts = self.counts[places]
        if (tried := counts > 0).all():
            return Distribution(self._probabilities(places, means, variances), means)
        # An action whose rewards never come must not take every decision.
        shares = _even(~tried) * (_UNTRIED if counts.sum() >= len(counts) else 1)
        if shares.sum() < 0.99:
            shares[tried] = (1 - _UNTRIED) * self._probabilities(
                places[tried], means[tried], variances[tried]
            )
        return Distribution(shares, np.where(tried, means, -np.inf))

    def _probabilities(self, places: Array, means: Array, variances: Array) -> Array:
        counts = self.counts[places]
        span = self.high - self.low
        if not span > 0:
            return np.full(len(places), 1 / len(places))
        means = means + math.sqrt(self.noise) * self.rises[places]
        # This keeps a few unlucky outcomes from burying an action.
        unlucky = _OPTIMISM * math.sqrt(self.noise) / np.sqrt(counts)
        if self.kind == "thompson":
            spread = np.hypot(_THOMPSON_WIDTH * np.sqrt(self.noise * variances), unlucky / _OPTIMISM)
            return _even(np.bincount(thompson_scores(means, spread).argmax(axis=1), minlength=len(means)))
        if self.kind == "squarecb":
            return inverse_gap_weights((means.max() - means) / span, counts.sum())
        if self.kernel:
            bounds = (
                means + _KERNEL_ALPHA * span * np.sqrt(variances) + _KERNEL_OPTIMISM / _OPTIMISM * unlucky
            )
        else:
            bounds = means + _ALPHA * span * np.sqrt(variances) + unlucky
        return _even(bounds == bounds.max())

    def predict(self, context: Any, actions: int) -> tuple[Array, Array]:
        self.hold(actions)
        return self._predict(context, None)

    def _predict(self, context: Any, places: Array | None) -> tuple[Array, Array]:
        row = self.regression.row(self._features(context))
        means = self.regression.means(row, self.low if self.learned else 0, places)
        return means, self.regression.variances(row, places)

    def _features(self, context: Any) -> Features:
        features = features_of(context)
        return self.kernel.of(features) if self.kernel else features

    def learn(self, context: Any, action: int, reward: float, number: int = 0) -> None:
        reward = self.clip.clip(reward)
        if self.clip.was_misled():
            actions = len(self.counts)
            self._start_afresh()
            self.hold(actions)
        self.hold(action + 1)
        self.low = min(self.low, reward)
        self.high = max(self.high, reward)
        if self.kernel:
            self._observe(self.kernel, context, action, reward, number)
        row = self.regression.row(self._features(context), learning=True)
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

    def _observe(self, kernel: KernelFeatures, context: Any, action: int, reward: float, number: int) -> None:
        """Show the kernel a context. Once it has its scales, learn again the outcomes that set them."""
        kernel.observe(
            features_of(context), min(_MOST_LANDMARKS, math.isqrt(COVARIANCE_CELLS // len(self.counts)))
        )
        if self.learned <= SAMPLE and not kernel.is_ready:
            self.first_outcomes.append([context, action, reward, number])
            return
        if self.first_outcomes and kernel.is_ready:
            self.regression = RidgeRegression()
            self.regression.add_actions(len(self.counts))
            for earlier, taken, earned, _ in self.first_outcomes:
                row = self.regression.row(self._features(earlier), learning=True)
                self.regression.learn(row, taken, earned, self.low)
        self.first_outcomes = []

    def amend(self, context: Any, action: int, assumed: float, reward: float, number: int) -> None:
        """Replace the reward that was assumed for a decision by the one that came late."""
        reward = self.clip.clip(reward)
        self.hold(action + 1)
        self.low = min(self.low, reward)
        self.high = max(self.high, reward)
        for outcome in self.first_outcomes:
            if outcome[3] == number:
                outcome[2] = reward
        if number > self.forgotten[action]:
            self.regression.amend(self.regression.row(self._features(context)), action, reward - assumed)

    def forget(self, action: int) -> None:
        """Clear a retired action's place for a new one."""
        self.hold(action + 1)
        self.regression.forget(action)
        self.counts[action] = 0
        self.rises[action] = 0

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        state, arrays = self.regression.state()
        state |= {name: getattr(self, name) for name in _SCALARS} | {"clip": self.clip.model_dump()}
        if self.kernel:
            state["kernel"], own = self.kernel.state()
            state["first_outcomes"] = self.first_outcomes
            arrays |= own
        return state, arrays | {"counts": self.counts, "rises": self.rises, "forgotten": self.forgotten}

    def restore(self, state: dict[str, Any], arrays: dict[str, Array]) -> None:
        self.regression.restore(state, arrays)
        if self.kernel:
            self.kernel.restore(state["kernel"], arrays)
            self.first_outcomes = state["first_outcomes"]
        self.counts = arrays["counts"].copy()
        self.rises = arrays["rises"].copy()
        vars(self).update({name: state[name] for name in _SCALARS})
        # Format 1 has neither of these.
        self.forgotten = arrays.get("forgotten", np.zeros(len(self.counts))).copy()
        self.clip = (
            RewardClip(**state["clip"]) if "clip" in state else RewardClip.spanning(self.low, self.high)
        )

    def hold(self, actions: int) -> None:
        """Make room for this many actions."""
        if actions > len(self.counts):
            self.regression.add_actions(actions)
            self.counts, self.rises, self.forgotten = (
                np.pad(each, (0, actions - len(each))) for each in (self.counts, self.rises, self.forgotten)
            )


_SCALARS = ("low", "high", "noise", "shortfall", "learned", "changes")


def _even(chosen: Array) -> Array:
    return np.asarray(chosen / chosen.sum())
