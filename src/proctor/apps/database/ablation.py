"""The ablation finds which changes matter, by trials that undo one at a time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import t as student

from proctor.apps.database.knobs import Setting
from proctor.apps.database.report import LEAST_GAIN
from proctor.apps.database.trials import Trial, TrialRunner

FEWEST_ROUNDS = 2
_MOST_ROUNDS = 8
_CONFIDENCE = 0.99


def ablate(runner: TrialRunner, changes: Setting, trials: int) -> Setting:
    """Return the changes without which the workload is shown to be slower, in at most this many trials.

    One change is always left, the likeliest if none is shown. The confirmation then tests it by itself.
    """
    if len(changes) < 2:
        return changes
    best = {**runner.start, **changes}
    settings = [best, *({**best, name: runner.start[name]} for name in changes)]
    found = runner.interleaved(settings, min(_MOST_ROUNDS, trials // len(settings)), "ablation")
    scores = [_scores(own) for own in found]
    losses = {name: scores[0].mean() - own.mean() for name, own in zip(changes, scores[1:], strict=True)}
    # There are few rounds, so the noise is pooled over the settings and the trials of the start.
    groups = [*scores, _scores(runner.references)]
    freedom = sum(len(own) - 1 for own in groups)
    variance = sum(len(own) * own.var() for own in groups) / freedom
    margin = student.ppf(_CONFIDENCE, freedom) * math.sqrt(2 * variance / len(scores[0]))
    shown = [name for name, loss in losses.items() if loss > max(margin, 2 * math.log(LEAST_GAIN))]
    return {name: changes[name] for name in shown or [max(losses, key=losses.__getitem__)]}


def _scores(trials: Sequence[Trial]) -> np.ndarray:
    """Return the logarithm of throughput over p95 latency."""
    return np.log([max(each.throughput, 1e-9) / each.p95 for each in trials])
