import json

import pytest

import proctor
from proctor.agents import self_check
from proctor.agents.registry import AGENTS
from tests.agents.worlds import world_for


@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_trains_sits_its_exam_and_loads(name, proctor_command, tmp_path):
    env = world_for(AGENTS[name])
    trained = json.loads(proctor_command("train", name, "--env", env, "--debug", "--json").stdout)
    again = json.loads(proctor_command("exam", trained["run"], "--json").stdout)
    assert list(trained["results"]) == [name, "untrained", "random"]
    assert again["results"] == trained["results"]
    assert "data:image/gif" in (tmp_path / trained["report"]).read_text()
    assert isinstance(proctor.load(trained["run"]), AGENTS[name])


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(name, proctor_command, tmp_path):
    train = ["train", name, "--env", "examples.rooms:Rooms", "--device", "cpu", "--set", "exam.episodes=2"]
    train += [
        "--set",
        "schedule_steps=3000",
        "--set",
        "validate_every=1000",
        "--set",
        "validation_episodes=1",
    ]
    proctor_command(*train, "--steps", 3000, "--out", "whole")
    proctor_command(*train, "--steps", 1000, "--out", "parts")
    assert proctor_command(*train, "--steps", 3000, "--out", "parts", "--resume").returncode == 0
    for file in ("checkpoints/agent/last.safetensors", "metrics.jsonl", "exam.json"):
        assert (tmp_path / "whole" / file).read_bytes() == (tmp_path / "parts" / file).read_bytes()


def test_a_nan_leaves_the_last_good_checkpoint(proctor_command):
    result = proctor_command("train", "dqn", "--env", "tests.agents.worlds:Spoiling", "--debug")
    assert result.returncode == 0  # its two environments take 200 steps each
    result = proctor_command("train", "dqn", "--env", "tests.agents.worlds:Spoiling", "--steps", 2000)
    assert result.returncode == 2 and "step 300: environment 0 gave a non-finite reward" in result.stderr
    assert proctor.load("runs/dqn-2", best=False).steps == 200


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ppo"], "pass --env"),
        (["ppo", "--env", "Cartpole-v1"], "CartPole-v1"),
        (["ppo", "--env", "nowhere:make"], "cannot import environment"),
        (["ppo", "--env", "os:getcwd"], "is not a Gymnasium environment"),
        (["sac", "--env", "CartPole-v1"], "use DQN, PPO"),
        (["ppo", "--env", "CartPole-v1", "--set", "n_step=4"], "n_steps"),
        (["lp-repair", "--env", "CartPole-v1"], "names a task"),
    ],
)
def test_bad_input_exits_2_and_leaves_no_run(arguments, message, proctor_command, tmp_path):
    result = proctor_command("train", *arguments)
    assert result.returncode == 2 and message in result.stderr
    assert not (tmp_path / "runs").exists()


def test_validate_passes_here_and_names_what_is_broken(proctor_command, monkeypatch):
    assert proctor_command("validate").returncode == 0
    monkeypatch.setattr(self_check, "AGENTS", {})
    monkeypatch.setattr(self_check, "generalised_advantages", lambda rewards, *rest: rewards)
    result = proctor_command("validate")
    assert result.returncode == 1 and "Failed: advantages\n" in result.stderr
