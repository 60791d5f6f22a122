"""One process's copy of a Decider's state, kept up with the store's events."""

import logging
import time
from typing import Any

from proctor.core.errors import InputError
from proctor.live import metrics
from proctor.live.learners.interface import Bandits, Learner, Unavailable, stored_learner
from proctor.live.log.joining import Joined
from proctor.live.log.store import Store
from proctor.live.state import DeciderState, read_state
from proctor.live.values.records import STAGES

LOG = logging.getLogger("proctor.live")
SNAPSHOT_EVERY = 1000
_TIDY_EVERY = 1.0
_JOIN_EVERY = 8


class Replica:
    """Follows the events of one store. A `learner` that is None is taken from the store."""

    def __init__(self, store: Store, learner: Learner | None) -> None:
        self.store = store
        self.learner: Learner = learner or Unavailable("")
        self.state = DeciderState()
        self.unlogged_fallbacks = 0
        """Those that the store has not yet been told of."""
        self._learner_given = learner is not None
        self._kept = 0
        self._tidied = 0.0

    def open(self, given: dict[str, Any]) -> None:
        """Load the state and record the arguments that were given. Only a new store takes its stage from
        them."""
        if not self._learner_given:
            stored = read_state(self.store)
            self.learner = stored_learner(stored.learner, stored.declared.learner)
        if self.store.snapshot()[1] is None:
            self._changes(given)
            # Every process then starts from the first one's weights.
            self.store.keep(0, DeciderState(learner=self.learner.name).model_dump_json(), self.learner.dump())
        self._load()
        self._follow()
        if self._changes(given):
            with self.store.writing():
                self._follow()
                for change in self._changes(given):
                    self.store.change(None, change)
        self.catch_up()

    def catch_up(self) -> None:
        """Apply the new events, and move the rollout if they call for it."""
        if self._follow() and self.state.due():
            # Of the processes that see this, the first moves the rollout.
            with self.store.writing():
                self._follow()
                if move := self.state.due():
                    self.store.change(None, move)
            self._follow()
            LOG.warning("%s: %s", self.store.name, self.state.reason)
        if self.state.seq >= self._kept + SNAPSHOT_EVERY:
            self.keep()
        if self.unlogged_fallbacks or time.monotonic() > self._tidied + _TIDY_EVERY:
            self._tidy()

    def after_decision(self, number: int, count: int) -> None:
        """Every few decisions, pass those that have waited long enough for a reward."""
        if -number % _JOIN_EVERY < count and self.state.learned.number < number - 1:
            self.join()

    def after_reward(self, number: int) -> None:
        """Learn from a reward, and from any later decisions that were waiting for it."""
        self.catch_up()
        state = self.state
        if state.learned.number < state.history.decisions and number >= state.learned.number:
            self.join()

    def join(self) -> None:
        if join := self.state.join_due(self.store):
            with self.store.writing_once():
                self.store.change("join {} {}".format(*join["join"]), join)
            self.catch_up()

    def record(self, change: dict[str, Any]) -> None:
        with self.store.writing():
            self.store.change(None, change)
        self.catch_up()

    def keep(self) -> None:
        """Write a snapshot, and drop what the log need no longer keep."""
        state = self.state
        if state.seq > self._kept:
            self._kept = state.seq
            if isinstance(self.learner, Unavailable):
                return
            self.store.keep(state.seq, state.model_dump_json(), self.learner.dump())
            if state.declared.retention is not None:
                joined = min(state.learned.number, state.tested.number)
                self.store.forget(time.time() - state.declared.retention, joined)

    def _load(self) -> None:
        self._kept, kept, content = self.store.snapshot()
        state = DeciderState.model_validate_json(kept or "")
        if state.learner != self.learner.name:
            raise InputError(
                f"{self.store.label}: holds a learner of the kind '{state.learner}', "
                f"not '{self.learner.name}'; use a new store or name"
            )
        self.learner.restore(bytes(content or b""))
        self.state = state

    def _follow(self) -> bool:
        """Apply the new events, and say whether there were any."""
        before = self.state.seq
        for event in self.store.events(before):
            if event.seq > self.state.seq + 1:
                # Retention has dropped what lies between, which a later snapshot therefore holds.
                self._load()
            if event.seq > self.state.seq:
                stage = self.state.stage
                adds = isinstance(event.content, dict) and "add" in event.content
                earlier = list(self.state.actions) if adds else []
                try:
                    self.state.apply(event, self.store, self._learn)
                    self._forget_replaced(earlier)
                except BaseException:
                    # The event is half applied. The gap that this leaves makes the next call load a snapshot.
                    self.state.seq = -1
                    raise
                if self.state.stage != stage:
                    metrics.STAGE.labels(self.store.name).set(STAGES.index(self.state.stage))
        return self.state.seq != before

    def _forget_replaced(self, earlier: list[str]) -> None:
        for place, action in enumerate(earlier):
            if action != self.state.actions[place] and isinstance(self.learner, Bandits):
                self.learner.bandit.forget(place)

    def _learn(self, ready: Joined) -> None:
        try:
            if ready.replaces is None:
                self.learner.learn(ready.outcome, self.state.actions)
            else:
                self.learner.amend(ready.outcome, ready.replaces, self.state.actions)
        except Exception as error:
            # It would otherwise stop every process here, for good.
            LOG.warning("%s: decision %d was not learned: %r", self.store.name, ready.outcome.number, error)

    def _changes(self, given: dict[str, Any]) -> list[dict[str, Any]]:
        """Return the events that record these arguments, or raise an error if they do not fit the store."""
        state = self.state
        stored = state.declared.model_dump()
        changed = {name: value for name, value in given.items() if stored.get(name, value) != value}
        changed.pop("rollout", None)
        rules = state.rules.model_copy(update=given["rules"])
        actions = given.get("actions", state.actions)
        if (
            given.get("default") is not None
            and actions
            and given["default"] not in [*actions, *state.actions]
        ):
            raise InputError(f"the default {given['default']:.60} is not one of the actions")
        changes: list[dict[str, Any]] = []
        if changed or rules != state.rules:
            changes.append({"declared": changed, "rules": rules.model_dump()})
        if "actions" in changed:
            added = [each for each in actions if each not in stored["actions"]]
            changes.append({"add": added, "retire": sorted(set(stored["actions"]) - set(actions))})
        if state.epoch == 0:
            stage = given.get("rollout", "canary" if "control" in given else "full")
            if stage != "full" and "control" not in given:
                raise InputError(f"the rollout '{stage}' needs a default to compare with")
            first = DeciderState(rules=rules).move(stage, "set by the program")
            changes.append(first | {"declared": {"rollout": stage}})
        return changes

    def _tidy(self) -> None:
        self._tidied = time.monotonic()
        if self.unlogged_fallbacks:
            with self.store.writing_once():
                self.store.change(None, {"fallbacks": self.unlogged_fallbacks})
            self.unlogged_fallbacks = 0
        self.join()
        metrics.STAGE.labels(self.store.name).set(STAGES.index(self.state.stage))
        for arm in ("learner", "control"):
            if (mean := self.state.mean(arm)) is not None:
                metrics.MEAN.labels(self.store.name, arm).set(mean)
