"""Off-policy evaluation: estimating what another policy would have earned, from a log with propensities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from proctor.core.errors import InputError, did_you_mean
from proctor.exam.statistics import Estimate, estimate
from proctor.live.learners.candidate_bandit import CandidateBandit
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
    """A log as arrays. Each outcome's predicted rewards come from a regression on the other half of the log.

    A policy is an array of probabilities, [outcomes, columns]. A column is an action or, where each call had
    candidates of its own, a position in that call's offer. Each place of a ranking is an outcome, whose
    reward is taken to depend on its own candidate and place alone (Li et al., arXiv 1804.10488).
    """

    def __init__(self, outcomes: Sequence[LoggedReward]) -> None:
        if len(outcomes) < 2:
            raise InputError(f"the log has {len(outcomes)} decisions with rewards, and an estimate needs 2")
        self.outcomes = outcomes
        self.rewards = np.array([each.reward for each in outcomes])
        self.propensities = np.array([each.propensity for each in outcomes])
        if np.isnan(self.propensities).any():
            raise InputError("the log has no propensities; name their column with --propensity")
        if any(each.offered is None for each in outcomes):
            raise InputError("these decisions have no list of actions, so no other policy can be estimated")
        self.ranks = np.array([each.place or 0 for each in outcomes])
        calls = [each.ranking or -at for at, each in enumerate(outcomes)]
        self.calls = np.unique(calls, return_inverse=True)[1]
        """The call that each outcome belongs to. The places of one ranking are not independent."""
        self.has_candidates = any(each.candidate for each in outcomes)
        self.places: dict[str, int] = {}
        self.taken = np.array([self.place(each.action) for each in outcomes])
        self._offers: dict[int, dict[str, int]] = {}
        if self.has_candidates:
            self.taken = np.array([self._columns(each)[_label(each.action)] for each in outcomes])
        columns = [list(self._columns(each).values()) for each in outcomes]
        width = max(map(len, columns)) if self.has_candidates else len(self.places)
        self.offered = np.zeros((len(outcomes), width), bool)
        for row, own in zip(self.offered, columns, strict=True):
            row[own] = True
        self.predicted = np.zeros(self.offered.shape)
        for fold in range(_FOLDS):
            (self._fit_shared if self.has_candidates else self._fit_each)(self.calls % _FOLDS == fold)
        self.predicted = self.predicted.clip(self.rewards.min(), self.rewards.max())

    def place(self, action: object) -> int:
        return self.places.setdefault(_label(action), len(self.places))

    def policy(self, name: str) -> Array:
        """Return the probabilities of `uniform`, `greedy` or `always:ACTION`, which ranks that action
        first."""
        if name == "uniform":
            return _normalised(self.offered)
        if name == "greedy":
            order = np.argsort(-np.where(self.offered, self.predicted, -np.inf), axis=1, kind="stable")
            return self.certain(order[np.arange(len(order)), self.ranks])
        known = ["uniform", "greedy", *(f"always:{action}" for action in self.places)]
        if name not in known:
            raise InputError(f"there is no policy '{name}'; {did_you_mean(name, known)}"[:400])
        label = name.removeprefix("always:")
        wanted = self.certain(np.array([self._columns(each).get(label, -1) for each in self.outcomes])) > 0
        is_first = (wanted.any(axis=1) & (self.ranks == 0))[:, None]
        return _normalised(np.where(is_first, wanted, self.offered & ~wanted))

    def of_function(self, function: Callable[[Any, Any], Any]) -> Array:
        """Return the policy of a function of the context and the offer, which gives an action or a
        ranking."""
        columns = []
        for each in self.outcomes:
            offer = dict(_candidates(each)) if each.candidate else list(each.offered)
            chosen = function(each.context, offer)
            if each.place is not None:
                if not isinstance(chosen, list | tuple) or len(chosen) <= each.place:
                    raise InputError(f"decision {each.number}: the policy should list a key for each place")
                chosen = chosen[each.place]
            if _label(chosen) not in self._columns(each):
                raise InputError(
                    f"decision {each.number}: the policy chose {chosen!r:.60}, which was not on offer"
                )
            columns.append(self._columns(each)[_label(chosen)])
        return self.certain(np.array(columns))

    def certain(self, places: Array) -> Array:
        return np.asarray(places[:, None] == np.arange(self.offered.shape[1]), float)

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
            snips = self._estimate(mean + weights * (self.rewards - mean) / weights.mean())
            size = float(weights.sum() ** 2 / (weights**2).sum())
        ips = self._estimate(weights * self.rewards)
        return Evaluation(name, len(rows), ips, snips, self._estimate(robust), size, float(weights.mean()))

    def _estimate(self, values: Array) -> Estimate:
        """Estimate the mean over outcomes, with an interval that counts each call once."""
        sizes = np.bincount(self.calls)
        if sizes.max() == 1:
            return estimate(values)
        return estimate(values.mean() + np.bincount(self.calls, values - values.mean()) / sizes.mean())

    def _columns(self, outcome: LoggedReward) -> dict[str, int]:
        """Return the column of each action that was on offer."""
        if id(outcome.offered) not in self._offers:
            labels = [_label(each[0] if outcome.candidate else each) for each in outcome.offered]
            columns = range(len(labels)) if self.has_candidates else map(self.place, labels)
            self._offers[id(outcome.offered)] = dict(zip(labels, columns, strict=True))
        return self._offers[id(outcome.offered)]

    def _fit_each(self, held: Array) -> None:
        model = RidgeRegression()
        model.add_actions(len(self.places))
        level = float(self.rewards[~held].mean())
        for at in np.flatnonzero(~held).tolist():
            row = model.row(features_of(self.outcomes[at].context), learning=True)
            model.learn(row, self.taken[at], self.rewards[at], level)
        for at in np.flatnonzero(held).tolist():
            self.predicted[at] = model.means(model.row(features_of(self.outcomes[at].context)), level)

    def _fit_shared(self, held: Array) -> None:
        model = CandidateBandit("linucb", nonlinear=False)
        for each in (self.outcomes[at] for at in np.flatnonzero(~held).tolist()):
            shown = each.candidate or logged([each.action, {}], "candidate")
            model.learn(each.context, shown, each.place, each.reward, each.number)
        offer = None
        items: list[str] = []
        for at in np.flatnonzero(held).tolist():
            each = self.outcomes[at]
            if each.offered is not offer:
                offer = each.offered
                items = [logged(pair if each.candidate else [pair, {}], "candidate") for pair in offer]
            self.predicted[at, : len(items)] = model.predict(each.context, items, each.place)[0]


def _candidates(outcome: LoggedReward) -> list[tuple[Any, Any]]:
    """Return the keys and features on offer. A key that JSON made a list or a dict is given as its label."""
    return [(_label(key) if isinstance(key, list | dict) else key, own) for key, own in outcome.offered]


def _label(action: object) -> str:
    return action if isinstance(action, str) else logged(action, "action")


def _normalised(chosen: Array) -> Array:
    return np.asarray(chosen / chosen.sum(axis=1, keepdims=True))
