"""The advice is drawn as one figure of the causes, the experiments and the outcome's response."""

import io
import textwrap
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.api.advice import Advice
from proctor.apps.causal.data.dataset import Array
from proctor.apps.causal.data.prepare import PreparedData
from proctor.extend import BLUE, GREY, ORANGE, STYLE, check_new, write_atomically

KINDS = (".png", ".svg", ".pdf")
_MOST_CAUSES = 12
_MOST_EXPERIMENTS = 6
_MOST_RESPONSES = 4


class _Response(NamedTuple):
    """The expected outcome and its 95% band as one variable moves, with the others at their best."""

    column: str
    values: Array
    expected: Array
    band: Array


def write_plot(path: Path, advice: Advice, prepared: PreparedData, candidates: CandidateSet) -> None:
    check_new(path, KINDS)
    responses = _responses(prepared, candidates)
    with rc_context(STYLE):
        figure = Figure(figsize=(10, 5.8 if responses else 3.4), layout="constrained")
        heights = [4, 3] if responses else [4]
        rows = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)
        causes, experiments = rows[0, 0].subplots(1, 2, width_ratios=[2, 3])
        _causes(causes, advice)
        _experiments(experiments, advice)
        if responses:
            panels = rows[1, 0].subplots(1, len(responses), sharey=True, squeeze=False)[0]
            for axes, response in zip(panels, responses, strict=True):
                _response(axes, response, advice)
            panels[0].set_ylabel(_short(advice.target))
            rows[1, 0].suptitle("Expected outcome and its 95% band, around the best setting", fontsize=10)
        figure.savefig(buffer := io.BytesIO(), format=path.suffix[1:].lower(), dpi=150)
    write_atomically(path, buffer.getvalue())


def _responses(prepared: PreparedData, candidates: CandidateSet) -> list[_Response]:
    responses = []
    best = candidates.best
    sign = prepared.options.sign
    for place in np.flatnonzero(~np.isnan(best)).tolist():
        values = np.unique(prepared.space.choices[place])
        forecast = candidates.predict(np.where(np.arange(len(best)) == place, values[:, None], best))
        band = np.quantile(sign * forecast.draws, [0.025, 0.975], axis=0)
        responses.append(_Response(prepared.variables[place].column, values, sign * forecast.mean, band))
    return sorted(responses, key=lambda each: -np.ptp(each.expected))[:_MOST_RESPONSES]


def _causes(axes: Axes, advice: Advice) -> None:
    names, chances = zip(*list(advice.parents.items())[:_MOST_CAUSES], strict=True)
    axes.barh(range(len(names)), chances, color=[BLUE if chance > 0.5 else GREY for chance in chances])
    axes.set_yticks(range(len(names)), map(_short, names))
    axes.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5), xlabel="probability")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_title(f"Direct causes of {_short(advice.target)}", fontsize=10)


def _experiments(axes: Axes, advice: Advice) -> None:
    rows = [
        (textwrap.fill(f"{number}. {advice.describe(each)}", 44, max_lines=2, placeholder=" …"), each, BLUE)
        for number, each in enumerate(advice.suggestions[:_MOST_EXPERIMENTS], start=1)
    ]
    rows += [("best so far", advice.best, ORANGE), ("left alone", advice.usual, GREY)]
    for place, (_, each, colour) in enumerate(rows):
        axes.hlines(place, each.low, each.high, color=colour)
        axes.plot(each.expected, place, "o", color=colour)
    axes.set_yticks(range(len(rows)), [label for label, _, _ in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlabel(f"{_short(advice.target)} ({'lower' if advice.goal == 'min' else 'higher'} is better)")
    axes.set_title("What to try, with 95% intervals of one run", fontsize=10)
    axes.grid(axis="x", alpha=0.3)


def _response(axes: Axes, response: _Response, advice: Advice) -> None:
    axes.fill_between(response.values, response.band[0], response.band[1], color=BLUE, alpha=0.15, lw=0)
    axes.plot(response.values, response.expected, color=BLUE, marker="o" if len(response.values) < 8 else "")
    if isinstance(best := advice.best.values[response.column], float):
        axes.plot(best, advice.best.expected, "o", color=ORANGE)
    else:
        axes.set_xticks(response.values)
    axes.set_xlabel(_short(response.column))
    axes.grid(alpha=0.3)


def _short(name: str) -> str:
    return name if len(name) <= 32 else f"{name[:31]}…"
