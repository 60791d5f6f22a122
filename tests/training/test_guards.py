"""A user's task may misbehave. The result is then still right, or the run stops and names the problem."""

import json
import os
import re
import signal
import sys
import threading
import time
import traceback

import gymnasium as gym
import numpy as np
import pytest

import proctor
from proctor import InputError
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.secrets import hide_secrets
from proctor.core.splits import sample_problems
from proctor.runs.serialization import load_data
from proctor.runtime.text_task import TextTask

QUICK = {"grpo": {"steps": 2, "groups": 4, "validation_problems": 4}, "exam": {"episodes": 20}}


class Scripted(gym.Env):
    observation_space = gym.spaces.Box(-9, 9, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, problem, script):
        self.problem = problem
        self.script = script

    def reset(self, *, seed=None, options=None):
        return self.problem["seen"], {}

    def step(self, action):
        reward, info = self.script(self.problem)
        return self.problem["seen"], reward, True, False, info


class Faulty(proctor.Task):
    """Its episodes end as `script` says."""

    def __init__(self, api_key: str = "", options: dict | None = None):
        self.api_key = api_key

    def script(self, problem):
        return 1.0, {}

    def draw(self, level, split, rng):
        return {"seen": rng.random(2, np.float32), "stock": [1, 1]}

    def env(self, problem):
        return Scripted(problem, self.script)

    def expert(self):
        return lambda env, observation, rng: 0


class Consuming(Faulty):
    def script(self, problem):
        problem["stock"].pop()
        return len(problem["stock"]), {}


class Locked(Consuming):
    def draw(self, level, split, rng):
        return super().draw(level, split, rng) | {"lock": threading.Lock()}


class Fatal(Faulty):
    def script(self, problem):
        return (os._exit(3) if problem["seen"][0] > 0.9 else 1.0), {}


def played(script, **attributes):
    task = Faulty()
    vars(task).update(script=script, **attributes)
    return collect_rollouts(task, task.expert(), sample_problems("exam", task.levels, 1))[0].episodes[0]


@pytest.mark.parametrize("task", [Consuming, Locked])
def test_every_episode_gets_the_problem_as_it_was_drawn(tmp_path, task):
    exam = proctor.train({"task": task, **QUICK}, tmp_path / "run").exam
    assert {player: results["reward"].mean for player, results in exam.results.items()} == dict.fromkeys(
        ["grpo", "untrained", "expert", "random"], 1
    )


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (lambda problem: (1, {"success": float("nan")}), "'success' is nan"),
        (lambda problem: (1, {"success": "False"}), "'success' is 'False'"),
        (lambda problem: ("1.0", {}), "'reward' is '1.0'"),
        (lambda problem: ([1.0], {}), r"'reward' is \[1.0\]"),
        (lambda problem: (None, {}), "'reward' is None"),
        (lambda problem: (1e39, {}), "'reward' is 1e"),
        (lambda problem: (0, {"rewards": [1]}), "must be a dict"),
        (lambda problem: (0, {"metrics": {"cost": "low"}}), "'cost' is 'low'"),
        (lambda problem: 1 / 0, r"ZeroDivisionError.*test_guards.py, line \d+"),
        (lambda problem: sys.exit(3), "raised SystemExit"),
        (lambda problem: time.sleep(1000), "did not return in 0.3 s"),
        (lambda problem: re.match(r"(a+)+$", "a" * 80 + "b"), "did not return in 0.3 s"),
    ],
)
def test_a_step_that_misbehaves_is_named_with_its_problem(script, cause):
    with pytest.raises(InputError, match=rf"(?s)Faulty, on the exam problem .* seed \d+.*turn 1.*{cause}"):
        played(script, step_timeout=0.3)


def test_numbers_and_verdicts_from_numpy_are_read():
    episode = played(lambda problem: (np.array([2], np.int8), {"success": np.False_}))
    assert (episode.reward, episode.success) == (2, False)


def test_a_verifiers_own_alarm_still_rings():
    def ring(*details):
        raise TimeoutError

    def script(problem):
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        try:
            time.sleep(10)
        except TimeoutError:
            return -1, {}

    before = signal.signal(signal.SIGALRM, ring)
    try:
        assert played(script).reward == -1
    finally:
        signal.signal(signal.SIGALRM, before)


@pytest.mark.slow
def test_a_problem_that_kills_its_worker_is_named(tmp_path):
    with pytest.raises(InputError, match=r"on the train problem .* seed \d+, a worker process keeps dying"):
        proctor.train({"task": Fatal, "batch": 2, **QUICK}, tmp_path / "run", workers=2)


