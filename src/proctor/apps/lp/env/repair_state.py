"""An infeasible model under repair. Nothing here knows what the fault is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor import Candidates, Choice
from proctor.apps.lp.candidates.evidence import Evidence, Proposal, shortlisted
from proctor.apps.lp.candidates.family_edits import sweeps
from proctor.apps.lp.candidates.features import (
    EDIT_FEATURES,
    FEATURES,
    HISTORY_FEATURES,
    Kind,
    Move,
    edit_features,
    feature_rows,
    line_features,
)
from proctor.apps.lp.candidates.line_edits import propose
from proctor.apps.lp.model.model import Edit, Flags, Floats, Model, Step, joined
from proctor.apps.lp.solvers.highs import Budget, Solution, Solver, screen
from proctor.apps.lp.solvers.iis import Conflict, find_conflict

MAX_EDITS = 5
MAX_QUERIES = 20
_SECONDS_A_CONFLICT = 2.0
_SECONDS_A_CHECK = 6.0

OBSERVATIONS: spaces.Space[Any] = spaces.Dict({
    "moves": Candidates(FEATURES),
    # Moves on the same row or column share a number. Those on none have 0.
    "lines": spaces.Sequence(spaces.Box(0, np.inf, (), np.int64), stack=True),
})  # fmt: skip
ACTIONS = Choice("moves")

Observation = dict[str, NDArray[Any]]
Menu = tuple[list[Move], NDArray[np.float32]]
_QUERIES: tuple[Kind, ...] = ("conflict", "slack", "reset", "submit", "echo")


class Version:
    """The model after some steps, and what the solver says of it. Each answer is worked out once."""

    def __init__(self, model: Model, budget: Budget, protected: Flags, *, by_size: bool) -> None:
        self.model = model
        self.budget = budget
        self.protected = protected
        self._by_size = by_size
        self._menus: dict[str, Menu] = {}
        self._relaxed: Solver | None = None
        self.violations: Floats = np.zeros(0)
        """Those of the elastic relaxation, once slack has been checked."""

    @cached_property
    def solution(self) -> Solution:
        relaxed = Solver(self.model.relaxation(), self.budget)
        if relaxed.run() != "infeasible":
            return screen(self.model, self.budget)
        self._relaxed = relaxed
        return Solution("infeasible")

    @cached_property
    def conflict(self) -> Conflict:
        relaxed = self._relaxed
        self._relaxed = None
        return find_conflict(self.model, self.budget.brief(_SECONDS_A_CONFLICT), relaxed)

    @cached_property
    def shortlist(self) -> Conflict:
        return shortlisted(self.model, self.conflict, self.protected)

    def menu(self, known: str) -> Menu:
        """Every move, and its features, for a player who knows 'nothing', the 'conflict' or the 'slack'."""
        if known not in self._menus:
            self._menus[known] = self._menu(known)
        return self._menus[known]

    def _menu(self, known: str) -> Menu:
        moves = [Move(kind) for kind in _QUERIES]
        edits = np.zeros((0, EDIT_FEATURES))
        if known == "nothing":
            return moves, feature_rows(moves, {}, edits)
        model = self.model
        conflict = self.shortlist
        protected = self.protected
        budget = self.budget.brief(_SECONDS_A_CHECK)
        evidence = Evidence(model, self.conflict, conflict, protected, budget) if known == "slack" else None
        lines = line_features(model, conflict, evidence)
        moves += [Move("name", line) for line in lines if not protected[line]]
        rows = [line for line in conflict.lines if line < model.rows and not protected[line]]
        moves += [Move("drop", line, (Edit("drop", line),)) for line in rows]
        if evidence:
            self.violations = evidence.slack.violations
            proposals = propose(evidence) + sweeps(evidence, by_size=self._by_size)
            edits, gains = edit_features(evidence, proposals)
            moves += [
                Move(self._kind(proposal), proposal.step[0].line, proposal.step, gain, proposal)
                for proposal, gain in zip(proposals, gains.tolist(), strict=True)
            ]
        return moves, feature_rows(moves, lines, edits)

    def _kind(self, proposal: Proposal) -> Kind:
        edit = proposal.step[0]
        if edit.change in ("sense", "coefficient", "type", "drop"):
            return edit.change
        if proposal.reasons <= {"least", "elastic"}:
            return "relax"
        return "rhs" if edit.line < self.model.rows else "bound"


@dataclass(frozen=True)
class State:
    """A player's history. The first conflict is given; after an edit it has to be asked for again."""

    steps: tuple[Step, ...] = ()
    known: str = "conflict"
    named: tuple[int, ...] = ()
    undone: frozenset[Step] = frozenset()
    taken: int = 0
    """Steps made, those that a reset undid included."""
    queries: int = 0
    submitted: bool = False

    @property
    def suspects(self) -> list[int]:
        """The lines that were named and then those that were edited, since to edit a line is to blame it."""
        return list(dict.fromkeys([*self.named, *(edit.line for edit in joined(self.steps))]))

    def after(self, move: Move, conflict: Sequence[int] = ()) -> "State":
        """An echo names the whole `conflict`."""
        if move.step:
            return replace(self, steps=(*self.steps, move.step), known="nothing", taken=self.taken + 1)
        asked = replace(self, queries=self.queries + 1)
        match move.kind:
            case "name" | "echo":
                return replace(
                    asked, named=(*self.named, *(conflict if move.kind == "echo" else [move.line]))
                )
            case "reset":
                return replace(asked, steps=(), known="conflict", undone=self.undone.union(self.steps))
            case "submit":
                return replace(self, submitted=True)
        return replace(asked, known=move.kind)


