import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import stable_baselines3 as theirs
import torch
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import proctor
from proctor import InputError, sb3
from tests.sb3.test_scripts import quick


class Drawn(gym.Env):
    def __init__(self, observations, actions=None):
        self.observation_space = observations
        self.action_space = actions or spaces.Box(0, 40, (1,))
        self.seeds = []

    def reset(self, *, seed=None, options=None):
        self.seeds.append(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


@pytest.mark.parametrize("keys", [(), ("stock", "bytes")])
def test_a_loaded_model_exports_with_the_statistics_that_it_was_trained_under(tmp_path, keys):
    parts = {"stock": spaces.Box(100, 200, (2,)), "bytes": spaces.Box(0, 255, (3,), np.uint8)}
    space = spaces.Dict(parts) if keys else parts["bytes"]
    env = VecNormalize(make_vec_env(lambda: Drawn(space, spaces.Box(-1, 1, (1,)))))
    model = quick("PPO", env, policy="MultiInputPolicy" if keys else "MlpPolicy").learn(64)
    model.save(tmp_path / "model")
    sb3.PPO.load(tmp_path / "model").export(tmp_path / "model.onnx")
    raw = space.sample()
    feeds = {key: np.float32([each]) for key, each in (raw if keys else {"observation": raw}).items()}
    (action,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feeds)
    assert action[0] == pytest.approx(model.predict(env.normalize_obs(raw), deterministic=True)[0], abs=1e-5)


def test_observations_that_float32_would_merge_are_refused():
    space = spaces.Box(1.7e9, 1.7e9 + 60, (1,), np.float64)
    with pytest.raises(InputError, match="subtract the offset"):
        proctor.PPO(lambda: Drawn(space)).learn(8)


@pytest.mark.parametrize("name", ["PPO", "DQN", "SAC", "elu"])
def test_a_parameter_that_is_frozen_after_some_learning_stays_as_it_is(name):
    model = quick(name) if name != "elu" else quick("PPO", policy_kwargs={"activation_fn": torch.nn.ELU})
    first, second, *_ = (each for each in model.learn(64).policy.parameters() if each.requires_grad)
    first.requires_grad = False
    before = first.clone(), second.detach().clone()
    model.learn(64)
    assert torch.equal(first, before[0]) and not torch.equal(second, before[1])


def test_the_log_has_the_peers_entropy_deviation_and_count_of_updates():
    logs = [
        quick("PPO", Drawn(spaces.Box(0, 1, (2,))), library, learning_rate=1e-9)
        .learn(64)
        .logger.name_to_value
        for library in (sb3, theirs)
    ]
    for key in ("train/entropy_loss", "train/std", "train/n_updates"):
        assert logs[0][key] == pytest.approx(logs[1][key], abs=1e-3)


def test_an_unseeded_model_keeps_the_seeds_of_its_environments():
    env = make_vec_env(lambda: Drawn(spaces.Box(0, 1, (2,))), 2, seed=123)
    sb3.PPO("MlpPolicy", env, n_steps=8, batch_size=8).learn(8)
    assert [each.unwrapped.seeds for each in env.envs] == [[123], [124]]


def test_a_scripts_own_schedule_policy_attributes_and_transitions_are_taken(tmp_path):
    model = quick("DQN")
    model.exploration_schedule = lambda remaining: 0.25
    model.notes = {"trial": [7]}
    assert model.learn(32).exploration_rate == 0.25
    model.save(tmp_path / "model")
    loaded = sb3.DQN.load(tmp_path / "model", custom_objects={"clip_range": 0.0, "lr_schedule": None})
    assert loaded.notes == {"trial": [7]}
    other = quick("DQN")
    other.policy = model.policy
    assert all(map(torch.equal, other.policy.parameters(), model.policy.parameters()))
    other.replay_buffer = model.replay_buffer
    seen = np.ones((1, 4), np.float32)
    other.replay_buffer.add(seen, 2 * seen, np.array([1]), np.array([5.0]), np.array([True]), [{}])
    added = other._agent._replay.gather(np.array([32]), 0.9, 1)
    assert other.replay_buffer.size() == other.replay_buffer.pos == 33
    assert [each.sum() for each in added] == [4, 1, 5, 0, 8]


def test_an_exported_policy_keeps_to_its_mask_when_an_observation_is_not_finite(tmp_path):
    space = spaces.Dict(seen=spaces.Box(-1, 1, (2,)), action_mask=spaces.MultiBinary(3))
    proctor.PPO(lambda: Drawn(space, spaces.Discrete(3)), seed=0).export(tmp_path / "policy.onnx")
    feeds = {
        "seen": np.float32([[np.nan, 0], [np.inf, 0]]),
        "action_mask": np.array([[False, True, True]] * 2),
    }
    assert onnxruntime.InferenceSession(tmp_path / "policy.onnx").run(None, feeds)[0].min() > 0
