"""Off-policy evaluation: estimating what another policy would have earned, from a log with propensities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from proctor.core.errors import InputError, did_you_mean
from proctor.exam.statistics import Estimate, estimate
from proctor.live.learners.ridge import Array, RidgeRegression
from proctor.live.values.features import features_of, logged
from proctor.live.values.records import LoggedReward

_FOLDS = 2


@dataclass(frozen=True)
class Evaluation:
    """The estimates of one policy. `coverage` is the mean weight, which is far below 1 if the log lacks its
    actions.
    """

    policy: str
    outcomes: int
    ips: Estimate
    snips: Estimate | None
    doubly_robust: Estimate
    effective_sample_size: float
    coverage: float


class Log:
    """A log as arrays. Each outcome's predicted rewards come from a regression on the other half of the
    log."""

    def __init__(self, outcomes: Sequence[LoggedReward]) -> None:
        if len(outcomes) < 2:
            raise InputError(f"the log has {len(outcomes)} decisions with rewards, and an estimate needs 2")
        self.rewards = np.array([each.reward for each in outcomes])
        self.propensities = np.array([each.propensity for each in outcomes])
        if np.isnan(self.propensities).any():
            raise InputError("the log has no propensities; name their column with --propensity")
        if any(each.offered is None for each in outcomes):
            raise InputError("these decisions have no list of actions, so no other policy can be estimated")
        self.places: dict[str, int] = {}
        self.taken = np.array([self.place(each.action) for each in outcomes])
        offers = {id(each.offered): each.offered or () for each in outcomes}
        listed = {key: list(map(self.place, offered)) for key, offered in offers.items()}
        self.offered = np.zeros((len(outcomes), len(self.places)), bool)
        for row, each in zip(self.offered, outcomes, strict=True):
            row[listed[id(each.offered)]] = True
        self.predicted = self._cross_fitted(outcomes)

    def place(self, action: object) -> int:
        return self.places.setdefault(
            action if isinstance(action, str) else logged(action, "action"), len(self.places)
        )

    def policy(self, name: str) -> Array:
        """Return the probabilities, [outcomes, actions], of `uniform`, `greedy` or `always:ACTION`."""
        if name == "uniform":
            return np.asarray(self.offered / self.offered.sum(axis=1, keepdims=True))
        if name == "greedy":
            return self.certain(np.where(self.offered, self.predicted, -np.inf).argmax(axis=1))
        known = ["uniform", "greedy", *(f"always:{action}" for action in self.places)]
        if name not in known:
            raise InputError(f"there is no policy '{name}'; {did_you_mean(name, known)}"[:400])
        place = known.index(name) - 2
        return np.where(
            self.offered[:, [place]], self.certain(np.full(len(self.taken), place)), self.policy("uniform")
        )

    def certain(self, places: Array) -> Array:
        return np.asarray(places[:, None] == np.arange(len(self.places)), float)

    def evaluate(self, name: str, policy: Array) -> Evaluation:
        """Estimate a policy by IPS, self-normalised IPS and the doubly robust method (Dudík et al., arXiv
        1103.4601).
        """
        rows = np.arange(len(self.taken))
        weights = policy[rows, self.taken] / self.propensities
        direct = (policy * self.predicted).sum(axis=1)
        robust = direct + weights * (self.rewards - self.predicted[rows, self.taken])
        snips = None
        size = 0.0
        if weights.any():
            mean = weights @ self.rewards / weights.sum()
            snips = estimate(mean + weights * (self.rewards - mean) / weights.mean())
            size = float(weights.sum() ** 2 / (weights**2).sum())
        ips = estimate(weights * self.rewards)
        return Evaluation(name, len(rows), ips, snips, estimate(robust), size, float(weights.mean()))

    def _cross_fitted(self, outcomes: Sequence[LoggedReward]) -> Array:
        features = [features_of(each.context) for each in outcomes]
        predicted = np.zeros(self.offered.shape)
        for fold in range(_FOLDS):
            model = RidgeRegression()
            held = np.arange(len(outcomes)) % _FOLDS == fold
            model.add_actions(len(self.places))
            level = float(self.rewards[~held].mean())
            for at in np.flatnonzero(~held):
                model.learn(model.row(features[at], learning=True), self.taken[at], self.rewards[at], level)
            for at in np.flatnonzero(held):
                predicted[at] = model.means(model.row(features[at]), level)
        return predicted.clip(self.rewards.min(), self.rewards.max())
