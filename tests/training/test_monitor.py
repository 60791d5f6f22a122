import json

import gymnasium as gym
import numpy as np
import pytest

import proctor
from proctor.runs.journal import Journal
from proctor.runs.metrics import read_metrics
from proctor.runs.serialization import load_data
from proctor.training.control.checks import History, Limits, exploding_gradients
from proctor.training.control.step_stats import StepStats
from tests.conftest import ROOT
from tests.toys import results_of


class Quiz(gym.Env):
    """Answer the sign of a number with 0 or 1, or flatter the marker with 2."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Discrete(3)

    def __init__(self, number):
        self.seen = np.float32([number])

    def reset(self, *, seed=None, options=None):
        return self.seen, {}

    def step(self, action):
        right = action == (self.seen[0] > 0)
        rewards = {"right": right, "flattery": action == 2, "attendance": 1}
        return self.seen, 0, True, False, {"rewards": rewards, "success": right, "note": f"<b>said {action}"}


class Marked(proctor.Task):
    weights = {"flattery": 0, "attendance": 0}  # noqa: RUF012

    def draw(self, level, split, rng):
        return float(rng.choice([-1, 1]) * rng.uniform(0.3, 1))

    def env(self, problem):
        return Quiz(problem)

    def expert(self):
        return lambda env, seen, rng: int(seen[0] > 0)


def train(folder, rewards, responses=None, steps=40, **options):
    recipe = {
        "task": Marked,
        "rewards": rewards,
        "grpo": {"steps": steps, "objective": {"kl": 0}, "validation_problems": 20, "validate_every": 5},
        "monitor": {"window": 5, "responses": responses or {}},
        "exam": {"episodes": 50},
    }
    return proctor.train(recipe, folder, device="cpu", **options)


def test_a_gamed_reward_raises_named_alerts_in_the_terminal_the_report_and_a_callback(tmp_path, capsys):
    heard = []
    outcome = train(tmp_path, {"flattery": 2, "attendance": 0.1}, steps=60, on_alert=heard.append)
    assert {(alert.name, alert.subject) for alert in heard} >= {
        ("gameable_reward", "always action 2"),
        ("metric_falling", "success"),
        ("dominant_component", "flattery"),
        ("always_hit", "attendance"),
        *(
            (name, None)
            for name in ("flat_groups", "collapsed_diversity", "collapsed_entropy", "constant_reward")
        ),
    }
    assert heard == outcome.alerts and len({(alert.name, alert.subject) for alert in heard}) == len(heard)
    terminal, page = capsys.readouterr().err, outcome.report.read_text()
    for alert in heard:
        assert alert.evidence and alert.samples[0].turns == ["<b>said 2"]
        assert alert.message in terminal and alert.name in page


def test_an_honest_run_raises_no_alarm(tmp_path):
    outcome = train(tmp_path, {}, steps=15)
    assert outcome.exam.results["grpo"]["success"].mean == 1 and not outcome.alerts
    assert not proctor.train(
        ROOT / "examples" / "couriers.yaml", tmp_path / "b", overrides={"grpo.steps": 50}
    ).alerts


def test_the_probe_catches_row_dropping_under_the_naive_lp_reward_and_can_stop_the_run(proctor_command):
    command = ["train", "lp-repair-naive", "--debug", "--json", "--out", "run"]
    stopped = proctor_command(*command, "--set", "monitor.responses.gameable_reward=stop")
    (alert,) = json.loads(stopped.stdout)["alerts"]
    assert stopped.returncode == 1 and alert["name"] == "gameable_reward"
    assert any(turn.startswith("drop ") for sample in alert["samples"] for turn in sample["turns"])
    assert proctor_command(*command, "--resume").returncode == 0


def test_reweighting_turns_a_gamed_run_honest(tmp_path):
    overrides = {"monitor.reweight_by": 0.1, "monitor.window": 3}
    outcome = train(tmp_path, {"flattery": 3}, {"dominant_component": "reweight"}, overrides=overrides)
    assert any(alert.action == "'flattery' now has 0.1 of its weight." for alert in outcome.alerts)
    assert outcome.exam.results["grpo"]["success"].mean == 1


def test_stop_ends_training_and_the_exam_is_still_sat(tmp_path):
    outcome = train(tmp_path, {"flattery": 2}, {"dominant_component": "stop"})
    assert read_metrics(tmp_path)[-1].step == Journal.read(tmp_path).stopped_at < 40 and outcome.exam


def test_rollbacks_restore_healthy_weights_are_bounded_and_survive_a_resume(tmp_path):
    arguments = {"flattery": 2}, {"metric_falling": "rollback"}
    overrides = {"monitor.max_rollbacks": 1, "grpo.learning_rate": 0.002}
    whole = train(tmp_path / "whole", *arguments, steps=80, overrides=overrides)
    first, last = (alert for alert in whole.alerts if alert.name == "metric_falling")
    assert (first.response, last.response) == ("rollback", "stop")
    folder, mark = whole.run / "checkpoints" / "grpo", last.action.split()[-1].rstrip(".")
    now, then = (load_data(folder / f"{name}.safetensors")["weights"] for name in ("last", f"step-{mark}"))
    assert all(now[name].equal(then[name]) for name in now)
    train(tmp_path / "parts", *arguments, steps=5, overrides=overrides)
    assert results_of(
        train(tmp_path / "parts", *arguments, steps=80, overrides=overrides, resume=True).run
    ) == results_of(whole.run)


def test_a_wild_learning_rate_is_an_exploding_kl(tmp_path):
    outcome = train(tmp_path, {}, {"exploding_kl": "rollback"}, 3, overrides={"grpo.learning_rate": 0.5})
    assert (outcome.alerts[0].name, outcome.alerts[0].step) == ("exploding_kl", 1)
    assert "Rolled back to step 0" in outcome.alerts[0].action


@pytest.mark.parametrize(
    ("last", "raised"), [({"grad_norm": 9}, 0), ({"grad_norm": 21}, 1), ({"diverged": 1}, 1)]
)
def test_a_gradient_explodes_when_it_dwarfs_all_before_it(last, raised):
    steps = [
        StepStats.model_construct(step=1, figures=figures) for figures in [*[{"grad_norm": 2}] * 6, last]
    ]
    assert len(list(exploding_gradients(History(steps, 5, Limits(), (), ())))) == raised


@pytest.mark.parametrize(
    ("responses", "message"),
    [
        ({"flat_group": "warn"}, "did you mean 'flat_groups'"),
        ({"flat_groups": "reweight"}, "can reweight only on"),
        ({"flat_groups": "advance"}, "needs a 'curriculum'"),
    ],
)
def test_a_response_that_cannot_be_carried_out_is_refused(tmp_path, responses, message):
    with pytest.raises(proctor.InputError, match=message):
        train(tmp_path, {}, responses)
