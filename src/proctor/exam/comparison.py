"""Comparing runs across seeds and problems."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from proctor.exam.bootstrap import contrast, holm, interquartile_mean, mean_of
from proctor.exam.run_scores import RunScores, Variant, variants_and_baselines
from proctor.exam.statistics import Estimate, is_binary

FORMAT = 1


@dataclass(frozen=True)
class VariantSummary:
    name: str
    seeds: int
    mean: Estimate
    iqm: float
    by_seed: Sequence[float]
    runs: Sequence[str]
    """The run folders, of which a baseline has none."""


@dataclass(frozen=True)
class Difference:
    """The first variant's score less the second's. `p_corrected` is by Holm's method, over the whole
    comparison.
    """

    first: str
    second: str
    difference: Estimate
    improvement: float
    p: float
    p_corrected: float
    significant: bool


@dataclass(frozen=True)
class Comparison:
    measure: str
    label: str
    is_share: bool
    problems: int
    standings: Sequence[VariantSummary]
    differences: Sequence[Difference]
    folder: Path

    def record(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self), "folder": str(self.folder)}


def compare_variants(
    variants: Mapping[str, Sequence[RunScores]], folder: Path, measure: str | None, *, ladder: bool = False
) -> Comparison:
    """Compare variants in pairs. On a `ladder`, each is set against the one before, and the last against the
    first.
    """
    exam = next(iter(variants.values()))[0].exam
    measure = measure or exam.headline
    compared = list(variants_and_baselines(variants, measure))
    trained = compared[: len(variants)]
    levels = exam.levels[: compared[0].scores.shape[1]]
    baselines = sorted(compared[len(variants) :], key=lambda each: -each.scores.mean())
    # Of a measure that may be a cost, the strongest cannot be told.
    baselines = baselines[:1] if len(trained) > 1 and measure in ("success", "reward") else baselines
    places = list(combinations(range(len(trained)), 2))
    if ladder:
        places = [(a, b) for a, b in places if b == a + 1] + (
            [(0, len(trained) - 1)] if len(trained) > 2 else []
        )
    pairs = [(trained[later], trained[earlier]) for earlier, later in places]
    pairs += [(each, baseline) for each in (trained[-1:] if ladder else trained) for baseline in baselines]

    found = [contrast(a.scores, b.scores, same_seeds=a.seeds == b.seeds) for a, b in pairs]
    differences = [
        Difference(
            first.name, second.name, own.difference, own.improvement, own.p, corrected, corrected < 0.05
        )
        for (first, second), own, corrected in zip(pairs, found, holm([own.p for own in found]), strict=True)
    ]
    is_share = measure != "reward" and all(is_binary(each.scores) for each in compared)
    standings = [_summary(each, levels) for each in compared]
    return Comparison(measure, exam.label(measure), is_share, len(levels), standings, differences, folder)


def _summary(variant: Variant, levels: Sequence[str]) -> VariantSummary:
    scores = variant.scores
    runs = list(map(str, variant.runs))
    by_seed = scores.mean(axis=1).tolist()
    return VariantSummary(
        variant.name, len(scores), mean_of(scores), interquartile_mean(scores, levels), by_seed, runs
    )