def test_an_expert_whose_replies_are_malformed_stops_the_run():
    view = proctor.TextView(lambda env, seen: "?", lambda env, reply: {"a": 0, "b": 1}.get(reply))
    task = TextTask(Faulty(), view, Scripted.action_space)
    with pytest.raises(InputError, match="the expert replies '0'"):
        collect_rollouts(task, task.expert(), sample_problems("train", task.levels, 1))


def test_a_misspelt_reward_weight_is_an_error(tmp_path):
    with pytest.raises(InputError, match="component 'aimm'; did you mean 'aim'"):
        proctor.train({"task": "tests.toys:Aim", "rewards": {"aimm": 2}, **QUICK}, tmp_path / "run")


def test_a_tasks_secrets_reach_it_and_no_file(tmp_path, monkeypatch):
    def stored_text(run):
        return b"".join(path.read_bytes() for path in run.rglob("*") if path.is_file())

    task = {"name": Faulty, "api_key": "hunter2", "options": {"db": "postgresql://me:hunter3@host/db"}}
    run = proctor.train({"task": task, **QUICK}, tmp_path / "run").run
    proctor.train({"task": task, **QUICK}, run, resume=True, overrides={"grpo.steps": 3})
    assert proctor.examine(run).exam and b"hunter" not in stored_text(run)
    monkeypatch.setattr("proctor.core.secrets._remembered", {})
    assert proctor.load(run).act(np.zeros(2)) in (0, 1)
    with pytest.raises(InputError, match="PROCTOR_SECRET_TASK_API_KEY is not set"):
        proctor.examine(run)

    plan = {"task": {"name": Faulty, "api_key": "${MY_KEY}"}, **QUICK}
    with pytest.raises(InputError, match="MY_KEY is not set"):
        proctor.train(plan, tmp_path / "other")
    monkeypatch.setenv("MY_KEY", "hunter4")
    text = stored_text(proctor.train(plan, tmp_path / "other").run)
    assert b"${MY_KEY}" in text and b"hunter" not in text


VERIFIER = """
import checker
from tests.training.test_guards import Faulty

class Mine(Faulty):
    def script(self, problem):
        return checker.pay(problem), {}

STEPS = 2
"""


def test_a_resume_notices_that_the_verifier_has_changed(tmp_path, monkeypatch):
    def resume(steps, **options):
        for module in ("checker", "mine"):
            monkeypatch.delitem(sys.modules, module, raising=False)
        plan = {"task": "mine:Mine", **QUICK}
        proctor.train(plan, tmp_path / "run", resume=True, overrides={"grpo.steps": steps}, **options)

    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(VERIFIER)
    (tmp_path / "checker.py").write_text("PRICE = 10\ndef pay(problem):\n    return PRICE\n")
    resume(2)
    (tmp_path / "mine.py").write_text(VERIFIER.replace("STEPS = 2", "STEPS = 3  # more"))
    resume(3)
    (tmp_path / "checker.py").write_text("PRICE = 1\ndef pay(problem):\n    return PRICE\n")
    with pytest.raises(InputError, match=r"has changed .*checker.py:PRICE"):
        resume(4)
    resume(4, new_code=True)
    assert json.loads((tmp_path / "run" / "run.json").read_text())["code_changes"] == [["checker.py:PRICE"]]
    last = tmp_path / "run" / "checkpoints" / "grpo" / "last.safetensors"
    assert load_data(last)["position"]["best_score"] == 1


class Leaky(Faulty):
    def script(self, problem):
        raise OSError(f"401 for ?key={self.api_key}")


def test_a_secret_in_a_tasks_exception_is_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "hunter5")
    with pytest.raises(InputError, match=r"key=\*\*\*") as refusal:
        proctor.train({"task": {"name": Leaky, "api_key": "${MY_KEY}"}, **QUICK}, tmp_path / "run")
    assert (
        "hunter" not in "".join(traceback.format_exception(refusal.value)[-1:])
        and not refusal.value.__cause__
    )


def test_secrets_are_known_by_their_names_or_their_forms():
    secrets = {"db_pass": "hunter", "pw": "hunter", "cmd": ["--token", "hunter"], "login": ["me", "hunter"]}
    secrets["url"] = "https://hooks.slack.com/services/T0/B0/hunter"
    plain = {
        "key": "customer_id",
        "eos_token": "end",
        "name": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "passes": "two",
    }
    assert "hunter" not in str(hide_secrets(secrets)) and hide_secrets(plain) == plain
