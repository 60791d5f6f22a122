import math

import pytest
import torch
from gymnasium import spaces
from torch.testing import assert_close

import proctor
from proctor import Episode, Objective
from proctor.core.policy import NetworkPolicy
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import generator, sample_problems
from proctor.ops.objective import PRESETS, overlong_penalty, token_losses, token_weights, turn_advantages
from proctor.runs.metrics import read_metrics
from proctor.training.grpo.loss import ReferencePolicy, TrainingSample, accumulate
from tests.conftest import ROOT
from tests.toys import Aim, AimEnv

COUNTS, EPISODES = torch.tensor([1.0, 3.0, 2.0]), torch.tensor([0, 0, 1])


def played(size):
    policy = NetworkPolicy(AimEnv.observation_space, AimEnv.action_space)
    return policy, collect_rollouts(
        Aim(), policy, sample_problems("train", Aim.levels, 1), size=size, sample=True
    )[0].episodes


def gradient(policy, *arguments):
    policy.zero_grad()
    return accumulate(policy, *arguments), [each.grad for each in policy.parameters()]


def logged(tmp_path, name, **grpo):
    overrides = {f"grpo.{key}": value for key, value in grpo.items()} | {"exam": False, "curriculum": None}
    run = proctor.train(
        ROOT / "examples" / "lock.yaml", tmp_path / name, overrides=overrides | {"levels": ["easy"]}
    ).run
    return [row.values for row in read_metrics(run)[1:]]


def test_a_preset_sets_defaults_and_each_switch_stands_alone():
    changed = (
        Objective(preset="DAPO", clip_high=0.2).model_dump().items()
        - Objective(preset="dapo").model_dump().items()
    )
    assert changed == {("clip_high", 0.2)}
    assert Objective(preset="Dr. GRPO").weights == "constant"
    with pytest.raises(ValueError, match="did you mean 'gspo'"):
        Objective(preset="gspo2")


def test_weights_discounts_and_the_length_penalty_by_hand():
    assert token_weights(
        Objective(preset="dr_grpo", max_tokens=5), COUNTS, EPISODES
    ).tolist() == pytest.approx([0.1] * 3)
    assert token_weights(
        Objective(preset="dapo"), COUNTS, EPISODES, torch.tensor([False, True])
    ).tolist() == [0.25, 0.25, 0]
    assert turn_advantages(Objective(discount=0.5), torch.tensor([2.0, -1]), EPISODES).tolist() == [1, 2, -1]
    lengths = torch.tensor([10.0, 80, 90, 100, 120])
    assert overlong_penalty(Objective(preset="dapo", max_tokens=100), lengths).tolist() == [
        0,
        0,
        -0.5,
        -1,
        -1,
    ]


def test_dgro_by_hand():
    objective = Objective(preset="dgro", dgro_gain=3, dgro_restraint=0.5)
    now, then = torch.tensor([[-1.0, -2.0]]), torch.tensor([[-1.5, -3.5]])
    losses, _ = token_losses(objective, now, then, None, torch.tensor([2.0]), now < 0, torch.tensor([0]))
    assert losses.sum() == -3 * 2 * -3 + 0.5 * 2**2


def test_before_an_update_the_gradient_is_reinforce_with_each_episode_weighted_alike():
    (policy, episodes), advantages = played(3), [1.0, -0.25, -0.75]
    lessons = ReferencePolicy(policy).with_ref_log_probs(
        list(map(TrainingSample, episodes, advantages)), None
    )
    figures, ours = gradient(policy, Objective(), lessons, None)
    means = torch.stack([policy.log_probs(episode.turns)[0].mean() for episode in episodes])
    assert_close(ours, torch.autograd.grad(-(torch.tensor(advantages) * means).mean(), policy.parameters()))
    assert (figures["clipped"], figures["kl"]) == (0, 0)


@pytest.mark.parametrize("preset", PRESETS)
def test_the_gradient_does_not_depend_on_the_micro_batch(preset):
    policy, episodes = played(7)
    lessons = ReferencePolicy(policy).with_ref_log_probs(
        list(map(TrainingSample, episodes, [1, -1, 0, 0.5, 2, 0, -3])), 3
    )
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    objective = Objective(preset=preset, max_tokens=4)
    assert_close(
        gradient(policy, objective, lessons, None),
        gradient(policy, objective, lessons, 2),
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_entropy_bonus_has_the_gradient_of_the_entropy():
    policy = NetworkPolicy(spaces.Discrete(1), spaces.Discrete(3))
    bias = policy.network.head.bias
    with torch.no_grad():
        policy.network.head.weight.zero_()
        bias.copy_(torch.tensor([2.0, 0.0, -1.0]))
    turns = policy.act([0] * 8000, [generator(index) for index in range(8000)])
    accumulate(
        policy,
        Objective(entropy=1, kl=0),
        [TrainingSample(Episode((each,), {}, {}, None, False), 0) for each in turns],
        None,
    )
    (exact,) = torch.autograd.grad(-torch.distributions.Categorical(logits=bias).entropy(), bias)
    assert_close(bias.grad, exact, atol=0.02, rtol=0)


def test_with_one_update_a_step_nothing_is_clipped_and_with_several_something_is(tmp_path):
    one, gspo = (
        logged(tmp_path, name, steps=3, minibatches=1, temperature=0.6, objective={"preset": name, "kl": 0})
        for name in ("grpo", "gspo")
    )
    assert all(row["clipped"] == 0 and row["drift"] < 1e-9 for row in one)
    assert [row["grad_norm"] for row in one] == pytest.approx([row["grad_norm"] for row in gspo])
    assert logged(tmp_path, "many", steps=1, epochs=8, learning_rate=0.01)[0]["clipped"] > 0.05


def test_dynamic_sampling_refills_a_bounded_number_of_times(tmp_path):
    rows = logged(
        tmp_path, "run", steps=30, learning_rate=0.01, objective={"preset": "dapo", "max_refills": 2}
    )
    assert all((row["refills"] > 0) == (row["flat_groups"] > 0) for row in rows)
    assert max(row["refills"] for row in rows) == rows[-1]["refills"] == 2
    assert all(math.isfinite(value) for row in rows for value in row.values())


def test_the_recipe_weights_components_and_a_weight_of_zero_makes_a_metric(tmp_path, capsys):
    recipe = {"task": "tests.toys:Aim", "grpo": {"steps": 1}}
    plain, weighted = (
        read_metrics(proctor.train(recipe | {"rewards": weights}, tmp_path / str(len(weights))).run)[1].values
        for weights in ({}, {"target": 3, "aim": 0, "bonus": 1})
    )
    assert weighted["reward"] == weighted["reward/target"] == pytest.approx(3 * plain["reward/target"])
    assert weighted["aim"] == pytest.approx(plain["reward/aim"])
    assert "no episode has had a component 'bonus'" in capsys.readouterr().err
    with pytest.raises(proctor.InputError, match="component 'taget'; did you mean 'target'"):
        proctor.train(recipe | {"rewards": {"taget": 1}}, tmp_path / "misspelt")
