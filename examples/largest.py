"""Teach a small language model to find the largest of three numbers. `python examples/largest.py`."""

import json
import random
import re
import tempfile
from pathlib import Path

import proctor

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def correct(completions, answer, **columns):
    """The reply's first number is its answer, however it is worded."""
    return [
        re.findall(r"\d+", reply)[:1] == [right] for reply, right in zip(completions, answer, strict=True)
    ]


def recipe(folder):
    rng, file = random.Random(0), Path(folder) / "largest.jsonl"
    with file.open("w") as lines:
        for numbers in (rng.sample(range(10, 100), 3) for _ in range(5000)):
            prompt = "Numbers: {}, {}, {}. Which is the largest? Reply with the number only.".format(*numbers)
            print(json.dumps({"prompt": prompt, "answer": str(max(numbers))}), file=lines)
    return {
        "task": {"name": "prompts", "file": file, "reward": correct, "success_at": 1},
        "model": {"name": MODEL, "max_new_tokens": 12},
        "grpo": {"steps": 16, "learning_rate": 0.0004, "objective": {"weights": "token", "kl": 0}},
        "exam": {"episodes": 250},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(proctor.train(recipe(scratch)).report)
