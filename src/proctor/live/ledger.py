"""What a store's events add up to, the learner apart: the actions, the stage and its evidence."""

import json
from typing import Any

from pydantic import BaseModel

from proctor.core.errors import InputError
from proctor.live.records import STAGES, Outcome, Stage
from proctor.live.rollout import Rules, Trial
from proctor.live.store import Event, Store

_WATCH = 50_000


class Ledger(BaseModel):
    """`actions` only grows, so that a place in it always means the same action. Each is as JSON."""

    seq: int = 0
    learner: str | None = None
    actions: list[str] = []
    retired: set[str] = set()
    declared: dict[str, Any] = {}
    """What the Decider's arguments last said. They count again only when they change."""
    rules: Rules = Rules()
    stage: Stage = "off"
    share: float = 0.0
    """The learner's."""
    epoch: int = 0
    reason: str = ""
    trial: Trial = Trial()
    rewards: int = 0

    @property
    def active(self) -> list[str]:
        return [action for action in self.actions if action not in self.retired]

    def apply(self, event: Event) -> None:
        self.seq, content = event
        if isinstance(content, Outcome):
            self.rewards += 1
            if content.epoch == self.epoch:
                self._weigh(content)
            return
        self.actions += [each for each in content.get("add", ()) if each not in self.actions]
        self.retired = (self.retired - set(content.get("add", ()))) | set(content.get("retire", ()))
        self.declared |= content.get("declared", {})
        self.rules = Rules(**content["rules"]) if "rules" in content else self.rules
        if content.get("failed") == self.epoch:
            self.trial.count_error("learner", failed=True)
        if "stage" in content:
            self.stage, self.share, self.reason = content["stage"], content["share"], content["reason"]
            self.epoch, self.trial = self.epoch + 1, Trial()

    def due(self) -> dict[str, Any] | None:
        """The change of stage that the evidence calls for."""
        if not (self.share and self.rules.automatic and self.declared.get("control")):
            return None
        match self.trial.verdict(self.rules):
            case ("worse", reason):
                return self.move("shadow", f"rolled back: {reason}")
            case ("better", reason) if self.stage == "canary":
                return self.move("full", f"promoted: {reason}") | {"share": 1 - self.rules.holdout}
        return None

    def move(self, stage: Stage, reason: str) -> dict[str, Any]:
        return {
            "stage": stage,
            "share": {"canary": self.rules.canary, "full": 1.0}.get(stage, 0.0),
            "reason": reason,
        }

    def by_hand(self, upwards: bool, stage: Stage | None) -> dict[str, Any]:
        """One stage up, or down to shadow and from there to off, unless a `stage` is named."""
        at = STAGES.index(self.stage)
        stage = stage or STAGES[min(at + 1, 3) if upwards else max(0, min(at - 1, 1))]
        if stage not in STAGES or (STAGES.index(stage) < at if upwards else STAGES.index(stage) > at):
            raise InputError(f"cannot {'promote' if upwards else 'roll back'} from {self.stage} to {stage}")
        if stage != "full" and not self.declared.get("control"):
            raise InputError("this decider has no default to fall back on; give it one")
        return self.move(stage, "promoted by hand" if upwards else "rolled back by hand")

    def status(self, store: Store) -> dict[str, Any]:
        arms = {
            name: {"episodes": int(arm.n), "mean": self.trial.mean(name), "recent_errors": sum(arm.errors)}
            for name, arm in (("learner", self.trial.learner), ("control", self.trial.control))
        }
        return {
            **self.model_dump(include={"stage", "share", "reason", "learner", "rewards"}),
            "decisions": store.run("SELECT COALESCE(MAX(number), 0) FROM {0}_decisions")[0][0],
            "actions": list(map(json.loads, self.active)),
            "arms": arms,
            "lead": self.trial.lead(self.rules.alpha),
        }

    def _weigh(self, outcome: Outcome) -> None:
        # A long good record must not hide a learner that has gone bad since.
        if self.stage == "full" and self.trial.learner.n >= _WATCH:
            self.trial = Trial()
        self.trial.add(outcome.arm, outcome.cohort, outcome.reward, outcome.done)
        self.trial.count_error(outcome.arm, outcome.error)


def read_ledger(store: Store) -> Ledger:
    _, kept, _ = store.snapshot()
    ledger = Ledger.model_validate_json(kept) if kept else Ledger()
    for event in store.events(ledger.seq):
        ledger.apply(event)
    return ledger
