"""A policy places the jobs, either alone or beside the best heuristic under a staged rollout."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import proctor
from proctor import InputError
from proctor.apps.dispatch.heuristics import RULES, Policy, shortest_expected_delay
from proctor.apps.dispatch.scheduling.node_stats import KEYED, Features
from proctor.extend import did_you_mean

LEARNED = "learned"
DEFAULT = "auto"
_DECAY = 0.99
_UNKNOWN_SECONDS = 1.0


def find_policy(policy: str | Path | Policy) -> Policy:
    """Return the policy for a heuristic's name, `auto`, `learned`, a run folder or a function."""
    if callable(policy):
        return policy
    if isinstance(policy, str) and policy in RULES:
        return RULES[policy]
    if policy == DEFAULT:
        learned = find_policy(LEARNED)
        return lambda features: (learned if features[0, KEYED] else shortest_expected_delay)(features)
    if policy != LEARNED and not Path(policy).is_dir():
        hint = did_you_mean(str(policy), [DEFAULT, LEARNED, *RULES])
        raise InputError(f"{policy}: neither a run folder nor a policy; {hint}")
    from proctor.apps.dispatch.network import load_policy

    return load_policy(None if policy == LEARNED else Path(policy))


class Placement:
    """With a `store`, each placement is a logged decision, whose reward falls with the job's time."""

    def __init__(self, policy: str | Path | Policy, store: str | Path | None, rollout: Any) -> None:
        self._rule = find_policy(policy)
        self.decider = None
        self._slowest: float | None = None
        if store is not None:
            learner = _by_name(self._rule)
            default = _by_name(shortest_expected_delay)
            self.decider = proctor.Decider(store, learner=learner, default=default, rollout=rollout)

    def choose(self, names: Sequence[str], features: Features) -> tuple[int, Any]:
        """Return the chosen row, and the id of the decision if one was logged."""
        if self.decider is None:
            return self._rule(features), None
        decision = self.decider.choose({"nodes": list(names), "features": features})
        return names.index(decision.action), decision.id

    def log_reward(self, decision: Any, seconds: float, *, finished: bool, error: bool) -> None:
        """A job that was not `finished` counts as twice as slow as the slowest recent one that was."""
        if self.decider is None or decision is None:
            return
        if finished:
            self._slowest = max(seconds, _DECAY * (self._slowest or 0.0))
        else:
            seconds += 2 * (self._slowest or _UNKNOWN_SECONDS)
        self.decider.reward(decision, -seconds, error=error)


def _by_name(rule: Policy) -> Callable[[Any], str]:
    return lambda context: context["nodes"][rule(np.asarray(context["features"], np.float32))]
