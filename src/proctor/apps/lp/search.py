"""Getting repairs of a user's model out of a player."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from proctor.apps.lp.baselines import Strategy
from proctor.apps.lp.conflict import find_conflict
from proctor.apps.lp.features import Move
from proctor.apps.lp.focus import Focus
from proctor.apps.lp.model import Step, joined
from proctor.apps.lp.solver import screen
from proctor.apps.lp.workbench import CHECKED, MAX_EDITS, State, Workbench

if TYPE_CHECKING:
    from proctor.apps.lp.repairers import Repairer

_OPENINGS = 6


def repairs(focus: Focus, repairer: "Repairer") -> Iterator[Step]:
    """The player's own repair, and then those that begin at its next likeliest lines."""
    if repairer.strategy is None:
        return
    if edits := _throughout(focus, repairer.strategy, State()):
        yield edits
    scores = repairer.steps(focus.bench, CHECKED)
    openings: dict[frozenset[int], Move] = {}
    for move in sorted(scores, key=scores.__getitem__, reverse=True):
        openings.setdefault(frozenset(edit.line for edit in move.step), move)
    for move in list(openings.values())[:_OPENINGS]:
        if edits := _throughout(focus, repairer.strategy, CHECKED.after(move)):
            yield edits


def play_out(bench: Workbench, strategy: Strategy, state: State) -> tuple[Step, ...] | None:
    """A player's steps, less any that later ones made needless, or None if they do not solve."""
    rng = np.random.default_rng(0)
    while not state.submitted and bench.budget.seconds:
        state = bench.after(state, strategy(bench, state, rng))
    steps = state.steps
    if bench.version(steps).solution.status != "optimal":
        return None
    for step in state.steps[:-1]:
        fewer = tuple(other for other in steps if other != step)
        if bench.version(fewer).solution.status == "optimal":
            steps = fewer
    return steps


def _throughout(focus: Focus, strategy: Strategy, state: State) -> Step | None:
    """What clears the part in focus may leave a conflict elsewhere, and then the focus moves there."""
    edits: Step = ()
    for _ in range(MAX_EDITS):
        if (steps := play_out(focus.bench, strategy, state)) is None:
            return None
        own, budget = joined(map(focus.lifted, steps)), focus.bench.budget
        edits += own
        if (
            focus.bench.model is focus.whole
            or screen(model := focus.whole.edited(own), budget).status != "infeasible"
        ):
            return edits
        focus, state = Focus(model, find_conflict(model, budget), focus.protected, budget), State()
    return None
