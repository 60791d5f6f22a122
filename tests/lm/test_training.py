import json

import gymnasium as gym
import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

import proctor
from proctor.apps import lp
from proctor.apps.lp.task import RepairTask
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import sample_problems
from proctor.runs.metrics import read_metrics
from proctor.runtime.text_task import TextTask
from tests.toys import results_of


def correct(completions, answer, **columns):
    return [reply[:1] == right for reply, right in zip(completions, answer, strict=True)]


def recipe(file, model, **sections):
    return {
        "task": {"name": "prompts", "file": file, "reward": correct, "success_at": 1},
        "model": {"name": model, "max_new_tokens": 2, "chat": False, "dtype": "float32"},
        "exam": {"episodes": 150},
        **sections,
    }


@pytest.mark.parametrize("lora", [True, False])
def test_grpo_teaches_a_tiny_model_and_plain_libraries_load_it(tiny, digits, tmp_path, lora):
    grpo = {"steps": 60, "learning_rate": 0.003, "objective": {"kl": 0, "entropy": 0.1}}
    plan = recipe(digits, tiny(letters="0123456789"), grpo=grpo, threads=1)
    outcome = proctor.train(plan, tmp_path / "run", overrides={"model.lora": lora})
    assert min(outcome.exam.differences[player]["success"].low for player in ("untrained", "constant")) > 0.2

    folder, ours = outcome.run / "model", proctor.load(outcome.run)
    model = (AutoPeftModelForCausalLM if lora else AutoModelForCausalLM).from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    for prompt in ("5551", "9982", "7773"):
        ids = model.generate(input_ids=torch.tensor([tokenizer(prompt).input_ids]), max_new_tokens=2)[0, 4:]
        assert tokenizer.decode(ids, skip_special_tokens=True) == ours.act(prompt)


def test_cloning_teaches_the_files_completions_in_micro_batches(tiny, digits, tmp_path):
    sections = {
        "demonstrations": {"problems": 400, "validation_problems": 20},
        "cloning": {"learning_rate": 0.004, "epochs": 4},
    }
    exam = proctor.train(recipe(digits, tiny(), threads=1, **sections), tmp_path / "run").exam
    assert exam.results["cloning"]["success"].low > 0.8


def test_a_language_models_run_resumes_exactly(tiny, digits, tmp_path):
    plan = recipe(digits, tiny(letters="0123456789"), grpo={"steps": 4, "validate_every": 2}, threads=1)
    whole = proctor.train(plan, tmp_path / "whole", device="cpu").run
    parts = proctor.train(plan, tmp_path / "parts", device="cpu", overrides={"grpo.steps": 2}).run
    proctor.train(
        parts / "recipe.yaml",
        parts,
        device="cpu",
        resume=True,
        overrides={"grpo.steps": 4, "task.reward": correct},
    )
    assert results_of(whole) == results_of(parts)


def test_lp_repair_can_be_played_in_words(tiny, tmp_path):
    task = RepairTask()
    problems = sample_problems("train", task.levels, 12)
    spoken = TextTask(task, task.text(), task.env(problems[0].draw(task)).action_space)
    for plain, worded in zip(
        *(collect_rollouts(each, each.expert(), problems) for each in (task, spoken)), strict=True
    ):
        (plain,), (worded,) = plain.episodes, worded.episodes
        assert worded.rewards == plain.rewards | {"well_formed": 0.1} and len(worded.turns) > 2
        assert all(
            turn.action in turn.observation[-1]["content"]
            for turn in worded.turns
            if turn.action.startswith("set")
        )
    assert collect_rollouts(spoken, lambda *_: "gibberish", problems[:1])[0].episodes[0].reward == -30
    overrides = {"model.name": tiny(), "model.max_new_tokens": 100, "threads": 1}
    outcome = proctor.train("lp-repair-lm", tmp_path / "run", overrides=overrides, debug=True)
    assert list(outcome.exam.scores)[:4] == ["grpo", "cloning", "untrained", "heuristic"]
    assert all(row["reward"] > -30 for row in outcome.exam.scores["untrained"])
    repaired = lp.repair("examples/bakery.lp", tmp_path, policy=outcome.run)
    assert (repaired.status, repaired.method) == ("repaired", "policy")


class Echo(gym.Env):
    observation_space = gym.spaces.Text(4)
    action_space = gym.spaces.Text(1, charset="0123")

    def __init__(self, word):
        self.word = word

    def reset(self, *, seed=None, options=None):
        return self.word, {}

    def step(self, action):
        return self.word, float(int(action) == int(self.word[-1])), True, False, {}


class Echoes(proctor.Task):
    max_turns = 1

    def draw(self, level, split, rng):
        return f"{rng.integers(100, 1000)}{rng.integers(4)}"

    def env(self, problem):
        return Echo(problem)

    def text(self):
        return proctor.TextView(lambda env, word: word, lambda env, reply: reply, instructions="Last digit?")


class PlainEchoes(Echoes):
    def text(self):
        return None


