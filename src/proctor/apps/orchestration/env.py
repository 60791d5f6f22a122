"""This module defines the Gymnasium environment in which an episode builds one route for one request."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from proctor import InputError
from proctor.apps.orchestration.call_cache import CallCache, run_sync
from proctor.apps.orchestration.execution import run_route
from proctor.apps.orchestration.modules import Request, identity_of
from proctor.apps.orchestration.routes import MAX_ALARM, PATTERNS, Action, RouteBuilder, action_space
from proctor.extend import Split, did_you_mean, import_named, split_of, split_of_seed

Observation = NDArray[np.float32]
_OUTAGES = 0.1
_FALSE_ALARMS = 0.2
_FEWEST_REQUESTS = 10


class RoutingEnv(gym.Env[Observation, Action]):
    """Training and validation replay cached calls, and evaluation runs each route for real.

    In each episode a tenth of the modules are down, and show the alarms of an outage a few calls old.
    """

    def __init__(
        self,
        cache: CallCache,
        requests: Mapping[Split, Sequence[Request]],
        patterns: Sequence[str] = PATTERNS,
    ) -> None:
        if unknown := [each for each in patterns if each not in PATTERNS]:
            raise InputError(f"there is no pattern '{unknown[0]}'; {did_you_mean(unknown[0], PATTERNS)}")
        self.cache = cache
        self.requests = requests
        self.patterns = patterns
        sees_deadline = any(each.deadline for each in requests["train"])
        self._builder_of = partial(
            RouteBuilder, cache.registry, patterns=patterns, sees_deadline=sees_deadline
        )
        width = len(self._builder_of(requests["train"][0], {}).observation())
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (width,))
        self.action_space = action_space(cache.registry)
        self._split: Split = "train"

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._split = self._split if seed is None else split_of_seed(seed)
        rng = self.np_random
        requests = self.requests[self._split]
        names = list(self.cache.registry.modules)
        down = rng.random(len(names)) < _OUTAGES
        during_outage = rng.integers(7, size=len(names))
        errors = np.where(down, during_outage, rng.geometric(1 - _FALSE_ALARMS, len(names)) - 1)
        alarms = np.minimum(errors, MAX_ALARM) * rng.uniform(0.6, 1, len(names))
        self.down = {name for name, is_down in zip(names, down, strict=True) if is_down}
        request = requests[int(rng.integers(len(requests)))]
        self.builder = self._builder_of(request, dict(zip(names, alarms, strict=True)))
        return self.builder.observation(), {"action_mask": self.builder.mask()}

    def step(self, action: Action) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        builder = self.builder
        builder.take(action)
        info: dict[str, Any] = {"action_mask": builder.mask()}
        if (route := builder.route) is None:
            return builder.observation(), 0.0, False, False, info
        if self._split == "exam":
            outcome = run_sync(run_route(self.cache.registry, builder.request, route, self.down))
        else:
            outcome = self.cache.replay(builder.request, route, self.down, int(self.np_random.integers(2)))
        errors = sum(bool(failed) for _, failed in outcome.calls)
        info["metrics"] = {"answered": float(outcome.success), "seconds": outcome.seconds, "errors": errors}
        return builder.observation(), outcome.reward, True, False, info

    def baselines(self) -> dict[str, Callable[[Observation], Action]]:
        return {pattern: partial(self._by_rule, pattern) for pattern in self.patterns}

    def _by_rule(self, pattern: str, observation: Observation) -> Action:
        return self.builder.by_rule(pattern)


def rehearsal(orchestrator: str, requests: str, patterns: Sequence[str] = PATTERNS) -> RoutingEnv:
    """Make a recipe's environment from the `module:name` of an `Orchestrator` and of a list of requests."""
    cache = getattr(import_named(orchestrator, "orchestrator"), "_cache", None)
    listed = import_named(requests, "requests")
    if not isinstance(cache, CallCache):
        raise InputError(f"{orchestrator} is not an Orchestrator")
    if not isinstance(listed, Sequence) or len(listed) < _FEWEST_REQUESTS:
        raise InputError(f"{requests} should be a list of at least {_FEWEST_REQUESTS} requests")
    splits: dict[Split, list[Request]] = {"train": [], "validation": [], "exam": []}
    for request in listed:
        cache.registry.validate(request)
        splits[split_of(identity_of(request.payload))].append(request)
    if empty := next((split for split, own in splits.items() if not own), None):
        raise InputError(
            f"{requests}: none of the requests falls in the {empty} split, as each is placed by the hash of "
            "its payload; give more different ones, about 30 in all"
        )
    return RoutingEnv(cache, splits, patterns)
