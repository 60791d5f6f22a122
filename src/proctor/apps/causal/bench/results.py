"""The benchmark's regrets are reported as JSON records, as a table and as curves."""

import io
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from proctor.extend import STYLE, Exam, contrast, holm


def regret_records(exam: Exam) -> Iterator[dict[str, Any]]:
    """Yield each policy's regret in each family, and its paired excess over the first policy's.

    P-values are corrected by Holm's method for the policies in one family.
    """
    for family, part in (exam.by_level | ({"all": exam} if len(exam.by_level) > 1 else {})).items():
        regrets = {
            policy: np.array([[row["regret"] for row in rows]]) for policy, rows in part.scores.items()
        }
        gaps = {policy: contrast(own, regrets[part.candidate]) for policy, own in list(regrets.items())[1:]}
        corrected = dict(zip(gaps, holm([gap.p for gap in gaps.values()]), strict=True))
        for policy, results in part.results.items():
            yield {
                "family": family,
                "player": policy,
                "regret": asdict(results["regret"]),
                "excess": asdict(gaps[policy].difference) if policy in gaps else None,
                "p": corrected.get(policy),
            }


def table(exam: Exam) -> list[str]:
    cells: dict[str, list[str]] = {"": list(exam.scores)}
    for record in regret_records(exam):
        sure = record["p"] is not None and record["p"] < 0.05
        mark = " " if not sure else "+" if record["excess"]["mean"] > 0 else "-"
        cells.setdefault(record["family"], []).append(f"{record['regret']['mean']:.3f}{mark}")
    widths = [max(7, len(policy)) + 2 for policy in exam.scores]
    lines = [f"{name:<14}" + "".join(map(str.rjust, row, widths)) for name, row in cells.items()]
    legend = f"+ is significantly more regret than {exam.candidate}, and - less (paired, Holm's p < 0.05)."
    return ["Regret of the best setting: 0 is the optimum, and 1 is doing nothing.", *lines, legend]


def curves(exam: Exam) -> bytes:
    """Return a PNG of mean regret against the number of experiments, with a panel for each family."""
    names = [*(name for name in exam.measures if name.startswith("regret_at_")), "regret"]
    across = min(4, len(exam.by_level))
    down = -(-len(exam.by_level) // across)
    with rc_context(STYLE):
        figure = Figure(figsize=(max(6, 2.7 * across), 0.6 + 2.1 * down), layout="constrained")
        for place, (family, part) in enumerate(exam.by_level.items(), start=1):
            axes = figure.add_subplot(down, across, place)
            for policy, results in part.results.items():
                first = policy == exam.candidate
                means = [results[name].mean for name in names]
                axes.plot(means, label=policy, linewidth=2.2 if first else 1, zorder=2 + first)
            axes.set_title(family, loc="left", fontsize=10)
            axes.set_ylim(-0.02, min(1.3, axes.get_ylim()[1]))
            axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
            axes.grid(alpha=0.3)
        figure.supxlabel("experiments", fontsize=9)
        figure.supylabel("regret", fontsize=9)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()
