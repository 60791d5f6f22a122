"""The `Decider`, which hands a choice in a live system to a learner, under a staged rollout."""

import json
import math
import os
import re
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from proctor.core.errors import InputError
from proctor.core.splits import digest
from proctor.live import metrics
from proctor.live.arguments import checked_arguments, listed_actions
from proctor.live.deployment.canary import COHORTS
from proctor.live.event_replay import LOG, Replica
from proctor.live.learners.interface import Unavailable, learner_of
from proctor.live.log.store import Store
from proctor.live.values.features import logged, parsed
from proctor.live.values.records import STAGES, Decision, Stage

UNLOGGED = "unlogged"
_RETRY_AFTER = 1.0
_LARGEST_REWARD = 1e15
_OPEN: "WeakSet[Decider]" = WeakSet()


class _Request(NamedTuple):
    context: Any
    text: str
    allowed: list[str] | None
    key: str | None
    episode: str | None
    default: Any


class Decider:
    """`choose` now and `reward` later, from any thread, and from any process that opens the same `store`.

    `learner` is `linucb`, `thompson` or `squarecb`; an agent or its run; or a fixed function of the context.
    `default`, an action or a function of the context, is the control and the fallback. With one, the rollout
    starts as a canary. `exploration` is the share of the learner's choices that are uniform. `retention` and
    `patience` are in seconds: a decision that has no reward after `patience` gets `missing_reward`.
    Other keywords are the rollout's rules: `canary`, `holdout`, `alpha`, `max_error_rate` and `automatic`.

    An argument that is left out comes from the store, and opening a store never changes its stage.
    """

    def __init__(
        self,
        store: str | Path,
        actions: Iterable[Any] | None = None,
        *,
        learner: Any = None,
        default: Any = None,
        rollout: Stage | None = None,
        seed: int | None = None,
        name: str | None = None,
        exploration: float | None = None,
        retention: float | timedelta | None = None,
        patience: float | timedelta | None = None,
        missing_reward: float | Literal["ignore", "auto"] | None = None,
        **rules: Any,
    ) -> None:
        arguments = {
            "actions": actions,
            "learner": learner,
            "default": default,
            "rollout": rollout,
            "seed": seed,
            "exploration": exploration,
            "retention": retention,
            "patience": patience,
            "missing_reward": missing_reward,
        }
        self._given = checked_arguments(arguments, rules)
        self._default = default
        self._seed = secrets.randbits(63)
        self._held_at: Stage | None = None
        """The stage above which this process does not go, whatever the store says."""
        self._store = Store(store, name, create=actions is not None or learner is not None, for_decider=True)
        self._lock = threading.RLock()
        self._replica = Replica(self._store, None if learner is None else learner_of(learner))
        self._opened = False
        self._down = (0.0, "")
        _OPEN.add(self)
        try:
            self._open()
        except OSError as error:
            if default is None:
                raise
            LOG.warning("%s: choosing the default until the store opens: %s", self.name, error)

    @property
    def name(self) -> str:
        return self._store.name

    def choose(
        self,
        context: Any = None,
        *,
        key: Any = None,
        allowed: Iterable[Any] | None = None,
        episode: Any = None,
    ) -> Decision:
        """Make and log a decision.

        One `key` stays in one arm of a canary, and only `allowed` actions are chosen. For an agent, the
        decisions of one `episode` are a sequence.
        """
        start = time.perf_counter()
        self._check_can_choose()
        only = None if allowed is None else listed_actions(allowed)
        key, episode = (
            None if each is None else str(each) for each in (episode if key is None else key, episode)
        )
        default = self._default(context) if callable(self._default) else self._default
        try:
            request = _Request(context, logged(context, "context"), only, key, episode, default)
            if time.monotonic() < self._down[0]:
                raise OSError(self._down[1])
            with self._current():
                decision = self._decide(request)
        except Exception as error:
            known = self._replica.state.active or self._given.get("actions", [])
            if self._default is None and not (isinstance(error, OSError) and known):
                raise
            action = self._control(default, only or known)
            if isinstance(error, OSError) and time.monotonic() >= self._down[0]:
                self._down = time.monotonic() + _RETRY_AFTER, str(error)
            cause = self._failed("store" if isinstance(error, OSError) else "input", error)
            with self._lock:
                self._replica.unlogged_fallbacks += 1
            decision = Decision(UNLOGGED, action, 1.0, "control", cause)
        metrics.of(metrics.DECISIONS, self.name, decision.arm).inc()
        metrics.of(metrics.LATENCY, self.name).observe(time.perf_counter() - start)
        return decision

    def reward(
        self, id: str, value: float, *, error: bool = False, done: bool = True, estimated: bool = False
    ) -> bool:
        """Store a reward, and return True once it is on the disk.

        Return False for a repeat, and for a decision that is past `retention` or could not be logged. `error`
        counts towards the guard. `done` is False for all but the last step of an episode. An `estimated`
        reward is a guess, which teaches the learner, is no evidence for a promotion, and does not wait for
        the disk.
        """
        if not isinstance(value, Real | Decimal | np.bool_) or not abs(float(value)) <= _LARGEST_REWARD:
            raise InputError(f"a reward should be a finite number, not {value!r:.60}")
        stored = False
        if id != UNLOGGED:
            parts = re.fullmatch(r"(\d{1,18})-(\w+)", str(id), re.ASCII)
            number, token = (int(parts[1]), parts[2]) if parts else (0, "")
            with self._current(follow=False):
                with self._store.writing_once():
                    stored = self._store.reward(number, token, float(value), error, done, estimated)
                if not (stored or (parts and self._store.knows(number, token))):
                    raise InputError(f"{self.name} made no decision {id!r:.60}")
                # The reward is stored, whatever happens now.
                with suppress(OSError):
                    self._replica.after_reward(number)
            if not estimated:
                self._store.wait_for_disk()
        metrics.of(metrics.REWARDS, self.name, "stored" if stored else "ignored").inc()
        return stored

    def add_action(self, action: Any) -> None:
        """Add an action, or bring back a retired one with what was learned of it."""
        with self._changing():
            listed_actions(map(json.loads, {*self._replica.state.actions, logged(action, "action")}))
            self._replica.record({"add": listed_actions([action])})

    def retire_action(self, action: Any) -> None:
        """Stop choosing an action. Its late rewards are still taken."""
        with self._changing():
            state = self._replica.state
            (named,) = listed_actions([action])
            if named not in state.actions or state.active == [named]:
                raise InputError(f"cannot retire {action!r:.60}: it is not an action, or it is the last")
            self._replica.record({"retire": [named]})

    def promote(self, stage: Stage | None = None) -> None:
        """Move the rollout up to the next stage, or to the one that is named."""
        with self._changing():
            self._replica.record(self._replica.state.by_hand(True, stage))

    def rollback(self, stage: Stage | None = None) -> None:
        """Move the rollout back to shadow, from there to off, or to the stage that is named."""
        with self._changing():
            self._replica.record(self._replica.state.by_hand(False, stage))

    def status(self) -> dict[str, Any]:
        """Return the stage and its evidence, and how many decisions fell back or are unanswered."""
        with self._current():
            self._replica.join()
            status = self._replica.state.status(self._store)
            if self._stage != status["stage"]:
                reason = f"held by this program's rollout argument; the store is at {status['stage']}"
                status |= {"stage": self._stage, "share": 0.0, "reason": reason}
            return status

    def warm_start(self, log: str | Path, **columns: Any) -> int:
        """Learn from another store or a table, and return the number of outcomes that were new."""
        from proctor.live.log_reader import copy_into, read_log

        outcomes = read_log(log, tell=LOG.warning, settled=True, **columns)
        with self._changing():
            copied = copy_into(self._store, outcomes, self._replica.state.actions, LOG.warning)
            self._replica.catch_up()
        return copied

    def close(self) -> None:
        """Write a snapshot, which makes the next start quicker, and disconnect. Nothing is lost without
        this."""
        with self._lock:
            if self._opened:
                with suppress(OSError):
                    self._replica.keep()
            self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    @contextmanager
    def _current(self, *, follow: bool = True) -> Iterator[None]:
        with self._lock:
            if not self._opened:
                self._open()
            elif follow:
                self._replica.catch_up()
            yield

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._current():
            yield
        self._store.wait_for_disk()

    def _open(self) -> None:
        self._replica.open(self._given)
        state = self._replica.state
        declared = state.declared
        if self._default is None and declared.default is not None:
            self._default = json.loads(declared.default)
        if declared.seed is not None:
            self._seed = declared.seed
        asked = self._given.get("rollout", declared.rollout)
        if asked != declared.rollout and asked in ("off", "shadow") and declared.control:
            self._held_at = asked
        elif asked not in (declared.rollout, state.stage):
            LOG.warning("%s: stays at %s; only promote and rollback move a store", self.name, state.stage)
        if state.stage == "canary" and self._given["rules"].get("canary", state.share) != state.share:
            LOG.warning("%s: the canary keeps its share until promote('canary') is called", self.name)
        self._opened = True

    @property
    def _stage(self) -> Stage:
        stage = self._replica.state.stage
        return min(stage, self._held_at or stage, key=STAGES.index)

    def _check_can_choose(self) -> None:
        if self._opened and isinstance(self._replica.learner, Unavailable):
            raise InputError(f"{self.name} has a function or an agent as its learner; pass it as learner=")
        if self._default is None and self._stage != "full" and self._replica.state.declared.control:
            raise InputError(f"{self.name} has a default that its store does not hold; pass it as default=")

    def _decide(self, request: _Request) -> Decision:
        state = self._replica.state
        offered = state.active
        if request.allowed is not None:
            offered = [each for each in offered if each in request.allowed]
            if not offered or not set(request.allowed) <= set(state.actions):
                raise InputError(
                    f"allowed should name some active actions and no unknown one: {request.allowed}"[:200]
                )
        control = None if self._default is None and not offered else self._control(request.default, offered)
        cohort = None if request.key is None else digest("cohort", self.name, request.key) % COHORTS
        stage = self._stage
        share = 0.0 if stage != state.stage else 1.0 if self._default is None else state.share
        is_fair = stage == state.stage and share == state.share
        with self._store.numbering() as number:
            drawn = cohort is None and 0 < share < 1
            place = _uniform(self._seed, "arm", number) if drawn else ((cohort or 0) + 0.5) / COHORTS
            arm = "learner" if place < share else "control"
            failure = None
            proposed = None
            action = control
            propensity = 1.0
            try:
                if stage != "off":
                    proposed, action, propensity = self._mixed(request, offered, number, control, arm, share)
            except Exception as error:
                if self._default is None and (isinstance(error, InputError) or not offered):
                    raise
                arm = "control"
                failure = self._failed("learner", error)
            shown = f"[{','.join(offered)}]" if offered else None
            token = secrets.token_hex(6)
            # A fallback is no fair sample of either arm.
            fields = (
                propensity,
                arm,
                state.epoch if is_fair and not failure else -1,
                cohort,
                request.episode,
            )
            self._store.log(
                number,
                token,
                request.text,
                shown,
                logged(action, "action"),
                *fields,
                logged(proposed, "action"),
                failure,
            )
        if failure and place < share:
            self._replica.record({"failed": state.epoch})
        # The decision is logged, whatever happens now.
        with suppress(OSError):
            self._replica.after_decision(number)
        return Decision(f"{number}-{token}", action, propensity, arm, failure, proposed)

    def _mixed(
        self, request: _Request, offered: Sequence[str], number: int, control: Any, arm: str, share: float
    ) -> tuple[Any, Any, float]:
        """Return the learner's action, the one that is taken, and the chance of that over both arms."""
        state = self._replica.state
        answer = self._replica.learner.propose(
            parsed(request.text) if self._replica.learner.name == "bandit" else request.context,
            offered,
            state.actions,
            lambda: np.random.default_rng(digest(self._seed, number)),
        )
        if isinstance(answer, tuple):
            proposed, chance = answer
            action = proposed if arm == "learner" else control
            if self._replica.learner.name != "fixed":
                return proposed, action, chance if arm == "learner" else 1.0
            same = logged(proposed, "action") == logged(control, "action")
            return proposed, action, 1.0 if same else share if arm == "learner" else 1 - share
        if not math.isclose(answer.sum(), 1):
            raise ArithmeticError("its probabilities are not finite")
        uniform = state.declared.exploration
        if uniform is None:
            uniform = min(0.04, max(0.01, 0.16 / len(offered)))
        chances = (1 - uniform) * answer + uniform / len(offered)
        edges = chances.cumsum()
        drawn = int(edges.searchsorted(_uniform(self._seed, "action", number) * edges[-1], "right"))
        usual = offered.index(logged(control, "action"))
        taken = drawn if arm == "learner" else usual
        action = json.loads(offered[taken])
        propensity = float(share * chances[taken] + (1 - share) * (taken == usual))
        return action if drawn == taken else json.loads(offered[drawn]), action, min(1.0, propensity)

    def _control(self, default: Any, offered: Sequence[str]) -> Any:
        """Return the default or, where that is not on offer, the first action that is."""
        return default if not offered or logged(default, "default") in offered else json.loads(offered[0])

    def _failed(self, part: str, error: Exception) -> str:
        told = str(error) if isinstance(error, OSError | InputError) else repr(error)
        cause = f"the {part} failed: {told:.280}"
        metrics.FALLBACKS.labels(self.name, part).inc()
        LOG.warning("%s: chose the default, as %s", self.name, cause)
        return cause


def _uniform(*stream: object) -> float:
    """Return a random number that the decision's number fixes, so that a restart explores as it would
    have."""
    return (digest(*stream) >> 10) / 2**53


def _before_fork() -> None:
    """Close the stores, as no connection may cross a fork. Each is opened again on both sides."""
    _FORKING[:] = list(_OPEN)
    for decider in _FORKING:
        decider._lock.acquire()
        decider._store.close()
        if decider._store.disk:
            decider._store.disk.lock.acquire()


def _after_fork() -> None:
    while _FORKING:
        decider = _FORKING.pop()
        if decider._store.disk:
            decider._store.disk.lock.release()
        decider._lock.release()


_FORKING: list[Decider] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
