import math

import pytest
import torch
from torch.testing import assert_close

from proctor import Objective
from proctor.ops.advantages import group_advantages
from proctor.ops.objective import clipped_surrogate, kl_estimate, ratios, token_weights

# Episode 0 has turns of 1 and 3 tokens, and episode 1 has one of 2.
COUNTS, EPISODES = torch.tensor([1.0, 3.0, 2.0]), torch.tensor([0, 0, 1])


def test_advantages_use_bessels_deviation():
    rewards = torch.tensor([[1.0, 2.0, 3.0], [0.0, 0.0, 6.0]])
    assert_close(group_advantages(rewards)[0], torch.tensor([-1.0, 0.0, 1.0]) / 1.0001)
    assert_close(group_advantages(rewards, scale=False)[1], torch.tensor([-2.0, -2.0, 4.0]))


def test_a_flat_group_gets_exactly_zero():
    assert not group_advantages(torch.full((1, 8), 58.7)).any()


@pytest.mark.parametrize(
    ("weights", "expected"),
    [("episode", [1 / 8, 1 / 8, 1 / 4]), ("turn", [1 / 4, 1 / 12, 1 / 4]), ("token", [1 / 6] * 3)],
)
def test_token_weights(weights, expected):
    assert_close(token_weights(Objective(weights=weights), COUNTS, EPISODES), torch.tensor(expected))


def test_an_episode_ratio_is_the_geometric_mean_over_real_tokens():
    log_ratios = torch.tensor([[0.4, 9.0, 9.0], [0.1, 0.2, 0.1], [-0.2, -0.4, 9.0]])
    mask = torch.arange(3) < COUNTS.unsqueeze(1)
    result = ratios(Objective(ratio="episode"), log_ratios, mask, EPISODES)
    assert_close(result[:, 0], torch.tensor([0.2, 0.2, -0.3]).exp())


def test_the_clip_binds_only_where_the_ratio_has_moved_the_way_that_pays():
    ratio = torch.tensor([1.5, 1.5, 0.5, 0.5], requires_grad=True)
    losses, clipped = clipped_surrogate(ratio, torch.tensor([2.0, -2.0, 2.0, -2.0]), 0.8, 1.28)
    losses.sum().backward()
    assert_close(losses, torch.tensor([-2.56, 3.0, -1.0, 1.6]))
    assert clipped.tolist() == [True, False, False, True]
    assert ratio.grad.tolist() == [0.0, 2.0, -2.0, 0.0]


def test_the_kl_estimate_averages_to_the_divergence():
    policy, reference = torch.tensor([0.8, 0.2]), torch.tensor([0.5, 0.5])
    mean = (policy * kl_estimate(policy.log(), reference.log())).sum()
    assert mean.item() == pytest.approx(0.8 * math.log(1.6) + 0.2 * math.log(0.4), rel=1e-5)
