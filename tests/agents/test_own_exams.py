import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from torch import nn

import proctor
from proctor.core.errors import InputError
from proctor.core.splits import seeds_for, split_of_seed
from tests.agents.worlds import small

WORLD = "tests.agents.test_own_exams:Tallest"


class Tallest(gym.Env):
    """Pays `prize` for picking the largest of four numbers."""

    observation_space, action_space = spaces.Box(0, 1, (4,)), spaces.Discrete(4)

    def __init__(self, prize=1.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heights = self.np_random.random(4, np.float32)
        return self.heights, {}

    def step(self, action):
        info = {"metrics": {"picked": action, "note": "text", "reward": -5}}
        return self.heights, self.prize * (action == self.heights.argmax()), True, False, info

    def baselines(self):
        return {"tallest": np.argmax, "last": lambda heights: 3}


class EachAlike(nn.Module):
    def __init__(self, space):
        super().__init__()
        self.score = nn.Linear(1, 1)
        nn.init.constant_(self.score.weight, -0.1)

    def forward(self, heights):
        return self.score(heights.unsqueeze(2)).squeeze(2), heights


def test_an_exam_has_the_environments_rules_metrics_and_keywords(proctor_command):
    train = ["train", "ppo", "--env", WORLD, "--debug", "--json", "--set", "env_kwargs.prize=7"]
    trained = json.loads(proctor_command(*train).stdout)
    results = json.loads(proctor_command("exam", trained["run"], "--json").stdout)["results"]
    assert list(results) == ["ppo", "untrained", "tallest", "last", "random"]
    assert list(results["last"]) == ["reward", "episode_length", "picked"]
    assert (results["tallest"]["reward"]["mean"], results["last"]["picked"]["mean"]) == (7, 3)
    proctor.load(trained["run"]).save("copy")
    assert proctor.load("copy")._source.another().prize == 7


@pytest.mark.parametrize(("env", "hint"), [(WORLD, "did you mean 'prize'"), ("CartPole-v1", "'prise'")])
def test_a_wrong_keyword_is_named(env, hint, proctor_command):
    refused = proctor_command("train", "ppo", "--env", env, "--set", "env_kwargs.prise=7")
    assert refused.returncode == 2
    assert hint in refused.stderr


def test_a_seed_tells_its_split():
    assert {split_of_seed(seed) for seed in (0, 2**31 - 1)} == {"train"}
    for split in ("validation", "exam"):
        assert set(map(split_of_seed, seeds_for(split, 200))) == {split}


def test_a_network_that_returns_logits_is_the_actor():
    agent, heights = small(proctor.PPO, Tallest, network=EachAlike), np.float32([0.2, 0.9, 0.1, 0.5])
    assert agent.act(heights) == 2
    assert agent.learn(1500).act(heights) == 1


class Doors(gym.Env):
    """The option is a door, of which the first is locked. Door 2 pays 1 for key 1, and door 1 always 0.5."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Dict({"key": spaces.Discrete(2), "way": spaces.Discrete(3)})

    def reset(self, *, seed=None, options=None):
        self.door = None
        return np.zeros(1, np.float32), {"action_mask": [1, 1, 0, 1, 1]}

    def step(self, action):
        assert action["way"] != 0
        over, self.door = self.door is not None, action["way"]
        reward = over * (0.5 if self.door == 1 else float(action["key"]))
        return np.ones(1, np.float32), reward, over, False, {"action_mask": [1, 1, 0, 1, 1]}


def test_the_options_agent_tells_the_environment_its_option():
    agent = small(proctor.Options, Doors, option_key="way", n_options=3).learn(3000)
    first = agent.predict(np.float32([0]), None, True, True, [1, 1, 0, 1, 1])[0]
    assert first["way"] == 2
    assert agent.act(np.float32([1]), action_mask=[1, 1, 0, 1, 1]) == {"key": 1, "way": 2}
    assert agent.act(np.float32([1]), action_mask=[1, 1, 0, 1, 0])["way"] == 1
    with pytest.raises(InputError, match="'way' has 4 values"):
        small(proctor.Options, Doors, option_key="way")
