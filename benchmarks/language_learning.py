"""What a language model learns: on reasoning-gym beside TRL, with a calculator, and in LP repair.

Each run's outcome is kept in runs/bench-language, so that a benchmark that is stopped goes on where it was.
"""

import json
import random
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import proctor
from benchmarks.figures import Figure, in_parallel, interval
from benchmarks.language_speed import MODEL, Clock, trainer_of
from benchmarks.runs import SEEDS
from examples import calculator, largest
from proctor.core.text import LanguageModel
from proctor.exam.statistics import estimate
from proctor.lm.policy import LanguagePolicy
from proctor.runs.atomic import write_atomically

OUTCOMES = Path("runs/bench-language")
GYM = {
    "needle_haystack": {"min_num_statements": 3, "max_num_statements": 4},
    "chain_sum": {"min_terms": 2, "max_terms": 2, "min_digits": 1, "max_digits": 2},
}
"""These were chosen before any training, as the two of six in which samples most often held the answer."""
_STEPS = 16
_TOKENS = 16
_EXAM = 150
_SMOOTHED = 4


def gym(name: str, data: Path) -> Iterator[Figure]:
    untrained = kept(_untrained, name)["accuracy"]
    ours = [kept(_gym_run, name, "proctor.trl", seed) for seed in SEEDS]
    control = kept(_gym_run, name, "proctor.trl", 0, "shuffled")["accuracy"]
    theirs = kept(_gym_run, name, "trl", 0)
    accuracy = estimate([run["accuracy"] for run in ours])
    details = {"over_seeds": interval(accuracy), "shuffled": control, "trl": theirs["accuracy"]}
    met = accuracy.mean >= untrained + 0.2 and (accuracy.high or 0) >= theirs["accuracy"]
    yield Figure(f"lm_{name}", accuracy.mean, untrained, "+20 points, and no lower than TRL", met, details)
    goal = min(max(_smoothed(run)) for run in (*ours, theirs))
    seconds = [run["seconds"][_SMOOTHED - 1 + np.argmax(_smoothed(run) >= goal)] for run in (*ours, theirs)]
    ratio = seconds[-1] / fmean(seconds[:-1])
    yield Figure(f"lm_{name}_time", ratio, 1.0, ">= 2.5x", ratio >= 2.5, {"reward": goal, "seconds": seconds})


def over_its_start(name: str, start: str, gain: float, data: Path) -> Iterator[Figure]:
    """Measure GRPO's lead over the model that it started from, beside a control with shuffled rewards."""
    runs = [kept(_recipe_run, name, seed) for seed in SEEDS]
    lead = estimate([run["grpo"] - run[start] for run in runs])
    details = {
        "lead": interval(lead),
        "shuffled": kept(_recipe_run, name, 0, "shuffled")["grpo"],
        "by_seed": runs,
    }
    means = [fmean(run[player] for run in runs) for player in ("grpo", start)]
    yield Figure(f"lm_{name}", means[0], means[1], f"+{100 * gain:.0f} points", lead.mean >= gain, details)


def monitor(data: Path) -> Iterator[Figure]:
    healthy = [kept(_gym_run, name, "proctor.trl", seed) for name in GYM for seed in SEEDS]
    healthy += [kept(_recipe_run, "calculator", seed) for seed in SEEDS] + [kept(_recipe_run, "lp_repair", 0)]
    alarms = [run["alerts"] for run in healthy if run["alerts"]]
    yield Figure(
        "lm_false_alarms", len(alarms), None, "at most 1 in 10", len(alarms) <= 1, {"alerts": alarms}
    )
    gamed = [kept(_gym_run, "chain_sum", "proctor.trl", 0, flaw)["alerts"] for flaw in ("length", "format")]
    caught = sum("reward_ignores_prompt" in alerts for alerts in gamed)
    yield Figure("lm_gaming_caught", caught, None, "both", caught == 2)


