import threading
import time

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from proctor import DDPG, DQN, PPO, PQN, SAC, TD3, Options
from proctor.agents.algorithms import overlap
from proctor.agents.manual import products
from proctor.agents.nets.mlp import Mlp
from tests.agents.worlds import Forbidding, Guess, small, world_for


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize(("members", "frozen"), [(None, False), (3, False), (3, True)])
@pytest.mark.parametrize("rows", [40, 2048])
def test_layers_in_numpy_have_torchs_outputs_and_gradients(activation, layer_norm, members, frozen, rows):
    torch.manual_seed(0)
    network = Mlp([3, 16, 8, 2], activation, members=members, layer_norm=layer_norm)
    inputs = torch.randn(rows, 3, requires_grad=True)
    wanted = [inputs] if frozen else [inputs, *network.parameters()]
    ours, theirs = network(inputs, frozen=frozen), network.in_torch(inputs)
    gradients = [torch.autograd.grad(each.amin(dim=0).square().sum(), wanted) for each in (ours, theirs)]
    torch.testing.assert_close((ours, gradients[0]), (theirs, gradients[1]), atol=1e-3, rtol=1e-3)


def uneven_box():
    return Guess(
        action_space=spaces.Box(np.float32([0, -3]), np.float32([1, 5])), pay=lambda a, bit: a.sum() * bit
    )


@pytest.mark.parametrize(
    ("kind", "env", "settings"),
    [
        (PPO, None, {"ent_coef": 0.1, "clip_range": 0.02, "clip_range_vf": 0.05}),
        (PPO, Forbidding, {"ent_coef": 0.1}),
        (PPO, uneven_box, {"ent_coef": 0.1, "log_std_init": None}),
        (PPO, uneven_box, {"ent_coef": 0.1, "log_std_init": 0.0, "rescale_actions": False}),
        (PPO, "Pendulum-v1", {"log_std_init": -0.5, "normalize_advantage": False}),
        (Options, None, {}),
        (
            DQN,
            None,
            {"dueling": True, "layer_norm": True, "prioritized_replay": True, "loss": "huber", "n_steps": 3},
        ),
        (DQN, Forbidding, {"double": False, "layer_norm": False, "normalize_observations": True}),
        (PQN, None, {"n_envs": 2, "rollout_size": 32}),
        (SAC, uneven_box, {"layer_norm": True}),
        (SAC, None, {"layer_norm": False, "n_critics": 3}),
        (DDPG, None, {}),
        (TD3, uneven_box, {}),
    ],
)
def test_manual_gradients_take_the_steps_that_autograd_takes(kind, env, settings):
    ours, theirs = (
        small(kind, env or world_for(kind), manual_gradients=manual, **settings).learn(40)
        for manual in (True, False)
    )
    assert ours.updates == theirs.updates > 0
    assert ours.metrics() == pytest.approx(theirs.metrics(), rel=2e-3, abs=1e-4)
    for name, optimiser in ours._optimisers.items():
        torch.testing.assert_close(optimiser.state, theirs._optimisers[name].state, atol=1e-4, rtol=1e-2)


@pytest.mark.parametrize("settings", [{"precision": "bfloat16"}, {"precision": "float32", "threads": 2}])
def test_other_wide_products_give_nearly_the_same_gradients(settings):
    def gradient(**own):
        agent = small(SAC, "Pendulum-v1", net_arch=(128, 128), batch_size=128, **own).learn(21)
        return agent._critics_optimiser.gradient

    exact, other = gradient(precision="float32", threads=1), gradient(**settings)
    error = (other - exact).norm() / exact.norm()
    assert (1e-5 < error < 0.03) if settings["precision"] == "bfloat16" else error < 1e-4


@pytest.mark.parametrize("has_it", [False, True])
def test_bfloat16_is_chosen_only_where_the_processor_has_it(has_it, monkeypatch):
    monkeypatch.setattr(products, "has_bfloat16", lambda: has_it)
    third = np.full((1, 1), 1 / 3, np.float32)
    assert (products.wide_product("auto")(third, np.ones_like(third)) != third) == has_it


def test_updating_beside_a_slow_environment_changes_no_result(monkeypatch):
    class Slow(gym.Wrapper):
        def step(self, action):
            assert threading.current_thread() is threading.main_thread()
            time.sleep(1e-4)
            return self.env.step(action)

    def learned(seconds):
        monkeypatch.setattr(overlap, "_SECONDS_WORTH_A_THREAD", seconds)
        agent, names = small(SAC, Slow(gym.make("Pendulum-v1"))), set()
        agent.learn(200, lambda _: names.update(each.name for each in threading.enumerate()))
        return agent.networks.state_dict(), "learner_0" in names

    monkeypatch.setattr(overlap, "usable_cores", lambda: 2)
    (together, had_thread), (in_turn, had_one_too) = learned(0), learned(1e9)
    assert had_thread and not had_one_too
    torch.testing.assert_close(together, in_turn, atol=0, rtol=0)
