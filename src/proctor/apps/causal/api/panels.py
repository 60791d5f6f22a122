"""Each function here draws one row of charts: the causes, the responses, the progress or a first design."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter

from proctor.apps.causal.api.advice import Advice
from proctor.apps.causal.api.analysis import Analysis
from proctor.apps.causal.data.dataset import Array, Setting
from proctor.extend import BLUE, GREY, ORANGE

_MOST_CAUSES = 12
_MOST_EXPERIMENTS = 6
_MOST_PANELS = 4


@dataclass(frozen=True)
class Response:
    """The outcome's intervals, [3, values], as one variable moves and the others stay at their best."""

    column: str
    values: Array
    intervals: Array
    best: float
    labels: Sequence[str]
    log: bool


def responses(analysis: Analysis, best: Setting) -> list[Response]:
    """Return the responses to the variables that matter most. Others give way where a constraint needs it."""
    space = analysis.space
    found = []
    places = np.flatnonzero(~np.isnan(best))
    for place in places[np.argsort(-analysis.models[0].relevance[places])][: 2 * _MOST_PANELS].tolist():
        grid = np.unique(space.choices[place])
        settings = space.repaired(np.where(np.arange(len(best)) == place, grid[:, None], best))
        settings = settings[np.unique(settings[:, place], return_index=True)[1]]
        variable = analysis.prepared.variables[place]
        values = space.natural(settings)[:, place]
        labels = [str(variable.labels[int(code)]) for code in values] if variable.labels else []
        if len(values) > 1:
            own = space.natural(best)[place]
            found.append(
                Response(
                    variable.column, values, analysis.intervals(settings), own, labels, place in space.log
                )
            )
    return sorted(found, key=lambda each: -np.ptp(each.intervals[0]))[:_MOST_PANELS]


def causes_and_experiments(advice: Advice, figure: FigureBase) -> None:
    causes, experiments = figure.subplots(1, 2, width_ratios=[2, 3])
    names, chances = zip(*list(advice.parents.items())[:_MOST_CAUSES], strict=True)
    causes.barh(
        range(len(names)), chances, color=[BLUE if name in advice.confirmed else GREY for name in names]
    )
    causes.set_yticks(range(len(names)), map(_short, names))
    causes.set(
        xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), xlabel="probability (blue: confirmed by experiments)"
    )
    causes.xaxis.set_major_formatter(PercentFormatter(1))
    causes.set_title(f"Direct causes of {_short(advice.target)}", fontsize=10)
    rows = [
        (textwrap.fill(f"{number}. {advice.describe(each)}", 44, max_lines=2, placeholder=" …"), each, BLUE)
        for number, each in enumerate(advice.suggestions[:_MOST_EXPERIMENTS], start=1)
    ]
    rows += [("recommended", advice.best, ORANGE)]
    rows += [("left alone", advice.usual, GREY)] * (advice.experiments < advice.rows)
    for place, (_, each, colour) in enumerate(rows):
        experiments.hlines(place, each.low, each.high, color=colour)
        experiments.plot(each.expected, place, "o", color=colour)
    experiments.set_yticks(range(len(rows)), [label for label, _, _ in rows], fontsize=8)
    experiments.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_aim(advice, advice.target))
    experiments.set_title("What to try, with 95% intervals of one run", fontsize=10)
    experiments.grid(axis="x", alpha=0.3)


def response_curves(advice: Advice, found: Sequence[Response], figure: FigureBase) -> None:
    panels = figure.subplots(1, len(found), sharey=True, squeeze=False)[0]
    for axes, response in zip(panels, found, strict=True):
        expected, low, high = response.intervals
        if response.labels:
            axes.errorbar(response.values, expected, [expected - low, high - expected], fmt="o", color=BLUE)
            axes.set_xticks(
                response.values, [_short(each, 12) for each in response.labels], rotation=30, ha="right"
            )
            axes.margins(x=0.15)
        else:
            axes.fill_between(response.values, low, high, color=BLUE, alpha=0.15, lw=0)
            axes.plot(response.values, expected, color=BLUE, marker="o" if len(expected) < 8 else "")
        if response.log:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
        axes.plot(response.best, advice.best.expected, "o", color=ORANGE, zorder=3)
        axes.set_xlabel(_short(response.column))
        axes.grid(alpha=0.3)
    panels[0].set_ylabel(_short(advice.target))
    figure.suptitle("Expected outcome and the 95% interval of one run, around the best setting", fontsize=10)


