import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

from proctor import Candidates, Choice, InputError
from proctor.core.episode import Turn
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.distributions import ClippedNormal
from proctor.core.policy import NetworkPolicy
from proctor.core.rollouts.scripted import random_action

VECTOR = spaces.Box(-1, 1, (3,))
UNEVEN = spaces.Box(np.array([-1.0, 0.1, 5], np.float32), np.array([3.0, 0.3, 5], np.float32))
ACTIONS = [
    spaces.Discrete(4, start=-2),
    spaces.MultiDiscrete([2, 5], start=[1, -3]),
    spaces.MultiBinary(3),
    UNEVEN,
    spaces.Dict({"go": spaces.Discrete(3), "how": spaces.Tuple([UNEVEN, spaces.MultiBinary(2)])}),
]


def rngs(count):
    return [np.random.default_rng(seed) for seed in range(count)]


def opinionated(*arguments):
    torch.manual_seed(0)
    policy = NetworkPolicy(*arguments)
    torch.nn.init.normal_(policy.network.head.weight, std=1.0)
    return policy


def sets(*sizes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=(size, 2)).astype(np.float32) for size in sizes]


@pytest.mark.parametrize("space", ACTIONS)
def test_sampled_actions_lie_in_their_space_and_replay_with_the_same_log_probability(space):
    policy = opinionated(VECTOR, space)
    policy.temperature = 0.6
    turns = policy.act([VECTOR.sample() for _ in range(50)], rngs(50))
    assert all(space.contains(turn.action) for turn in turns)
    replayed, mask = policy.log_probs(turns)
    assert mask.all()
    np.testing.assert_allclose(replayed.detach(), [turn.log_probs for turn in turns], atol=1e-6)


@pytest.mark.parametrize("space", ACTIONS)
def test_an_action_survives_encoding(space):
    layout = ActionLayout(space)
    space.seed(0)
    for action in (space.sample() for _ in range(20)):
        again = layout.decode(layout.encode(action))
        np.testing.assert_allclose(spaces.flatten(space, again), spaces.flatten(space, action), atol=1e-6)


def test_samples_follow_the_stated_probabilities():
    policy, seen = opinionated(Candidates(2), Choice()), sets(4)[0]
    chances = policy.log_probs([Turn(seen, action) for action in range(4)])[0].exp().detach().numpy().ravel()
    actions = [turn.action for turn in policy.act([seen] * 4000, rngs(4000))]
    assert chances.sum() == pytest.approx(1)
    np.testing.assert_allclose(np.bincount(actions) / 4000, chances, atol=0.025)


def test_padding_is_never_chosen_and_changes_nothing():
    policy = opinionated(Candidates(2), spaces.Tuple([UNEVEN, Choice()]))
    small, large = sets(2, 40)
    alone = policy.act([small] * 200, rngs(200))
    padded = policy.act([small] * 200 + [large], rngs(201))[:-1]
    assert {turn.action[1] for turn in padded} == {0, 1}
    np.testing.assert_allclose([turn.tokens for turn in padded], [turn.tokens for turn in alone], atol=1e-5)


def test_the_choice_follows_a_candidate_wherever_it_stands():
    policy, seen = opinionated(Candidates(2), Choice()), sets(7)[0]
    forwards, backwards = policy.act([seen, seen[::-1]])
    assert forwards.action == 6 - backwards.action


def test_a_masked_action_never_appears():
    seen = {"action_mask": np.array([0, 1, 0, 1, 0], np.int8)}
    space = spaces.Dict({"action_mask": spaces.MultiBinary(5)})
    policy = opinionated(space, spaces.Discrete(5))
    env = type("Env", (), {"observation_space": space, "action_space": spaces.Discrete(5)})
    assert {turn.action for turn in policy.act([seen] * 300, rngs(300))} == {1, 3}
    assert {random_action(env, seen, rng) for rng in rngs(50)} == {1, 3}


def test_a_clipped_normal_puts_its_tails_on_the_edges():
    outputs, part = torch.tensor([[0.7, 0.3]]), ClippedNormal(1)
    inside = torch.linspace(-0.9999, 0.9999, 4001).unsqueeze(1)
    density = part.log_prob(outputs.expand(4001, 2), inside).exp()
    low, high = (part.log_prob(outputs, torch.tensor([[edge]])).exp().item() for edge in (-1.0, 1.0))
    assert torch.trapezoid(density.ravel(), inside.ravel()).item() + low + high == pytest.approx(1, abs=1e-3)
    samples = part.sample(outputs.expand(4001, 2), torch.linspace(1e-4, 1 - 1e-4, 4001).unsqueeze(1))
    assert (samples == 1).float().mean().item() == pytest.approx(high, abs=2e-3)


@pytest.mark.parametrize(
    ("observation_space", "action_space", "observation", "message"),
    [
        (VECTOR, spaces.Discrete(2), np.zeros(4), r"shape \(4,\), but its space says \(3,\)"),
        (VECTOR, spaces.Discrete(2), np.full(3, math.nan), "not finite"),
        (Candidates(2), Choice(), np.zeros((0, 2)), "allows no action"),
        (VECTOR, Choice(), None, "needs Candidates"),
        (VECTOR, spaces.Box(-np.inf, 1, (1,)), None, "not supported as an action"),
    ],
)
def test_misuse_is_named(observation_space, action_space, observation, message):
    with pytest.raises(InputError, match=message):
        NetworkPolicy(observation_space, action_space).act([observation])
