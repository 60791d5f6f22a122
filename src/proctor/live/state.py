"""What a store's events add up to, the learner apart: the actions, the stage and its evidence."""

import json
import math
import time
from collections.abc import Callable
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, Field, model_validator

from proctor.core.errors import InputError
from proctor.live.arguments import MAX_ACTIONS, Arguments
from proctor.live.deployment.canary import CanaryTest, Rules
from proctor.live.log.joining import Cursor, Joined, RewardHistory, Window
from proctor.live.log.store import Event, Store
from proctor.live.values.outliers import RewardClip
from proctor.live.values.records import STAGES, LoggedReward, Stage

_WATCH = 50_000
_SHORTEST_SILENCE = 600.0
"""Seconds for which the rollout's test waits, at the least, before it takes silence for a failure."""
_DAY = 86_400.0
_FEWEST_SINCE = 1000
"""Or this many decisions, where both arms' rewards have always come within a quarter as many."""
_FIRST_RETRY = 500
_LONGEST_RETRY = 64_000
_WIDENED = 0.5


class DeciderState(BaseModel):
    """The state of a decider, apart from its learner. `actions` are JSON, and keep their places."""

    seq: int = 0
    learner: str | None = None
    actions: list[str] = []
    retired: set[str] = set()
    next_reused: int = 0
    """Once there are many, a new action takes the place of the first retired one from here on."""
    declared: Arguments = Arguments()
    rules: Rules = Rules()
    stage: Stage = "off"
    share: float = 0.0
    """The learner's share of the decisions."""
    epoch: int = 0
    reason: str = ""
    awaits_learner: bool = False
    """Whether it was rolled back for silence before any of its rewards had come. Their coming undoes that."""
    retry_after: int | None = None
    """The decision after which a learner that was rolled back gets another canary."""
    retries: int = 0
    """How many times that has happened since it was last promoted."""
    rewards: int = 0
    unlogged_fallbacks: int = 0
    history: RewardHistory = RewardHistory()
    learned: Cursor = Cursor()
    """The learner and the error guard take decisions soon, because a late reward can correct them."""
    tested: Cursor = Cursor()
    """The test waits longer, because a change of stage cannot be corrected."""
    test: CanaryTest = Field(default=CanaryTest(), validation_alias=AliasChoices("test", "trial"))
    """This stage's comparison, on the decisions that got a reward."""
    with_silence: CanaryTest = CanaryTest()
    """The same comparison, with a reward assumed for those that got none."""
    exploiting: CanaryTest = CanaryTest()
    """The deciding comparison, without the decisions at which the learner wished to explore."""
    clip: RewardClip = RewardClip()

    @model_validator(mode="after")
    def _migrate_formats_1_and_2(self) -> Self:
        if "with_silence" not in self.model_fields_set:
            self.with_silence = self.test.model_copy(deep=True)
            self.history.copied = self.rewards
        if "exploiting" not in self.model_fields_set:
            self.exploiting = self._deciding_test.model_copy(deep=True)
        return self

    @property
    def active(self) -> list[str]:
        return [action for action in self.actions if action not in self.retired]

    @property
    def silence(self) -> float | None:
        """The reward of a decision that gets none, or None if such a decision says nothing."""
        if self.declared.stated_silence is not None or self.declared.missing_reward == "ignore":
            return self.declared.stated_silence
        return 0.0 if self.history.only_successes else None

    def apply(self, event: Event, store: Store, learn: Callable[[Joined], None]) -> None:
        """Take in the next event, and pass `learn` each outcome that it makes ready."""
        self.seq, content = event
        stated = self.declared.stated_silence is not None
        if isinstance(content, LoggedReward):
            self.rewards += 1
            self.history.add(content)
            if ready := self.learned.receive(content, in_episodes=stated):
                self._count_error(ready)
                learn(ready)
            if ready := self.tested.receive(content, in_episodes=stated):
                self._weigh(ready)
        elif "join" in content:
            learned, tested = content["join"]
            silence = self.silence if self.silence_is_known else None
            for ready in self.learned.advance(store, learned, self.seq, silence, in_episodes=stated):
                self._count_error(ready)
                learn(ready)
            silence = self.declared.stated_silence or 0.0
            for ready in self.tested.advance(store, tested, self.seq, silence, in_episodes=stated):
                self._weigh(ready)
        else:
            self._change(content)

    def windows(self) -> tuple[Window, Window]:
        """Return how long the learner and the test wait for a decision's reward."""
        declared = self.declared
        slowest = 2 * max(self.history.delays, default=0.0)
        shortest = 1.0 if self.silence is None else _SHORTEST_SILENCE
        seconds = max(shortest, slowest) if declared.patience is None else declared.patience
        if not self.silence_is_known:
            seconds = math.inf
        seconds = min(seconds, math.inf if declared.retention is None else declared.retention)
        lags_known = self.silence_is_known and self.history.lags
        soon = Window(self.history.usual_lag if lags_known else math.inf, seconds)
        if self.silence is None:
            return soon, soon
        prompt = declared.patience is None and all(map(self.history.has_heard_from, ("learner", "control")))
        longest_lag = max(self.history.lags, default=0)
        if self._control_is_unheard:
            return soon if self.learner == "bandit" else Window(math.inf, seconds), Window(
                math.inf, max(seconds, _DAY)
            )
        patient = Window(max(_FEWEST_SINCE, 4 * longest_lag) if prompt else math.inf, seconds)
        # Only a bandit can unlearn a reward that was wrongly assumed.
        return soon if self.learner == "bandit" else patient, patient

    def join_due(self, store: Store) -> dict[str, Any] | None:
        """Return the event that passes the decisions that have their reward or have waited long enough."""
        reached = [self.learned.number, self.tested.number]
        due = [
            store.last_settled(number, window.decisions, time.time() - window.seconds)
            for number, window in zip(reached, self.windows(), strict=True)
        ]
        return {"join": due} if due != reached else None

    def due(self) -> dict[str, Any] | None:
        """Return the change of stage that the evidence calls for."""
        if not (self.rules.automatic and self.declared.control):
            return None
        if self.awaits_learner and self.history.has_heard_from("learner"):
            return self.move("canary", "resumed: the learner's rewards had only been slow")
        if self.retry_after is not None and self.tested.number >= self.retry_after:
            return self.move("canary", "tried again after a rollback") | {"retries": self.retries + 1}
        if not self.share:
            return None
        if errors := self.test.error_verdict(self.rules):
            return self._rolled_back(errors[1])
        if self._test_is_premature:
            return None
        match self._deciding_test.verdict(self.rules):
            case ("worse", reason) if (lead := self.exploiting.lead(self.rules.alpha)) and lead[1] < 0:
                unheard = self.silence is not None and not self.history.has_heard_from("learner")
                return self._rolled_back(reason) | {"awaits_learner": unheard}
            case ("better", reason) if self.stage == "canary" and self._leads_after_retries:
                return None if self._doubt() else self._promoted(reason)
        return self._due_within_margin()

    def _due_within_margin(self) -> dict[str, Any] | None:
        margin = self.rules.margin / 2**self.retries
        if self.stage != "canary" or not margin or self._doubt(margin):
            return None
        if self._deciding_test.is_no_worse(margin):
            return self._promoted(f"the learner is no worse than the control, to within {margin:.3g}")
        # Arms of one size need the fewest outcomes.
        if self.share < _WIDENED and self._deciding_test.looks_no_worse(margin):
            return {"widen": _WIDENED, "reason": "widened: the learner looks no worse than the control"}
        return None

    @property
    def _leads_after_retries(self) -> bool:
        """Each further canary has half the last one's alpha, so that trying again and again gains little."""
        lead = self._deciding_test.lead(self.rules.alpha / 2 ** min(self.retries, 30))
        return lead is not None and lead[0] > 0

    def _promoted(self, reason: str) -> dict[str, Any]:
        return self.move("full", f"promoted: {reason}") | {"share": 1 - self.rules.holdout, "retries": 0}

    def _rolled_back(self, reason: str) -> dict[str, Any]:
        move = self.move("shadow", f"rolled back: {reason}")
        if self.learner == "fixed":
            return move
        wait = min(_LONGEST_RETRY, _FIRST_RETRY * 2**self.retries)
        return move | {"retry_after": max(self.tested.number, self.history.newest) + wait}

    def move(self, stage: Stage, reason: str) -> dict[str, Any]:
        return {
            "stage": stage,
            "share": {"canary": self.rules.canary, "full": 1.0}.get(stage, 0.0),
            "reason": reason,
        }

    def by_hand(self, upwards: bool, stage: Stage | None) -> dict[str, Any]:
        """Return the move one stage up, or down to shadow and from there to off, unless `stage` is named."""
        at = STAGES.index(self.stage)
        stage = stage or STAGES[min(at + 1, 3) if upwards else max(0, min(at - 1, 1))]
        if stage not in STAGES or (STAGES.index(stage) < at if upwards else STAGES.index(stage) > at):
            raise InputError(f"cannot {'promote' if upwards else 'roll back'} from {self.stage} to {stage}")
        if stage != "full" and not self.declared.control:
            raise InputError("this decider has no default to fall back on; give it one")
        return self.move(stage, "promoted by hand" if upwards else "rolled back by hand") | {"retries": 0}

    def status(self, store: Store) -> dict[str, Any]:
        test = self._deciding_test
        arms = {
            name: {
                "episodes": int(test.arm(name).n),
                "mean": test.mean(name),
                "recent_errors": sum(self.test.arm(name).errors),
            }
            for name in ("learner", "control")
        }
        decisions = store.newest()
        lead = test.lead(self.rules.alpha)
        answered_lead = self.test.lead(self.rules.alpha)
        looks_better = any(each and each[0] > 0 for each in (lead, answered_lead))
        doubt = self._doubt() if self.stage == "canary" and looks_better else None
        if (
            self.stage == "canary"
            and self.silence is not None
            and self.history.count
            and self._control_is_unheard
        ):
            doubt = (
                "the control has had almost no rewards, which may be slow; set patience to the longest delay"
            )
        return {
            **self.model_dump(include={"stage", "share", "learner", "rewards", "retry_after"}),
            "reason": f"not promoted: {doubt}" if doubt else self.reason,
            "decisions": decisions,
            "unanswered": decisions - self.rewards,
            "waiting": decisions - self.tested.number,
            "silence": self.silence_explained(),
            "fallbacks": store.fallbacks() + self.unlogged_fallbacks,
            "actions": list(map(json.loads, self.active)),
            "arms": arms,
            "lead": lead,
        }

    def silence_explained(self) -> str:
        """Say what becomes of a decision that gets no reward, and why."""
        if not self.silence_is_known:
            return "waits, until there have been enough rewards to tell whether failures are reported"
        if self.silence is None:
            return "is left out" + (
                "" if self.declared.missing_reward == "ignore" else ", as failures are reported"
            )
        why = "" if self.declared.stated_silence is not None else ", as only successes are reported"
        window = self.windows()[1]
        sooner = f" or {window.decisions:,.0f} decisions" if math.isfinite(window.decisions) else ""
        return f"counts as {self.silence:g} after {window.seconds:,.4g} seconds{sooner}{why}"

    def mean(self, arm: str) -> float | None:
        return self._deciding_test.mean(arm)

    @property
    def silence_is_known(self) -> bool:
        declared = self.declared
        return (
            declared.stated_silence is not None
            or declared.missing_reward == "ignore"
            or self.history.is_clear
        )

    @property
    def _control_is_unheard(self) -> bool:
        """Whether only successes are reported and the control has had none, so that they may just be slow."""
        return (
            self.declared.control
            and self.declared.patience is None
            and not self.history.has_heard_from("control")
        )

    @property
    def _test_is_premature(self) -> bool:
        """Whether rewards have proved so slow that some of the test's silent decisions may still get one."""
        if self.silence is None or self.declared.patience is not None:
            return False
        return (
            self.history.newest - self.tested.number
            < 1.5 * max(self.history.lags, default=0)
            > _FEWEST_SINCE / 4
        )

    @property
    def _deciding_test(self) -> CanaryTest:
        return self.test if self.silence is None else self.with_silence

    def _doubt(self, margin: float = 0.0) -> str | None:
        """Return the reason why a lead cannot be trusted: another reading of the log would take it away."""
        test = self._deciding_test
        cure = "say what silence means, with missing_reward=0 or missing_reward='ignore'"
        if self.declared.stated_silence is None and self.declared.missing_reward != "ignore":
            if self.silence is not None and self.history.successes_vary:
                answered = self.test.lead(alpha=0.5)
                lead = test.lead(self.rules.alpha)
                if answered is None or answered[1] < 0 or (lead and lead[0] <= 0):
                    return f"the lead depends on whether a decision with no reward is a failure; {cure}"
            elif self.silence is None and self._worst_case_mean("learner") <= self._worst_case_mean(
                "control"
            ):
                return f"the learner leads only if its unanswered decisions were no failures; {cure}"
        if (test.mean("learner") or 0) + margin <= (test.mean("control") or 0):
            return "the learner leads only if a few extreme rewards are discounted"
        return None

    def _worst_case_mean(self, arm: str) -> float:
        """Return an arm's mean, had each unanswered decision got the lowest reward that was ever reported."""
        answered = self.test.arm(arm).n / max(1, self.with_silence.arm(arm).n)
        return answered * (self.test.mean(arm) or 0) + (1 - answered) * (self.history.lowest or 0)

    def _change(self, change: dict[str, Any]) -> None:
        self.retired = (self.retired - set(change.get("add", ()))) | set(change.get("retire", ()))
        for action in change.get("add", ()):
            if action not in self.actions:
                self._add(action)
        if "widen" in change:
            self.share = change["widen"]
            self.reason = change["reason"]
        if "declared" in change:
            self.declared = Arguments(**self.declared.model_dump() | change["declared"])
        if "rules" in change:
            self.rules = Rules(**change["rules"])
        self.unlogged_fallbacks += change.get("fallbacks", 0)
        if change.get("failed") == self.epoch:
            self.test.count_error("learner", failed=True)
        if "stage" in change:
            self.stage = change["stage"]
            self.share = change["share"]
            self.reason = change["reason"]
            self.awaits_learner = change.get("awaits_learner", False)
            self.retry_after = change.get("retry_after")
            self.retries = change.get("retries", self.retries)
            self.epoch += 1
            self._restart_tests()

    def _add(self, action: str) -> None:
        count = len(self.actions)
        if count <= MAX_ACTIONS or len(self.retired) < MAX_ACTIONS // 2:
            self.actions.append(action)
            return
        places = (at % count for at in range(self.next_reused, self.next_reused + count))
        place = next(at for at in places if self.actions[at] in self.retired)
        self.retired.remove(self.actions[place])
        self.actions[place] = action
        self.next_reused = place + 1

    def _count_error(self, ready: Joined) -> None:
        outcome = ready.outcome
        if outcome.epoch == self.epoch and (ready.replaces is None or outcome.error):
            self.test.count_error(outcome.arm, outcome.error)

    def _weigh(self, ready: Joined) -> None:
        outcome = ready.outcome
        if outcome.epoch != self.epoch or outcome.estimated:
            return
        clipped = self.clip.clip(outcome.reward)
        # A long good record must not hide a learner that has gone bad since.
        stale = self.stage == "full" and self.with_silence.learner.n >= _WATCH
        if self.clip.was_misled() or (stale and self._deciding_test.learner.n >= _WATCH):
            self._restart_tests()
        excess = outcome.reward - clipped
        if not outcome.silent:
            self.test.add(outcome.arm, outcome.cohort, clipped, outcome.done, excess)
        if ready.replaces is None:
            self.with_silence.add(outcome.arm, outcome.cohort, clipped, outcome.done, excess)
        else:
            self.with_silence.amend(outcome.arm, outcome.cohort, ready.replaces, clipped, excess)
        if outcome.exploring or (outcome.silent and self.silence is None):
            return
        if ready.replaces is None or self.silence is None:
            self.exploiting.add(outcome.arm, outcome.cohort, clipped, outcome.done, excess)
        else:
            self.exploiting.amend(outcome.arm, outcome.cohort, ready.replaces, clipped, excess)

    def _restart_tests(self) -> None:
        self.test = CanaryTest()
        self.with_silence = CanaryTest()
        self.exploiting = CanaryTest()


def read_state(store: Store, *, joined: bool = False) -> DeciderState:
    """Add up a store's events. With `joined`, also pass the decisions whose window has ended since."""
    _, kept, _ = store.snapshot()
    state = DeciderState.model_validate_json(kept) if kept else DeciderState()
    for event in store.events(state.seq):
        state.apply(event, store, lambda ready: None)
    if joined and (join := state.join_due(store)):
        state.apply(Event(state.seq + 1, join), store, lambda ready: None)
    return state