CHECKED = State(known="slack", queries=1)
"""The state after slack has been checked on the untouched model."""


class Workbench:
    """One infeasible model. Episodes on it share the solver's answers and the observations.

    `by_size` offers more edits to families, for a kind of fault that people make and the saboteur does not.
    """

    def __init__(
        self, model: Model, budget: Budget, protected: Flags | None = None, *, by_size: bool = False
    ) -> None:
        self.model = model
        self.budget = budget
        self._by_size = by_size
        self.protected = np.zeros(len(model.names), bool) if protected is None else protected
        self._versions: dict[tuple[Step, ...], Version] = {}
        self._views: dict[State, tuple[list[Move], Observation]] = {}
        self.version(()).solution = Solution("infeasible")

    def version(self, steps: tuple[Step, ...]) -> Version:
        if steps not in self._versions:
            model = self.model.edited(joined(steps))
            self._versions[steps] = Version(model, self.budget, self.protected, by_size=self._by_size)
        return self._versions[steps]

    def hurry(self, budget: Budget) -> None:
        """Hold all further work to this budget."""
        self.budget = budget
        for version in self._versions.values():
            version.budget = budget

    def after(self, state: State, move: Move) -> State:
        return state.after(move, self.version(state.steps).conflict.lines if move.kind == "echo" else ())

    def moves(self, state: State) -> list[Move]:
        return self._view(state)[0]

    def observe(self, state: State) -> Observation:
        return self._view(state)[1]

    def _view(self, state: State) -> tuple[list[Move], Observation]:
        if state not in self._views:
            version = self.version(state.steps)
            status = version.solution.status
            menu, rows = version.menu(state.known)
            echoed = state.known == "nothing" or set(version.conflict.lines) <= set(state.named)
            allowed = [
                index
                for index, move in enumerate(menu)
                if _is_allowed(move, state, status == "infeasible") and not (echoed and move.kind == "echo")
            ]
            moves = [menu[index] for index in allowed]
            rows = rows[allowed]
            lines = np.array([move.line for move in moves])
            progress = [status == "optimal", state.known == "conflict", state.known == "slack"]
            rows[:, :6] = [*progress, state.taken / MAX_EDITS, bool(state.steps), bool(state.named)]
            edited, undone = ([edit.line for edit in joined(steps)] for steps in (state.steps, state.undone))
            for column, marked in zip(range(6, HISTORY_FEATURES), (state.named, edited, undone), strict=True):
                if marked:
                    rows[:, column] = (lines[:, None] == np.array(marked)).any(axis=1)
            observation: Observation = {"moves": rows, "lines": np.unique(lines, return_inverse=True)[1]}
            for array in observation.values():
                array.flags.writeable = False
            self._views[state] = moves, observation
        return self._views[state]


def _is_allowed(move: Move, state: State, infeasible: bool) -> bool:
    can_edit = state.taken < MAX_EDITS
    if move.step:
        return can_edit and move.step not in state.undone
    if move.kind == "submit" or state.queries >= MAX_QUERIES or not can_edit:
        return move.kind == "submit"
    if move.kind in ("name", "echo"):
        return move.line not in state.named
    if move.kind == "reset":
        return bool(state.steps)
    return infeasible and (state.known, move.kind) in (("nothing", "conflict"), ("conflict", "slack"))
