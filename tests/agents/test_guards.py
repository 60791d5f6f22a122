import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from proctor import A3C, DDPG, DQN, PPO, SAC, InputError, Options
from proctor.agents.nets.flat_adam import FlatAdam
from tests.agents.worlds import Spoiling, small, world_for


@pytest.mark.parametrize("what", ["reward", "observation"])
@pytest.mark.parametrize("kind", [PPO, DQN, A3C])
def test_a_nan_from_the_environment_stops_the_run_with_its_step_and_source(kind, what):
    agent = small(kind, lambda: Spoiling(what, at=70), n_envs=1)
    with pytest.raises(InputError, match=f"step 70: environment 0 gave a non-finite {what}: NaN"):
        agent.learn(200)
    assert all(each.isfinite().all() for each in agent.networks.parameters())


@pytest.mark.parametrize(("kind", "own"), [(PPO, {"normalize_rewards": False}), (SAC, {}), (DDPG, {})])
def test_a_loss_that_overflows_stops_the_run_and_spoils_no_weight(kind, own):
    agent = small(kind, lambda: Spoiling(at=30, value=1e30, action_space=spaces.Box(-1, 1)), **own)
    with pytest.raises(InputError, match=r"step \d+: \w+'s \w+_loss is (inf|NaN)"):
        agent.learn(200)
    assert all(each.isfinite().all() for each in agent.networks.parameters())


def test_a_last_minibatch_of_one_sample_stays_finite():
    metrics = small(PPO, "CartPole-v1", n_envs=1, n_steps=33).learn(66).metrics()
    assert metrics["updates"] == 2 * 4 * 2 and all(map(math.isfinite, metrics.values()))


@pytest.mark.parametrize("kind", [PPO, SAC, DDPG, DQN, Options])
def test_a_network_left_in_evaluation_mode_or_moved_is_noticed(kind):
    agent = small(kind, world_for(kind))
    agent.networks.eval()
    with pytest.raises(InputError, match="evaluation mode"):
        agent.learn(64)
    agent.networks.train().double()
    with pytest.raises(InputError, match="was moved"):
        agent.learn(64)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"learning_rte": 0.1}, "learning_rate"), ({"gamma": 2}, "gamma"), ({"device": "cuda:99"}, "no device")],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        PPO("CartPole-v1", **settings)


def test_the_flat_optimiser_takes_torchs_steps_and_refuses_a_loss_that_is_no_scalar():
    torch.manual_seed(0)
    ours, theirs, inputs = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2), torch.randn(8, 3)
    theirs.load_state_dict(ours.state_dict())
    flat, adam = FlatAdam(ours.parameters(), max_norm=0.5), torch.optim.Adam(theirs.parameters(), 0.1)
    flat.rate.fill_(0.1)
    for _ in range(20):
        flat.minimise(ours(inputs).square().mean())
        adam.zero_grad()
        theirs(inputs).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        adam.step()
    np.testing.assert_allclose(ours.weight.detach(), theirs.weight.detach(), atol=1e-5)
    with pytest.raises(ValueError, match="must be a scalar"):
        flat.minimise(ours(inputs))
