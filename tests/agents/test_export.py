import shutil
import subprocess
import sys

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from torch import nn

import proctor
from examples.couriers import Couriers
from proctor import DQN, PPO, SAC, InputError, Options, RecurrentPPO
from tests.agents.worlds import Forbidding, Guess, small
from tests.conftest import ROOT


def exported(policy, folder, **options):
    policy.export(folder / "policy.onnx", **options)
    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    names = [each.name for each in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(None, inputs), strict=True))


def test_an_exported_agent_runs_with_onnxruntime_alone_and_has_its_normaliser_inside(tmp_path):
    agent = small(SAC, "Pendulum-v1", normalize_observations=True, layer_norm=True).learn(100)
    agent.export(tmp_path / "policy.onnx")
    script = (
        "import sys, numpy, onnxruntime; session = onnxruntime.InferenceSession(sys.argv[1]);"
        "print(session.run(['action'], {'observation': numpy.float32([[0.3, -1, 4]])})[0].item());"
        "assert not {'torch', 'proctor'} & sys.modules.keys()"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "policy.onnx"], capture_output=True, check=True
    )
    assert float(printed.stdout) == pytest.approx(agent.act([0.3, -1, 4]).item(), abs=1e-5)
    assert str(ROOT).encode() not in (tmp_path / "policy.onnx").read_bytes()
    with pytest.raises(InputError, match="overwrite=True"):
        agent.export(tmp_path / "policy.onnx")


def test_the_mask_is_an_input_and_is_obeyed(tmp_path):
    run = exported(small(DQN, Forbidding), tmp_path)
    masks = np.arange(1400) == np.array([[7], [1399]])
    assert run(observation=np.zeros((2, 1), np.float32), action_mask=masks)["action"].tolist() == [7, 1399]


def test_nested_spaces_have_an_input_and_an_output_for_each_part(tmp_path):
    seen = spaces.Dict(
        {"image": spaces.Box(0, 255, (12, 12, 3), np.uint8), "gear": spaces.Discrete(3, start=1)}
    )
    done = spaces.Dict(
        {
            "turn": spaces.Box(2, 5, (2,)),
            "keys": spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2)]),
        }
    )
    agent = small(PPO, Guess(seen, lambda bit: seen.sample(), done))
    observation = seen.sample()
    found = exported(agent, tmp_path)(**{key: np.array([value]) for key, value in observation.items()})
    action = agent.act(observation)
    assert found["action.keys.0"] == action["keys"][0] and (found["action.keys.1"] == action["keys"][1]).all()
    assert found["action.turn"][0] == pytest.approx(action["turn"], abs=1e-5)


@pytest.mark.parametrize("kind", [RecurrentPPO, pytest.param(Options, marks=pytest.mark.slow)])
def test_memory_goes_in_and_out(kind, tmp_path):
    agent = small(kind, "Pendulum-v1").learn(64)
    run, memory, env = exported(agent, tmp_path), agent._blank_memory(1), gym.make("Pendulum-v1")
    observation, _ = env.reset(seed=0)
    for _ in range(20):
        found = run(observation=observation[None], memory=memory)
        assert found["action"][0] == pytest.approx(agent.act(observation), abs=1e-4)
        memory, observation = found["next_memory"], env.step(found["action"][0])[0]
    assert memory.any()


def test_a_network_that_the_file_cannot_follow_leaves_no_file(tmp_path):
    class Fickle(nn.Linear):
        def forward(self, values):
            return super().forward(values).view(len(values), -1) * (
                -50 if torch.compiler.is_exporting() else 50
            )

    with pytest.raises(InputError, match="acts otherwise"):
        small(DQN, "CartPole-v1", network=Fickle(4, 8)).export(tmp_path / "policy.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "learner",
    [
        {"grpo": {"steps": 2}},
        pytest.param({"agent": "ppo", "steps": 64, "n_steps": 8}, marks=pytest.mark.slow),
    ],
)
def test_a_tasks_policy_loads_without_its_code_acts_on_batches_and_is_exported(
    learner, tmp_path, monkeypatch
):
    name = f"gone_{next(iter(learner))}"
    shutil.copy(ROOT / "examples" / "couriers.py", tmp_path / f"{name}.py")
    recipe = {"task": f"{name}:Couriers", "imports": str(tmp_path), "exam": {"episodes": 2}, **learner}
    proctor.train(recipe, tmp_path / "run", debug=True)
    (tmp_path / f"{name}.py").unlink()
    monkeypatch.delitem(sys.modules, name)
    policy, rng = proctor.load(tmp_path / "run"), np.random.default_rng(0)
    sets = [rng.uniform(-2, 2, (count, 4)).astype(np.float32) for count in (3, 40, 1)]
    actions, probabilities = policy.predict(sets, deterministic=True)[0], policy.action_probabilities(sets)
    assert actions.tolist() == [policy.act(each) for each in sets] == probabilities.argmax(axis=1).tolist()
    assert (probabilities > 0).sum(axis=1).tolist() == [3, 40, 1]
    assert policy.action_probabilities(sets[0]) == pytest.approx(probabilities[0, :3], abs=1e-6)
    padded = np.stack([np.pad(each, ((0, 40 - len(each)), (0, 0)), constant_values=np.nan) for each in sets])
    assert exported(policy, tmp_path)(observation=padded)["action"].tolist() == actions.tolist()


@pytest.mark.slow
def test_more_candidates_than_an_exported_agent_has_room_for_are_an_error(tmp_path):
    run = exported(small(PPO, Couriers()), tmp_path, max_candidates=20)
    assert run(observation=np.ones((1, 20, 4), np.float32))["action"] == 0
    with pytest.raises(Exception, match="indi"):
        run(observation=np.ones((1, 21, 4), np.float32))
