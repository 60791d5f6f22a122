"""One process's copy of a Decider's state, kept up with the store's events."""

import logging
import time
from typing import Any

from proctor.core.errors import InputError
from proctor.live import metrics
from proctor.live.learners import Learner
from proctor.live.ledger import Ledger
from proctor.live.records import STAGES, Outcome
from proctor.live.store import Store

LOG = logging.getLogger("proctor.live")
SNAPSHOT_EVERY, _TIDY_EVERY = 1000, 1.0


class Replica:
    """`retention` and `patience` are in seconds. A decision that has waited longer gets the reward
    `missing`."""

    def __init__(
        self,
        store: Store,
        name: str,
        learner: Learner,
        retention: float | None,
        patience: float | None,
        missing: float,
    ) -> None:
        self.store, self.name, self.learner, self.ledger = store, name, learner, Ledger()
        self.retention, self.patience, self.missing = retention, patience, missing
        self._kept = self._swept = 0
        self._tidied = 0.0

    def open(self, declared: dict[str, Any]) -> None:
        """Load the state, and record where these arguments differ from those that were last given."""
        # Every process then starts from the first one's weights.
        if self.store.snapshot()[1] is None:
            self.store.keep(0, Ledger(learner=self.learner.name).model_dump_json(), self.learner.dump())
        self._load()
        self._follow()
        with self.store.writing():
            self._follow()
            for change in self._differences(declared):
                self.store.change(None, change)
        self.catch_up()

    def catch_up(self) -> None:
        if self._follow() and (move := self.ledger.due()):
            # Of the processes that see this, the first moves the rollout.
            with self.store.writing():
                self._follow()
                if move := self.ledger.due():
                    self.store.change(None, move)
            self._follow()
            LOG.warning("%s: %s", self.name, self.ledger.reason)
        if self.ledger.seq >= self._kept + SNAPSHOT_EVERY:
            self.keep()
        if time.monotonic() > self._tidied + _TIDY_EVERY:
            self._tidy()

    def record(self, change: dict[str, Any]) -> None:
        with self.store.writing():
            self.store.change(None, change)
        self.catch_up()

    def keep(self) -> None:
        if self.ledger.seq > self._kept:
            self.store.keep(self.ledger.seq, self.ledger.model_dump_json(), self.learner.dump())
            self._kept = self.ledger.seq
        if self.retention is not None:
            self.store.forget(time.time() - self.retention)

    def _load(self) -> None:
        self._kept, kept, content = self.store.snapshot()
        ledger = Ledger.model_validate_json(kept or "")
        if ledger.learner != self.learner.name:
            raise InputError(
                f"{self.store.label}: holds a learner of the kind '{ledger.learner}', "
                f"not '{self.learner.name}'; use a new store or name"
            )
        self.learner.restore(bytes(content or b""))
        self.ledger = ledger

    def _follow(self) -> bool:
        """Whether there was anything new."""
        before = self.ledger.seq
        for event in self.store.events(before):
            if event.seq > self.ledger.seq + 1:
                # Retention has dropped what lies between, which a later snapshot therefore holds.
                self._load()
            if event.seq > self.ledger.seq:
                self.ledger.apply(event)
                if isinstance(event.content, Outcome):
                    self._learn(event.content)
                else:
                    metrics.STAGE.labels(self.name).set(STAGES.index(self.ledger.stage))
        return self.ledger.seq > before

    def _learn(self, outcome: Outcome) -> None:
        try:
            self.learner.learn(outcome, self.ledger.actions)
        except Exception as error:
            # It would otherwise stop every process here, for good.
            LOG.warning("%s: decision %d was not learned: %r", self.name, outcome.number, error)

    def _differences(self, declared: dict[str, Any]) -> list[dict[str, Any]]:
        ledger, changes = self.ledger, list[dict[str, Any]]()
        changed = {key: value for key, value in declared.items() if ledger.declared.get(key) != value}
        if changed:
            changes.append({"declared": changed, "rules": declared["rules"]})
        if "actions" in changed:
            old, new = ledger.declared.get("actions", []), changed["actions"]
            changes.append(
                {"add": [each for each in new if each not in old], "retire": sorted(set(old) - set(new))}
            )
        resized = ledger.stage == "canary" and ledger.share != declared["rules"]["canary"]
        if "rollout" in changed or resized:
            stage = changed.get("rollout", "canary")
            share = {"share": declared["rules"]["canary"]} if stage == "canary" else {}
            changes.append(ledger.move(stage, "set by the program") | share)
        return changes

    def _tidy(self) -> None:
        self._tidied = time.monotonic()
        metrics.STAGE.labels(self.name).set(STAGES.index(self.ledger.stage))
        for arm in ("learner", "control"):
            if (mean := self.ledger.trial.mean(arm)) is not None:
                metrics.MEAN.labels(self.name, arm).set(mean)
        if self.patience is not None and (
            old := self.store.unrewarded(self._swept, time.time() - self.patience)
        ):
            with self.store.writing():
                for number, token, _ in (each for each in old if each[2]):
                    self.store.reward(number, token, self.missing, False, True)
            # There may be more, so the next call looks again.
            self._swept, self._tidied = old[-1][0], 0.0
