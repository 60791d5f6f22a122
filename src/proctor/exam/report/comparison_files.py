"""A comparison's tables and figures: in the terminal, and as files for a paper."""

import io
import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proctor.core.errors import InputError
from proctor.exam.comparison import Comparison, compare_variants
from proctor.exam.report.table_formats import Rows, comma_separated, latex, markdown
from proctor.exam.report.terminal import cell
from proctor.exam.run_scores import read_runs, variants_of
from proctor.exam.statistics import Estimate
from proctor.runs.atomic import unused_path, write_atomically
from proctor.runs.metrics import read_metrics
from proctor.runs.ui.plot_style import STYLE
from proctor.runs.ui.terminal import printable, say


def compare(
    runs: str | Path | Iterable[str | Path], out: str | Path | None = None, *, measure: str | None = None
) -> Comparison:
    """Compare runs that were evaluated on the same problems, and write tables and figures into the new folder
    `out`.

    Each variant is set against each other, and against the strongest baseline.
    """
    paths = [Path(runs)] if isinstance(runs, str | Path) else list(map(Path, runs))
    folder = unused_path(Path("runs"), "comparison") if out is None else Path(out)
    if not paths:
        raise InputError("there are no runs to compare")
    if folder.exists() and not (folder.is_dir() and next(folder.iterdir(), None) is None):
        raise InputError(f"{folder}: is not empty; choose another --out")
    comparison = compare_variants(variants_of(read_runs(paths)), folder, measure)
    write_comparison(comparison)
    return comparison


def write_comparison(comparison: Comparison) -> None:
    folder = comparison.folder
    write_atomically(folder / "comparison.json", json.dumps(comparison.record(), indent=1))
    for (name, names), shown, exact in zip(_TABLES, _shown(comparison), _exact(comparison), strict=True):
        write_atomically(folder / f"{name}.md", markdown(shown, names))
        write_atomically(folder / f"{name}.tex", latex(shown, names))
        write_atomically(folder / f"{name}.csv", comma_separated(exact))
    # Type 42 fonts, because many publishers refuse type 3.
    with rc_context(STYLE | {"pdf.fonttype": 42}):
        for name, figure in (
            ("results", _results_figure(comparison)),
            ("curves", _curves_figure(comparison)),
        ):
            for kind, metadata in (("pdf", {"CreationDate": None}), ("png", {})) if figure else ():
                assert figure is not None
                buffer = io.BytesIO()
                figure.savefig(buffer, format=kind, dpi=200, metadata=metadata)
                write_atomically(folder / f"{name}.{kind}", buffer.getvalue())


def print_comparison(comparison: Comparison) -> None:
    say(f"\nComparison of {comparison.label} on {comparison.problems} unseen problems")
    console = Console()
    if not console.is_terminal:
        console.width = 160
    for (_, names), (header, *rows) in zip(_TABLES, _shown(comparison), strict=True):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
        for place, title in enumerate(header):
            table.add_column(
                Text(printable(title)), justify="left" if place < names else "right", overflow="fold"
            )
        for row in rows:
            table.add_row(*(Text(printable(str(text))) for text in row))
        console.print(table)
    if any(each.runs and each.seeds < 3 for each in comparison.standings):
        say("With fewer than three seeds, this says little of what another seed would do.")
    say(f"Tables and figures: {comparison.folder}")


_TABLES = (("results", 1), ("differences", 2))


def _shown(comparison: Comparison) -> tuple[Rows, Rows]:
    share = comparison.is_share
    results = [
        [
            each.name,
            each.seeds,
            *cell(each.mean, share=share),
            cell(Estimate(each.iqm, None, None, 1), share=share)[0],
        ]
        for each in comparison.standings
    ]
    differences = [
        [
            *(each.first, each.second, *cell(each.difference, share=share, signed=True)),
            *(
                f"{each.improvement:.2f}",
                f"{each.p_corrected:.3f}" if each.p_corrected >= 0.001 else "< 0.001",
            ),
            "yes" if each.significant else "no",
        ]
        for each in comparison.differences
    ]
    header = ["Variant", "Against", "Difference", "95% interval", "P(better)", "Holm's p", "Significant"]
    return [["Variant", "Seeds", comparison.label.capitalize(), "95% interval", "IQM"], *results], [
        header,
        *differences,
    ]


def _exact(comparison: Comparison) -> tuple[Rows, Rows]:
    results = [
        [each.name, each.seeds, each.mean.mean, each.mean.low, each.mean.high, each.iqm]
        for each in comparison.standings
    ]
    differences = [
        [
            *(each.first, each.second, each.difference.mean, each.difference.low, each.difference.high),
            *(each.improvement, each.p, each.p_corrected, each.significant),
        ]
        for each in comparison.differences
    ]
    header = [
        "first",
        "second",
        "difference",
        "low",
        "high",
        "improvement",
        "p",
        "p_corrected",
        "significant",
    ]
    return [["name", "seeds", "mean", "low", "high", "iqm"], *results], [header, *differences]


def _results_figure(comparison: Comparison) -> Figure:
    standings = comparison.standings
    figure = Figure(figsize=(5.5, 0.8 + 0.3 * len(standings)), layout="constrained")
    axes = figure.subplots()
    for place, each in enumerate(standings):
        colour = f"C{place}" if each.runs else "grey"
        axes.plot(each.by_seed, [place] * each.seeds, "|", color=colour)
        axes.plot(each.mean.mean, place, "o", color=colour)
        if each.mean.low is not None and each.mean.high is not None:
            axes.hlines(place, each.mean.low, each.mean.high, color=colour)
    axes.set_yticks(range(len(standings)), [each.name for each in standings])
    axes.set_ylim(len(standings) - 0.5, -0.5)
    axes.set_xlabel(f"{comparison.label} (95% interval; ticks are seeds)")
    axes.grid(axis="x", alpha=0.3)
    if comparison.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def _curves_figure(comparison: Comparison) -> Figure | None:
    """Draw the validation curves, if the runs logged this measure."""
    figure = Figure(figsize=(6.5, 3), layout="constrained")
    lines = {}
    axes = figure.subplots()
    for place, each in enumerate(comparison.standings):
        points = defaultdict(list)
        for row in (row for run in each.runs for row in read_metrics(Path(run))):
            if (value := row.values.get(f"validation/{comparison.measure}")) is not None:
                points[row.step].append(value)
        if steps := sorted(step for step, values in points.items() if len(values) == each.seeds):
            values = np.array([points[step] for step in steps])
            (lines[each.name],) = axes.plot(steps, values.mean(axis=1), color=f"C{place}", marker=".")
            axes.fill_between(
                steps, values.min(axis=1), values.max(axis=1), color=f"C{place}", alpha=0.15, lw=0
            )
    axes.set_xlabel("step (bands span the seeds)")
    axes.set_ylabel(f"validation {comparison.label}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    if comparison.is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    if not lines:
        return None
    figure.legend(lines.values(), lines, loc="outside right upper", frameon=False)
    return figure
