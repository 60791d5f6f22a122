import pytest
import torch
from gymnasium import spaces

from proctor import InputError, Objective
from proctor.core.episode import Episode
from proctor.core.policy import NetworkPolicy, random_action
from proctor.core.problems import generator, tickets
from proctor.training.grpo import policy_loss
from proctor.training.rollouts import play
from tests.toys import Aim, AimEnv, Dice


def aimer():
    torch.manual_seed(0)
    return NetworkPolicy(AimEnv.observation_space, AimEnv.action_space)


def test_one_forward_pass_a_turn_serves_every_live_episode():
    policy, batches = aimer(), []
    policy.network.register_forward_hook(lambda module, inputs, output: batches.append(len(output)))
    groups = play(Aim(), policy, tickets("train", Aim.levels, 5), size=4, sample=True)
    assert batches == [20, 20]
    assert [len(group.episodes) for group in groups] == [4] * 5
    assert len({episode.reward for episode in groups[0].episodes}) == 4
    assert set(groups[0].episodes[0].rewards) == {"target", "aim"}


def test_an_endless_episode_is_truncated_and_a_reused_buffer_is_recorded_as_it_was():
    episode = play(Dice(), random_action, tickets("train", Dice.levels, 1))[0].episodes[0]
    assert (episode.truncated, episode.terminated, episode.reward) == (True, False, 3.0)
    assert [turn.observation[0] for turn in episode.turns] == [0, 1, 2]


def test_a_nan_reward_stops_the_run():
    with pytest.raises(InputError, match="'reward' is nan on turn 1"):
        play(Dice(reward="nan"), random_action, tickets("train", Dice.levels, 1))


def test_before_an_update_the_gradient_is_reinforce_with_each_episode_weighted_alike():
    policy = aimer()
    episodes = play(Aim(), policy, tickets("train", Aim.levels, 1), size=3, sample=True)[0].episodes
    advantages = torch.tensor([1.0, -0.25, -0.75])
    loss, figures = policy_loss(policy, aimer(), Objective(), episodes, advantages)
    means = torch.stack([policy.log_probs(episode.turns)[0].mean() for episode in episodes])
    ours, by_hand = (
        torch.autograd.grad(each, policy.parameters()) for each in (loss, -(advantages * means).mean())
    )
    torch.testing.assert_close(ours, by_hand)
    assert (figures["clipped"], figures["kl"]) == (0, 0)


def test_the_entropy_bonus_has_the_gradient_of_the_entropy():
    policy = NetworkPolicy(spaces.Discrete(1), spaces.Discrete(3))
    bias = policy.network.head.bias
    with torch.no_grad():
        policy.network.head.weight.zero_()
        bias.copy_(torch.tensor([2.0, 0.0, -1.0]))
    turns = policy.act([0] * 8000, [generator(index) for index in range(8000)])
    episodes = [Episode((turn,), {}, {}, None, False) for turn in turns]
    loss, _ = policy_loss(policy, None, Objective(entropy=1), episodes, torch.zeros(8000))
    exact = torch.autograd.grad(-torch.distributions.Categorical(logits=bias).entropy(), bias)
    torch.testing.assert_close(torch.autograd.grad(loss, bias), exact, atol=0.02, rtol=0)
