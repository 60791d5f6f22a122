"""Agents and GRPO go through one pipeline: the same tasks, exam, monitor and curriculum."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch

import proctor
from examples.couriers import Couriers
from proctor import InputError
from proctor.exam.run_scores import read_runs, variants_and_baselines, variants_of
from proctor.runs.journal import Journal
from proctor.runs.metrics import read_metrics
from proctor.runs.weights import read_weights
from tests.toys import results_of

COURIERS = {"name": "examples.couriers:Couriers", "orders": 3}
SMALL = {"validation_episodes": 20, "exam": {"episodes": 80}}
PPO = {"agent": "ppo", "n_steps": 32, "n_epochs": 4, "learning_rate": 0.005, **SMALL}


class Itemised(gym.Env):
    """Its reward components add up to 5, and only its mask in `info` keeps a policy from the fine."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {"action_mask": np.int8([0, 1, 0])}

    def step(self, action):
        info = {"rewards": {"a": 2, "b": 3 if action == 1 else -9}, "is_success": True, "metrics": {"m": 7}}
        return np.zeros(1, np.float32), 0.0, True, False, info

    def baselines(self):
        return {"short": lambda observation: 1, "long": lambda env, observation, rng: 1}


class ItemisedTask(proctor.Task):
    def draw(self, level, split, rng):
        return rng.random()

    def env(self, problem):
        return Itemised()

    def baselines(self):
        return Itemised().baselines()


class Growing(Couriers):
    """A rare problem has far more candidates than the first few."""

    def draw(self, level, split, rng):
        return rng.uniform(-2, 2, (2, 30 if rng.random() < 0.02 else 2, 2)).astype(np.float32)


class Steering(gym.Env):
    """The right continuous action is the mean of the candidates."""

    observation_space = proctor.Candidates(1)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, points):
        self.points = points

    def reset(self, *, seed=None, options=None):
        return self.points, {}

    def step(self, action):
        return self.points, -abs(action[0] - self.points.mean()), True, False, {}


class Steer(proctor.Task):
    def draw(self, level, split, rng):
        return np.float32(rng.uniform(-0.8, 0.8) + rng.normal(0, 0.1, (rng.integers(1, 5), 1)))

    def env(self, problem):
        return Steering(problem)

    def expert(self):
        return lambda points: points.mean(axis=0).clip(-1, 1)


@pytest.mark.parametrize(
    "recipe",
    [
        {"agent": "ppo", "env": f"{__name__}:Itemised"},
        {"agent": "dqn", "task": ItemisedTask},
        {"task": ItemisedTask, "grpo": {}, "exam": {}},
    ],
)
def test_an_environment_scores_the_same_under_every_kind_of_recipe(tmp_path, recipe):
    results = proctor.train(recipe, tmp_path / "run", debug=True).exam.results
    assert {"short", "long", "untrained"} < results.keys()
    for scores in results.values():
        assert [scores[name].mean for name in ("reward", "success", "m")] == [5, 1, 7]
    assert read_metrics(tmp_path / "run")[-1].values["reward"] == 5


@pytest.mark.parametrize(
    "agent",
    [
        PPO | {"steps": 5000},
        {"agent": "dqn", "steps": 2500, "learning_rate": 0.005, "train_freq": 2, "gamma": 0.5, **SMALL},
        PPO | {"agent": "options", "steps": 5000, "n_envs": 8},
        pytest.param(
            {"agent": "a3c", "steps": 8000, "learning_rate": 0.005, **SMALL}, marks=pytest.mark.slow
        ),
    ],
    ids=lambda agent: agent["agent"],
)
def test_an_agent_learns_to_choose_among_candidates(tmp_path, agent):
    exam = proctor.train({"task": COURIERS, "validate_every": 1000, **agent}, tmp_path / "run").exam
    assert exam.differences["random"]["reward"].low > 0.2
    couriers = np.float32([[1.5, 1.5, -1, -1]] * 40 + [[-1, -1, -1, -1]])
    assert proctor.load(tmp_path / "run").act(couriers) == 40


