import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorWrapper

import proctor
from proctor import A3C, DDPG, DQN, PPO, SAC, InputError, Options
from tests.agents.worlds import Counter, Forbidding, Guess, small

UNEVEN = spaces.Box(np.float32([[-3, 0.1], [5, 7]]), np.float32([[-1, 0.7], [5, 1e6]]))
MIXED = spaces.Dict(
    tool=spaces.Discrete(3, start=-1),
    rest=spaces.Tuple([spaces.MultiBinary(2), UNEVEN, spaces.MultiDiscrete([2, 3], start=[5, -2])]),
)
OBSERVED = {
    "discrete": (spaces.Discrete(2, start=7), lambda bit: 7 + bit),
    "nested": (
        spaces.Dict(a=spaces.Box(0, 1, (2,)), b=spaces.Tuple([spaces.MultiDiscrete([2, 3])])),
        lambda bit: {"a": np.zeros(2, np.float32), "b": (np.array([0, 2 * bit]),)},
    ),
    "image": (
        spaces.Box(0, 255, (16, 16, 3), np.uint8),
        lambda bit: np.roll(
            np.pad(np.full((4, 4, 3), 255, np.uint8), ((0, 12), (0, 12), (0, 0))), 8 * bit, 0
        ),
    ),
    "image and vector": (
        spaces.Dict(view=spaces.Box(0, 255, (1, 12, 12), np.uint8), dial=spaces.Box(0, 1, (1,))),
        lambda bit: {"view": np.full((1, 12, 12), 200 * bit, np.uint8), "dial": np.ones(1, np.float32)},
    ),
}


@pytest.mark.parametrize(
    ("kind", "space"),
    [
        *((kind, MIXED) for kind in (PPO, A3C, Options)),
        *((kind, UNEVEN) for kind in (PPO, SAC, DDPG)),
        (SAC, spaces.Dict(a=UNEVEN, b=spaces.Box(0, 1, ()))),
        (PPO, spaces.MultiBinary([2, 2])),
        (DQN, spaces.Discrete(3, start=-7)),
    ],
)
def test_every_action_is_in_its_space(kind, space, tmp_path):
    small(kind, lambda: Counter(action_space=space), learning_rate=0.05).learn(150).save(tmp_path)
    agent = proctor.load(tmp_path)
    for size in (0, 1e4, -1e4):
        assert all(space.contains(agent.act(np.array([size]), sure)) for sure in (True, False))


def test_ppo_learns_a_choice_with_flags_and_a_quantity():
    space = spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2), spaces.Box(10, 20, (1,))])

    def pay(action, bit):
        choice, flags, (amount,) = action
        return (choice == 2 * bit) + (flags == [bit, 1 - bit]).sum() - abs(amount - 13 - 4 * bit) / 2

    agent = small(PPO, lambda: Guess(action_space=space, pay=pay), shared_trunk=True).learn(3000)
    assert min(pay(agent.act(bit), bit) for bit in (0, 1)) > 2.6


@pytest.mark.parametrize("name", OBSERVED)
@pytest.mark.parametrize("kind", [PPO, DQN, SAC])
def test_each_kind_of_observation_is_learned_from(kind, name):
    space, show = OBSERVED[name]
    signed = (spaces.Box(-1, 1, (1,)), lambda action, bit: action[0] * (2 * bit - 1)) if kind is SAC else ()
    agent = small(kind, lambda: Guess(space, show, *signed), learning_rate=2e-3)
    agent.learn(600 if kind is PPO else 200)
    assert [np.all(agent.act(show(bit)) > 0) for bit in (0, 1)] == [False, True]


@pytest.mark.parametrize("kind", [PPO, DQN])
def test_a_users_network_is_the_one_that_learns(kind, tmp_path):
    def network(space):
        return torch.nn.Sequential(
            torch.nn.Linear(space.n, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.1)
        )

    agent = small(kind, Guess, network=network)
    layer = next(each for each in agent.networks.modules() if isinstance(each, torch.nn.Linear))
    before = layer.weight.clone()
    agent.learn(500).save(tmp_path)
    assert not torch.equal(before, layer.weight)
    with pytest.raises(InputError, match="pass the same one as network="):
        proctor.load(tmp_path)
    assert [proctor.load(tmp_path, network=network).act(bit) for bit in (0, 1)] == [0, 1]


@pytest.mark.parametrize("place", ["info", "observation", "method"])
@pytest.mark.parametrize("kind", [PPO, DQN, Options])
def test_a_masked_action_is_never_played(kind, place):
    agent, env = small(kind, lambda: Forbidding(place)), Forbidding(place)
    assert agent.learn(200, proctor.KeepBest(every=100)).metrics()["episodes"] >= 40
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        given = None if place == "observation" else env.mask
        assert env.mask[agent.act(observation, bool(seed % 2), action_mask=given)]


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [PPO, DQN])
def test_masks_hold_in_a_vector_environment(kind, mode):
    env = VectorWrapper(SyncVectorEnv([Forbidding] * 2, autoreset_mode=mode))
    assert small(kind, env).learn(120).metrics()["episodes"] >= 20


@pytest.mark.parametrize("kind", [PPO, DQN, A3C])
def test_an_empty_mask_is_an_error(kind):
    agent = small(kind, lambda: Forbidding(allowed=0))
    with pytest.raises(InputError, match="environment 0 has an empty action mask"):
        agent.learn(100)
    with pytest.raises(InputError, match="mask is empty"):
        agent.act(np.zeros(1), action_mask=np.zeros(1400))


@pytest.mark.parametrize(
    ("kind", "space", "advice"),
    [
        (DQN, UNEVEN, "use SAC, DDPG, TD3, PPO, A3C or Options"),
        (SAC, spaces.Discrete(2), "use DQN, PPO, A3C or Options"),
        (DDPG, MIXED, "use PPO, A3C or Options"),
        (PPO, spaces.Box(0, np.inf), "finite bounds"),
        (PPO, spaces.Text(3), "no agent takes"),
    ],
)
def test_an_unsupported_space_is_refused_with_advice(kind, space, advice):
    with pytest.raises(InputError, match=advice):
        kind(lambda: Counter(action_space=space))


def test_an_observation_of_another_size_gets_both_sizes():
    agent = small(PPO, "CartPole-v1")
    for call in (lambda: agent.act(np.zeros(6)), lambda: agent.predict(np.zeros((5, 6)))):
        with pytest.raises(InputError, match=r"\(6,\).*\(4,\)"):
            call()


def test_predict_takes_one_observation_or_a_batch_as_stable_baselines_does():
    agent, batch = small(SAC, "Pendulum-v1"), np.random.default_rng(0).normal(size=(5, 3))
    actions, state = agent.predict(batch, deterministic=True)
    assert actions.shape == (5, 1) and state is None
    np.testing.assert_allclose(agent.predict(batch[2], deterministic=True)[0], actions[2], atol=1e-6)
    assert agent.predict(batch[2])[0] != agent.predict(batch[2])[0]