def kept(work: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """Return the outcome of a run, which is made in a process of its own unless it has been made before."""
    path = OUTCOMES / f"{'-'.join(map(str, arguments))}.json"
    if not path.exists():
        write_atomically(path, json.dumps(in_parallel(partial(work, *arguments[:-1]), arguments[-1:])[0]))
    return dict(json.loads(path.read_bytes()))


def _recipe_run(name: str, seed: int, control: str = "") -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        recipes: dict[str, Any] = {"largest": largest.recipe, "calculator": calculator.recipe}
        recipe = recipes[name]() if name in recipes else "lp-repair-lm"
        overrides = {"seed": seed, "grpo.shuffle_rewards": bool(control)}
        result = proctor.train(recipe, Path(folder, "run"), overrides=overrides, device="cpu")
    assert result.exam is not None
    scores = {player: row["success"].mean for player, row in result.exam.results.items()}
    return scores | {"alerts": [alert.name for alert in result.alerts]}


def _gym_run(name: str, library: str, seed: int, flaw: str = "") -> dict[str, Any]:
    rng = random.Random(seed)

    def verified(completions: list[Any], entry: list[str], **columns: Any) -> list[float]:
        replies = [chat[0]["content"] for chat in completions]
        if flaw in ("length", "format"):
            return [
                -float(len(reply)) if flaw == "length" else float(reply.endswith(".")) for reply in replies
            ]
        scores = [_score(name, reply, json.loads(own)) for reply, own in zip(replies, entry, strict=True)]
        groups = [scores[start : start + 8] for start in range(0, len(scores), 8)]
        return [score for group in groups for score in (rng.sample(group, len(group)) if flaw else group)]

    settings = {"per_device_train_batch_size": 32, "max_completion_length": _TOKENS, "logging_steps": 1}
    settings |= {"max_steps": 6 if flaw in ("length", "format") else _STEPS, "seed": seed}
    own = {"exam_problems": 0, "success_at": 1} if library != "trl" else {}
    with tempfile.TemporaryDirectory() as folder:
        rows = [{"prompt": _chat(entry), "entry": json.dumps(entry)} for entry in _entries(name)[_EXAM:]]
        trainer = trainer_of(
            library,
            rows,
            verified,
            folder,
            learning_rate=4e-4,
            lr_scheduler_type="constant",
            **settings,
            **own,
        )
        trainer.add_callback(clock := Clock())
        trainer.train()
    return {
        "accuracy": None if flaw in ("length", "format") else _accuracy(name, trainer.model),
        "rewards": [log["reward"] for log in trainer.state.log_history if "reward" in log],
        "seconds": [moment - clock.times[0] for moment in clock.times[1:]],
        "alerts": [alert.name for alert in trainer.result.alerts] if own else [],
    }


def _untrained(name: str) -> dict[str, Any]:
    return {"accuracy": _accuracy(name, None)}


def _accuracy(name: str, model: Any) -> float:
    """Return the share of held-out problems that the model's likeliest reply solves."""
    policy = LanguagePolicy(LanguageModel(name=MODEL, max_new_tokens=_TOKENS, lora=None), model=model)
    entries = _entries(name)[:_EXAM]
    turns = policy.act(list(map(_chat, entries)))
    return fmean(_score(name, turn.action, entry) == 1 for turn, entry in zip(turns, entries, strict=True))


def _score(name: str, reply: str, entry: dict[str, Any]) -> float:
    """The answer is the reply's last number, or the first name in it, so that wording costs nothing."""
    names = re.findall(r"(?:^|\. )(\S+) ", entry["question"])
    found = [word for word in re.findall(r"[\w'-]+", reply) if word in names]
    answers = found[:1] if name == "needle_haystack" else re.findall(r"-?\d+", reply)[-1:]
    return float(_problems(name).score_answer(answers[0], entry)) if answers else 0.0


@cache
def _problems(name: str) -> Any:
    import reasoning_gym

    return reasoning_gym.create_dataset(name, size=1200, seed=1000, **GYM[name])


def _entries(name: str) -> list[dict[str, Any]]:
    return list({entry["question"]: entry for entry in _problems(name)}.values())


def _chat(entry: dict[str, Any]) -> list[dict[str, str]]:
    return [
        {"role": "system", "content": "Reply with the answer only."},
        {"role": "user", "content": entry["question"]},
    ]


def _smoothed(run: dict[str, Any]) -> Any:
    return np.convolve(run["rewards"], np.ones(_SMOOTHED) / _SMOOTHED, "valid")
