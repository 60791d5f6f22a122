"""Teach a small language model to find the largest of three numbers. `python examples/largest.py`."""

import random
import re

import proctor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def correct(completions, answer, **columns):
    """The reply's first number is its answer, however it is worded."""
    return [
        re.findall(r"\d+", reply)[:1] == [right] for reply, right in zip(completions, answer, strict=True)
    ]


def problem(rng):
    numbers = rng.sample(range(10, 100), 3)
    prompt = "Numbers: {}, {}, {}. Which is the largest? Reply with the number only.".format(*numbers)
    return {"prompt": prompt, "answer": str(max(numbers))}


def recipe():
    rng = random.Random(0)
    rows = [problem(rng) for _ in range(5000)]
    return {
        "task": {"name": "prompts", "file": rows, "reward": correct, "success_at": 1},
        "model": {"name": MODEL, "max_new_tokens": 12},
        "grpo": {"steps": 16, "learning_rate": 0.0004, "objective": {"weights": "token", "kl": 0}},
        "exam": {"episodes": 250},
    }


if __name__ == "__main__":
    print(proctor.train(recipe()).report)
