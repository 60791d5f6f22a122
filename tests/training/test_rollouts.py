import pytest
import torch

from proctor import InputError
from proctor.core.policy import NetworkPolicy
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.rollouts.scripted import random_action
from proctor.core.splits import sample_problems
from tests.toys import Aim, AimEnv, Dice


def aimer():
    torch.manual_seed(0)
    return NetworkPolicy(AimEnv.observation_space, AimEnv.action_space)


def test_one_forward_pass_a_turn_serves_every_live_episode():
    policy, batches = aimer(), []
    policy.network.register_forward_hook(lambda module, inputs, output: batches.append(len(output)))
    groups = collect_rollouts(Aim(), policy, sample_problems("train", Aim.levels, 5), size=4, sample=True)
    assert batches == [20, 20]
    assert [len(group.episodes) for group in groups] == [4] * 5
    assert len({episode.reward for episode in groups[0].episodes}) == 4
    assert set(groups[0].episodes[0].rewards) == {"target", "aim"}


def test_an_endless_episode_is_truncated_and_a_reused_buffer_is_recorded_as_it_was():
    episode = collect_rollouts(Dice(), random_action, sample_problems("train", Dice.levels, 1))[0].episodes[0]
    assert (episode.truncated, episode.terminated, episode.reward) == (True, False, 3.0)
    assert [turn.observation[0] for turn in episode.turns] == [0, 1, 2]


def test_a_nan_reward_stops_the_run():
    with pytest.raises(InputError, match=r"turn 1, action .: 'reward' is nan"):
        collect_rollouts(Dice(reward="nan"), random_action, sample_problems("train", Dice.levels, 1))
