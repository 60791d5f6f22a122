import asyncio
import gzip
import json
import re
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import torch
import transformers
import trl

import proctor
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import ProblemRef
from proctor.core.text import LanguageModel
from proctor.lm.chat.tool_calls import call_record
from proctor.lm.policy import LanguagePolicy
from proctor.lm.prompts.math_answers import last_number_is_right
from proctor.lm.prompts.reward_model import RewardModel
from proctor.lm.prompts.rows import RowsInMemory, read_prompts
from proctor.lm.prompts.task import Prompts
from proctor.lm.prompts.tools import Toolbox
from proctor.ops.advantages import group_advantages
from proctor.runs.metrics import read_metrics

ROWS = [{"prompt": f"ask {number}", "answer": str(number)} for number in range(3)]


def task_of(rows, *reward, **settings):
    nothing = RowsInMemory([])
    return Prompts(
        RowsInMemory(rows), reward, validation_file=nothing, exam_file=nothing, in_order=True, **settings
    )


def play(task, replies, groups=1):
    said = iter(replies)
    refs = [ProblemRef("train", "default", place, place) for place in range(groups)]
    played = collect_rollouts(task, lambda prompt: next(said), refs, size=len(replies) // groups)
    return [episode for group in played for episode in group.episodes]


def test_a_function_gets_the_whole_batch_with_groups_intact():
    calls = []

    def shortest(prompts, completions, answer, trainer_state, log_metric, log_extra, **more):
        calls.append((prompts, completions, answer, trainer_state.global_step, set(more)))
        log_metric("longest", max(map(len, completions)))
        log_extra("upper", [each.upper() for each in completions])
        return [
            len(each) == min(map(len, completions[at // 2 * 2 :][:2])) for at, each in enumerate(completions)
        ]

    episodes = play(task_of(ROWS, shortest), ["a", "bb", "ccc", "dd"], groups=2)
    prompts = ["ask 0", "ask 0", "ask 1", "ask 1"]
    assert calls == [(prompts, ["a", "bb", "ccc", "dd"], ["0", "0", "1", "1"], 0, {"completion_ids"})]
    assert [each.reward for each in episodes] == [1, 0, 0, 1]
    assert (episodes[1].metrics, episodes[1].details) == ({"logged/longest": 3}, {"upper": "BB"})


def test_async_judges_run_together_on_one_loop_that_lasts():
    barrier = asyncio.Barrier(2)

    async def judge(completions):
        await barrier.wait()
        return [1.0] * len(completions)

    task = task_of(ROWS, judge, judge, lambda completions: [2.0], lambda completions: [4.0], timeout=5)
    for _ in range(2):
        assert play(task, ["a"])[0].rewards == {"judge": 1, "judge_2": 1, "lambda": 2, "lambda_2": 4}


def test_a_completion_that_no_function_scores_takes_no_part():
    task = task_of(ROWS, lambda completions: [float(each) if each else None for each in completions])
    assert [each.is_scored for each in play(task, ["-1", "", "-3"])] == [True, False, True]
    rewards = torch.tensor([[-1, torch.nan, -3], [torch.nan, 5, torch.nan], [torch.nan] * 3])
    expected = torch.tensor([[0.7071, 0, -0.7071], [0, 0, 0], [0, 0, 0]])
    torch.testing.assert_close(group_advantages(rewards), expected, atol=1e-3, rtol=0)


def swallowing(reply):
    try:
        time.sleep(60)
    except BaseException:
        return 0.0


@pytest.mark.parametrize(
    ("score", "message"),
    [
        (lambda reply: 1 / 0, "raised ZeroDivisionError"),
        (lambda reply: float("nan"), "returned nan"),
        (lambda reply: "1", "not a finite number"),
        (lambda reply: re.match(r"(a+)+$", "a" * 80 + "b"), "did not return in 0.2 s"),
        (swallowing, "did not return in 0.2 s"),
    ],
)
def test_a_bad_reward_is_reported_with_the_completion_that_caused_it(score, message):
    task = task_of(
        ROWS, lambda completions: [score(each) if each == "bad" else 0 for each in completions], timeout=0.2
    )
    with pytest.raises(proctor.InputError, match=rf"(?s){message}.*row 1.*'ask 1'.*'bad'"):
        play(task, ["good", "bad"], groups=2)


def test_a_hang_is_reported_off_the_main_thread_and_a_wrong_count_is_refused():
    task = task_of(ROWS, lambda **_: time.sleep(5), timeout=0.1)
    with ThreadPoolExecutor() as pool, pytest.raises(proctor.InputError, match="did not return"):
        pool.submit(play, task, ["reply"]).result()
    with pytest.raises(proctor.InputError, match="one score for each of 2"):
        play(task_of(ROWS, lambda **_: [1.0]), ["a", "b"])


def test_a_reward_model_scores_as_it_does_in_transformers(chatty):
    tokenizer = transformers.AutoTokenizer.from_pretrained(chatty)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(chatty, num_labels=1)
    episodes = play(task_of(ROWS, RewardModel(model)), [" a", " a longer one"])
    for episode, text in zip(episodes, ["ask 0 a", "ask 0 a longer one"], strict=True):
        assert episode.reward == pytest.approx(
            model(**tokenizer(text, return_tensors="pt")).logits.item(), abs=1e-4
        )


def test_every_kind_of_file_gives_the_same_rows(tmp_path):
    rows = [{"prompt": 'Say "007", then; stop\nnow', "answer": "007"}, {"prompt": "Café?", "answer": "1.10"}]
    frame = pd.DataFrame(rows)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "b.csv", index=False)
    titled = (
        "My prompts\n\n" + frame.rename(columns={"prompt": "Prompt"}).to_csv(sep=";", index=False) + ";\n"
    )
    (tmp_path / "c.CSV").write_text(titled, encoding="utf-16")
    (tmp_path / "d.jsonl.gz").write_bytes(
        gzip.compress("\r\n\r\n".join(map(json.dumps, rows)).encode("utf-8-sig"))
    )
    (tmp_path / "e.json").write_text(json.dumps(rows, indent=1))
    for source in [*tmp_path.iterdir(), RowsInMemory(frame), RowsInMemory(frame.to_dict("list"))]:
        assert [row.columns for row in read_prompts(source)] == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", "", "holds no prompts"),
        ("a.jsonl", '{"prompt": "a"}\n{"prompt": ', "line 2: not JSON"),
        ("a.jsonl", '{"question": "a"}', "has no 'prompt', only question"),
        ("a.jsonl", '{"prompt": 3}', "should be text"),
        ("a.jsonl", '{"prompt": "a"}', "too few prompts"),
        ("a.csv", "question,answer\na,b", "has no column 'prompt'"),
        ("a.csv", "prompt,answer\na,b,c", "line 2: has more cells"),
        ("a.parquet", "PAR1", "not a whole Parquet file"),
    ],
)
def test_a_bad_file_of_prompts_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(proctor.InputError, match=message):
        Prompts(tmp_path / name, [len])


def test_a_given_exam_is_kept_whole_and_out_of_training():
    rows = [{"question": str(number)} for number in range(100)]
    task = Prompts(RowsInMemory(rows), [len], exam_file=RowsInMemory(rows[90:]), prompt_column="question")
    train, validation, exam = (
        {int(row.columns["prompt"]) for row in task.listed("default", split)}
        for split in ("train", "validation", "exam")
    )
    assert exam == set(range(90, 100)) and train | validation == set(range(90)) and not train & validation


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_tools_that_wait_run_together_and_failures_go_back_to_the_model():
    barrier = threading.Barrier(3, timeout=10)
    database = sqlite3.connect(":memory:")

    def fetch(first: bool) -> str:
        return time.sleep(0.05) if first else barrier.wait()

    async def later(word: str) -> str:
        return word

    def query(sql: str) -> str:
        return database.execute(sql).fetchone()[0]

    calls = [call_record("fetch", {"first": not at}) for at in range(4)]
    calls += [call_record("later", {"word": "x"}), call_record("query", {"sql": "select 7"})]
    calls += [call_record("add", {"a": 1}), call_record("nothing", {}), call_record("add", "1, 2")]
    results = Toolbox([fetch, later, query, add], 20).run(calls)
    database.close()
    assert [each.failed for each in results] == [False] * 6 + [True] * 3
    assert [each.text for each in results[4:6]] == ["x", "7"] and "not found" in results[7].text


@pytest.mark.parametrize("template", [None, "qwen2_5", "qwen3", "llama3_1"])
def test_a_call_is_written_and_read_in_the_models_own_way(chatty, template):
    policy = LanguagePolicy(LanguageModel(name=chatty, lora=None))
    if template:
        text = (Path(trl.__file__).parent / "chat_templates" / f"{template}.jinja").read_text()
        policy.tokenizer.chat_template = text.replace("<|eot_id|>", "<|im_end|>")
    chat = policy.chat_tokenizer
    request = {"messages": [{"role": "user", "content": "1 + 2?"}], "tools": Toolbox([add], None).schemas}
    message = {"role": "assistant", "content": "", "tool_calls": [call_record("add", {"a": 1, "b": 2})]}
    prompt = chat.prompt(request)
    assert "Add two numbers" in policy.tokenizer.decode(prompt)
    assert (
        chat.reply(request, prompt, list(chat.demonstrated(request, message))).message["tool_calls"]
        == message["tool_calls"]
    )
    assert (
        "tool_calls"
        not in chat.reply(request, prompt, list(chat.demonstrated(request, "It is {3}."))).message
    )


def test_a_prompt_has_no_date_takes_template_options_and_can_begin_the_reply(chatty):
    policy = LanguagePolicy(LanguageModel(name=chatty, lora=None, template_options={"mood": "calm"}))
    begun = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "<think>"}]
    assert policy.tokenizer.decode(policy.chat_tokenizer.prompt({"messages": begun})).endswith(
        "assistant\n<think>"
    )
    policy.tokenizer.chat_template = "{{ strftime_now('%Y') }} {{ mood }}"
    assert policy.tokenizer.decode(policy.chat_tokenizer.prompt({"messages": "hi"})) == "2025 calm"


