"""A choice in a live system, handed to a learner that cannot quietly make things worse."""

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
from pathlib import Path
from typing import Any, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from proctor.core.errors import InputError, nearest
from proctor.core.problems import digest
from proctor.live import metrics
from proctor.live.features import logged, parsed
from proctor.live.learners import learner_of
from proctor.live.records import STAGES, Decision, Stage
from proctor.live.replica import LOG, Replica
from proctor.live.rollout import COHORTS, Rules
from proctor.live.store import Store
from proctor.runs.recipes import validate

MAX_ACTIONS = 1000
UNLOGGED = "unlogged"
_RETRY_AFTER, _LARGEST_REWARD = 1.0, 1e15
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
    """

    def __init__(
        self,
        store: str | Path,
        actions: Iterable[Any] | None = None,
        *,
        learner: Any = "linucb",
        default: Any = None,
        rollout: Stage | None = None,
        seed: int | None = None,
        name: str = "decider",
        exploration: float | None = None,
        retention: float | timedelta | None = None,
        patience: float | timedelta | None = None,
        missing_reward: float = 0.0,
        **rules: Any,
    ) -> None:
        self.name, self._default, self._exploration = name, default, exploration
        self._seed = secrets.randbits(63) if seed is None else seed
        stage = rollout or ("full" if default is None else "canary")
        if stage not in STAGES:
            raise InputError(f"there is no rollout '{stage}'; {nearest(str(stage), STAGES)}")
        if default is None and stage != "full":
            raise InputError(f"the rollout '{stage}' needs a default to compare with")
        if exploration is not None and not 0 <= exploration <= 1:
            raise InputError(f"exploration should be from 0 to 1, not {exploration}")
        self._declared: dict[str, Any] = {"rollout": stage, "control": default is not None}
        self._declared["rules"] = validate(Rules, rules, "Decider").model_dump()
        if actions is not None:
            self._declared["actions"] = _listed(actions)
            if not (
                default is None
                or callable(default)
                or logged(default, "default") in self._declared["actions"]
            ):
                raise InputError(f"the default {default!r:.60} is not one of the actions")
        self._store, self._lock = Store(store, name, create=True), threading.RLock()
        waits = _seconds("retention", retention), _seconds("patience", patience)
        self._replica = Replica(self._store, name, learner_of(learner), *waits, missing_reward)
        self._opened, self._down = False, (0.0, "")
        _OPEN.add(self)
        try:
            with self._current():
                if self._replica.learner.name == "bandit" and not self._replica.ledger.actions:
                    raise InputError("a bandit needs actions to choose among")
        except OSError as error:
            if default is None:
                raise
            LOG.warning("%s: choosing the default until the store opens: %s", name, error)

    def choose(
        self,
        context: Any = None,
        *,
        key: Any = None,
        allowed: Iterable[Any] | None = None,
        episode: Any = None,
    ) -> Decision:
        """One `key` stays in one arm of a canary. Only `allowed` actions are chosen. For an agent, the
        decisions of one `episode` are a sequence."""
        start = time.perf_counter()
        only = None if allowed is None else _listed(allowed)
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
            known = self._replica.ledger.active or self._declared.get("actions", [])
            if self._default is None and not (isinstance(error, OSError) and known):
                raise
            action = self._control(default, only or known)
            if isinstance(error, OSError) and time.monotonic() >= self._down[0]:
                self._down = time.monotonic() + _RETRY_AFTER, str(error)
            cause = self._failed("store" if isinstance(error, OSError) else "input", error)
            decision = Decision(UNLOGGED, action, 1.0, "control", cause)
        metrics.of(metrics.DECISIONS, self.name, decision.arm).inc()
        metrics.of(metrics.LATENCY, self.name).observe(time.perf_counter() - start)
        return decision

    def reward(self, id: str, value: float, *, error: bool = False, done: bool = True) -> bool:
        """True once it is stored. False for a repeat, and for a decision that expired or could not be logged.

        `error` counts towards the guard. `done` is False for all but the last step of an episode.
        """
        if not isinstance(value, int | float | np.number | np.bool_) or not abs(value) <= _LARGEST_REWARD:
            raise InputError(f"a reward should be a finite number, not {value!r:.60}")
        parts, stored = re.fullmatch(r"(\d{1,18})-(\w+)", str(id), re.ASCII), False
        if id != UNLOGGED:
            with self._current(follow=False):
                if parts:
                    with self._store.writing_once():
                        stored = self._store.reward(int(parts[1]), parts[2], float(value), error, done)
                if not (stored or (parts and self._store.knows(int(parts[1]), parts[2]))):
                    raise InputError(f"{self.name} made no decision {id!r:.60}")
                # The reward is safe, whatever happens now.
                with suppress(OSError):
                    self._replica.catch_up()
        metrics.of(metrics.REWARDS, self.name, "stored" if stored else "ignored").inc()
        return stored

    def add_action(self, action: Any) -> None:
        """Or bring back one that was retired, with what was learned of it."""
        with self._current():
            _listed(map(json.loads, {*self._replica.ledger.actions, logged(action, "action")}))
            self._replica.record({"add": _listed([action])})

    def retire_action(self, action: Any) -> None:
        """Its late rewards are still taken."""
        with self._current():
            ledger, (named,) = self._replica.ledger, _listed([action])
            if named not in ledger.actions or ledger.active == [named]:
                raise InputError(f"cannot retire {action!r:.60}: it is not an action, or it is the last")
            self._replica.record({"retire": [named]})

    def promote(self, stage: Stage | None = None) -> None:
        """To the next stage, or to this one."""
        with self._current():
            self._replica.record(self._replica.ledger.by_hand(True, stage))

    def rollback(self, stage: Stage | None = None) -> None:
        """To shadow, where it still learns; from there to off; or to this stage."""
        with self._current():
            self._replica.record(self._replica.ledger.by_hand(False, stage))

    def status(self) -> dict[str, Any]:
        with self._current():
            return self._replica.ledger.status(self._store)

    def warm_start(self, log: str | Path, **columns: Any) -> int:
        """Learn from another store or a CSV file, once however often it is called. Gives the number of
        outcomes."""
        from proctor.live.logs import copy_into, read_log

        outcomes = read_log(log, **columns)
        with self._current():
            copied = copy_into(self._store, outcomes, self._replica.ledger.actions)
            self._replica.catch_up()
        return copied

    def close(self) -> None:
        """Nothing is lost without it. It makes the next start quicker."""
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
                self._replica.open(self._declared)
                self._opened = True
            elif follow:
                self._replica.catch_up()
            yield

    def _decide(self, request: _Request) -> Decision:
        ledger = self._replica.ledger
        offered = ledger.active
        if request.allowed is not None:
            offered = [each for each in offered if each in request.allowed]
            if not offered or not set(request.allowed) <= set(ledger.actions):
                raise InputError(
                    f"allowed should name some active actions and no unknown one: {request.allowed}"[:200]
                )
        control = None if self._default is None and not offered else self._control(request.default, offered)
        cohort = None if request.key is None else digest("cohort", self.name, request.key) % COHORTS
        with self._store.numbering() as number:
            drawn = cohort is None and 0 < ledger.share < 1
            place = _uniform(self._seed, "arm", number) if drawn else ((cohort or 0) + 0.5) / COHORTS
            arm, failure = "learner" if place < ledger.share else "control", None
            proposed, action, propensity = None, control, 1.0
            try:
                if ledger.stage != "off":
                    proposed, action, propensity = self._mixed(request, offered, number, control, arm)
            except Exception as error:
                if self._default is None and (isinstance(error, InputError) or not offered):
                    raise
                arm, failure = "control", self._failed("learner", error)
            shown = f"[{','.join(offered)}]" if offered else None
            token = secrets.token_hex(6)
            # A fallback is no fair sample of either arm.
            fields = (propensity, arm, -1 if failure else ledger.epoch, cohort, request.episode)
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
        if failure and place < ledger.share:
            self._replica.record({"failed": ledger.epoch})
        return Decision(f"{number}-{token}", action, propensity, arm, failure, proposed)

    def _mixed(
        self, request: _Request, offered: Sequence[str], number: int, control: Any, arm: str
    ) -> tuple[Any, Any, float]:
        """The learner's action, the one that is taken, and the chance of that over both arms."""
        ledger, share = self._replica.ledger, self._replica.ledger.share
        answer = self._replica.learner.propose(
            parsed(request.text) if self._replica.learner.name == "bandit" else request.context,
            offered,
            ledger.actions,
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
        uniform = (
            min(0.04, max(0.01, 0.16 / len(offered))) if self._exploration is None else self._exploration
        )
        chances = (1 - uniform) * answer + uniform / len(offered)
        edges = chances.cumsum()
        drawn = int(edges.searchsorted(_uniform(self._seed, "action", number) * edges[-1], "right"))
        usual = offered.index(logged(control, "action"))
        taken = drawn if arm == "learner" else usual
        action = json.loads(offered[taken])
        propensity = float(share * chances[taken] + (1 - share) * (taken == usual))
        return action if drawn == taken else json.loads(offered[drawn]), action, min(1.0, propensity)

    def _control(self, default: Any, offered: Sequence[str]) -> Any:
        """The default or, where that is not on offer, the first action that is."""
        return default if not offered or logged(default, "default") in offered else json.loads(offered[0])

    def _failed(self, part: str, error: Exception) -> str:
        told = str(error) if isinstance(error, OSError | InputError) else repr(error)
        cause = f"the {part} failed: {told:.280}"
        metrics.FALLBACKS.labels(self.name, part).inc()
        LOG.warning("%s: chose the default, as %s", self.name, cause)
        return cause


def _listed(actions: Iterable[Any]) -> list[str]:
    named = [logged(each, "action") for each in ([actions] if isinstance(actions, str) else actions)]
    if not 0 < len(named) <= MAX_ACTIONS or len(set(named)) < len(named):
        raise InputError(f"there should be from 1 to {MAX_ACTIONS:,} actions, all different")
    return named


def _seconds(what: str, span: float | timedelta | None) -> float | None:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    if seconds is not None and not seconds >= 0:
        raise InputError(f"{what} should be a number of seconds, not {span!r}")
    return seconds


def _uniform(*stream: object) -> float:
    """Named by the decision's number, so that a restart goes on exploring exactly as it would have."""
    return (digest(*stream) >> 10) / 2**53


def _before_fork() -> None:
    """No connection may cross a fork. Each is opened again on both sides."""
    _FORKING[:] = list(_OPEN)
    for decider in _FORKING:
        decider._lock.acquire()
        decider._store.close()


def _after_fork() -> None:
    while _FORKING:
        _FORKING.pop()._lock.release()


_FORKING: list[Decider] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
