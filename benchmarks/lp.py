"""LP repair: the shipped weights on generated, real and large models, and the recipes that train them."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import lp_causes, lp_large, lp_levels, lp_real
from benchmarks.figures import Figure, main
from benchmarks.runs import SEEDS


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


def _train(seed: int, *flags: str) -> tuple[dict[str, Any], float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).with_name("proctor"), "train", "lp-repair", "--json", "--out", folder]
        start = time.perf_counter()
        result = subprocess.run(
            [*map(str, command), "--seed", str(seed), *flags], check=True, stdout=subprocess.PIPE
        )
        return json.loads(result.stdout), time.perf_counter() - start


if __name__ == "__main__":
    grades = lp_levels.TARGETS
    rates = [f"{measure}_{grade}" for grade in grades for measure in ("rr", "tr")]
    main(
        __doc__,
        {
            (*rates, "diagnosis_f1", "diagnosis_accuracy", "objective_kept"): lp_levels.table,
            ("calibration_error",): lp_levels.calibration,
            tuple(f"real_top_1_{group}" for group in lp_real.TARGETS): lp_real.planted,
            ("people_top_1",): lp_real.by_people,
            ("infeasible_certified", "infeasible_repaired"): lp_real.infeasible,
            ("seconds_at_2000_rows",): lp_causes.seconds,
            ("large_seconds",): lp_large.large,
            ("demo_true_recovery", "demo_seconds"): demo,
        },
        {
            (*(f"lead_{grade}" for grade in grades), "group_variance"): lp_levels.leads,
            ("demo_shuffled_lead",): shuffled,
            (
                "cause_right",
                "optimum_restored",
                "shortages_called_so",
                "mistakes_called_shortages",
                "sure_and_wrong",
            ): lp_causes.programs,
            ("new_kinds_suspect_right",): lp_causes.new_kinds,
            ("public_cause_right", "public_optimum_restored", "public_sure_and_wrong"): lp_causes.public,
            ("checks_over_cloning", "checks_over_supervised"): lp_causes.checking,
        },
    )
