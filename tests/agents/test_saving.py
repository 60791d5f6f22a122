import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

import proctor
from proctor import DDPG, DQN, PPO, SAC, TD3, InputError, KeepBest, Options
from tests.agents.worlds import Counter, small, world_for


def same_weights(one, other):
    pairs = zip(one.networks.state_dict().values(), other.networks.state_dict().values(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (PPO, {"schedule": "linear", "schedule_steps": 500}),
        (PPO, {"n_envs": 8, "n_steps": 8}),
        (Options, {}),
        (
            DQN,
            {"prioritized_replay": True, "n_steps": 3, "dueling": True, "train_freq": 4, "buffer_size": 100},
        ),
        (SAC, {"normalize_observations": True}),
        (DDPG, {"n_envs": 3}),
        (TD3, {}),
    ],
)
def test_n_steps_a_reload_and_m_more_equal_n_plus_m(kind, settings, tmp_path):
    whole = small(kind, world_for(kind), **settings).learn(430)
    small(kind, world_for(kind), **settings).learn(237).save(tmp_path)
    resumed = proctor.load(tmp_path, device="cpu")
    assert not same_weights(whole, resumed)
    resumed.learn(193)
    assert same_weights(whole, resumed) and (whole.steps, whole.episodes) == (resumed.steps, resumed.episodes)


def test_an_environment_that_cannot_be_restored_starts_afresh_and_says_so(tmp_path):
    class Unseeded(Counter):
        def observe(self):
            return np.random.default_rng().random(1, np.float32)

    small(PPO, Unseeded).learn(64).save(tmp_path)
    with pytest.raises(InputError, match="pass env="):
        proctor.load(tmp_path).learn(1)
    with pytest.warns(UserWarning, match="could not be restored"):
        assert proctor.load(tmp_path, Unseeded).learn(64).steps == 128


def test_evaluation_changes_nothing_and_a_fresh_process_takes_the_same_actions(tmp_path):
    agent = small(PPO, "Pendulum-v1").learn(300, KeepBest(every=100, episodes=1))
    assert same_weights(agent, small(PPO, "Pendulum-v1").learn(300))
    agent.save(tmp_path)
    script = "import proctor, sys; print(proctor.load(sys.argv[1], device='cpu').act([0.3, -1, 4]).tolist())"
    printed = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, check=True).stdout
    assert json.loads(printed) == agent.act([0.3, -1, 4]).tolist()


def test_another_agents_folder_or_a_users_files_are_not_overwritten(tmp_path):
    first, second = small(PPO, "CartPole-v1").learn(64), small(DQN, "CartPole-v1")
    first.save(tmp_path / "run")
    first.learn(64).save(tmp_path / "run")
    with pytest.raises(InputError, match="overwrite=True"):
        second.save(tmp_path / "run")
    with pytest.raises(InputError, match="is not empty"):
        second.save(tmp_path, overwrite=True)
    assert same_weights(first, PPO.load(tmp_path / "run", device="cpu"))
    with pytest.raises(InputError, match="holds PPO, not DQN"):
        DQN.load(tmp_path / "run")
    with pytest.raises(InputError, match="was trained on"):
        proctor.load(tmp_path / "run", "Acrobot-v1")


def test_the_best_checkpoint_is_kept_when_a_later_one_is_worse(tmp_path):
    agent, keeper = small(PPO, gym.make("CartPole-v1")), KeepBest(tmp_path, every=500)
    agent.learn(1500, keeper)
    with torch.no_grad():
        agent.networks["policy"].actor.bias1[..., 0] = 100
    agent.learn(600, keeper).save(tmp_path)
    step, score = max(reversed(keeper.history), key=lambda entry: entry[1])
    assert keeper.history[-1][1] < 15 < score
    assert (proctor.load(tmp_path).steps, proctor.load(tmp_path, best=False).steps) == (step, agent.steps)
