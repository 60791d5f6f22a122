"""The `Decider`, which hands a choice in a live system to a learner, under a staged rollout."""

import json
import os
import re
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from proctor.live.arguments import MAX_ACTIONS, checked_arguments, listed_actions
from proctor.live.deployment.canary import COHORTS, Rules
from proctor.live.event_replay import LOG, Replica
from proctor.live.learners.exploration import Distribution
from proctor.live.learners.interface import Bandits, Fixed, Unavailable, learner_of
from proctor.live.log.offers import OfferWriter, listed
from proctor.live.log.store import NoDecider, Row, Store
from proctor.live.selection import (
    Candidates,
    Mixture,
    Pick,
    candidate_keys,
    control_order,
    described,
    preferences,
    uniform_draw,
)
from proctor.live.values.features import logged, parsed
from proctor.live.values.records import STAGES, Decision, Stage
from proctor.runs.recipes import validate

UNLOGGED = "unlogged"
_RETRY_AFTER = 1.0
_LARGEST_REWARD = 1e15
_OPEN: "WeakSet[Decider]" = WeakSet()


class _Request(NamedTuple):
    context: Any
    text: str
    key: str | None
    default: Any
    episode: str | None = None
    allowed: list[str] | None = None
    prefer: Mapping[Any, float] | None = None
    candidates: Candidates | None = None
    places: int | None = None
    """How many places a ranking has."""


class _Choice(NamedTuple):
    action: Any
    proposed: Any = None
    propensity: float = 1.0
    exploring: bool = False
    candidate: str | None = None


