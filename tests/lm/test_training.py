import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from transformers import AutoModelForCausalLM, AutoTokenizer

import proctor
from proctor.apps.lp.task import RepairTask
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import sample_problems
from proctor.lm.prompt_file import read_prompts
from proctor.lm.prompts import Prompts
from proctor.runs.metrics import read_metrics
from proctor.runtime.text_task import TextTask
from tests.toys import results_of


def correct(completions, answer, **columns):
    return [reply[:1] == right for reply, right in zip(completions, answer, strict=True)]


def recipe(file, model, **sections):
    return {
        "task": {"name": "prompts", "file": file, "reward": correct, "success_at": 1},
        "model": {"name": model, "max_new_tokens": 2, "chat": False},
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
    overrides = {"model.name": tiny(), "model.max_new_tokens": 8, "threads": 1}
    exam = proctor.train("lp-repair-lm", tmp_path / "run", overrides=overrides, debug=True).exam
    assert list(exam.scores)[:4] == ["grpo", "cloning", "untrained", "heuristic"]


def swallowing(**_):
    try:
        time.sleep(60)
    except BaseException:
        return [0.0]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda **_: 1 / 0, "raised ZeroDivisionError"),
        (lambda **_: [float("nan")], "returned nan"),
        (lambda **_: ["1"], "not a finite number"),
        (lambda **_: 1.0, "not a list with one score"),
        (lambda missing: [1.0], "raised TypeError"),
        (lambda **_: re.match(r"(a+)+$", "a" * 80 + "b"), "did not return in 0.2 s"),
        (swallowing, "did not return in 0.2 s"),
    ],
)
def test_a_bad_reward_function_is_reported_with_its_input(digits, function, message):
    with pytest.raises(proctor.InputError, match=rf"(?s){message}.*line 1.*'1000'.*'my reply'"):
        Prompts(digits, [function], timeout=0.2).judge(read_prompts(digits)[0], "my reply")


def test_a_hang_is_also_reported_off_the_main_thread(digits):
    task = Prompts(digits, [lambda **_: time.sleep(5)], timeout=0.1)
    with ThreadPoolExecutor() as pool, pytest.raises(proctor.InputError, match="did not return"):
        pool.submit(task.judge, read_prompts(digits)[0], "reply").result()


def test_functions_are_called_as_trl_calls_them(tmp_path):
    async def chatty(prompts, completions, topic):
        return [len(completions[0][0]["content"]) + len(prompts[0]) + topic[0]]

    def elsewhere(**_):
        return [None]

    rows = [{"Prompt": [{"role": "user", "content": str(number)}], "topic": 10} for number in range(80)]
    path = tmp_path / "chats.jsonl"
    path.write_text("\r\n\r\n".join(map(json.dumps, rows)), encoding="utf-8-sig")
    row = read_prompts(path)[0]
    assert Prompts(path, [chatty, elsewhere]).judge(row, "abc")["rewards"] == {"chatty": 14}
    with pytest.raises(proctor.InputError, match="every reward function returned None"):
        Prompts(path, [elsewhere]).judge(row, "abc")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no prompts"),
        ('{"prompt": "a"}\n{"prompt": ', "line 2: not JSON"),
        ('{"question": "a"}', "has no 'prompt', only question"),
        ('{"prompt": 3}', "should be text"),
        ('{"prompt": "a"}', "too few prompts"),
    ],
)
def test_a_bad_file_of_prompts_is_refused(tmp_path, text, message):
    (tmp_path / "prompts.jsonl").write_text(text)
    with pytest.raises(proctor.InputError, match=message):
        Prompts(tmp_path / "prompts.jsonl", [correct])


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
