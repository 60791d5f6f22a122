import numpy as np
import pytest
import torch

from proctor.apps.causal.baselines.causal_prior import CausalPrior
from proctor.apps.causal.baselines.expert import Expert
from proctor.apps.causal.baselines.parent_posterior import ParentSets, _losses
from proctor.apps.causal.data.dataset import Dataset, parent_f1
from proctor.apps.causal.discovery.order_mcmc import DagScore
from proctor.apps.causal.discovery.pair_statistics import PairStatistics
from proctor.apps.causal.discovery.surrogate import Surrogate
from proctor.apps.causal.scm.random_scm import Style, random_scm
from proctor.apps.causal.scm.sampling import standard_table
from proctor.apps.causal.training.loading import load_surrogate


def cases(size, kind, count):
    rng = np.random.default_rng(size)
    for _ in range(count):
        scm = random_scm(size, Style(kind=kind), rng)
        target = int(rng.choice(np.flatnonzero(scm.edges().any(axis=0))))
        yield standard_table(scm, target, 100, 50, rng), scm.edges()[:, target]


def f1(posterior, size, kind="linear", count=30):
    return np.mean(
        [parent_f1(posterior().edges(rows)[:, rows.target], true) for rows, true in cases(size, kind, count)]
    )


def test_f1_by_hand():
    assert parent_f1(np.array([0.9, 0.6, 0.4, 0.1]), np.array([True, False, True, False])) == 0.5


@pytest.mark.parametrize(
    ("size", "kind", "least"), [(10, "linear", 0.88), (30, "linear", 0.88), (20, "periodic", 0.8)]
)
def test_the_shipped_surrogate_finds_parents_and_an_untrained_one_does_not(size, kind, least):
    surrogate = load_surrogate("shipped")
    assert f1(lambda: surrogate, size, kind) > least
    assert f1(Surrogate, size, kind, count=5) < 0.5


def test_the_whole_dag_score_finds_parents():
    assert f1(lambda: DagScore(np.random.default_rng(0)), 10, count=15) > 0.88


def test_the_posterior_follows_the_order_of_columns_and_ignores_that_of_rows_and_all_units():
    (dataset, _), rng = next(cases(12, "curved", 1)), np.random.default_rng(0)
    rows, columns = rng.permutation(150), rng.permutation(12)
    values = (dataset.values * rng.uniform(1, 50, 12) * rng.choice([-1, 1], 12) + 1000)[rows][:, columns]
    moved = Dataset(values, dataset.was_set[rows][:, columns], int(np.argmax(columns == dataset.target)))
    surrogate = load_surrogate("shipped")
    assert surrogate.edges(moved) == pytest.approx(
        surrogate.edges(dataset)[np.ix_(columns, columns)], abs=5e-3
    )


def test_partial_correlations_are_those_of_least_squares_on_the_rows_not_set():
    dataset, _ = next(cases(6, "linear", 1))
    effect, parents = int(dataset.was_set.sum(axis=0).argmax()), np.zeros((6, 6), bool)
    first, second, other = np.delete(np.arange(6), effect)[:3]
    parents[effect, [first, second]] = True
    evidence = PairStatistics(torch.tensor(dataset.values[None]), torch.tensor(dataset.was_set[None]))
    found = evidence.given(torch.tensor(parents[None]))[0, effect, :, 3]
    rows = dataset.values[~dataset.was_set[:, effect]]
    for cause, given in ((first, [second]), (other, [first, second])):
        precision = np.linalg.inv(np.cov(rows[:, [effect, cause, *given]].T))
        assert found[cause] == pytest.approx(
            abs(precision[0, 1]) / (precision[0, 0] * precision[1, 1]) ** 0.5, abs=1e-3
        )


def test_the_downdate_gives_the_errors_of_a_fit_without_the_input():
    rng = np.random.default_rng(0)
    inputs, outcome = rng.normal(size=(40, 3)), rng.normal(size=40)
    whole, without = _losses(inputs, outcome, np.arange(8), width=1)
    for found, kept in ((whole, [0, 1, 2]), (without[:, 1], [0, 2])):
        design = np.column_stack([inputs[:, kept], np.ones(40)])
        errors = outcome[:8] - design[:8] @ np.linalg.lstsq(design[8:], outcome[8:])[0]
        assert found == pytest.approx(errors**2, abs=1e-3)


def test_experiments_move_parent_scale_to_the_true_set():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=100)
    rows = np.column_stack([cause, cause + 0.01 * rng.normal(size=100), cause + 0.3 * rng.normal(size=100)])
    sets = ParentSets(rows, 2, rng, linear=True)
    for value in (3, -3, 3, -3):
        sets.update(np.array([value, -value, value]))
    assert sets.marginals()[0] > 0.99 and sum(sets.chances.values()) == pytest.approx(1)


def test_the_causal_prior_averages_over_the_other_parent():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(120, 2))
    rows = np.column_stack([inputs, inputs[:, 0] + inputs[:, 1] ** 2 + 0.05 * rng.normal(size=120)])
    means, _, noise = CausalPrior(rows, (0, 1), 2).predict((0,), np.array([[-1.0], [1.0]]))
    assert means == pytest.approx(np.array([-1, 1]) + np.mean(inputs[:, 1] ** 2), abs=0.05)
    assert noise == pytest.approx(np.var(inputs[:, 1] ** 2), rel=0.1)


def test_the_experts_budget_grows_and_it_tries_again_while_it_is_wrong():
    assert [Expert().budget(size) for size in (4, 10, 30)] == [100, 379, 5915]
    rng = np.random.default_rng(0)
    scms = [random_scm(6, Style(), rng) for _ in range(20)]
    studies = [Expert().find_parents(scm, int(scm.edges().sum(axis=0).argmax()), rng) for scm in scms]
    assert all(study.accuracy >= 0.7 or study.attempts == 3 for study in studies)
    assert any(study.accuracy >= 0.7 and study.attempts > 1 for study in studies)
