import json
from dataclasses import replace

import numpy as np
import peft
import pytest
import torch
import transformers
from torch.testing import assert_close

from proctor import Episode, InputError, Objective
from proctor.core.episode import Turn
from proctor.core.splits import generator
from proctor.core.text import LanguageModel
from proctor.lm.model import linear_layers, logits_backends
from proctor.lm.policy import LanguagePolicy
from proctor.ops.tokens import Truncation, truncated
from proctor.training.grpo.loss import ReferencePolicy, TrainingSample, accumulate

PROMPTS = ["two and two", "two and two", "two and three", "two and two", "x"]


def speaker(name, **settings):
    return LanguagePolicy(
        LanguageModel(name=name, **{"max_new_tokens": 6, "lora": None, "dtype": "float32"} | settings)
    )


def sample(policy, prompts=PROMPTS):
    return policy.act(prompts, [generator(index) for index in range(len(prompts))])


def alone(policy, turn):
    """By a plain forward pass of this one sequence."""
    prompt = policy.chat_tokenizer.prompt({"messages": turn.observation})
    logits = policy.model(torch.tensor([[*prompt, *turn.tokens]])).logits[0, len(prompt) - 1 : -1]
    return (logits / policy.temperature).log_softmax(dim=1)[range(turn.length), turn.tokens]


def gradient(policy, loss=None):
    if loss is not None:
        loss.backward()
    found = torch.cat([each.grad.flatten() for each in policy.parameters() if each.grad is not None])
    policy.zero_grad()
    return found


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mistral", "bloom", "mamba"])
def test_sampling_and_scoring_match_plain_passes_at_the_sampling_temperature(tiny, architecture):
    policy = speaker(tiny(architecture))
    policy.temperature = 0.6
    assert isinstance(policy._backend(20), logits_backends.PrefixTreeBackend) == (
        architecture in ("llama", "gpt2")
    )
    turns = sample(policy)
    log_probs, mask = policy.log_probs(turns)
    plain = torch.cat([alone(policy, turn) for turn in turns])
    assert len({turn.action for turn in turns}) == 5
    assert_close(log_probs[mask], plain, atol=1e-4, rtol=0)
    assert_close(torch.tensor(np.concatenate([turn.log_probs for turn in turns])), plain, atol=1e-4, rtol=0)
    assert_close(gradient(policy, log_probs[mask].sum()), gradient(policy, plain.sum()), atol=2e-3, rtol=1e-3)


