"""A self-contained page about one decider, drawn from its log."""

import base64
import io
import json
import warnings
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from proctor.live.log.store import Store
from proctor.live.state import DeciderState, read_state
from proctor.runs.ui.plot_style import BLUE, GREY, ORANGE, RED, STYLE

_PERIODS = 40
_FEWEST_IN_PERIOD = 50
_FEWEST_IN_POINT = 30
_ACTIONS_DRAWN = 8
_ACTIONS_LISTED = 20
_AT_ONCE = 20_000
_ARMS = {"learner": BLUE, "control": ORANGE}


class _Move(NamedTuple):
    time: str
    decision: int
    stage: str
    share: float
    reason: str


@dataclass
class _Period:
    """The sums over a run of consecutive decisions. An arm's are its count, rewards and squared rewards."""

    first: int
    time: float
    actions: Counter[str] = field(default_factory=Counter)
    unanswered: int = 0
    arms: dict[str, Any] = field(default_factory=lambda: {arm: np.zeros(3) for arm in _ARMS})


def page_of(store: Store) -> str:
    state = read_state(store, joined=True)
    periods, rewards = _periods(store, state)
    moves = _moves(store)
    shown = sum((each.actions for each in periods), Counter[str]())
    actions = [
        (
            _name(action),
            count,
            count / shown.total(),
            rewards[action][1] / rewards[action][0] if action in rewards else None,
        )
        for action, count in shown.most_common(_ACTIONS_LISTED)
    ]
    with matplotlib.rc_context(STYLE):
        figures = _figures(periods, moves, shown) if periods else {}
    templates = Environment(
        loader=PackageLoader("proctor.live.report", "."), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("page.html.jinja").render(
        name=store.name,
        status=state.status(store),
        since=_date(periods[0].time) if periods else None,
        moves=moves,
        actions=actions,
        other_actions=len(shown) - len(actions),
        figures=figures,
    )


def _periods(store: Store, state: DeciderState) -> tuple[list[_Period], dict[str, Any]]:
    """Add up the log by period. Also return each action's count and sum of rewards."""
    after = store.run("SELECT COALESCE(MIN(number), 1) - 1 FROM {0}_decisions WHERE arm <> 'log'")[0][0]
    start = after + 1
    length = max(_FEWEST_IN_PERIOD, -((after - store.newest()) // _PERIODS))
    silence = state.silence if state.silence_is_known else None
    settled = max(state.learned.number, state.tested.number)
    periods: dict[int, _Period] = {}
    rewards: dict[str, Any] = {}
    while rows := store.history(after, _AT_ONCE):
        for after, time, arm, action, reward in rows:
            if (at := (after - start) // length) not in periods:
                periods[at] = _Period(after, time)
            periods[at].actions[action] += 1
            periods[at].unanswered += reward is None
            counted = silence if reward is None else reward
            # Among the decisions that still wait, only the successes would be counted.
            if counted is not None and (silence is None or after <= settled):
                periods[at].arms[arm] += (1, counted, counted**2)
                rewards[action] = rewards.get(action, 0) + np.array([1, counted])
    return list(periods.values()), rewards


def _moves(store: Store) -> list[_Move]:
    moves = []
    for time, text in store.run(
        "SELECT time, change FROM {0}_events WHERE change LIKE ? ORDER BY seq", '%"reason"%'
    ):
        change = json.loads(text)
        if "stage" in change or "widen" in change:
            decision = store.run("SELECT COALESCE(MAX(number), 0) FROM {0}_decisions WHERE time <= ?", time)[
                0
            ][0]
            share = change.get("share", change.get("widen"))
            moves.append(_Move(_date(time), decision, change.get("stage", "canary"), share, change["reason"]))
    return moves


def _figures(periods: list[_Period], moves: list[_Move], shown: Counter[str]) -> dict[str, str]:
    totals = np.array([each.actions.total() for each in periods])
    edges = np.array([*(each.first for each in periods), periods[-1].first + totals[-1]])
    middles = (edges[:-1] + edges[1:]) / 2

    def new_axes(label: str, height: float) -> Any:
        axes = Figure((9, height)).add_axes((0.09, 0.5 / height, 0.70, 1 - 0.75 / height))
        axes.set(xlabel="decision", ylabel=label, xlim=(edges[0], edges[-1]))
        for move in moves:
            if move.decision > edges[0]:
                axes.axvline(move.decision, color=GREY, linestyle=":")
                axes.text(move.decision, 1.02, move.stage, transform=axes.get_xaxis_transform(), ha="center")
        return axes

    reward = new_axes("mean reward", 3.2)
    for arm, colour in _ARMS.items():
        own = np.array([each.arms[arm] for each in periods])
        if own[:, 0].any():
            counts, sums, squares, places = _merged(np.column_stack([own, own[:, 0] * middles])).T
            means = sums / counts
            half = 1.96 * np.sqrt(max(0, (squares - sums * means).sum()) / counts.sum() / counts)
            reward.plot(places / counts, means, ".-", color=colour, label=arm)
            reward.fill_between(
                places / counts, means - half, means + half, color=colour, alpha=0.15, linewidth=0
            )
    shares = new_axes("share of decisions", 3.2)
    below = np.zeros(len(periods))
    for action, _ in shown.most_common(_ACTIONS_DRAWN):
        above = below + np.array([each.actions[action] for each in periods]) / totals
        shares.stairs(above, edges, baseline=below, fill=True, label=f" {_name(action):.26}")
        below = above
    if len(shown) > _ACTIONS_DRAWN:
        shares.stairs(np.ones(len(below)), edges, baseline=below, fill=True, color="#dde1e5", label=" others")
    unanswered = new_axes("share unanswered", 2.0)
    unanswered.stairs(
        np.array([each.unanswered for each in periods]) / totals, edges, fill=True, color=RED, alpha=0.6
    )
    for axes in (shares, unanswered):
        axes.set_ylim(0, 1)
    return {"reward": _image(reward), "shares": _image(shares), "unanswered": _image(unanswered)}


def _merged(rows: Any) -> Any:
    """Add up neighbouring periods until each has enough outcomes, which its first column counts."""
    merged: list[Any] = []
    for row in rows[rows[:, 0] > 0]:
        is_thin = bool(merged) and merged[-1][0] < _FEWEST_IN_POINT
        merged.append(merged.pop() + row if is_thin else row)
    if len(merged) > 1 and merged[-1][0] < _FEWEST_IN_POINT:
        merged.append(merged.pop() + merged.pop())
    return np.array(merged)


def _image(axes: Any) -> str:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    buffer = io.BytesIO()
    # The browser draws the text, as it has fonts for every language.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        axes.figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _name(action: str) -> str:
    value = json.loads(action)
    return "".join(filter(str.isprintable, value if isinstance(value, str) else action))


def _date(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")
