"""The report compares interleaved trials before and after, and says whether the change is worth keeping."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import proctor
from proctor import InputError
from proctor.apps.database.indexes.advice import IndexAdvice
from proctor.apps.database.knobs import Knob, Setting
from proctor.apps.database.trials import Trial
from proctor.extend import Estimate, estimate

FORMAT = 1
LEAST_GAIN = 1.05
"""A setting is not worth changing unless latency or throughput is this many times better."""


def geometric_mean(values: Sequence[float] | np.ndarray) -> Estimate:
    logs = np.log(np.maximum(values, 1e-9))
    # The shift keeps logarithms that are all zero from being read as a share.
    found = estimate(logs + 0.5)
    low, high = (None if each is None else float(np.exp(each - 0.5)) for each in (found.low, found.high))
    return Estimate(float(np.exp(logs.mean())), low, high, found.count)


def ratio(after: Sequence[Trial], before: Sequence[Trial], measure: str) -> Estimate:
    """Return the geometric mean of a measure's ratio, after over before, paired by round."""
    ours, theirs = (np.array([getattr(each, measure) for each in own]) for own in (after, before))
    return geometric_mean(ours / np.maximum(theirs, 1e-9))


def is_gain(after: Sequence[Trial], before: Sequence[Trial]) -> bool:
    """Say whether latency or throughput is shown to be better, with the other and the errors no worse."""
    if len(after) < 2 or any(each.cut_short for each in after):
        return False
    latency = ratio(after, before, "p95")
    throughput = ratio(after, before, "throughput")
    faster = (latency.high or 1) < 1 and latency.mean * LEAST_GAIN <= 1
    busier = (throughput.low or 1) > 1 and throughput.mean >= LEAST_GAIN
    sound = fmean(each.errors for each in after) <= fmean(each.errors for each in before)
    return (faster or busier) and sound and latency.mean <= 1 <= throughput.mean


@dataclass(frozen=True)
class TuningResult:
    """The result of tuning. `after` holds the `candidate`'s trials, if it was worth confirming.

    `gain`, `keep` and `advice` are about the settings. `indexes` is None if none were looked for.
    """

    server: str
    knobs: Sequence[Knob]
    start: Setting
    candidate: Setting | None
    before: Sequence[Trial]
    after: Sequence[Trial]
    trials: Sequence[Trial]
    advice: Sequence[str]
    indexes: IndexAdvice | None = None
    notes: Sequence[str] = ()

    @property
    def gain(self) -> bool:
        return is_gain(self.after, self.before)

    @property
    def keep(self) -> Setting:
        return self.candidate if self.candidate and self.gain else self.start

    def roll_out(self, store: str | Path, rollout: Any = "canary", **options: Any) -> Any:
        """Return a `proctor.Decider` that tests the settings to keep, with the start as its control."""
        if not self.gain:
            raise InputError("no gain was found, so there is nothing to roll out")
        tuned = dict(self.keep)
        start = dict(self.start)
        return proctor.Decider(
            store, [start, tuned], learner=lambda context: tuned, default=start, rollout=rollout, **options
        )

    def record(self) -> dict[str, Any]:
        sides = {"before": self.before, "after": self.after}
        figures = {
            name: {
                "p95_seconds": asdict(geometric_mean([each.p95 for each in own])),
                "throughput": asdict(geometric_mean([each.throughput for each in own])),
                "errors": fmean(each.errors for each in own),
            }
            for name, own in sides.items()
            if own
        }
        ratios = {
            each: asdict(ratio(self.after, self.before, each)) for each in ("p95", "throughput") if self.after
        }
        return {
            "version": FORMAT,
            "server": self.server,
            "gain": self.gain,
            **{name: getattr(self, name) for name in ("start", "candidate", "keep", "advice")},
            **figures,
            "ratios": ratios,
            "index_advice": self.indexes.record() if self.indexes else None,
            "notes": list(self.notes),
            "trials": list(map(asdict, self.trials)),
        }

    def __str__(self) -> str:
        return "\n\n".join(filter(None, [str(self.indexes or ""), self.settings_report()]))

    def settings_report(self) -> str:
        """Return the table of the trials and the verdict on the settings, with the notes on the workload."""
        return "\n\n".join(filter(None, [self._table() if self.before else "", "\n".join(self.notes)]))

    def _table(self) -> str:
        sides = [own for own in (self.before, self.after) if own]
        rows = [["", "before", "after", "after / before"] if self.after else ["", "now"]]
        for title, measure, scale in (
            ("p95 latency, ms", "p95", 1000),
            ("queries a second", "throughput", 1),
        ):
            means = [geometric_mean([scale * getattr(each, measure) for each in own]) for own in sides]
            means += [ratio(self.after, self.before, measure)] if self.after else []
            rows.append([title, *map(_shown, means)])
        rows.append(["failed queries", *(f"{fmean(each.errors for each in own):.1%}" for own in sides)])
        rows += [
            [knob.name, *(knob.shown(own[0].setting[knob.name]) for own in sides)] for knob in self.knobs
        ]
        table = [
            "".join(f"{cell:<{26 if at else 18}}" for at, cell in enumerate(row)).rstrip() for row in rows
        ]
        verdict = "Keep these settings:" if self.gain else "No gain found. Keep the settings as they are."
        if not self.gain and self.indexes and self.indexes.indexes:
            verdict = "Keep the settings as they are, and build the indexes above."
        closing = ["", verdict, *(f"  {line}" for line in self.advice)] if self.candidate else []
        return "\n".join(
            [f"{self.server}: means of {len(self.before)} trials, with 95% intervals", "", *table, *closing]
        )


def _shown(value: Estimate) -> str:
    def rounded(number: float) -> str:
        return f"{float(f'{number:.3g}'):,g}"

    span = (
        "" if value.low is None or value.high is None else f" [{rounded(value.low)}, {rounded(value.high)}]"
    )
    return rounded(value.mean) + span
