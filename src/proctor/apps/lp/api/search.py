"""Getting repairs of a user's model out of a player."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from proctor.apps.lp.api.submodel import Focus
from proctor.apps.lp.candidates.features import Move
from proctor.apps.lp.env.repair_state import CHECKED, MAX_EDITS, State, Workbench
from proctor.apps.lp.model.faults import value_at
from proctor.apps.lp.model.model import Step, joined
from proctor.apps.lp.policies.baselines import Strategy
from proctor.apps.lp.solvers.highs import screen
from proctor.apps.lp.solvers.iis import find_conflict

if TYPE_CHECKING:
    from proctor.apps.lp.policies.loading import Repairer

_OPENINGS = 6


def repairs(focus: Focus, repairer: "Repairer") -> Iterator[Step]:
    """The repair that begins with the player's likeliest step, and then those at its next likeliest lines."""
    if repairer.strategy is None:
        return
    tried = set()
    openings = _openings(focus.bench, repairer)
    singles = (move.step for move in openings if len(move.step) == 1)
    for move in openings:
        if _falls_short(focus, move.step):
            # The conflict reaches far out of sight, so a limit that it presses on must move further too.
            yield from filter(None, (_by_decades(focus, step) for step in singles))
            continue
        steps = play_out(focus.bench, repairer.strategy, CHECKED.after(move))
        if steps and steps not in tried and (edits := _throughout(focus, repairer.strategy, steps)):
            yield edits
        tried.add(steps)


def play_out(bench: Workbench, strategy: Strategy, state: State) -> tuple[Step, ...]:
    """A player's steps, less any that later ones made needless; or no steps, if they do not solve."""
    rng = np.random.default_rng(0)
    while not state.submitted and bench.budget.seconds:
        state = bench.after(state, strategy(bench, state, rng))
    steps = state.steps
    if bench.version(steps).solution.status != "optimal":
        return ()
    for step in state.steps[:-1]:
        fewer = tuple(other for other in steps if other != step)
        if bench.version(fewer).solution.status == "optimal":
            steps = fewer
    return steps


def _openings(bench: Workbench, repairer: "Repairer") -> list[Move]:
    """The best step on each set of lines, the likeliest first."""
    scores = repairer.steps(bench, CHECKED)
    best: dict[frozenset[int], Move] = {}
    for move in sorted(scores, key=scores.__getitem__, reverse=True):
        best.setdefault(frozenset(edit.line for edit in move.step), move)
    return list(best.values())[:_OPENINGS]


def _falls_short(focus: Focus, step: Step) -> bool:
    """Whether a step on a family leaves it in a conflict. Its factor may suit only the members in focus."""
    if len(step) == 1 or focus.bench.model is focus.whole:
        return False
    lifted = focus.lifted(step)
    budget = focus.bench.budget
    model = focus.whole.edited(lifted)
    if screen(model, budget).status != "infeasible":
        return False
    return not {edit.line for edit in lifted}.isdisjoint(find_conflict(model, budget).lines)


def _by_decades(focus: Focus, step: Step) -> Step:
    """The limit moved the same way by the least power of ten that clears the whole model, if one does."""
    (edit,) = focus.lifted(step)
    whole = focus.whole
    if edit.change not in ("lower", "upper") or not 0 < abs(old := value_at(whole, edit)) < np.inf:
        return ()
    for decades in (1, 2, 3):
        factor = 10.0 ** (decades if abs(edit.new) > abs(old) else -decades)
        moved = (edit._replace(new=float(f"{old * factor:.12g}")),)
        if screen(whole.edited(moved), focus.bench.budget).status == "optimal":
            return moved
    return ()


def _throughout(focus: Focus, strategy: Strategy, steps: tuple[Step, ...]) -> Step:
    """What clears the part in focus may leave a conflict elsewhere, and then the focus moves there."""
    edits: Step = ()
    for _ in range(MAX_EDITS):
        lifted = joined(map(focus.lifted, steps))
        budget = focus.bench.budget
        edits = edits + lifted
        model = focus.whole.edited(lifted)
        if focus.bench.model is focus.whole or screen(model, budget).status != "infeasible":
            return edits
        focus = Focus(model, find_conflict(model, budget), focus.protected, budget)
        if not (steps := play_out(focus.bench, strategy, State())):
            break
    return ()
