"""Scripts written as TRL's guide teaches, with only the import changed."""

import dataclasses
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
import trl
import trl.rewards
from datasets import Dataset
from peft import AutoPeftModelForCausalLM, LoraConfig

import proctor
from proctor.core.episode import Turn
from proctor.lm.policy import LanguagePolicy
from proctor.trl import GRPOConfig, GRPOTrainer

SMALL = {"num_generations": 4, "max_completion_length": 5, "use_cpu": True, "bf16": False}
DIGITS = [
    {"prompt": str(number), "solution": str(number)[-1]} for number in range(1000, 1500) if number % 10 < 4
]


def accuracy(completions, solution, **kwargs):
    return [float(reply[:1] == right) for reply, right in zip(completions, solution, strict=True)]


def test_each_of_trls_arguments_is_taken_at_trls_default():
    ours = {field.name: field.default for field in dataclasses.fields(GRPOConfig)}
    for field in dataclasses.fields(trl.GRPOConfig):
        default = field.default_factory() if field.default is dataclasses.MISSING else field.default
        GRPOConfig(**{field.name: default})
        assert ours.get(field.name, default) == default


@pytest.mark.parametrize(
    "given",
    [
        {"loss_type": "sapo"},
        {"repetition_penalty": 1.2},
        {"optim": "adamw_8bit"},
        {"sync_ref_model": True},
        {"generation_kwargs": {"num_beams": 2}},
        {"learning_rat": 1e-3},
        {"num_generations": 3},
    ],
)
def test_what_is_lacking_is_refused_by_name(given):
    with pytest.raises(proctor.InputError, match=next(iter(given))):
        GRPOConfig("out", **given)


def test_trl_itself_is_not_imported():
    code = "import sys; sys.modules['trl'] = sys.modules['datasets'] = None; import proctor.trl"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"beta": 0.05, "weight_decay": 0.1, "warmup_steps": 1, "reward_weights": [1.0, 0.3]},
        {"loss_type": "grpo", "num_iterations": 2, "scale_rewards": "batch", "lr_scheduler_type": "cosine"},
        {"loss_type": "dr_grpo", "gradient_accumulation_steps": 2, "mask_truncated_completions": True},
    ],
)
def test_the_same_completions_give_trls_losses_and_weights(tiny, tmp_path, monkeypatch, settings):
    """Both samplers are replaced by one script of replies, so that all the rest can be compared."""
    name = tiny(letters="0123456789")
    rng = np.random.default_rng(0)
    script = [[*rng.integers(2, 12, rng.integers(0, 7)).tolist(), 0][:5] for _ in range(200)]

    def total(completions, **kwargs):
        return [sum(map(int, reply)) / 9 if reply else None for reply in completions]

    def odd(completions, solution, **kwargs):
        return [
            len(reply) % 2 + int(right) if reply else None
            for reply, right in zip(completions, solution, strict=True)
        ]

    def dictated(policy, observations, rngs=None):
        turns = []
        for seen in observations:
            tokens = next(replies) if rngs else [0]
            turn = Turn(
                seen, policy.chat_tokenizer.reply({}, (), tokens), np.array(tokens), None, tokens[-1] != 0
            )
            turns.append(dataclasses.replace(turn, log_probs=policy.log_probs([turn])[0][0].detach().numpy()))
        return turns

    monkeypatch.setattr(LanguagePolicy, "act", dictated)
    monkeypatch.setattr(
        trl.GRPOTrainer,
        "_generate_single_turn",
        lambda self, ids, *_, **__: ([next(replies) for _ in ids], None, None),
    )
    trainers = []
    for library in (trl, proctor.trl):
        replies = iter(script)
        common = {
            "max_steps": 4,
            "learning_rate": 0.01,
            "logging_steps": 2,
            "shuffle_dataset": False,
            "adam_epsilon": 1e-4,
        }
        args = library.GRPOConfig(tmp_path / library.__name__, report_to=[], **SMALL, **common, **settings)
        trainers.append(library.GRPOTrainer(name, [total, odd], args, Dataset.from_list(DIGITS[:40])))
        trainers[-1].train()
    theirs, ours = trainers
    for their_log, our_log in zip(theirs.state.log_history[:2], ours.state.log_history[:2], strict=True):
        for key in ("step", "loss", "reward", "rewards/odd/mean", "completions/mean_length", "learning_rate"):
            assert our_log[key] == pytest.approx(their_log[key], abs=2e-4), key
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict(), atol=2e-4, rtol=0)


def test_a_script_learns_is_examined_and_leaves_an_adapter_that_peft_loads(tiny, tmp_path):
    args = GRPOConfig(
        output_dir=tmp_path / "out",
        learning_rate=0.01,
        per_device_train_batch_size=64,
        max_steps=60,
        eval_strategy="steps",
        eval_steps=30,
        save_steps=20,
        save_total_limit=2,
        **SMALL | {"max_completion_length": 1},
    )
    data = Dataset.from_list(DIGITS).train_test_split(40, seed=0)
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny(letters="0123456789"))
    adapter = LoraConfig(
        r=16, lora_alpha=32, lora_dropout=0.05, target_modules="all-linear", task_type="CAUSAL_LM"
    )
    trainer = GRPOTrainer(
        model=model,
        reward_funcs=accuracy,
        args=args,
        train_dataset=data["train"],
        eval_dataset=data["test"],
        peft_config=adapter,
    )
    assert trainer.train().global_step == 60
    trainer.save_model(args.output_dir)
    assert (
        trainer.result.exam.differences["untrained"]["reward"].low > 0.2
        and len(trainer.result.exam.levels) == 40
    )
    assert [log["step"] for log in trainer.state.log_history if "eval_reward" in log] == [30, 60]
    assert sorted(each.name for each in (tmp_path / "out").glob("checkpoint-*")) == [
        "checkpoint-40",
        "checkpoint-60",
    ]
    ids = trainer.processing_class("1232", return_tensors="pt").input_ids
    for loaded in (
        AutoPeftModelForCausalLM.from_pretrained(args.output_dir),
        proctor.load(args.output_dir).policy.model,
    ):
        torch.testing.assert_close(loaded(ids).logits, trainer.model(ids).logits, atol=1e-4, rtol=0)


