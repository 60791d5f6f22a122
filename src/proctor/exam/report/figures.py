"""The report's figures, as SVG."""

import io
from collections.abc import Sequence

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from proctor.exam.results import Exam
from proctor.runs.journal import Journal
from proctor.runs.metrics import Row
from proctor.runs.ui.plot_style import BLUE, GREY, ORANGE, RED, STYLE

_CURVES = (
    *("loss", "reward", "success", "kl", "flat_groups", "entropy", "clipped"),
    *("approx_kl", "explained_variance", "value_loss", "critic_loss", "q_value"),
)


def scores_figure(exam: Exam) -> bytes:
    """Draw each policy's headline measure with its interval."""
    with rc_context(STYLE):
        figure = Figure(figsize=(7.5, 0.8 + 0.32 * len(exam.scores)), layout="constrained")
        axes = figure.subplots()
        for place, (policy, results) in enumerate(exam.results.items()):
            if value := results.get(exam.headline):
                colour = BLUE if policy == exam.candidate else GREY
                axes.plot(value.mean, place, "o", color=colour)
                if value.low is not None and value.high is not None:
                    axes.hlines(place, value.low, value.high, color=colour)
        axes.set_yticks(range(len(exam.scores)), list(exam.scores))
        axes.set_ylim(len(exam.scores) - 0.5, -0.5)
        axes.set_xlabel(exam.label(exam.headline))
        axes.grid(axis="x", alpha=0.3)
        if exam.is_share(exam.headline):
            axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        return _svg(figure)


def curves_figure(exam: Exam, rows: Sequence[Row], journal: Journal) -> bytes | None:
    """Draw a panel for each stage's main measures, on training and on validation problems."""
    stages = dict.fromkeys(row.stage for row in rows)
    seen = {(row.stage, name) for row in rows for name in row.values}
    logged = [(stage, name) for stage in stages for name in _CURVES if (stage, name) in seen]
    panels = [(stage, name) for stage, name in logged if name != "loss" or (stage, "reward") not in logged]
    panels = [panel for panel in panels if sum(row.stage == panel[0] for row in rows) > 1]
    if not panels:
        return None
    with rc_context(STYLE):
        lines = -(-len(panels) // 3)
        figure = Figure(figsize=(9, height := 2.5 * lines))
        # Set by hand, because finding the margins would take longer than all the rest of a small run.
        figure.subplots_adjust(0.07, 0.5 / height, 0.98, 1 - 0.3 / height, wspace=0.28, hspace=0.47)
        for place, (stage, name) in enumerate(panels, start=1):
            axes = figure.add_subplot(lines, min(3, len(panels)), place)
            _curve(axes, [row for row in rows if row.stage == stage], name)
            axes.set_title(f"{stage}: {exam.label(name)}", loc="left", fontsize=10)
            axes.set_xlabel("epoch" if name == "loss" else "step")
            if (stage, "reward") in logged:
                _events(axes, journal)
        figure.axes[0].legend(frameon=False)
        return _svg(figure)


def components_figure(rows: Sequence[Row], journal: Journal) -> bytes | None:
    """Draw each reward component's mean during training."""
    names = dict.fromkeys(name for row in rows for name in row.values if name.startswith("reward/"))
    if not names:
        return None
    with rc_context(STYLE):
        figure = Figure(figsize=(9, 2.8), layout="constrained")
        axes = figure.subplots()
        lines = []
        for name in names:
            points = [(row.step, row.values[name]) for row in rows if name in row.values]
            lines += axes.plot(*zip(*points, strict=True), linewidth=1.2)
        _events(axes, journal)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        figure.legend(
            lines, [name.removeprefix("reward/") for name in names], loc="outside right upper", frameon=False
        )
        return _svg(figure)


def _events(axes: Axes, journal: Journal) -> None:
    for span in journal.curriculum[1:]:
        axes.axvline(span.first_step - 0.5, color=GREY, linestyle="--", linewidth=0.9)
    for step in {alert.step for alert in journal.alerts} - {0}:
        axes.axvline(step, color=RED, linestyle=":", linewidth=1.1)


def _curve(axes: Axes, rows: Sequence[Row], name: str) -> None:
    for key, label, colour, marker in (
        (name, "training", BLUE, ""),
        (f"validation/{name}", "validation", ORANGE, "."),
    ):
        if points := [(row.step, row.values[key]) for row in rows if key in row.values]:
            axes.plot(*zip(*points, strict=True), color=colour, label=label, marker=marker, linewidth=1.1)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(alpha=0.3)


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()
