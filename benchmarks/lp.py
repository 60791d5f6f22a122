"""LP repair: the demo, the shipped weights on generated and on real models, and real infeasible files."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.figures import Figure, in_parallel, interval, main
from proctor.apps.lp import baselines, repair
from proctor.apps.lp.files import read_model
from proctor.apps.lp.repairers import WEIGHTS, find_repairer
from proctor.apps.lp.saboteur import KINDS, Saboteur
from proctor.apps.lp.solver import Solver
from proctor.apps.lp.task import BUDGET, RepairTask, follow
from proctor.apps.lp.workbench import CHECKED, Workbench
from proctor.core.problems import Ticket, generator, tickets
from proctor.core.task import Rule
from proctor.exam.results import Exam
from proctor.exam.statistics import estimate, paired_difference
from proctor.runs.checkpoints import load_weights
from proctor.training.rollouts import play

SEEDS = (0, 1, 2)
FAULTS_PER_KIND = 3
RANKERS = ("shipped", "policy alone", "heuristic", "elastic", "random")


def demo(data: Path) -> Iterator[Figure]:
    """The recipe that `make demo` trains, by the command, one seed after another."""
    runs = [_train(seed) for seed in SEEDS]
    leads = [summary["differences"]["cloning"]["success"] for summary, _ in runs]
    recovery = {
        player: [summary["results"][player]["success"]["mean"] for summary, _ in runs]
        for player in runs[0][0]["results"]
    }
    yield Figure(
        "demo_true_recovery",
        float(np.mean(recovery["grpo"])),
        float(np.mean(recovery["cloning"])),
        "above cloning, each seed's interval clear of zero",
        all(lead["low"] > 0 for lead in leads),
        {
            "by_seed": recovery,
            "alerts": [alert["name"] for summary, _ in runs for alert in summary["alerts"]],
            "lead_by_seed": [[lead[key] for key in ("mean", "low", "high")] for lead in leads],
        },
    )
    seconds = [taken for _, taken in runs]
    yield Figure(
        "demo_seconds", max(seconds), None, "< 180 on two cores", max(seconds) < 180, {"by_seed": seconds}
    )


def shuffled(data: Path) -> Iterator[Figure]:
    runs = [_train(seed, "--set", "grpo.shuffle_rewards=true")[0] for seed in SEEDS]
    leads = [summary["differences"]["cloning"]["success"] for summary in runs]
    gains = [lead["mean"] for lead in leads]
    met = not any(lead["low"] > 0 for lead in leads)
    yield Figure(
        "demo_shuffled_lead", float(np.mean(gains)), 0.0, "no gain over cloning", met, {"by_seed": gains}
    )


def generated(data: Path) -> Iterator[Figure]:
    problems = tickets("exam", RepairTask.levels, 2000, "benchmark")
    sheets = in_parallel(
        _play_generated, [problems[start : start + 50] for start in range(0, len(problems), 50)]
    )
    scores = {player: [row for sheet in sheets for row in sheet[player]] for player in sheets[0]}
    exam = Exam("lp-repair", scores, [ticket.level for ticket in problems])
    lead = exam.differences["heuristic"]["success"]
    yield Figure(
        "generated_true_recovery",
        exam.results["shipped"]["success"].mean,
        exam.results["heuristic"]["success"].mean,
        "above the heuristic",
        bool(lead.low and lead.low > 0),
        {
            **{
                name: {player: interval(row[name]) for player, row in exam.results.items()}
                for name in ("success", "exact_value")
            },
            "lead": {player: interval(row["success"]) for player, row in exam.differences.items()},
        },
    )


def real_faults(data: Path) -> Iterator[Figure]:
    """Faults within one model are alike, so the unit of the means and intervals is the model."""
    models = in_parallel(_rank_planted, sorted((data / "lp" / "feasible").iterdir()))
    for name, levels in (
        ("real_top_1", KINDS),
        ("real_top_1_familiar", ["familiar"]),
        ("real_top_1_unfamiliar", ["unfamiliar"]),
    ):
        faults = [found for model in models if (found := [hits for level, hits in model if level in levels])]
        rates = dict(zip(RANKERS, np.array([np.mean(found, axis=0) for found in faults]).T, strict=True))
        ours, theirs = float(rates["shipped"].mean()), float(rates["heuristic"].mean())
        details = {
            "models": len(faults),
            "faults": sum(map(len, faults)),
            **{ranker: interval(estimate(rate)) for ranker, rate in rates.items()},
            "lead": interval(paired_difference(rates["shipped"], rates["heuristic"])),
        }
        yield Figure(name, ours, theirs, "no worse than the heuristic", ours >= theirs, details)


def infeasible(data: Path) -> Iterator[Figure]:
    paths = sorted((data / "lp" / "infeasible").iterdir())
    methods, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            start = time.perf_counter()
            methods.append(repair(path, folder).method)
            seconds.append(time.perf_counter() - start)
    repaired = sum(method is not None for method in methods)
    details = {
        "by_policy": methods.count("policy"),
        "median_seconds": np.median(seconds),
        "most_seconds": max(seconds),
    }
    yield Figure("infeasible_repaired", repaired, None, f"all {len(paths)}", repaired == len(paths), details)


def _train(seed: int, *flags: str) -> tuple[dict[str, Any], float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("proctor"), "train", "lp-repair", "--json", "--out", folder]
        start = time.perf_counter()
        result = subprocess.run(
            [*map(str, command), "--seed", str(seed), *flags], check=True, stdout=subprocess.PIPE
        )
        return json.loads(result.stdout), time.perf_counter() - start


def _play_generated(batch: Sequence[Ticket]) -> dict[str, list[dict[str, float]]]:
    task = RepairTask()
    load_weights(WEIGHTS / "suspects.safetensors", task.suspects)
    guided, alone = find_repairer("shipped").strategies
    players: dict[str, Rule] = {
        "shipped": partial(follow, guided),
        "policy alone": partial(follow, alone),
        **task.baselines(),
    }
    problems = [ticket.draw(task) for ticket in batch]
    return {
        name: [group.episodes[0].scores(judged=True) for group in play(task, rule, batch, problems)]
        for name, rule in players.items()
    }


def _rank_planted(path: Path) -> list[tuple[str, list[float]]]:
    """For each fault that can be planted in the model, its level and whether each ranker puts it first."""
    model, shipped = read_model(path), find_repairer("shipped")
    solver = Solver(model.relaxation(), BUDGET, objective=True)
    solver.run()
    results = []
    for level, kinds in KINDS.items():
        rng = generator("benchmark", path.name, level)
        saboteur = Saboteur(model, solver.point(), rng, level)
        for fault in dict.fromkeys(saboteur.plant(kind, BUDGET) for kind in kinds * FAULTS_PER_KIND):
            if fault is None:
                continue
            bench = Workbench(model.edited([fault]), BUDGET)
            players = (shipped.strategies[1], baselines.heuristic, baselines.elastic)
            picks = [shipped.rank(bench)[0][0], *(player(bench, CHECKED, rng).line for player in players)]
            conflict = bench.version(()).conflict.lines
            results.append(
                (level, [*(pick == fault.line for pick in picks), (fault.line in conflict) / len(conflict)])
            )
    return results


if __name__ == "__main__":
    main(
        __doc__,
        {
            ("real_top_1", "real_top_1_familiar", "real_top_1_unfamiliar"): real_faults,
            ("generated_true_recovery",): generated,
            ("infeasible_repaired",): infeasible,
            ("demo_true_recovery", "demo_seconds"): demo,
            ("demo_shuffled_lead",): shuffled,
        },
    )