def test_a_group_reads_its_prompt_once_and_a_small_cache_changes_nothing(tiny, monkeypatch):
    policy, read = speaker(tiny()), []
    policy.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    turns = sample(policy, ["x" * 100] * 8)
    policy.log_probs(turns)
    assert sum(read) <= 2 * (105 + 8 * 5)
    whole = sample(policy)
    monkeypatch.setattr(logits_backends, "_CPU_CACHE_BYTES", 1)
    assert [turn.action for turn in sample(policy)] == [turn.action for turn in whole]
    assert_close(policy.log_probs(whole)[0][4, : whole[4].length], alone(policy, whole[4]), atol=1e-4, rtol=0)


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_long_replies_that_end_at_different_times_match_plain_passes(tiny, architecture):
    policy = speaker(tiny(architecture, letters="0123456789"), max_new_tokens=40, chat=False, lora={})
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.normal_(0, 0.05)
    turns = sample(policy, ["1" * 150, "1" * 150 + "2", "3", "45"] * 4)
    log_probs, mask = policy.log_probs(turns)
    with policy.model.disable_adapter():
        unadapted = alone(policy, turns[0])
    for layer in policy.model.modules():
        layer.__class__ = peft.tuners.lora.Linear if hasattr(layer, "lora_A") else type(layer)
    plain = torch.cat([alone(policy, turn) for turn in turns])
    assert (
        len({turn.length for turn in turns}) > 6 and (unadapted - plain[: len(unadapted)]).abs().max() > 0.01
    )
    assert_close(torch.tensor(np.concatenate([turn.log_probs for turn in turns])), plain, atol=1e-4, rtol=0)
    assert_close(gradient(policy, log_probs[mask].sum()), gradient(policy, plain.sum()), atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("lora", [None, {}])
def test_the_half_precision_sampler_follows_the_weights_as_they_change(tiny, monkeypatch, lora):
    monkeypatch.setattr(linear_layers, "_WORTH_PACKING", 1)
    policy = speaker(tiny(), lora=lora, max_new_tokens=50)
    assert policy.rounds_coarsely == ("fbgemm" in torch.backends.quantized.supported_engines)
    for _ in range(2):
        for turn in sample(policy):
            assert_close(torch.tensor(turn.log_probs), alone(policy, turn), atol=0.02, rtol=0)
        with torch.no_grad():
            for parameter in policy.parameters():
                parameter += 0.05 * torch.randn_like(parameter)


def test_a_coarse_samplers_tokens_are_reweighted_up_to_a_cap(tiny):
    policy = speaker(tiny(), dropout=True)
    (turn,) = sample(policy, ["x"])

    def gradient_with(gap):
        episode = Episode((replace(turn, log_probs=turn.log_probs - gap),), {}, {}, None, False)
        accumulate(policy, Objective(kl=0), [TrainingSample(episode, 1.0)], None)
        return gradient(policy)

    assert_close(gradient_with(np.log(np.float32(0.5))), 0.5 * gradient_with(0), atol=1e-5, rtol=1e-3)
    assert_close(gradient_with(5), 2 * gradient_with(0), atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("truncation", [(5, None, None), (None, 0.6, None), (None, None, 0.3), (9, 0.8, 0.2)])
def test_truncation_keeps_the_tokens_that_transformers_keeps(truncation):
    logits = 2 * torch.randn(6, 300, generator=torch.Generator().manual_seed(0))
    theirs = logits
    warpers = transformers.TopKLogitsWarper, transformers.TopPLogitsWarper, transformers.MinPLogitsWarper
    for warper, value in zip(warpers, truncation, strict=True):
        theirs = warper(value)(None, theirs) if value else theirs
    assert torch.equal(truncated(logits.softmax(dim=1), Truncation(*truncation)) > 0, theirs.isfinite())


def test_a_stop_string_ends_a_reply_and_a_special_token_is_kept(tiny):
    policy = speaker(tiny(letters="01"), stop=["10"], max_new_tokens=30, chat=False)
    turns = sample(policy, ["1"] * 30)
    assert all("10" not in turn.action[:-1] for turn in turns)
    assert any(turn.action.endswith("10") and not turn.cut for turn in turns)
    assert any("<unk>" in turn.action for turn in turns) and not any("<end>" in turn.action for turn in turns)


def test_constrained_replies_are_legal_and_their_probabilities_sum_to_one(tiny):
    policy = speaker(tiny())
    request = {"messages": "pick", "choices": ["no", "not", "yes"]}
    turns = sample(policy, [request] * 40 + [{"messages": "pick", "choices": ["only"]}])
    chances = {turn.action: np.exp(turn.log_probs.sum()) for turn in turns}
    assert chances.pop("only") == 1 and sum(chances.values()) == pytest.approx(1, abs=1e-5)
    log_probs, mask = policy.log_probs(turns)
    assert_close(
        log_probs[mask], torch.tensor(np.concatenate([turn.log_probs for turn in turns])), atol=1e-4, rtol=0
    )
    assert gradient(policy, log_probs[mask].sum()).isfinite().all()
    with pytest.raises(InputError, match="is not a legal reply"):
        policy.log_probs([Turn(request, "maybe")])


def test_replies_fit_a_json_schema_and_are_scored_under_it(chatty):
    schema = {"type": "object", "properties": {"size": {"enum": [1, 22]}, "ok": {"type": "boolean"}}}
    schema |= {"required": ["size", "ok"], "additionalProperties": False}
    policy = speaker(chatty, max_new_tokens=30)
    turns = sample(policy, [{"messages": "hi", "schema": schema}] * 12)
    assert {json.loads(turn.action)["size"] for turn in turns} == {1, 22}
    log_probs, mask = policy.log_probs(turns)
    assert_close(
        log_probs[mask], torch.tensor(np.concatenate([turn.log_probs for turn in turns])), atol=1e-4, rtol=0
    )


def test_the_loss_is_on_the_sampled_ids_and_on_no_observation(tiny):
    policy = speaker(tiny())
    chat = [{"role": role, "content": "hello"} for role in ("user", "assistant", "user")]
    # The unknown token leaves no trace in the text.
    turn = Turn(chat, "0", np.array([1, 2, 0]))
    (sampled, demonstrated), mask = policy.log_probs([turn, replace(turn, tokens=None)])
    assert mask.sum(dim=1).tolist() == [3, 2]
    assert_close(sampled, alone(policy, turn))
    assert_close(demonstrated[:2], alone(policy, replace(turn, tokens=np.array([2, 0]))))


@pytest.mark.parametrize("settings", [{"gradient_checkpointing": True}, {"dtype": "bfloat16"}])
@pytest.mark.parametrize("lora", [None, {}])
def test_checkpointing_and_bf16_keep_the_gradient(tiny, settings, lora):
    name, gradients, passes = tiny(), [], []
    turns = sample(speaker(name))
    for own in ({}, settings):
        torch.manual_seed(0)
        policy = speaker(name, lora=lora, **own)
        layer = next(each for each in policy.model.modules() if type(each).__name__ == "LlamaAttention")
        layer.register_forward_pre_hook(lambda *_: passes.append(1))
        gradients.append(gradient(policy, policy.log_probs(turns)[0].sum()))
    assert len(passes) == 2 + ("gradient_checkpointing" in settings)
    assert gradients[1].dtype == torch.float32 and torch.cosine_similarity(*gradients, dim=0) > 0.99


def test_a_prompt_that_does_not_fit_and_a_missing_model_are_refused(tiny, tmp_path):
    with pytest.raises(InputError, match="do not fit in the model's 4,096"):
        speaker(tiny()).act(["x" * 5000])
    with pytest.raises(InputError, match="cannot load the model"):
        speaker(str(tmp_path))


@pytest.mark.parametrize(
    ("preset", "theirs"),
    [
        ("grpo", {"loss_type": "grpo", "beta": 0.01, "use_bias_correction_kl": False}),
        ("dr_grpo", {"loss_type": "dr_grpo", "scale_rewards": "none"}),
        ("dapo", {"loss_type": "dapo", "epsilon_high": 0.28, "mask_truncated_completions": True}),
        (
            "gspo",
            {
                "loss_type": "grpo",
                "importance_sampling_level": "sequence",
                "epsilon": 3e-4,
                "epsilon_high": 4e-4,
            },
        ),
    ],
)
def test_a_preset_matches_trl_in_loss_and_gradient(tiny, tmp_path, preset, theirs):
    """TRL samples and scores a group. The weights then move, so that the clip and the KL both bite."""
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    from proctor.ops.advantages import group_advantages

    name = tiny(letters="01234567")
    policy, rewards = speaker(name, chat=False), [0.0, 1.0, 0.3, 2.0, 0.0, 0.5, 1.0, 4.0] * 2
    common = {
        "num_generations": 8,
        "per_device_train_batch_size": 16,
        "max_completion_length": 6,
        "num_iterations": 2,
    }
    config = GRPOConfig(
        tmp_path, use_cpu=True, bf16=False, gradient_checkpointing=False, report_to=[], **common, **theirs
    )
    rows = [{"prompt": "12"}] * 8 + [{"prompt": "34"}] * 8
    trainer = GRPOTrainer(
        policy.model, lambda **_: rewards, config, Dataset.from_list(rows), processing_class=policy.tokenizer
    )
    trainer.model.train()
    trainer.current_gradient_accumulation_steps = 1
    batch = trainer._generate_and_score_completions(rows)

    objective = Objective(preset=preset, max_tokens=6)
    advantages = group_advantages(
        torch.tensor(rewards).view(2, 8), scale=objective.scale_advantages
    ).flatten()
    lessons = []
    for row, ids, advantage in zip(rows, batch["completion_ids"].tolist(), advantages.tolist(), strict=True):
        turn = Turn(row["prompt"], "", np.array(ids[: ids.index(0) + 1] if 0 in ids else ids))
        turn = replace(turn, log_probs=alone(policy, turn).detach().numpy())
        lessons.append(TrainingSample(Episode((turn,), {}, {}, None, 0 not in ids), advantage))
    lessons = ReferencePolicy(policy).with_ref_log_probs(lessons, None)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter += 0.03 * torch.randn_like(parameter)

    figures = accumulate(policy, objective, lessons, micro_batch=3)
    ours, loss = gradient(policy), trainer._compute_loss(trainer.model, batch)
    assert figures["clipped"] > 0 and 0 < sum(lesson.episode.truncated for lesson in lessons) < 16
    assert figures["loss"] == pytest.approx(loss.item(), abs=1e-5)
    assert_close(ours, gradient(policy, loss), atol=1e-5, rtol=1e-3)