@pytest.mark.parametrize("agent", ["sac", "td3"])
def test_a_continuous_agent_reads_candidates_and_starts_from_a_clone(tmp_path, agent):
    sections = {"demonstrations": {"problems": 300, "validation_problems": 30}, "cloning": {"epochs": 15}}
    recipe = {
        "task": Steer,
        "agent": agent,
        "steps": 150,
        "net_arch": [32],
        "batch_size": 16,
        **SMALL,
        **sections,
    }
    results = proctor.train(recipe, tmp_path / "run", overrides={"cloning.learning_rate": 0.01}).exam.results
    assert min(results[agent]["reward"].mean, results["cloning"]["reward"].mean) > -0.15


def test_a_task_with_a_choice_and_a_box_and_a_stage_of_its_own_takes_an_agent(tmp_path):
    recipe = {"task": "tests.toys:Aim", "stages": {"guesser": {}}, "demonstrations": {}, "cloning": {}, **PPO}
    exam = proctor.train(recipe, tmp_path / "run", debug=True).exam
    assert list(exam.results) == ["ppo", "cloning", "expert", "random"]
    assert proctor.examine(tmp_path / "run").exam.scores == exam.scores


def test_an_agent_makes_room_for_more_candidates_and_saves_that(tmp_path):
    agent = proctor.PPO(Growing(), seed=0, n_steps=16, n_epochs=1).learn(1000)
    agent.save(tmp_path)
    couriers = np.random.default_rng(0).normal(size=(100, 4))
    assert agent._source.capacities == {"observation": 60}
    assert proctor.load(tmp_path).act(couriers) == agent.act(couriers)


def test_ppo_and_grpo_are_compared_start_from_each_other_and_meet_larger_problems(tmp_path, proctor_command):
    grpo = {"task": COURIERS, "grpo": {"steps": 10, "validation_problems": 20}, "exam": SMALL["exam"]}
    first = proctor.train(grpo, tmp_path / "grpo")
    second = proctor.train({"task": COURIERS, "steps": 512, "start": first.run, **PPO}, tmp_path / "ppo")
    third = proctor.train(grpo | {"start": second.run}, tmp_path / "again", overrides={"grpo.steps": 1})
    for later, earlier in ((second, first), (third, second)):
        assert later.exam.scores["start"] == earlier.exam.scores[earlier.exam.candidate]
    assert second.exam.scores["nearest"] == first.exam.scores["nearest"]
    comparison = proctor.compare([first.run, second.run], tmp_path / "comparison")
    assert [each.name for each in comparison.standings][:2] == ["grpo", "ppo"]

    before = (second.run / "exam.json").read_bytes()
    larger = json.loads(
        proctor_command("exam", second.run, "--set", "task.orders=20", "--workers=1", "--json").stdout
    )
    assert larger["results"]["random"]["reward"]["mean"] < -30
    assert (second.run / "exam-orders-20.json").exists() and (second.run / "exam.json").read_bytes() == before
    with pytest.raises(InputError, match="cannot set seed"):
        proctor.examine(second.run, overrides={"seed": 1})


def test_weights_of_another_network_are_refused(tmp_path):
    proctor.PPO("CartPole-v1").save(tmp_path / "cart")
    with pytest.raises(InputError, match="for another network"):
        proctor.train({"task": COURIERS, "start": tmp_path / "cart", **PPO}, tmp_path / "run")
    run = proctor.train(
        {"agent": "ppo", "env": "CartPole-v1", "start": tmp_path / "cart", "steps": 0},
        tmp_path / "b",
        debug=True,
        overrides={"steps": 0},
    ).run
    ours, theirs = (
        read_weights(each / "checkpoints/agent/last.safetensors") for each in (run, tmp_path / "cart")
    )
    assert torch.equal(ours["policy.actor.weight0"], theirs["policy.actor.weight0"])


def test_the_probe_and_the_monitor_serve_an_agent(tmp_path):
    recipe = {"task": ItemisedTask, "rewards": {"b": 10}, "steps": 4000, "monitor": {"window": 3}, **PPO}
    stop = {"monitor.responses.collapsed_diversity": "stop"}
    result = proctor.train(recipe, tmp_path / "run", overrides=stop)
    assert [result.alerts[0].name, result.alerts[-1].name] == ["gameable_reward", "collapsed_diversity"]
    assert read_metrics(result.run)[-1].step == result.alerts[-1].step == 3 * 256


