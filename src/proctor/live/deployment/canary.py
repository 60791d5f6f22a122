"""The canary test, on which a rollout moves: a sequential test of the rewards, and a guard on the errors."""

import math
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from proctor.core.settings import Settings

COHORTS = 2**14
_FEWEST = 30
_FEWEST_TO_WIDEN = 12
_FEWEST_FOR_MARGIN = 80
_MARGIN_ALPHA = 0.4
_TIGHTEST_AT = 400
_ERROR_WINDOW = 100
_ERROR_Z = 4.0


class Rules(Settings):
    canary: float = Field(default=0.2, gt=0, lt=1)
    """The learner's share of the keys in a canary."""
    holdout: float = Field(default=0.05, ge=0, lt=1)
    """The control's share after an automatic promotion, which keeps the test going."""
    alpha: float = Field(default=0.05, gt=0, lt=0.5)
    """The largest chance that one stage moves a learner which is only equal to the control, up or down."""
    max_error_rate: float = Field(default=0.1, ge=0, le=1)
    """How much more often than the control the learner may fail."""
    margin: float = Field(default=0.0, ge=0)
    """How far the learner's mean reward may be below the control's, for it to be promoted all the same."""
    automatic: bool = True


@dataclass(slots=True)
class Arm:
    """One arm's sums of rewards s and episodes n, over clusters.

    A key's decisions are one cluster, because they are not independent. Rewards are less the stage's first,
    so that large ones lose no precision.
    """

    clusters: int = 0
    n: float = 0
    s: float = 0
    nn: float = 0
    sn: float = 0
    ss: float = 0
    excess: float = 0
    """What clipping took from the rewards. The mean includes it, and the test does not."""
    cohorts: dict[int, tuple[float, float]] = field(default_factory=dict)
    errors: list[bool] = field(default_factory=list)
    """Whether each of the last outcomes was an error."""

    def add(self, cohort: int | None, reward: float, done: bool) -> None:
        self.clusters += cohort not in self.cohorts
        s, n = (0.0, 0.0) if cohort is None else self.cohorts.get(cohort, (0.0, 0.0))
        self.ss += (s + reward) ** 2 - s * s
        self.sn += (s + reward) * (n + done) - s * n
        self.nn += (n + done) ** 2 - n * n
        self.s = self.s + reward
        self.n = self.n + done
        if cohort is not None:
            self.cohorts[cohort] = (s + reward, n + done)

    def amend(self, cohort: int | None, old: float, new: float) -> None:
        """Replace one finished episode's reward."""
        s, n = (old, 1.0) if cohort is None else self.cohorts.get(cohort, (old, 1.0))
        change = new - old
        self.ss += (s + change) ** 2 - s * s
        self.sn += change * n
        self.s += change
        if cohort in self.cohorts:
            self.cohorts[cohort] = (s + change, n)

    def scatter(self, mean: float) -> float:
        return max(0.0, self.ss - 2 * mean * self.sn + mean * mean * self.nn)


class CanaryTest(BaseModel):
    """One stage's comparison of the learner with the control."""

    learner: Arm = Field(default_factory=Arm)
    control: Arm = Field(default_factory=Arm)
    origin: float | None = None

    def add(self, arm: str, cohort: int | None, reward: float, done: bool, excess: float = 0) -> None:
        if self.origin is None:
            self.origin = reward
        self.arm(arm).add(cohort, reward - self.origin * done, done)
        self.arm(arm).excess += excess

    def amend(self, arm: str, cohort: int | None, old: float, new: float, excess: float) -> None:
        """Replace the reward that was assumed for a decision by the one that came late."""
        if self.origin is not None and self.arm(arm).n:
            self.arm(arm).amend(cohort, old - self.origin, new - self.origin)
            self.arm(arm).excess += excess

    def count_error(self, arm: str, failed: bool) -> None:
        errors = self.arm(arm).errors
        errors.append(failed)
        del errors[:-_ERROR_WINDOW]

    def mean(self, arm: str) -> float | None:
        own = self.arm(arm)
        return (own.s + own.excess) / own.n + (self.origin or 0) if own.n else None

    def lead(self, alpha: float, fewest: int = _FEWEST) -> tuple[float, float] | None:
        """Return an interval for the learner's lead that holds at all times at once, however often it is
        looked at.

        It is the asymptotic confidence sequence of Waudby-Smith et al., arXiv 2103.06476.
        """
        ours = self.learner
        theirs = self.control
        if min(ours.clusters, theirs.clusters, ours.n, theirs.n) < fewest:
            return None
        own = sum(arm.scatter(arm.s / arm.n) / arm.n**2 for arm in (ours, theirs))
        # Where rewards are rare, an arm that has had none would otherwise look certain.
        mean = (ours.s + theirs.s) / (ours.n + theirs.n)
        each = (ours.scatter(mean) + theirs.scatter(mean)) / (ours.clusters + theirs.clusters)
        variance = max(own, each * sum(arm.clusters / arm.n**2 for arm in (ours, theirs)))
        time = 8 / (1 / ours.clusters + 1 / theirs.clusters) / _TIGHTEST_AT
        half = math.sqrt(variance * (1 + 1 / time) * math.log((time + 1) / alpha**2))
        lead = ours.s / ours.n - theirs.s / theirs.n
        return lead - half, lead + half

    def error_verdict(self, rules: Rules) -> tuple[Literal["worse"], str] | None:
        """Say whether the learner's recent decisions failed clearly more often than the control's."""
        ours = self.learner.errors
        theirs = self.control.errors
        if failures := sum(ours):
            rate = failures / len(ours)
            usual = sum(theirs) / max(1, len(theirs))
            pooled = (failures + sum(theirs)) / (len(ours) + (len(theirs) or _ERROR_WINDOW))
            error = math.sqrt(pooled * (1 - pooled) * (1 / len(ours) + 1 / (len(theirs) or _ERROR_WINDOW)))
            if failures >= 5 and rate - usual > max(rules.max_error_rate, _ERROR_Z * error):
                return (
                    "worse",
                    f"{rate:.0%} of the learner's last decisions failed, and {usual:.0%} of the control's",
                )
        return None

    def verdict(self, rules: Rules) -> tuple[Literal["better", "worse"], str] | None:
        """Say whether the learner's rewards are clearly above or below the control's."""
        if (lead := self.lead(rules.alpha)) and (lead[0] > 0 or lead[1] < 0):
            reason = f"the learner's lead is {lead[0]:.3g} to {lead[1]:.3g}"
            return ("better", reason) if lead[0] > 0 else ("worse", reason)
        return None

    def is_no_worse(self, margin: float) -> bool:
        """Say whether the learner is shown to be less than `margin` behind, in a test of non-inferiority."""
        lead = self.lead(_MARGIN_ALPHA, _FEWEST_FOR_MARGIN)
        return lead is not None and lead[0] > -margin and sum(lead) / 2 > -margin / 3

    def looks_no_worse(self, margin: float) -> bool:
        """Say whether a first few outcomes put the learner less than half of `margin` behind."""
        lead = self.lead(_MARGIN_ALPHA, _FEWEST_TO_WIDEN)
        return lead is not None and sum(lead) / 2 > -margin / 2

    def arm(self, name: str) -> Arm:
        return self.learner if name == "learner" else self.control
