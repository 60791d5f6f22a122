from dataclasses import replace

import numpy as np
import pytest
import torch

from proctor.apps.causal.model.inference import Observations, _prior, posterior_mode
from proctor.apps.causal.model.kernel import Hyperparameters, Inputs
from proctor.apps.causal.model.mechanism import Process


def points(shares):
    return Inputs(shares, shares, np.zeros_like(shares), np.zeros(shares.shape[1], bool))


@pytest.mark.filterwarnings("ignore")
def test_the_posterior_and_the_evidence_are_gpytorchs():
    kernels = pytest.importorskip("gpytorch.kernels")
    rng = np.random.default_rng(0)
    shares, outcomes = rng.random((25, 2)), rng.normal(size=20)
    joint = (
        kernels.MaternKernel(2.5, ard_num_dims=2).double().initialize(lengthscale=torch.tensor([0.25, 0.5]))
    )
    curves = [
        kernels.RBFKernel(active_dims=[at]).double().initialize(lengthscale=0.25 * (at + 1)) for at in (0, 1)
    ]
    with torch.no_grad():
        parts = [each(torch.tensor(shares)).to_dense().numpy() for each in (*curves, joint)]
    prior = 1 + np.tensordot([0.2, 0.4, 0.9], parts, 1) + 0.1 * shares @ shares.T
    noisy = prior[:20, :20] + 0.05 * np.eye(20)
    gain = np.linalg.solve(noisy, prior[:20, 20:]).T

    ours = Hyperparameters(np.ones(2, bool), np.zeros(2, bool), np.log([0.25, 0.5, 0.2, 0.4, 0.9, 0.1, 0.05]))
    data = Observations(points(shares[:20]), outcomes, np.ones(20))
    mean, deviation = Process(ours, data).marginals(points(shares[20:]))
    assert mean == pytest.approx(gain @ outcomes, abs=1e-5)
    assert deviation**2 == pytest.approx(np.diag(prior[20:, 20:] - gain @ prior[:20, 20:]), abs=1e-5)
    normal = torch.distributions.MultivariateNormal(torch.zeros(20).double(), torch.tensor(noisy))
    assert data.evidence(ours) == pytest.approx(
        normal.log_prob(torch.tensor(outcomes)) + 10 * np.log(2 * np.pi)
    )


def test_no_small_step_improves_on_the_mode():
    rng = np.random.default_rng(0)
    shares = rng.random((30, 2))
    data = Observations(
        points(shares), np.sin(5 * shares[:, 0]) + rng.normal(0, 0.1, 30), np.ones(30), 5, 0.05
    )
    mode, density = posterior_mode(data, iterations=200)
    means, deviations = _prior(2)
    for step in (*np.eye(7) * 0.3, *np.eye(7) * -0.3):
        logs = mode.logs + step
        assert (
            data.evidence(replace(mode, logs=logs)) - np.square((logs - means) / deviations).sum() / 2
            < density + 0.01
        )
    assert mode.lengths[0] < mode.lengths[1] and mode.noise == pytest.approx(0.01, rel=0.6)