def test_an_agent_follows_a_curriculum_and_resumes_exactly(tmp_path):
    curriculum = [{"levels": "few", "steps": 512}, {"levels": "many"}]
    recipe = {
        "task": "tests.toys:Aim",
        "curriculum": curriculum,
        "validate_every": 256,
        "schedule_steps": 999,
        **PPO,
    }
    whole = proctor.train(recipe | {"steps": 1024}, tmp_path / "whole", device="cpu").run
    for steps in (256, 768, 1024):
        proctor.train(recipe | {"steps": steps}, tmp_path / "parts", resume=True, device="cpu")
    assert [(stage.name, stage.last_step) for stage in Journal.read(whole).curriculum] == [
        ("few", 512),
        ("many", 1024),
    ]
    assert results_of(whole) == results_of(tmp_path / "parts")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grpo": {}}, "both 'agent' and 'grpo'"),
        ({"env": "CartPole-v1"}, "not both a task and an env"),
        ({"agent": "sac"}, "use DQN, PPO"),
        ({"curiculum": []}, "did you mean 'curriculum'"),
    ],
)
def test_a_recipe_that_cannot_run_is_refused(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        proctor.train({"task": COURIERS, "agent": "ppo", **changes}, tmp_path / "run")


class Forbidding(gym.Env):
    """The best offer is forbidden, and choosing a forbidden one is an error."""

    action_space = proctor.Choice("offers")

    def __init__(self, offers, where):
        self.offers, self.where = offers, where
        self.allowed = offers[:, 0] < offers[:, 0].max()
        spaces = {"offers": proctor.Candidates(1)}
        self.observation_space = gym.spaces.Dict(
            spaces | ({"action_mask": gym.spaces.MultiBinary(9)} if where == "observation" else {})
        )

    def reset(self, *, seed=None, options=None):
        if self.where == "observation":
            return {"offers": self.offers, "action_mask": np.resize(self.allowed, 9).astype(np.int8)}, {}
        return {"offers": self.offers}, {"action_mask": self.allowed}

    def step(self, action):
        assert self.allowed[action]
        return self.reset()[0], float(self.offers[action, 0]), True, False, {}


class Forbidden(proctor.Task):
    def __init__(self, where: str = "info"):
        self.where = where

    def draw(self, level, split, rng):
        return rng.random((rng.integers(3, 10), 1), np.float32)

    def env(self, problem):
        return Forbidding(problem, self.where)


@pytest.mark.parametrize("where", ["info", "observation"])
@pytest.mark.parametrize(
    "learner",
    [
        {"grpo": {"steps": 3, "validation_problems": 8}},
        {"agent": "ppo", "steps": 128, "n_steps": 8, "validation_episodes": 4},
        {"agent": "dqn", "steps": 150, "learning_starts": 50, "validation_episodes": 4},
    ],
    ids=["grpo", "ppo", "dqn"],
)
def test_no_learner_or_baseline_chooses_a_masked_candidate(tmp_path, learner, where):
    recipe = {"task": {"name": Forbidden, "where": where}, "exam": {"episodes": 20}, **learner}
    policy = proctor.load(proctor.train(recipe, tmp_path / "run").run)
    if where == "info":
        offers = {"offers": np.array([[0.9], [0.1], [0.5]], np.float32)}
        assert [policy.predict(offers, action_masks=mask)[0] for mask in np.eye(3)] == [0, 1, 2]


def test_a_comparison_gives_each_run_its_own_start_in_any_order(tmp_path):
    recipe = {"task": Couriers, "exam": {"episodes": 30}, "grpo": {"steps": 1, "validation_problems": 4}}
    for seed, name in enumerate("ab"):
        first = proctor.train(recipe | {"seed": 5 * seed}, tmp_path / f"first-{name}").run
        proctor.train(recipe | {"start": first}, tmp_path / name)

    def table(names):
        variants = variants_of(read_runs([tmp_path / name for name in names]))
        return {each.name: each.scores.tolist() for each in variants_and_baselines(variants, "reward")}

    assert table("ab") == table("ba") and {"start of a", "start of b", "random"} <= set(table("ab"))
