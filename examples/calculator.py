"""Teach a small language model to solve word problems with a calculator. `python examples/calculator.py`."""

import operator
import random
import re

import proctor

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
STORIES = {
    "+": [
        "A shop sold {a} hats, then {b} more. How many in all?",
        "A tank holds {b} litres, and {a} are added. How many now?",
    ],
    "-": [
        "A farm had {a} eggs and sold {b}. How many are left?",
        "{b} of {a} seats are taken. How many are free?",
    ],
    "*": [
        "There are {a} crates of {b} pears. How many pears?",
        "A ticket costs {b}. What do {a} tickets cost?",
    ],
    "/": [
        "{b} people share {a} coins equally. How many does each get?",
        "{a} pens go into boxes of {b}. How many boxes?",
    ],
}


def calculate(expression: str) -> str:
    """Work out one operation, such as 12*3."""
    left, sign, right = re.fullmatch(r"\s*(\d+)\s*([-+*/])\s*(\d+)\s*", expression).groups()
    return f"{OPERATIONS[sign](int(left), int(right)):.10g}"


def correct(completions, answer, **columns):
    """The last number of the model's last message is its answer."""
    said = (re.findall(r"-?[\d.]*\d", chat[-1]["content"])[-1:] for chat in completions)
    return [numbers == [right] for numbers, right in zip(said, answer, strict=True)]


def problem(rng):
    sign = rng.choice(list(STORIES))
    a, b = rng.randint(100, 999), rng.randint(12, 99)
    a = a * b if sign == "/" else a
    answer = calculate(expression := f"{a}{sign}{b}")
    call = {"type": "function", "function": {"name": "calculate", "arguments": {"expression": expression}}}
    completion = [{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": answer}]
    return {"prompt": rng.choice(STORIES[sign]).format(a=a, b=b), "answer": answer, "completion": completion}


def recipe():
    rng = random.Random(0)
    rows = [problem(rng) for _ in range(2000)]
    return {
        "task": {
            "name": "prompts",
            "file": rows,
            "reward": correct,
            "success_at": 1,
            "tools": [calculate],
            "max_tool_turns": 2,
        },
        "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_new_tokens": 80},
        "demonstrations": {"problems": 16, "validation_problems": 2},
        "cloning": {"epochs": 3, "batch_size": 8, "learning_rate": 0.001},
        "grpo": {
            "steps": 12,
            "groups": 4,
            "group_size": 4,
            "learning_rate": 0.0002,
            "schedule": "linear",
            "validation_problems": 0,
            "objective": {"weights": "token", "kl": 0},
        },
        "exam": {"episodes": 64},
    }


if __name__ == "__main__":
    print(proctor.train(recipe()).report)
