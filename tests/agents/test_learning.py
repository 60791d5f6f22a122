import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

import proctor
from proctor import A3C, DDPG, DQN, PPO, SAC, TD3, KeepBest, Options
from proctor.agents.algorithms.replay_buffer import Priorities
from proctor.agents.registry import AGENTS
from proctor.agents.settings import preset_for, presets
from proctor.ops.squashing import squashed_sample
from tests.agents.worlds import small, world_for

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize(("kind", "goal"), [(PPO, 475), (DQN, 475), (SAC, -250), (DDPG, -250), (TD3, -250)])
def test_a_preset_solves_its_environment(kind, goal, device):
    agent, keeper = kind(world_for(kind), seed=0, device=device), KeepBest(every=2000, stop_at=goal)
    agent.learn(agent.settings.schedule_steps, keeper)
    assert keeper.history[-1][1] >= goal


def test_a3c_learns_in_its_workers():
    keeper = KeepBest(every=5000, stop_at=200)
    A3C("CartPole-v1", seed=0).learn(200_000, keeper)
    assert keeper.best >= 200


@pytest.mark.slow
def test_options_reach_the_far_room_and_both_levels_learn():
    # About one seed in three never finds the goal.
    for seed in range(3):
        agent = Options("examples.rooms:Rooms", seed=seed, device="cpu", schedule_steps=400_000)
        before = {name: each.clone() for name, each in agent.networks.named_parameters()}
        agent.learn(400_000, lambda agent: agent.metrics().get("reward", 0) < 0.5)
        if agent.metrics()["reward"] >= 0.5:
            break
    assert agent.metrics()["reward"] >= 0.5
    assert not any(torch.equal(before[name], each) for name, each in agent.networks.named_parameters())


def test_explained_variance_rises_and_metrics_are_plain_floats():
    seen = []
    PPO("Pendulum-v1", seed=0, preset=False, gamma=0.9).learn(
        20_000, lambda agent: seen.append(agent.metrics())
    )
    assert seen[0]["explained_variance"] < 0.3 and seen[-1]["explained_variance"] > 0.8
    assert {"policy_loss", "value_loss", "entropy", "approx_kl", "clip_fraction"} < seen[-1].keys()
    assert {type(value) for value in seen[-1].values()} == {float}


def test_sacs_temperature_steers_its_entropy_to_the_target():
    agent = small(SAC, "Pendulum-v1", target_entropy=-0.5, initial_ent_coef=0.1, gamma=0.5).learn(1500)
    assert agent.metrics()["entropy"] == pytest.approx(-0.5, abs=0.3)


def test_a_callback_stops_learning_and_the_next_call_counts_from_there():
    agent = small(PPO, "CartPole-v1").learn(10_000, lambda agent: agent.steps < 128)
    assert (agent.steps, agent.learn(64).steps) == (128, 192)


def test_every_preset_is_valid():
    for name, kind in AGENTS.items():
        for env in presets().get(name, ()):
            latest = f"{env}-v{gym.envs.registration.find_highest_version(None, env)}"
            assert kind(latest).settings.schedule_steps == preset_for(name, latest)["schedule_steps"]


def test_the_squashed_likelihood_matches_torchs():
    mean, log_std, noise = torch.randn(3, 50, 2, generator=torch.Generator().manual_seed(0)).double() / 2
    actions, log_probs = squashed_sample(mean, log_std, noise)
    expected = TransformedDistribution(Normal(mean, log_std.exp()), TanhTransform()).log_prob(actions)
    torch.testing.assert_close(log_probs, expected.sum(dim=1))


def test_places_are_drawn_in_proportion_to_their_priority():
    priorities = Priorities(100)
    priorities.set(np.array([3, 50, 99]), np.array([1.0, 2.0, 5.0]))
    places, weights = priorities.draw(np.random.default_rng(0), 20_000, beta=1.0)
    assert dict(zip(places.tolist(), weights.tolist(), strict=True)) == pytest.approx(
        {3: 1, 50: 0.5, 99: 0.2}
    )
    assert np.bincount(places)[[3, 50, 99]] / 20_000 == pytest.approx([1 / 8, 2 / 8, 5 / 8], abs=0.01)


@pytest.mark.parametrize(("double", "target"), [(True, 1 + 0.5 * 3), (False, 1 + 0.5 * 7)])
def test_double_dqn_values_the_online_networks_choice_with_the_target_network(double, target):
    agent = DQN("CartPole-v1", preset=False, device="cpu", net_arch=(), double=double)
    for network, values in ((agent.networks["q"], [2, 1]), (agent.networks["target"].network, [3, 7])):
        network.layers.bias0.data[:] = torch.tensor(values)
    rows, one = torch.zeros(1, 4), torch.ones(1)
    _, errors = agent._update(rows, torch.zeros(1, 1), one, one / 2, rows)
    assert errors.item() == 2 - target


@needs_cuda
@pytest.mark.parametrize("kind", [PPO, SAC, TD3, DQN, Options])
def test_cuda_graphs_change_no_result_and_a_cpu_loads_it(kind, tmp_path):
    plain, graphed = (
        small(kind, world_for(kind), device="cuda", cuda_graphs=on).learn(128) for on in (False, True)
    )
    graphed.save(tmp_path)
    loaded = proctor.load(tmp_path, device="cpu").networks.state_dict()
    torch.testing.assert_close(loaded, plain.networks.state_dict(), check_device=False, atol=1e-3, rtol=1e-3)
