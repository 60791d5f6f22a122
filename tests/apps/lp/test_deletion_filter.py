import pytest

from proctor.apps.lp.solvers.deletion_filter import deletion_filter
from proctor.apps.lp.solvers.highs import Budget


@pytest.mark.parametrize("block", [1, 7, 5000])
def test_only_the_needed_items_remain_and_blocks_spare_most_trials(block):
    trials = []

    def can_delete(trial, rest):
        trials.append(trial)
        return None if 500 in trial else {3, 998} <= set(rest)

    assert deletion_filter(list(range(1000)), can_delete, Budget(), block) == ([3, 998], [500], [])
    assert len(trials) < 150


def test_what_the_budget_leaves_untried_is_kept():
    assert deletion_filter([1, 2], lambda trial, rest: True, Budget.of(0), 1) == ([], [], [1, 2])
