"""Teach a small language model to find the largest of four numbers. `python examples/largest.py`."""

import json
import random
import re
import tempfile
from pathlib import Path

import proctor


def correct(completions, answer, **columns):
    """The reply's first number is its answer, however it is worded."""
    return [
        re.findall(r"\d+", reply)[:1] == [right] for reply, right in zip(completions, answer, strict=True)
    ]


def recipe(folder):
    rng, file = random.Random(0), Path(folder) / "largest.jsonl"
    with file.open("w") as lines:
        for numbers in (rng.sample(range(10, 100), 4) for _ in range(5000)):
            prompt = f"Which of these numbers is the largest? {', '.join(map(str, numbers))}"
            print(json.dumps({"prompt": prompt, "answer": str(max(numbers))}), file=lines)
    return {
        "task": {"name": "prompts", "file": file, "reward": correct, "success_at": 1},
        "model": {"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_new_tokens": 12},
        "grpo": {
            "steps": 30,
            "objective": {"preset": "dapo", "dynamic_sampling": False, "overlong_buffer": 0},
        },
        "exam": {"episodes": 250},
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(proctor.train(recipe(scratch)).report)
