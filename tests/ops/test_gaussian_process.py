from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from proctor.ops.gaussian_process import GaussianProcess, Kernel


def test_one_observation_gives_the_posterior_worked_out_by_hand():
    kernel = Kernel(lengths=2.0, variance=3.0, noise=1.0)
    seen = np.zeros((1, 1))
    cross = kernel(np.array([[0.0], [2.0]]), seen)
    means, variances = kernel.posterior(seen, np.array([4.0])).predict(cross, kernel.variance)
    assert means == pytest.approx([3, 3 * np.exp(-0.5)])
    assert variances == pytest.approx([0.75, 3 - 9 / np.e / 4])


def test_the_evidence_of_each_prior_is_its_normal_density():
    covariances = np.array([[[2, 1], [1, 2]], [[1, 0], [0, 5]]], float)
    outcomes = np.array([0.5, -1])
    densities = [multivariate_normal(cov=each).logpdf(outcomes) + np.log(2 * np.pi) for each in covariances]
    assert GaussianProcess(covariances, outcomes).log_evidence() == pytest.approx(densities)


@pytest.mark.parametrize("matern", [False, True])
def test_fitting_reaches_a_maximum_and_ignores_an_idle_input(matern):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(60, 2))
    outcomes = np.sin(2 * points[:, 0]) + rng.normal(0, 0.1, 60)
    best = Kernel(noise=0.1, matern=matern).fitted(points, outcomes, [(-4, 4)] * 4)
    assert best.lengths[1] > 10 * best.lengths[0] and best.noise == pytest.approx(0.01, rel=0.6)
    for factor in (0.95, 1.05):
        for name, change in (("lengths", [factor, 1]), ("variance", factor), ("noise", factor)):
            other = replace(best, **{name: getattr(best, name) * change})
            assert (
                other.posterior(points, outcomes).log_evidence()
                < best.posterior(points, outcomes).log_evidence()
            )