class StopAt(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **kwargs):
        control.should_training_stop = state.global_step == self.step


def test_a_stopped_script_resumes_exactly_and_a_second_run_overwrites_nothing(tiny, tmp_path):
    name = tiny(letters="0123456789")

    def trainer(folder, *callbacks):
        args = GRPOConfig(
            tmp_path / folder,
            max_steps=6,
            learning_rate=0.01,
            beta=0.1,
            logging_steps=1,
            exam_problems=0,
            **SMALL,
        )
        return GRPOTrainer(name, accuracy, args, Dataset.from_list(DIGITS), callbacks=callbacks)

    (whole := trainer("whole")).train()
    assert trainer("parts", StopAt(3)).train().global_step == 3
    (resumed := trainer("parts")).train(resume_from_checkpoint=str(tmp_path / "parts" / "checkpoint-3"))
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict(), atol=0, rtol=0)
    assert resumed.state.log_history[:-1] == whole.state.log_history[:-1]
    before = (tmp_path / "whole" / "checkpoint-6" / "model.safetensors").read_bytes()
    (tmp_path / "whole" / "train.log").write_text("mine")
    (again := trainer("whole", StopAt(1))).train()
    assert again.result.run == tmp_path / "whole" and (tmp_path / "whole" / "train.log").read_text() == "mine"
    assert (tmp_path / "whole" / "earlier" / "checkpoint-6" / "model.safetensors").read_bytes() == before
    for run, own in ((tmp_path / "whole", again), (tmp_path / "whole" / "earlier", whole)):
        torch.testing.assert_close(proctor.load(run).policy.model.state_dict(), own.model.state_dict())


@pytest.mark.parametrize("is_changed", [True, False])
def test_a_model_that_was_changed_in_memory_is_kept_with_its_run(tiny, tmp_path, is_changed):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny(letters="0123456789"))
    model.lm_head.weight.data += is_changed * torch.rand_like(model.lm_head.weight)
    (tmp_path / "out" / "data").mkdir(parents=True)
    trainer = GRPOTrainer(
        model, accuracy, GRPOConfig(tmp_path / "out", max_steps=1, **SMALL), DIGITS, peft_config=LoraConfig()
    )
    trainer.train()
    run = tmp_path / "out" / "run"
    assert (run / "data" / "model").exists() == is_changed
    assert proctor.examine(run).exam.scores == trainer.result.exam.scores


def test_arguments_are_parsed_from_a_command_line_and_an_inner_method_cannot_be_overridden():
    words = [
        "--beta",
        "0.1",
        "--report_to",
        "none",
        "--scale_rewards",
        "none",
        "--generation_kwargs",
        '{"top_k": 3}',
    ]
    (args,) = transformers.HfArgumentParser(GRPOConfig).parse_args_into_dataclasses(words)
    assert (args.beta, args.generation_kwargs, args.scale_rewards) == (0.1, {"top_k": 3}, "none")
    with pytest.raises(proctor.InputError, match="compute_loss"):
        type("Mine", (GRPOTrainer,), {"compute_loss": print})


def test_a_chat_script_with_a_model_made_in_memory_and_a_reward_that_folds_groups(chatty, tmp_path):
    def best_of_group(completions, trainer_state, **kwargs):
        lengths = torch.tensor([len(re.findall("e", chat[0]["content"])) for chat in completions]).view(-1, 4)
        return (lengths == lengths.amax(dim=1, keepdim=True)).flatten().float() + 0 * len(
            trainer_state.log_history
        )

    config = transformers.AutoConfig.from_pretrained(chatty)
    config.name_or_path = ""
    model = transformers.LlamaForCausalLM(config)
    rows = [{"prompt": [{"role": "user", "content": f"Count to {n}."}], "level": n} for n in range(110)]
    trainer = GRPOTrainer(
        model,
        [best_of_group, trl.rewards.think_format_reward],
        GRPOConfig(tmp_path / "out", max_steps=2, **SMALL),
        Dataset.from_list(rows).to_iterable_dataset(),
        processing_class=transformers.AutoTokenizer.from_pretrained(chatty),
        eval_dataset=[{"prompt": [{"role": "user", "content": word}]} for word in "abc"],
        peft_config=LoraConfig(use_rslora=True),
    )
    trainer.train()
    assert len(trainer.result.exam.levels) == 3
    ids = torch.tensor([[5, 6, 7]])
    torch.testing.assert_close(
        proctor.load(tmp_path / "out").policy.model(ids).logits, trainer.model(ids).logits
    )
