"""This module presents the benchmark's results as JSON records, a table, and curves over steps."""

import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from statistics import fmean
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from proctor.apps.lp.env.repair_state import MAX_EDITS
from proctor.apps.lp.problems.levels import GRADES
from proctor.extend import STYLE, Exam

MEASURES = {
    "optimal": "RR@5",
    "success": "TR@5",
    "conflict_named": "DA",
    "diagnosis_f1": "F1",
    "objective_kept": "OP",
    "objective_within_1%": "OP≥0.99",
}
_STEPS = range(1, MAX_EDITS + 1)


def by_grade(exam: Exam) -> dict[str, Exam]:
    grades = [level.rpartition("-")[2] for level in exam.levels]
    return replace(exam, levels=grades).by_level


def within(rows: Sequence[Mapping[str, float]], measure: str) -> list[float]:
    """Return for each k the share of episodes that achieve the measure within k steps."""
    return [fmean(bool(row[measure]) and row["steps"] <= most for row in rows) for most in _STEPS]


def records(exam: Exam) -> Iterator[dict[str, Any]]:
    """Yield a record for each policy at each level and grade."""
    for level, part in (exam.by_level | by_grade(exam)).items():
        for player, results in part.results.items():
            yield {
                "level": level,
                "player": player,
                **{label: asdict(results[measure]) for measure, label in MEASURES.items()},
                "RR@k": within(part.scores[player], "optimal"),
                "TR@k": within(part.scores[player], "success"),
            }


def table(exam: Exam) -> list[str]:
    width = max(map(len, exam.scores))
    lines = []
    for grade, part in by_grade(exam).items():
        title = f"{grade}: {len(part.levels)} problems"
        lines += [
            "",
            title,
            f"  {'%':<{width}}{''.join(f'{label:>9}' for label in MEASURES.values())}  TR@5, 95% interval",
        ]
        for player, results in part.results.items():
            cells = "".join(f"{100 * results[name].mean:9.1f}" for name in MEASURES)
            low, high = (100 * (end or 0) for end in (results["success"].low, results["success"].high))
            lines.append(f"  {player:<{width}}{cells}  [{low:.1f}, {high:.1f}]")
    return lines[1:]


def curves(exam: Exam, measure: str) -> bytes:
    """Return a PNG of RR@k or TR@k, with a panel for each level."""
    levels = exam.by_level
    across = min(len(levels), len(GRADES) + 1)
    down = -(-len(levels) // across)
    with rc_context(STYLE):
        figure = Figure(figsize=(2.2 * across + 1.4, 1.8 * down + 0.5), layout="constrained")
        for place, (level, part) in enumerate(levels.items(), start=1):
            axes = figure.add_subplot(down, across, place, ylim=(-0.03, 1.03), xticks=_STEPS)
            for order, (player, rows) in enumerate(part.scores.items()):
                axes.plot(_STEPS, within(rows, measure), ".-", label=player, linewidth=1.1, zorder=20 - order)
            axes.set_title(level, loc="left", fontsize=10)
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.tick_params(labelleft=place % across == 1 or across == 1)
            axes.grid(alpha=0.3)
        figure.supxlabel("steps, k", fontsize=10)
        figure.supylabel(MEASURES[measure].replace("5", "k"), fontsize=10)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=100)
        return buffer.getvalue()
