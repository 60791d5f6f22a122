"""An infeasible model under repair. Nothing here knows what the fault is."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor.apps.lp.conflict import Conflict, find_conflict
from proctor.apps.lp.features import (
    EDIT_FEATURES,
    FEATURES,
    HISTORY_FEATURES,
    Kind,
    Move,
    edit_features,
    feature_rows,
    line_features,
)
from proctor.apps.lp.model import Edit, Model
from proctor.apps.lp.proposals import Proposal, propose
from proctor.apps.lp.siblings import Siblings
from proctor.apps.lp.slack import Slack, check_slack
from proctor.apps.lp.solver import Budget, Solution, screen
from proctor.core.spaces import Candidates, Choice

MAX_EDITS = 5
MAX_QUERIES = 16

OBSERVATIONS: spaces.Space[Any] = spaces.Dict({
    "moves": Candidates(FEATURES),
    # Moves on the same row or column share a number. Those on none have 0.
    "lines": spaces.Sequence(spaces.Box(0, np.inf, (), np.int64), stack=True),
})  # fmt: skip
ACTIONS = Choice("moves")

Observation = dict[str, NDArray[Any]]
_QUERIES: tuple[Kind, ...] = ("conflict", "slack", "reset", "submit")


class Version:
    """The model after some edits, and what the solver says of it. Each answer is worked out once."""

    def __init__(self, model: Model, budget: Budget) -> None:
        self.model, self.budget = model, budget
        self._menus: dict[str, tuple[list[Move], NDArray[np.float32]]] = {}

    @cached_property
    def solution(self) -> Solution:
        return screen(self.model, self.budget)

    @cached_property
    def conflict(self) -> Conflict:
        return find_conflict(self.model, self.budget.share(0.5))

    @cached_property
    def slack(self) -> Slack:
        return check_slack(self.model, self.conflict, self.budget.share(0.5))

    def menu(self, known: str) -> tuple[list[Move], NDArray[np.float32]]:
        """Every move, and its features, for a player who knows 'nothing', the 'conflict' or the 'slack'."""
        if known not in self._menus:
            moves, edits = [Move(kind) for kind in _QUERIES], np.zeros((0, EDIT_FEATURES))
            lines = {}
            if known != "nothing":
                lines = line_features(self.model, self.conflict, self.slack if known == "slack" else None)
                moves += [Move("name", line) for line in sorted(lines)]
                moves += [
                    Move("drop", line, Edit("drop", line))
                    for line in self.conflict.lines
                    if line < self.model.rows
                ]
            if known == "slack":
                siblings = Siblings(self.model)
                proposals = propose(self.model, self.conflict, self.slack, siblings)
                edits, gains = edit_features(self.model, proposals, self.slack, siblings)
                moves += [
                    Move(self._kind(proposal), proposal.edit.line, proposal.edit, float(gain), proposal)
                    for proposal, gain in zip(proposals, gains, strict=True)
                ]
            self._menus[known] = moves, feature_rows(moves, lines, edits)
        return self._menus[known]

    def _kind(self, proposal: Proposal) -> Kind:
        change = proposal.edit.change
        if change == "sense" or change == "coefficient" or change == "type":
            return change
        if proposal.reasons <= {"least", "elastic"}:
            return "relax"
        return "rhs" if proposal.edit.line < self.model.rows else "bound"


@dataclass(frozen=True)
class State:
    """A player's history. The first conflict is given; after an edit it has to be asked for again."""

    edits: tuple[Edit, ...] = ()
    known: str = "conflict"
    suspects: tuple[int, ...] = ()
    undone: frozenset[Edit] = frozenset()
    just_named: bool = False
    steps: int = 0
    """Edits made, those that a reset undid included."""
    queries: int = 0
    submitted: bool = False

    def after(self, move: Move) -> "State":
        if move.edit is not None:
            return replace(
                self, edits=(*self.edits, move.edit), known="nothing", steps=self.steps + 1, just_named=False
            )
        asked = replace(self, queries=self.queries + 1)
        match move.kind:
            case "name":
                return replace(asked, suspects=(*self.suspects, move.line), just_named=True)
            case "reset":
                return replace(
                    asked, edits=(), known="conflict", undone=self.undone.union(self.edits), just_named=False
                )
            case "submit":
                return replace(self, submitted=True)
        return replace(asked, known=move.kind)


CHECKED = State(known="slack", queries=1)
"""The state after slack has been checked on the untouched model."""


class Workbench:
    """One infeasible model. Episodes on it share the solver's answers and the observations."""

    def __init__(self, model: Model, budget: Budget) -> None:
        self.model, self.budget = model, budget
        self._versions: dict[tuple[Edit, ...], Version] = {}
        self._views: dict[State, tuple[list[Move], Observation]] = {}
        self.version(()).solution = Solution("infeasible")

    def version(self, edits: tuple[Edit, ...]) -> Version:
        if edits not in self._versions:
            self._versions[edits] = Version(self.model.edited(edits), self.budget)
        return self._versions[edits]

    def moves(self, state: State) -> list[Move]:
        return self._view(state)[0]

    def observe(self, state: State) -> Observation:
        return self._view(state)[1]

    def _view(self, state: State) -> tuple[list[Move], Observation]:
        if state not in self._views:
            version = self.version(state.edits)
            status = version.solution.status
            menu, rows = version.menu(state.known)
            allowed = [
                index for index, move in enumerate(menu) if _is_allowed(move, state, status == "infeasible")
            ]
            moves, rows = [menu[index] for index in allowed], rows[allowed]
            lines = np.array([move.line for move in moves])
            touched = [edit.line for edit in (*state.edits, *state.undone)]
            rows[:, :HISTORY_FEATURES] = [
                status == "optimal",
                state.known == "conflict",
                state.known == "slack",
                state.steps / MAX_EDITS,
                bool(state.edits),
                state.just_named,
                0,
                0,
                0,
            ]
            for column, marked in zip((6, 7, 8), (state.suspects, state.suspects[-1:], touched), strict=True):
                rows[:, column] = (lines[:, None] == np.array(marked, int)).any(axis=1)
            observation: Observation = {"moves": rows, "lines": np.unique(lines, return_inverse=True)[1]}
            for array in observation.values():
                array.flags.writeable = False
            self._views[state] = moves, observation
        return self._views[state]


def _is_allowed(move: Move, state: State, infeasible: bool) -> bool:
    can_edit = state.steps < MAX_EDITS
    if move.edit is not None:
        return can_edit and move.edit not in state.undone
    if move.kind == "submit" or state.queries >= MAX_QUERIES or not can_edit:
        return move.kind == "submit"
    if move.kind == "name":
        return move.line not in state.suspects
    if move.kind == "reset":
        return bool(state.edits)
    return infeasible and (state.known, move.kind) in (("nothing", "conflict"), ("conflict", "slack"))
