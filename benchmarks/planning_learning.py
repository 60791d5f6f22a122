"""The planning policy on held-out requests, from three seeds."""

import json
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.figures import Figure, in_parallel, interval
from benchmarks.runs import SEEDS, finished
from proctor.apps.planning.plans.augmentation import variants
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.network import load_policy
from proctor.apps.planning.tools.argument_binding import bind_results
from proctor.apps.planning.training.env import Request
from proctor.apps.planning.training.public_task import PublicPlanning
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import ProblemRef
from proctor.exam.bootstrap import Scores, contrast, mean_of
from proctor.runs.folder import RunFolder

FOLDER = Path("runs/bench-planning")
_F1 = ("node_f1", "link_f1")
_KINDS: Mapping[str, Mapping[str, Any]] = {
    "general": {"grpo": False},
    "no-nestful": {
        "task.sets": ["agents", "services", "taskbench", "seal", "ultratool"],
        "levels": ["agents", "services", "services-bare", "taskbench", "ultratool", "seal-bare", "seal-made"],
        "demonstrations.problems": 3500,
        "grpo": False,
    },
    "all": {"grpo.passes": 2},
    "few": {"demonstrations.problems": 300},
    "shuffled": {"demonstrations.problems": 300, "grpo.shuffle_rewards": True, "grpo.passes": 3},
}


def run(data: Path, kind: str, seed: int) -> Path:
    """The last three kinds learn UltraTool's catalogue, starting from the general policy of their seed."""
    overrides, recipe = {"seed": seed, "exam": False, "task.data": data / "planning"}, "planning-general"
    if kind not in ("general", "no-nestful"):
        start = str(run(data, "general", seed).resolve())
        task = {"name": "planning-public", "sets": ["ultratool"], "memory": True, "start": start}
        overrides, recipe = {"task": task, **overrides}, "planning"
    return finished((FOLDER / f"{kind}-{seed}", recipe, overrides | dict(_KINDS[kind])))


def runs(data: Path, kind: str) -> list[Path]:
    return in_parallel(partial(run, data, kind), SEEDS)


def on_ultratool(data: Path) -> Iterator[Figure]:
    task = _task(data, "ultratool")
    requests, known = (
        task.listed("ultratool", "exam"),
        {each.reference for each in task.listed("ultratool", "train")},
    )
    known |= {each.reference for each in task.listed("ultratool", "validation")}
    novel = np.array([each.reference not in known for each in requests])
    ours, nearest, plain = (
        _scores(task, requests, each) for each in (runs(data, "all"), ["nearest"], ["heuristic"])
    )
    clones = _scores(task, requests, [RunFolder(each).best("cloning") for each in runs(data, "all")])
    for name, least in zip(_F1, (84, 63), strict=True):
        apart = {"novel": _mean(ours[name][:, novel]), "novel_nearest": nearest[name][:, novel].mean()}
        more = {**apart, "novel_plans": int(novel.sum()), "cloning": _mean(clones[name])}
        yield _at_least(f"ultratool_{name}", ours[name], nearest[name], least, **more)
    yield _gain("quality_over_heuristic", ours["quality"], plain["quality"], 25)


def reinforcement(data: Path) -> Iterator[Figure]:
    task = _task(data, "ultratool")
    requests, few = task.listed("ultratool", "exam"), runs(data, "few")
    clones, ours = (
        _scores(task, requests, [RunFolder(each).best(stage) for each in few])
        for stage in ("cloning", "grpo")
    )
    control = _scores(task, requests, runs(data, "shuffled"))
    for name, least in zip(_F1, (12, 15), strict=True):
        lead, luck = (
            contrast(each[name], clones[name], same_seeds=True).difference for each in (ours, control)
        )
        details = {"lead": interval(lead), "cloning": _mean(clones[name]), "grpo": _mean(ours[name])}
        met = lead.mean >= least and (luck.low or 0) <= 0
        yield Figure(
            f"grpo_gain_{name}",
            lead.mean,
            luck.mean,
            f"≥ {least}",
            met,
            details | {"shuffled": interval(luck)},
        )


