import numpy as np
import pytest

from proctor.apps.lp.candidates.outlier_scores import VIEWS, Siblings, outlier_score
from proctor.apps.lp.model.model import Edit
from proctor.apps.lp.problems.generators import generate

ROWS = "cap(1): x <= 10; cap(2): y <= 10; cap(3): z <= 1000; cap(4): w <= 100; other: x + y >= 7"


def test_a_right_hand_side_is_compared_with_the_rest_of_its_family(lp):
    siblings = Siblings(lp(ROWS))
    slots = np.array([siblings.slot(Edit("upper", 2))] * 2)
    assert siblings.groups(slots)[0, 0] == pytest.approx([3, 2, np.std([1, 1, 2])])
    own, usual = siblings.compare(slots, np.array([1000.0, 10.0]))[:, 0]
    assert own == pytest.approx([0, 3, 3 - 4 / 3, 1, 9, 1])
    assert usual[[0, 4]] == pytest.approx([2, 0])
    assert siblings.usual(slots)[0, 0] == 10
    odd = outlier_score(siblings.groups(slots), siblings.compare(slots, np.array([1000.0, 10.0])))
    assert odd[0] > odd[1]


@pytest.mark.parametrize("seed", range(5))
def test_counts_and_nearest_sizes_agree_with_a_plain_search(seed):
    rng = np.random.default_rng(seed)
    siblings = Siblings(generate(rng).model)
    slots = rng.integers(len(siblings.values), size=30)
    values = rng.choice(siblings.values, 30)
    for slot, value, row in zip(slots, values, siblings.compare(slots, values), strict=True):
        for view in range(VIEWS):
            groups = siblings._groups[view]
            others = siblings.values[(groups == groups[slot]) & (np.arange(len(groups)) != slot)]
            assert row[view, 0] == np.count_nonzero(others == value)
            if row[view, 5]:
                sizes = np.log10(np.abs(others[np.isfinite(others) & (others != 0)]))
                assert row[view, 3:5].min() == pytest.approx(
                    np.abs(sizes - np.log10(abs(value))).min(), abs=1e-6
                )
