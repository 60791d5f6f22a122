import json
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

import proctor
from proctor import DDPG, DQN, PPO, PQN, SAC, TD3, InputError, KeepBest, Options, RecurrentPPO
from proctor.agents.saving import AgentState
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
        (RecurrentPPO, {"n_envs": 6, "n_steps": 12, "sequence_length": 8}),
        (PQN, {"n_envs": 2, "rollout_size": 32}),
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
    assert len(whole.curves["steps"]) == len(resumed.curves["steps"]) == 2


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


def spoil(agent):
    with torch.no_grad():
        agent.networks["policy"].actor.bias1[..., 0] = 100
    return agent


def stored_steps(folder):
    return {path.stem: proctor.load(path).steps for path in folder.glob("checkpoints/agent/*")}


def test_learning_on_from_the_best_loses_no_checkpoint(tmp_path):
    agent = small(PPO, "CartPole-v1").learn(256, KeepBest(tmp_path, every=256))
    spoil(agent.learn(256)).save(tmp_path)
    assert stored_steps(tmp_path) == {"best": 256, "last": 512}
    spoil(proctor.load(tmp_path).learn(64)).save(tmp_path)
    assert stored_steps(tmp_path) == {"best": 256, "last": 512, "step-320": 320}
    spoil(proctor.load(tmp_path).learn(512)).save(tmp_path)
    assert stored_steps(tmp_path) == {"best": 256, "last": 768, "step-320": 320, "step-512": 512}
    proctor.load(tmp_path, best=False).learn(64).save(tmp_path)
    assert stored_steps(tmp_path) == {"best": 256, "last": 832, "step-320": 320, "step-512": 512}


def test_a_saved_agent_that_beats_the_kept_one_is_the_one_that_loads(tmp_path):
    agent = PPO("CartPole-v1", seed=0).learn(256, KeepBest(tmp_path, every=256))
    agent.save(tmp_path)
    better = proctor.load(tmp_path).learn(10_000)
    better.save(tmp_path)
    assert same_weights(proctor.load(tmp_path), better) and len(stored_steps(tmp_path)) == 2


def test_a_new_keep_best_does_not_replace_a_better_agent(tmp_path):
    agent = small(PPO, "CartPole-v1").learn(512, first := KeepBest(tmp_path, every=256))
    before = stored_steps(tmp_path)
    spoil(agent).learn(256, second := KeepBest(tmp_path, every=128))
    assert stored_steps(tmp_path) == before and second.best == first.best


@pytest.mark.parametrize(("answer", "stops"), [(np.False_, True), (torch.tensor(False), True), (0, False)])
def test_any_kind_of_false_from_a_callback_stops_learning(answer, stops):
    assert (small(PPO, "CartPole-v1").learn(256, lambda agent: answer).steps < 256) == stops


def test_a_checkpoint_with_one_flipped_bit_is_refused(tmp_path):
    small(PPO, "CartPole-v1").save(tmp_path)
    path = tmp_path / "checkpoints" / "agent" / "last.safetensors"
    content = path.read_bytes()
    for damaged in (content[:-1] + bytes([content[-1] ^ 1]), content.replace(b'steps\\", 0', b'steps\\", 1')):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="checksum"):
            proctor.load(tmp_path)


def test_load_changes_hyperparameters_but_not_what_the_weights_mean(tmp_path):
    saved = small(PPO, "CartPole-v1").learn(64)
    saved.save(tmp_path)
    agent = proctor.load(tmp_path, n_envs=3, n_epochs=1, learning_rate=1e-12).learn(96)
    assert (agent.steps, agent.updates) == (160, saved.updates + 3)
    torch.testing.assert_close(agent.networks["policy"].state_dict(), saved.networks["policy"].state_dict())
    with pytest.raises(InputError, match="activation=tanh"):
        proctor.load(tmp_path, activation="relu")
    with pytest.raises(InputError, match="learning_rate"):
        proctor.load(tmp_path, learning_rte=0.1)


@pytest.mark.parametrize("size", [8, 14, 100])
def test_a_buffer_loaded_at_another_size_keeps_its_newest_transitions_and_their_links(size, tmp_path):
    small(DQN, lambda: Counter(4, "terminated"), buffer_size=14).learn(40).save(tmp_path)
    agent = proctor.load(
        tmp_path, lambda: Counter(4, "terminated"), buffer_size=size, prioritized_replay=True
    )
    batch = agent._replay.gather(np.arange(min(size, 14)), gamma=1.0, steps=4)
    assert len(agent._replay) == min(size, 14) and (batch.rewards == 4 - batch.rows[:, 0]).all()
    assert agent.learn(20).steps == 60


def test_a_checkpoint_brings_its_architecture_to_an_agent_that_was_left_to_other_defaults(tmp_path):
    earlier = small(DQN, "CartPole-v1", dueling=True, normalize_observations=True).learn(40)
    content = AgentState(earlier).checkpoint(resumable=True)
    del content["architecture"]
    AgentState(agent := DQN("CartPole-v1", preset=False, device="cpu")).restore(content, tmp_path)
    rows = torch.randn(5, 4)
    assert torch.equal(agent._action_scores(rows), earlier._action_scores(rows))
