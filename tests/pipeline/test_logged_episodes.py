"""Behaviour cloning from a log."""

import json

import gymnasium as gym
import numpy as np
import pytest
from minari import create_dataset_from_buffers
from minari.data_collector import EpisodeBuffer

import proctor
from examples.couriers import Couriers
from proctor import InputError
from proctor.core.splits import sample_problems
from proctor.training.supervised.logged_episodes import read_episodes

CART = gym.make("CartPole-v1")
SPACES = CART.observation_space, CART.action_space


@pytest.fixture(scope="module")
def episodes():
    """Sixty short episodes of a rule that balances the pole."""
    played = []
    for seed in range(60):
        observations, actions = [CART.reset(seed=seed)[0]], []
        for _ in range(30):
            actions.append(int(observations[-1] @ [0.05, 0.2, 2, 1] > 0))
            observations.append(CART.step(actions[-1])[0])
        played.append((np.array(observations), np.array(actions)))
    return played


@pytest.fixture
def logs(episodes, tmp_path, monkeypatch):
    observations = np.concatenate([each[:-1] for each, _ in episodes])
    actions = np.concatenate([each for _, each in episodes])
    ends = np.arange(1800) % 30 == 29
    np.savez(tmp_path / "log.npz", obs=observations, actions=actions, rewards=np.ones(1800), dones=ends)
    rows = [";".join(map(str, [at // 30, *observations[at], actions[at], 1])) for at in range(1800)]
    (tmp_path / "log.csv").write_text(
        "\n".join(["Logged in May", "", "Episode;x;v;angle;spin;Action;Reward", *rows])
    )
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    buffers = [
        EpisodeBuffer(
            observations=seen,
            actions=done,
            rewards=[1.0] * 30,
            terminations=[False] * 30,
            truncations=ends[:30],
        )
        for seen, done in episodes
    ]
    with pytest.warns(UserWarning):
        create_dataset_from_buffers("cart-v0", buffers, observation_space=SPACES[0], action_space=SPACES[1])
    return [tmp_path / name for name in ("log.npz", "log.csv", "cart-v0")]


def test_a_table_an_npz_file_and_a_minari_data_set_give_the_same_episodes(logs, episodes):
    for path in logs:
        read = read_episodes(path, *SPACES)
        assert [each.reward for each in read] == [30] * 60
        np.testing.assert_allclose([turn.observation for turn in read[7].turns], episodes[7][0][:-1])
        assert [turn.action for turn in read[7].turns] == episodes[7][1].tolist()


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_an_agent_starts_from_a_clone_of_a_log_and_ends_no_worse(logs, tmp_path, agent):
    recipe = {"agent": agent, "env": "CartPole-v1", "preset": False, "steps": 300, "validation_episodes": 2}
    recipe |= {"demonstrations": logs[0], "cloning": {"epochs": 10, "learning_rate": 0.01}}
    exam = {"exam.episodes": 5, "exam.max_episode_steps": 200, "validate_every": 300}
    results = proctor.train(recipe, tmp_path / "run", overrides=exam).exam.results
    assert results["cloning"]["reward"].mean > 150 < results[agent]["reward"].mean


def test_a_task_clones_candidates_from_a_table_without_the_exams_problems(tmp_path, capsys):
    task = Couriers(orders=3)
    rows = ["episode\tobservation\taction"]
    refs = sample_problems("train", task.levels, 300, 0) + sample_problems("exam", task.levels, 4, 0)
    for number, ref in enumerate(refs):
        seen, _ = task.env(ref.draw(task)).reset()
        rows.append(f"{number}\t{json.dumps(seen.tolist())}\t{task.baselines()['nearest'](None, seen, None)}")
    (tmp_path / "log.tsv").write_text("\n".join(rows))
    recipe = {
        "task": {"name": Couriers, "orders": 3},
        "demonstrations": tmp_path / "log.tsv",
        "exam": {"episodes": 100},
    }
    exam = proctor.train(recipe | {"cloning": {"learning_rate": 0.01}}, tmp_path / "run").exam
    assert exam.differences["random"]["reward"].low > 0.2
    assert "left out 4 episodes" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c,action\n1,2,3,0\n", "does not fit the 3 columns a, b, c"),
        ("a,b,c,d,action\n1,2,3,4,0\n1,2,3,4,2\n", "row 3: the action 2 is not in"),
        ("a,b,c,d,action\n1,2,3,4,0\n1,,3,4,1\n", "row 3: the observation is"),
        ("a,b,c,d,action\n", "has a header and no steps"),
        ("a,b,c,d,move\n1,2,3,4,0\n", "has no column 'action'"),
    ],
)
def test_a_log_that_does_not_fit_is_named(tmp_path, content, message):
    (tmp_path / "log.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_episodes(tmp_path / "log.csv", *SPACES)


def test_joined_logs_printed_arrays_and_arrays_by_episode_give_the_same_episodes(tmp_path):
    spaces = gym.spaces.Box(0, 9, (2,)), gym.spaces.Discrete(2)
    seen = np.arange(12, dtype=np.float32).reshape(3, 2, 2) / 2
    rows = [
        f"{episode % 2},{seen[episode, step]},{step},{step == 1}" for episode in range(3) for step in range(2)
    ]
    (tmp_path / "log.csv").write_text("\n".join(["episode,obs,action,done", *rows]))
    np.savez(tmp_path / "log.npz", obs=seen, actions=np.tile([0, 1], (3, 1)))
    for name in ("log.csv", "log.npz"):
        found = read_episodes(tmp_path / name, *spaces)
        np.testing.assert_equal([[turn.observation for turn in each.turns] for each in found], seen)