def progress_and_front(advice: Advice, analysis: Analysis, figure: FigureBase) -> None:
    """Draw the first target run by run, and the Pareto front of the first against each other objective."""
    others = list(advice.goals)[1:_MOST_PANELS]
    progress, *fronts = figure.subplots(1, 1 + len(others), squeeze=False)[0]
    prepared = analysis.prepared
    measured = {name: prepared.variables[prepared.place(name)].values for name in analysis.names}
    results = measured[advice.target]
    goal = advice.goal
    losses = -results if goal == "max" else results if isinstance(goal, str) else np.abs(results - goal)
    for name, (low, high) in prepared.options.limits.items():
        within = (measured[name] >= (-np.inf if low is None else low)) & (
            measured[name] <= (np.inf if high is None else high)
        )
        losses = np.where(within, losses, np.nan)
    runs = np.arange(1, len(results) + 1)
    leader = np.maximum.accumulate(np.where(losses == np.fmin.accumulate(losses), runs, 0))
    outside = np.isnan(losses) & ~np.isnan(results)
    progress.plot(runs[~outside], results[~outside], ".", color=GREY, rasterized=len(runs) > 2000)
    if outside.any():
        label = "not within the limits"
        progress.plot(
            runs[outside], results[outside], "x", color=GREY, label=label, rasterized=len(runs) > 2000
        )
        progress.legend(fontsize=8)
    progress.step(runs, np.append(np.nan, results)[leader], where="post", color=BLUE)
    progress.set(xlabel="run", ylabel=_short(advice.target))
    progress.xaxis.set_major_locator(MaxNLocator(integer=True))
    progress.set_title(
        "Each result, and the best so far" + " within the limits" * bool(prepared.options.limits), fontsize=10
    )
    for axes, name in zip(fronts, others, strict=True):
        axes.plot(results, measured[name], ".", color=GREY, rasterized=len(runs) > 2000)
        front = np.array([[run[advice.target], run[name]] for run in advice.pareto]).reshape(-1, 2)
        axes.plot(*front.T, "o-" if len(others) == 1 else "o", color=BLUE, label="Pareto front")
        hoped = [[each.expected, each.outcomes[name].expected] for each in advice.suggestions]
        axes.plot(*np.reshape(hoped, (-1, 2)).T, "x", color=ORANGE, label="next runs, as expected")
        axes.set(xlabel=_aim(advice, advice.target), ylabel=_aim(advice, name))
        axes.legend(frameon=False, fontsize=8)


def design(advice: Advice, figure: FigureBase) -> None:
    """Draw the value of each knob in each run of a first design."""
    names = list(dict.fromkeys(name for each in advice.suggestions for name in each.values))[
        :_MOST_EXPERIMENTS
    ]
    panels: Sequence[Axes] = figure.subplots(1, max(1, len(names)), sharey=True, squeeze=False)[0]
    for axes, name in zip(panels, names, strict=False):
        runs = {
            number: each.values[name]
            for number, each in enumerate(advice.suggestions, 1)
            if name in each.values
        }
        is_text = any(isinstance(each, str | bool) for each in runs.values())
        values = np.array([_short(str(each), 12) if is_text else each for each in runs.values()])
        axes.plot(values, list(runs), "o", color=BLUE)
        axes.set_xlabel(_short(name))
        axes.tick_params(axis="x", rotation=30 * is_text)
        axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    panels[0].set_ylabel("run")
    figure.suptitle("The runs are spread over each knob's range", fontsize=10)


def _aim(advice: Advice, name: str) -> str:
    goal = advice.goals[name]
    wish = (
        {"min": "lower is better", "max": "higher is better"}[goal]
        if isinstance(goal, str)
        else f"aim: {goal:g}"
    )
    return f"{_short(name)} ({wish})"


def _short(name: str, most: int = 32) -> str:
    return name if len(name) <= most else f"{name[: most - 1]}…"