def secret(word: str) -> str:
    """Tell."""
    return word[-1]


def told(completions, answer):
    return [
        chat[-1]["content"] == right and chat[1]["role"] == "tool"
        for chat, right in zip(completions, answer, strict=True)
    ]


def test_a_model_learns_to_call_a_tool_and_the_loss_is_on_its_own_tokens(tiny, tmp_path):
    call = {"role": "assistant", "content": None, "tool_calls": [call_record("secret", {"word": "a7"})]}
    completion = [call, {"role": "tool", "content": "7"}, {"role": "assistant", "content": "7"}]
    rows = [{"prompt": str(number), "answer": "7", "completion": completion} for number in range(100, 200)]
    plan = {
        "task": {"name": "prompts", "file": rows, "reward": told, "tools": [secret], "success_at": 1},
        "model": {"name": tiny(), "lora": False, "max_new_tokens": 150, "dtype": "float32"},
        "demonstrations": {"problems": 8, "validation_problems": 2},
        "cloning": {"epochs": 120, "learning_rate": 0.01, "batch_size": 16},
        "grpo": {"steps": 1, "groups": 2, "group_size": 2, "temperature": 0.1, "validation_problems": 2},
        "monitor": False,
        "exam": {"episodes": 6, "baselines": []},
        "threads": 1,
    }
    outcome = proctor.train(plan, tmp_path / "run")
    assert outcome.exam.results["grpo"]["success"].mean > 0.8
    logged = read_metrics(outcome.run)[-1].values
    written = '<tool_call>{"name": "secret", "arguments": {"word": "a7"}}</tool_call>'
    assert (logged["tools/calls"], logged["tokens"]) == (1, len(written) + 1 + len("7") + 1)
    loaded = proctor.load(outcome.run)
    assert loaded.act("150").message["tool_calls"] == call["tool_calls"]
    assert loaded.act("150", tools=[secret]) == "7"


def test_the_last_number_is_compared_by_value():
    replies = ["So 3-1 is $1,200.00.", "-5", "10 - 5", "no number", "1200 or 7"]
    assert last_number_is_right(replies, ["6 * 200\n#### 1200", -5, "-5", "", "1200"]) == [
        True,
        True,
        False,
        False,
        False,
    ]


def test_a_stray_space_after_a_cell_and_a_closing_fence_change_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("```csv\nprompt,answer,level\n2 + 2 = ,4 ,easy \n```\n")
    (row,) = read_prompts(tmp_path / "a.csv")
    assert row.columns == {"prompt": "2 + 2 = ", "answer": "4", "level": "easy"}