def test_text_actions_need_no_view_and_can_be_held_to_their_characters(chatty, tmp_path):
    model = {"name": chatty, "constrained": True, "max_new_tokens": 4}
    plan = {"task": {"name": PlainEchoes}, "model": model, "grpo": {}, "exam": {"episodes": 12}}
    outcome = proctor.train(plan, tmp_path / "run", debug=True, overrides={"exam.episodes": 12})
    assert {round(row["reward"], 3) for row in outcome.exam.scores["untrained"]} == {0.1, 1.1}
    with pytest.raises(proctor.InputError, match="name a language model"):
        proctor.train({"task": {"name": PlainEchoes}, "grpo": {}}, tmp_path / "other")


def test_a_loaded_run_is_given_its_tasks_instructions(tiny, tmp_path):
    plan = {"task": {"name": Echoes}, "model": {"name": tiny(), "max_new_tokens": 12}, "grpo": {}}
    loaded = proctor.load(proctor.train(plan, tmp_path / "run", debug=True).run)
    chat = [{"role": "system", "content": "Last digit?"}, {"role": "user", "content": "1234"}]
    assert loaded.act("1234") == loaded.policy.act([chat])[0].action != loaded.policy.act(["1234"])[0].action
    assert loaded.act("1234", choices=["left", "right"]) in ("left", "right")


def length(completions):
    return [float(len(reply)) for reply in completions]


def starts_with_one(completions):
    return [reply.startswith("1") for reply in completions]


@pytest.mark.parametrize(("reward", "is_caught"), [(length, True), (starts_with_one, True), (correct, False)])
def test_a_reward_for_length_or_form_alone_is_caught(tiny, digits, tmp_path, reward, is_caught):
    plan = recipe(digits, tiny(letters="0123"), grpo={"steps": 4, "validation_problems": 0}, exam=False)
    alerts = proctor.train(plan, tmp_path / "run", overrides={"task.reward": reward}).alerts
    assert ("reward_ignores_prompt" in [alert.name for alert in alerts]) == is_caught


def test_completions_are_kept_and_shown_as_text_and_cut_off_ones_raise_an_alert(tiny, digits, tmp_path):
    plan = recipe(
        digits,
        tiny(letters="0123456789<b>"),
        grpo={"steps": 3, "top_k": 9},
        exam={"episodes": 4},
        monitor={"window": 3},
    )
    outcome = proctor.train(plan, tmp_path / "run", overrides={"task.instructions": "<script>"})
    groups = list(map(json.loads, (outcome.run / "completions" / "000002.jsonl").read_text().splitlines()))
    kept = [each for group in groups for each in group["completions"]]
    logged = read_metrics(outcome.run)[2].values
    assert len(kept) == 64 and sum(each["reward"] for each in kept) / 64 == logged["reward"]
    assert sum(each["cut_off"] for each in kept) / 64 == logged["cut_off"] > 0.5
    assert "cut_off_replies" in [alert.name for alert in outcome.alerts]
    page = outcome.report.read_text()
    assert "Sampled completions" in page and "system: &lt;script&gt;" in page and "<script>" not in page


def test_rows_in_memory_stay_text_and_are_kept_for_a_later_exam_and_a_resume(tiny, tmp_path):
    rows = [{"prompt": f"${{HOME}} {number}", "answer": "os:getcwd"} for number in range(80)]
    plan = recipe(rows, tiny(), grpo={"steps": 1, "groups": 2}, exam={"episodes": 5})
    outcome = proctor.train(plan, tmp_path / "run")
    assert "${HOME}" in (outcome.run / "completions" / "000001.jsonl").read_text()
    assert proctor.examine(outcome.run).exam.scores == outcome.exam.scores
    for source in (plan, outcome.run / "recipe.yaml"):
        proctor.train(source, outcome.run, resume=True, overrides={"grpo.steps": 2})


@pytest.mark.parametrize(("epochs", "minibatches"), [(1, 1), (2, 2)])
def test_in_bfloat16_nothing_is_clipped_until_the_weights_move(tiny, digits, tmp_path, epochs, minibatches):
    grpo = {
        "steps": 2,
        "objective": "gspo",
        "micro_batch": 3,
        "learning_rate": 1e-30,
        "validation_problems": 2,
    }
    plan = recipe(
        digits, tiny(letters="0123456789"), grpo=grpo | {"epochs": epochs, "minibatches": minibatches}
    )
    changes = {"model.dtype": "bfloat16", "model.max_new_tokens": 12, "exam": False}
    rows = read_metrics(proctor.train(plan, tmp_path / "run", overrides=changes).run)[1:]
    assert [(row.values["clipped"], row.values["drift"]) for row in rows] == [(0, 0)] * 2


def whole_number(completions, answer):
    return [int(reply) == int(right) for reply, right in zip(completions, answer, strict=True)]


def test_a_reward_sees_only_legal_replies_and_a_column_in_any_case(tiny, tmp_path):
    (tmp_path / "rows.csv").write_text("Prompt;Answer\n" + "".join(f"n{n};{n % 3}\n" for n in range(90)))
    plan = recipe(tmp_path / "rows.csv", tiny(), grpo={"steps": 1}, exam={"episodes": 5})
    outcome = proctor.train(
        plan, tmp_path / "run", overrides={"task.reward": whole_number, "task.choices": list("012")}
    )
    assert list(outcome.exam.scores) == ["grpo", "untrained", "constant"]
