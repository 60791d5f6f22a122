"""Each stage of every kind of recipe touches only its own split, by a task and an environment that record
it."""

from collections import defaultdict
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch

import proctor
from proctor.agents.evaluation import split_of_seed
from proctor.core.splits import split_of
from proctor.runs import serialization
from proctor.runs.profile import current_stage
from tests.lm.conftest import digits, tiny  # noqa: F401 - fixtures

TOUCHED = defaultdict(set)
"""The splits of the problems that each stage has played or learned from."""


@pytest.fixture(autouse=True)
def _forget():
    TOUCHED.clear()


def touch(number, stage=None):
    TOUCHED[stage or current_stage()].add(split_of(str(int(number))))


class Number(gym.Env):
    observation_space = gym.spaces.Box(0, 1000, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, number):
        self.number = number

    def reset(self, *, seed=None, options=None):
        return np.float32([self.number]), {}

    def step(self, action):
        touch(self.number)
        right = action == self.number % 2
        return np.float32([self.number]), float(right), True, False, {"success": right}


class Watcher(torch.nn.Linear):
    """Records the problems that gradients come from."""

    def forward(self, batch):
        for number in batch["observation"].ravel().tolist() if torch.is_grad_enabled() else ():
            touch(number, "gradients")
        return super().forward(batch["observation"] / 1000)


class Drawn(proctor.Task):
    levels = ("easy", "hard")

    def __init__(self):
        self.own = Watcher(1, 1)

    def draw(self, level, split, rng):
        return int(rng.integers(1000))

    def env(self, problem):
        return Number(problem)

    def expert(self):
        return lambda env, observation, rng: env.number % 2

    def network(self):
        return Watcher(1, 2)

    def stages(self):
        def examples(problem, rng):
            touch(problem)
            return [float(problem)]

        def loss(numbers):
            return (
                self.own({"observation": torch.tensor(numbers)[:, None].to(self.own.weight)}).square().mean()
            )

        return [proctor.Stage("own", self.own, examples, loss)]


class Listed(Drawn):
    def listed(self, level, split):
        return [number for number in range(200) if split_of(str(number)) == split]


TRAIN, VALIDATION, EXAM = {"train"}, {"validation"}, {"exam"}
GRPO_SPLITS = {"probe": TRAIN, "grpo: playing": TRAIN, "grpo: validating": VALIDATION, "exam": EXAM}


@pytest.mark.parametrize("task", [Drawn, Listed])
def test_a_tasks_recipe(tmp_path, task):
    few = {"problems": 30, "validation_problems": 10}
    goal = {"level": "hard", "at_least": 0.5}
    plan = {
        "task": task,
        "stages": {"own": few | {"epochs": 2}},
        "demonstrations": few,
        "cloning": {"epochs": 2},
        "grpo": {"steps": 6, "validate_every": 2, "validation_problems": 10, "objective": "dapo"},
        "curriculum": [{"levels": "easy", "until": {"at_least": 0.0}, "goals": [goal]}, {"levels": "hard"}],
        "exam": {"episodes": 30},
    }
    run = proctor.train(plan, tmp_path / "run").run
    both = TRAIN | VALIDATION
    assert dict(TOUCHED) == GRPO_SPLITS | {"own": both, "demonstrations": both, "gradients": TRAIN}
    for path in run.glob("data/own/*"):
        assert {split_of(str(int(number))) for (number,) in serialization.load_data(path)} == {
            path.name.split("-")[0]
        }


def recording_reward(prompts, completions):
    TOUCHED[current_stage()].update(split_of(f'"{prompt}"') for prompt in prompts)
    return list(map(len, completions))


def test_a_recipe_of_prompts(tiny, digits, tmp_path):  # noqa: F811 - fixtures
    plan = {
        "task": {"name": "prompts", "file": digits, "reward": recording_reward},
        "model": {"name": tiny(letters="0123456789"), "max_new_tokens": 2, "chat": False},
        "grpo": {"steps": 2, "validation_problems": 10},
        "exam": {"episodes": 20},
    }
    proctor.train(plan, tmp_path / "run")
    assert dict(TOUCHED) == GRPO_SPLITS


class Seeded(gym.Env):
    """Appends each step's stage and split to a file, which A3C's workers can reach too."""

    observation_space = gym.spaces.Box(0, 1, (1,))

    def __init__(self, log, continuous=False):
        self.log = log
        self.action_space = gym.spaces.Box(-1, 1, (1,)) if continuous else gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.split = self.split if seed is None else split_of_seed(seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        with open(self.log, "a") as log:  # noqa: PTH123
            print(f"{current_stage().replace('setting up', 'learning')}={self.split}", file=log)
        return np.zeros(1, np.float32), 1.0, True, False, {}


@pytest.mark.parametrize(
    "agent", ["ppo", "options", "dqn", "sac", "td3", pytest.param("a3c", marks=pytest.mark.slow)]
)
def test_an_agents_recipe(tmp_path, agent):
    keywords = {"log": str(tmp_path / "log"), "continuous": agent in ("sac", "td3")}
    plan = {
        "agent": agent,
        "env": "tests.training.test_splits:Seeded",
        "env_kwargs": keywords,
        "net_arch": [8],
    }
    proctor.train(plan, tmp_path / "run", debug=True, overrides={"steps": 128})
    touched = set((tmp_path / "log").read_text().splitlines())
    assert touched == {"learning=train", "learning: validating=validation", "exam=exam"}


def test_keep_best_chooses_on_validation_episodes(tmp_path):
    agent = proctor.PPO(partial(Seeded, tmp_path / "training"), n_steps=8)
    agent.learn(64, proctor.KeepBest(every=32, env=partial(Seeded, tmp_path / "choosing")))
    assert set((tmp_path / "training").read_text().split()) == {"learning=train"}
    assert set((tmp_path / "choosing").read_text().split()) == {"learning=validation"}
