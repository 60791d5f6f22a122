import numpy as np
import pytest
from scipy import stats

from proctor.exam.report.terminal import verdicts
from proctor.exam.results import Exam
from proctor.exam.statistics import estimate, paired_difference


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_a_share_has_wilsons_interval(successes):
    ours = estimate([1] * successes + [0] * (20 - successes))
    assert (ours.low, ours.high) == pytest.approx(
        stats.binomtest(successes, 20).proportion_ci(method="wilson")
    )


def test_a_paired_difference_of_numbers_has_students_interval():
    first, second = np.random.default_rng(0).normal(size=(2, 15))
    ours = paired_difference(first, second)
    assert (ours.low, ours.high) == pytest.approx(stats.ttest_rel(first, second).confidence_interval())


def test_the_interval_of_paired_shares_covers_the_truth_95_times_in_100():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1500):
        outcome = rng.choice(
            4, 100, p=[0.7, 0.1, 0.04, 0.16]
        )  # both, only the first, only the second, neither
        lead = paired_difference(outcome < 2, outcome % 2 == 0)
        covered += lead.low <= 0.06 <= lead.high
    assert 0.935 < covered / 1500 < 0.98


def test_a_verdict_needs_an_interval_clear_of_zero():
    def sheet(wins):
        return [{"success": float(problem < wins), "reward": 0.5} for problem in range(40)]

    exam = Exam(
        "toy", {"ours": sheet(20), "weak": sheet(5), "near": sheet(18), "strong": sheet(35)}, ["a"] * 40
    )
    assert [sentence.partition(" on ")[0] for sentence in verdicts(exam)] == [
        "ours beats weak",
        "ours is not shown to differ from near",
        "ours loses to strong",
    ]