class Decider:
    """`choose` now and `reward` later, from any thread, and from any process that opens the same `store`.

    `learner` is `linucb`, `thompson`, `squarecb` or `kernel`; an agent or its run; or a fixed function of the
    context. `default`, an action or a function of the context, is the control and the fallback. With one, the
    rollout starts as a canary. `exploration` is the share of the learner's choices that are uniform.
    `retention` and `patience` are in seconds: a decision that has no reward after `patience` gets
    `missing_reward`. Other keywords are the rollout's rules: `canary`, `holdout`, `alpha`, `max_error_rate`,
    `margin` and `automatic`.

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
        self._offers = OfferWriter(self._store)
        self._opened = False
        self._down = (0.0, "")
        _OPEN.add(self)
        try:
            self._open(create=bool(rules) or any(each is not None for each in arguments.values()))
        except NoDecider:
            # A worker with a mistyped path must not make a store, so that is left to the first choice.
            pass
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
        candidates: Mapping[Any, Any] | Iterable[Any] | None = None,
        *,
        key: Any = None,
        allowed: Iterable[Any] | None = None,
        episode: Any = None,
        prefer: Mapping[Any, float] | None = None,
    ) -> Decision:
        """Make and log a decision, among the actions or among these `candidates`: keys with their features.

        One `key` stays in one arm of a canary, and only `allowed` actions are chosen. A bandit takes an
        action that you `prefer`, by up to 1, unless another is clearly better. For an agent, the decisions of
        one `episode` are a sequence.
        """
        if candidates is not None and (allowed is not None or prefer):
            raise InputError(
                "allowed and prefer are for actions; pass only the candidates that may be chosen"
            )
        only = None if allowed is None else listed_actions(allowed)
        episode = None if episode is None else str(episode)
        key = episode if key is None else str(key)
        return self._answer(_Request(context, "", key, None, episode, only, prefer), candidates)[0]

    def rank(
        self, context: Any, candidates: Mapping[Any, Any] | Iterable[Any], k: int = 3, *, key: Any = None
    ) -> list[Decision]:
        """Fill `k` places with different candidates, or as many as there are. Each place has its own
        reward."""
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"k should be a whole number from 1, not {k!r:.60}")
        request = _Request(context, "", None if key is None else str(key), None, places=int(k))
        return self._answer(request, () if candidates is None else candidates)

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
            if len({*self._replica.state.active, logged(action, "action")}) > MAX_ACTIONS:
                raise InputError(f"{MAX_ACTIONS:,} actions are active; retire one, or pass candidates")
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

    def set_rules(self, **rules: Any) -> None:
        """Change some of the rollout's rules, for every process."""
        with self._changing():
            changed = validate(Rules, self._replica.state.rules.model_dump() | rules, "set_rules")
            self._replica.record({"rules": changed.model_dump()})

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
        with self._changing(create=True):
            is_bandit = isinstance(self._replica.learner, Bandits)
            copied = copy_into(self._store, outcomes, self._replica.state.actions, is_bandit, LOG.warning)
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
    def _current(self, *, follow: bool = True, create: bool = False) -> Iterator[None]:
        with self._lock:
            if not self._opened:
                self._open(create=create)
            elif follow:
                self._replica.catch_up()
            yield

    @contextmanager
    def _changing(self, *, create: bool = False) -> Iterator[None]:
        with self._current(create=create):
            yield
        self._store.wait_for_disk()

    def _open(self, *, create: bool) -> None:
        try:
            self._replica.open(self._given)
        except NoDecider:
            if not create:
                raise
            self._store.create = True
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

    def _answer(self, request: _Request, candidates: Any) -> list[Decision]:
        """Decide, or fall back on the default if that fails."""
        start = time.perf_counter()
        self._check_can_choose()
        keys = None if candidates is None else candidate_keys(candidates)
        default = self._default(request.context) if callable(self._default) else self._default
        try:
            request = request._replace(
                text=logged(request.context, "context"),
                default=default,
                candidates=described(candidates, keys) if keys else None,
            )
            if time.monotonic() < self._down[0]:
                raise OSError(self._down[1])
            with self._current(create=keys is not None):
                decisions = self._decide(request)
        except Exception as error:
            known = self._replica.state.active or self._given.get("actions", [])
            if self._default is None and not (isinstance(error, OSError) and (known or keys)):
                raise
            if keys:
                order = control_order(default, keys, min(len(keys), request.places or 1))
                actions = [keys[at] for at in order]
            else:
                actions = [self._control(default, request.allowed or known)]
            if isinstance(error, OSError) and time.monotonic() >= self._down[0]:
                self._down = time.monotonic() + _RETRY_AFTER, str(error)
            cause = self._failed("store" if isinstance(error, OSError) else "input", error)
            with self._lock:
                self._replica.unlogged_fallbacks += 1
            decisions = [
                Decision(UNLOGGED, action, 1.0, "control", cause, None, request.places and place)
                for place, action in enumerate(actions)
            ]
        metrics.of(metrics.DECISIONS, self.name, decisions[0].arm).inc(len(decisions))
        metrics.of(metrics.LATENCY, self.name).observe(time.perf_counter() - start)
        return decisions

    def _decide(self, request: _Request) -> list[Decision]:
        state = self._replica.state
        offered = request.candidates.items if request.candidates else self._offered(request)
        stage = self._stage
        share = 0.0 if stage != state.stage else 1.0 if self._default is None else state.share
        is_fair = stage == state.stage and share == state.share
        try:
            with self._store.numbering() as number:
                cohort, is_learners = self._assigned(request, number, share)
                arm = "learner" if is_learners else "control"
                mixture = Mixture(arm, share, state.declared.exploration, self._seed, number)
                failure = None
                try:
                    choices = self._choices(request, offered, None if stage == "off" else mixture)
                except Exception as error:
                    if self._default is None and (isinstance(error, InputError) or not offered):
                        raise
                    arm = "control"
                    failure = self._failed("learner", error)
                    choices = self._choices(request, offered, None)
                # A fallback is no fair sample of either arm.
                epoch = state.epoch if is_fair and not failure else -1
                common = Row(request.text, self._offer(number, offered), "", 1.0, arm, epoch, cohort)
                common = common._replace(episode=request.episode, fallback=failure)
                decisions = self._log(number, common, choices, is_ranking=request.places is not None)
        except BaseException:
            self._offers = OfferWriter(self._store)
            raise
        if failure and is_learners:
            self._replica.record({"failed": state.epoch})
        # The decision is logged, whatever happens now.
        with suppress(OSError):
            self._replica.after_decision(number, len(decisions))
        return decisions

    def _offered(self, request: _Request) -> list[str]:
        state = self._replica.state
        offered = state.active
        if request.allowed is not None:
            allowed = set(request.allowed)
            offered = [each for each in offered if each in allowed]
            if not offered or not allowed <= set(state.actions):
                raise InputError(
                    f"allowed should name some active actions and no unknown one: {request.allowed}"[:200]
                )
        if not offered and isinstance(self._replica.learner, Bandits):
            raise InputError("a bandit needs actions or candidates to choose among")
        return offered

    def _assigned(self, request: _Request, number: int, share: float) -> tuple[int | None, bool]:
        """Return a request's cohort, and whether it is in the learner's arm."""
        if request.key is not None:
            cohort = digest("cohort", self.name, request.key) % COHORTS
        elif request.places:
            # The places of one ranking are not independent, so they are a cluster as a key's decisions are.
            cohort = digest(self._seed, "cohort", number) % COHORTS
        else:
            return None, share == 1 or (share > 0 and uniform_draw(self._seed, "arm", number) < share)
        return cohort, (cohort + 0.5) / COHORTS < share

    def _choices(self, request: _Request, offered: Sequence[str], mixture: Mixture | None) -> list[_Choice]:
        """Return the choice for each place. Without a `mixture`, the learner is not asked."""
        if request.candidates is None:
            control = self._control(request.default, offered)
            return [self._mixed(request, offered, control, mixture) if mixture else _Choice(control)]
        keys, items = request.candidates
        order = control_order(request.default, keys, min(len(keys), request.places or 1))
        picks = self._picks(request, request.candidates, order, mixture) if mixture else map(Pick, order)
        return [
            _Choice(
                keys[taken], None if proposed is None else keys[proposed], chance, exploring, items[taken]
            )
            for taken, proposed, chance, exploring in picks
        ]

    def _picks(
        self, request: _Request, candidates: Candidates, order: list[int], mixture: Mixture
    ) -> list[Pick]:
        learner = self._replica.learner
        if isinstance(learner, Bandits):
            answer = learner.shared.orderings(parsed(request.text), candidates.items)
        elif isinstance(learner, Fixed):
            wanted = control_order(learner.policy(request.context), candidates.keys, len(order))
            return mixture.follow(wanted, order)
        else:
            raise InputError("an agent has a fixed set of actions, and cannot choose among candidates")
        return (
            mixture.rank(answer, order)
            if request.places
            else [mixture.choose(answer.first_place(), order[0])]
        )

    def _mixed(self, request: _Request, offered: Sequence[str], control: Any, mixture: Mixture) -> _Choice:
        learner = self._replica.learner
        actions = self._replica.state.actions
        answer: Distribution | tuple[Any, float]
        if isinstance(learner, Bandits):
            prefer = preferences(request.prefer, offered) if request.prefer else ()
            answer = learner.propose(parsed(request.text), offered, actions, None, prefer)
        else:
            seed = digest(self._seed, mixture.number)
            answer = learner.propose(request.context, offered, actions, lambda: np.random.default_rng(seed))
        if isinstance(answer, Distribution):
            pick = mixture.choose(answer, offered.index(logged(control, "action")))
            action = json.loads(offered[pick.taken])
            proposed = action if pick.proposed == pick.taken else json.loads(offered[pick.proposed or 0])
            return _Choice(action, proposed, pick.propensity, pick.exploring)
        proposed, chance = answer
        is_learners = mixture.arm == "learner"
        if isinstance(learner, Fixed):
            same = logged(proposed, "action") == logged(control, "action")
            chance = 1.0 if same else mixture.share if is_learners else 1 - mixture.share
        elif not is_learners:
            chance = 1.0
        return _Choice(proposed if is_learners else control, proposed, chance)

    def _offer(self, number: int, offered: Sequence[str]) -> str | None:
        if not offered:
            return None
        # An agent reads the offer whenever it learns, so it is kept in the row.
        is_agent = not isinstance(self._replica.learner, Bandits | Fixed)
        return listed(offered) if is_agent else self._offers.write(number, offered)

    def _log(
        self, first: int, common: Row, choices: Sequence[_Choice], *, is_ranking: bool
    ) -> list[Decision]:
        decisions = []
        for place, choice in enumerate(choices):
            number = self._store.next_number() if place else first
            token = secrets.token_hex(6)
            row = common._replace(
                action=logged(choice.action, "action"),
                propensity=choice.propensity,
                proposed=logged(choice.proposed, "action"),
                exploring=int(choice.exploring),
                candidate=choice.candidate,
                place=place if is_ranking else None,
                ranking=first if is_ranking else None,
            )
            self._store.log(number, token, row)
            fields = row.propensity, row.arm, row.fallback, choice.proposed, row.place
            decisions.append(Decision(f"{number}-{token}", choice.action, *fields))
        return decisions

    def _control(self, default: Any, offered: Sequence[str]) -> Any:
        """Return the default or, where that is not on offer, the first action that is."""
        return default if not offered or logged(default, "default") in offered else json.loads(offered[0])

    def _failed(self, part: str, error: Exception) -> str:
        told = str(error) if isinstance(error, OSError | InputError) else repr(error)
        cause = f"the {part} failed: {told:.280}"
        metrics.FALLBACKS.labels(self.name, part).inc()
        LOG.warning("%s: chose the default, as %s", self.name, cause)
        return cause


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
