import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

from proctor import A3C, DDPG, DQN, PPO, SAC
from proctor.ops.returns import explained_variance, generalised_advantages
from tests.agents.worlds import Counter, Still, small

ONE = torch.ones(1, 1)


def vector(mode):
    """Wrapped, so that the agent has to step it as a VectorEnv."""
    return VectorWrapper(SyncVectorEnv([lambda: Counter(3), lambda: Counter(3)], autoreset_mode=mode))


def test_gae_bootstraps_a_truncation_but_not_a_termination_and_stops_at_both():
    rewards, values, next_inputs = torch.tensor([[1.0, 2, 3, 4], [1, 2, 1, 2], [2, 6, 2, 9]]).unsqueeze(2)
    terminated, ended = torch.tensor([[0, 0, 0, 1], [0, 1, 0, 1]]).bool().unsqueeze(2)
    advantages = generalised_advantages(rewards, values, next_inputs, terminated, ended, 0.5, 0.5)
    # δ = 1 + 1 − 1, 2 + 3 − 2, 3 + 1 − 1, 4 − 2; and γλ = 1/4.
    assert advantages.flatten().tolist() == [1 + 3 / 4, 3, 3 + 2 / 4, 2]


def test_gae_matches_stable_baselines():
    from stable_baselines3.common.buffers import RolloutBuffer

    rng = np.random.default_rng(0)
    rewards, values = rng.normal(size=(2, 21, 3)).astype(np.float32)
    starts = rng.random((21, 3)) < 0.2
    peer = RolloutBuffer(20, spaces.Box(0, 1), spaces.Discrete(2), "cpu", 0.9, 0.95, 3)
    peer.rewards, peer.values, peer.episode_starts = rewards[:20], values[:20], starts[:20].astype(np.float32)
    peer.compute_returns_and_advantage(torch.tensor(values[20]), starts[20])
    arrays = rewards[:20], values[:20], values[1:], starts[1:], starts[1:]
    ours = generalised_advantages(*map(torch.tensor, arrays), 0.95, 0.9)
    np.testing.assert_allclose(ours, peer.advantages, atol=1e-5)


def test_explained_variance_by_hand():
    returns = torch.tensor([0.0, 2, 4])
    assert explained_variance(returns / 2, returns) == pytest.approx(0.75)
    assert explained_variance(returns, torch.ones(3)) == 0


@pytest.mark.parametrize(("ending", "value"), [("truncated", 2), ("terminated", 1)])
@pytest.mark.parametrize("kind", [PPO, A3C, DQN, SAC, DDPG])
def test_a_value_runs_on_past_a_truncation_and_not_past_a_termination(kind, ending, value):
    actions = spaces.Box(-1, 1, (1,)) if kind in (SAC, DDPG) else None
    own = {
        PPO: {"normalize_rewards": False, "normalize_observations": False},
        A3C: {"n_steps": 1},
        DQN: {},
        SAC: {"ent_coef": 0.0, "tau": 0.1},
        DDPG: {"tau": 0.1},
    }
    agent = small(kind, lambda: Still(1, ending, actions), gamma=0.5, **own[kind])
    agent.learn(1500 if kind in (PPO, A3C) else 300)
    if kind in (PPO, A3C):
        learned = agent.networks["policy"](ONE)[1]
    elif kind is DQN:
        learned = agent.networks["q"](ONE).max()
    else:
        learned = agent.networks["critics"](ONE, torch.tensor(agent.act(np.ones(1)))[None]).mean()
    assert learned.item() == pytest.approx(value, abs=0.15)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_no_stored_transition_crosses_a_reset(mode):
    replay = small(DQN, vector(mode) if mode else Counter, n_envs=2).learn(48)._replay
    assert len(replay) == (36 if mode == AutoresetMode.NEXT_STEP else 48)
    pairs = zip(replay.rows[: len(replay), 0], replay.next_rows[: len(replay), 0], strict=True)
    assert set(pairs) == {(0, 1), (1, 2), (2, 3)}


@pytest.mark.parametrize(("ending", "last"), [("truncated", 0.25), ("terminated", 0)])
def test_n_step_returns_stop_at_an_episodes_end_even_after_the_ring_wraps(ending, last):
    replay = small(DQN, lambda: Counter(4, ending), n_envs=2, buffer_size=14).learn(40)._replay
    batch = replay.gather(np.arange(14), gamma=0.5, steps=3)
    found = np.stack([batch.rows[:, 0], batch.rewards, batch.discounts, batch.next_rows[:, 0]], axis=1)
    expected = {(0, 1.75, 0.125, 3), (1, 1.75, last / 2, 4), (2, 1.5, last, 4), (3, 1, last * 2, 4)}
    assert set(map(tuple, found.tolist())) == expected


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [PPO, DQN])
def test_reset_steps_reach_neither_the_normaliser_nor_the_episode_counts(kind, mode):
    rollout = {"n_steps": 12} if kind is PPO else {}
    agent = small(kind, vector(mode), normalize_observations=True, **rollout).learn(48 if rollout else 192)
    normaliser = agent.networks["inputs"].normaliser
    assert normaliser.mean.item() == pytest.approx(1) and normaliser.variance.item() == pytest.approx(2 / 3)
    assert agent.metrics()["reward"] == agent.metrics()["episode_length"] == 3


def test_the_native_cartpole_stores_only_steps_that_obey_its_physics():
    replay = small(DQN, gym.make_vec("CartPole-v1", 8, "vector_entry_point")).learn(800)._replay
    before, after = replay.rows[: len(replay)], replay.next_rows[: len(replay)]
    assert 700 < len(replay) < 800
    np.testing.assert_allclose(after[:, 2], before[:, 2] + 0.02 * before[:, 3], atol=1e-6)