def unseen(data: Path) -> Iterator[Figure]:
    """UltraTool's test set, and all of NESTFUL."""
    for level, kind, targets in (("ultratool", "general", (58, 25)), ("nestful", "no-nestful", (73, 40))):
        task = _task(data, level)
        exam = list(task.listed(level, "exam"))
        rest = [*task.listed(level, "train"), *task.listed(level, "validation")] if level == "nestful" else []
        ours, plain = (_scores(task, exam + rest, each) for each in (runs(data, kind), ["heuristic"]))
        for name, least in zip(_F1, targets, strict=True):
            held = _mean(ours[name][:, : len(exam)])
            yield _at_least(f"unseen_{level}_{name}", ours[name], plain[name], least, exam_split=held)


def general(data: Path) -> Iterator[Figure]:
    """The general policy, on held-out requests of catalogues that it has met."""
    for level, name, least in (("nestful", "quality", 25), ("taskbench", "parallelism", 30)):
        task = _task(data, level)
        ours, plain = (
            _scores(task, task.listed(level, "exam"), each) for each in (runs(data, "general"), ["heuristic"])
        )
        yield _gain(
            f"general_{name}_over_heuristic", ours[name], plain[name], least, sound=_mean(ours["sound"])
        )


def augmentation(data: Path) -> Iterator[Figure]:
    """A team gives 100 plans for generated branching requests, as they are or written as chains. A policy is
    cloned from them, with and without their variants, and is examined against the true plans."""
    task = _task(data, "taskbench")
    train, exam = (
        [each for each in task.listed("taskbench", split) if each.catalogue == "multimedia"]
        for split in ("train", "exam")
    )
    tools = task.catalogues["multimedia"]
    listed = [
        {"name": tool.name, "description": tool.description}
        | {key: list(map(vars, getattr(tool, key))) for key in ("inputs", "outputs")}
        for tool in tools.values()
    ]
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "tools.json").write_text(json.dumps(listed))
    for style in ("chains", "true"):
        outlines = {each.text: each.reference for each in train[:100] if each.reference}
        plans = [
            bind_results(
                (Skeleton.chain(skeleton.tools) if style == "chains" else skeleton).plan(text, tools), tools
            )
            for text, skeleton in outlines.items()
        ]
        quality = []
        for name, lessons in (
            ("plain", plans),
            ("augmented", [made for each in plans for made in variants(each, tools)]),
        ):
            path = FOLDER / f"{style}-{name}.jsonl"
            path.write_text("".join(json.dumps(each.record()) + "\n" for each in lessons))
            overrides = {
                "task.tools": FOLDER / "tools.json",
                "task.plans": path,
                "grpo": False,
                "exam": False,
            }
            jobs = [
                (
                    FOLDER / f"{style}-{name}-{seed}",
                    "planning",
                    overrides
                    | {"seed": seed, "task.start": None, "cloning.epochs": 25, "cloning.patience": 25},
                )
                for seed in SEEDS
            ]
            quality.append(_scores(task, exam, list(map(finished, jobs)))["quality"])
        lead = contrast(quality[1], quality[0], same_seeds=True).difference
        yield Figure(
            f"augmented_{style}",
            quality[1].mean(),
            quality[0].mean(),
            "stated",
            True,
            {"lead": interval(lead)},
        )


@cache
def _task(data: Path, name: Any) -> PublicPlanning:
    return PublicPlanning(data / "planning", (name,))


def _scores(
    task: PublicPlanning, requests: Sequence[Request], policies: Sequence[Path | str]
) -> dict[str, Scores]:
    """In points, [players, requests]. A player is a run, a checkpoint or a baseline's name."""
    rows = []
    for each in policies:
        policy = task.baselines()[each] if isinstance(each, str) else load_policy(each)
        groups = collect_rollouts(task, policy, [ProblemRef("exam", "", 0)] * len(requests), requests)
        rows.append([group.episodes[0].metrics for group in groups])
    return {name: 100 * np.array([[each[name] for each in row] for row in rows]) for name in rows[0][0]}


def _mean(scores: Scores) -> list[float | None]:
    return interval(mean_of(scores))


def _at_least(name: str, ours: Scores, theirs: Scores, least: float, **more: Any) -> Figure:
    details = {"interval": _mean(ours), "lead": interval(contrast(ours, theirs).difference), **more}
    return Figure(name, ours.mean(), theirs.mean(), f"≥ {least}", bool(ours.mean() >= least), details)


def _gain(name: str, ours: Scores, theirs: Scores, least: float, **more: Any) -> Figure:
    gain = 100 * float(ours.mean() / theirs.mean() - 1)
    return Figure(
        name,
        gain,
        0,
        f"≥ +{least}%",
        gain >= least,
        {"ours": _mean(ours), "heuristic": theirs.mean(), **more},
    )
