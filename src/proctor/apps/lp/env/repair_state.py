"""This module tracks an infeasible model as it is repaired. Nothing here knows the planted faults."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor import Candidates, Choice
from proctor.apps.lp.candidates.evidence import Evidence, Proposal, shortlisted
from proctor.apps.lp.candidates.family_edits import family_edits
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
from proctor.apps.lp.solvers.iis import IIS, find_iis

MAX_EDITS = 5
MAX_QUERIES = 20
_SECONDS_FOR_AN_IIS = 2.0
_SECONDS_A_CHECK = 6.0

OBSERVATIONS: spaces.Space[Any] = spaces.Dict({
    "moves": Candidates(FEATURES),
    # Moves on the same row or column share a number. Those on none have 0.
    "lines": spaces.Sequence(spaces.Box(0, np.inf, (), np.int64), stack=True),
})  # fmt: skip
ACTIONS = Choice("moves")

Observation = dict[str, NDArray[Any]]
MoveTable = tuple[list[Move], NDArray[np.float32]]
_QUERIES: tuple[Kind, ...] = ("conflict", "slack", "reset", "submit", "echo")


class EditedModel:
    """This is the model after some steps, with the solver's answers about it cached."""

    def __init__(self, model: Model, budget: Budget, protected: Flags, *, by_size: bool) -> None:
        self.model = model
        self.budget = budget
        self.protected = protected
        self._by_size = by_size
        self._move_tables: dict[str, MoveTable] = {}
        self._relaxed: Solver | None = None
        self.violations: Floats = np.zeros(0)
        """These are the violations in the elastic relaxation, once slack has been checked."""

    @cached_property
    def solution(self) -> Solution:
        relaxed = Solver(self.model.relaxation(), self.budget)
        if relaxed.run() != "infeasible":
            return screen(self.model, self.budget)
        self._relaxed = relaxed
        return Solution("infeasible")

    @cached_property
    def iis(self) -> IIS:
        relaxed = self._relaxed
        self._relaxed = None
        return find_iis(self.model, self.budget.brief(_SECONDS_FOR_AN_IIS), relaxed)

    @cached_property
    def shortlist(self) -> IIS:
        return shortlisted(self.model, self.iis, self.protected)

    def move_table(self, known: str) -> MoveTable:
        """Return all moves and their features, when 'nothing', the 'conflict' or the 'slack' is known."""
        if known not in self._move_tables:
            self._move_tables[known] = self._move_table(known)
        return self._move_tables[known]

    def _move_table(self, known: str) -> MoveTable:
        moves = [Move(kind) for kind in _QUERIES]
        edits = np.zeros((0, EDIT_FEATURES))
        if known == "nothing":
            return moves, feature_rows(moves, {}, edits)
        model = self.model
        iis = self.shortlist
        protected = self.protected
        budget = self.budget.brief(_SECONDS_A_CHECK)
        evidence = Evidence(model, self.iis, iis, protected, budget) if known == "slack" else None
        lines = line_features(model, iis, evidence)
        moves += [Move("name", line) for line in lines if not protected[line]]
        rows = [line for line in iis.lines if line < model.rows and not protected[line]]
        moves += [Move("drop", line, (Edit("drop", line),)) for line in rows]
        if evidence:
            self.violations = evidence.slack.violations
            proposals = propose(evidence) + family_edits(evidence, by_size=self._by_size)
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
    """The state is an episode's history. The first IIS is given, and after an edit it must be asked for."""

    steps: tuple[Step, ...] = ()
    known: str = "conflict"
    named: tuple[int, ...] = ()
    undone: frozenset[Step] = frozenset()
    taken: int = 0
    """This counts the steps made, including those that a reset undid."""
    queries: int = 0
    submitted: bool = False

    @property
    def suspects(self) -> list[int]:
        """Return the lines that were named, and then those that were edited, since editing implies blame."""
        return list(dict.fromkeys([*self.named, *(edit.line for edit in joined(self.steps))]))

    def after(self, move: Move, iis: Sequence[int] = ()) -> "State":
        """Return the state after a move. The move `echo` names every line of `iis`."""
        if move.step:
            return replace(self, steps=(*self.steps, move.step), known="nothing", taken=self.taken + 1)
        asked = replace(self, queries=self.queries + 1)
        match move.kind:
            case "name" | "echo":
                return replace(asked, named=(*self.named, *(iis if move.kind == "echo" else [move.line])))
            case "reset":
                return replace(asked, steps=(), known="conflict", undone=self.undone.union(self.steps))
            case "submit":
                return replace(self, submitted=True)
        return replace(asked, known=move.kind)


CHECKED = State(known="slack", queries=1)
"""This is the state after slack has been checked on the unedited model."""


class RepairSession:
    """A session caches the solver's answers and the observations for all episodes on one model.

    `by_size` offers more edits to families, for a kind of fault that people make and training does not plant.
    """

    def __init__(
        self, model: Model, budget: Budget, protected: Flags | None = None, *, by_size: bool = False
    ) -> None:
        self.model = model
        self.budget = budget
        self._by_size = by_size
        self.protected = np.zeros(len(model.names), bool) if protected is None else protected
        self._edited_models: dict[tuple[Step, ...], EditedModel] = {}
        self._views: dict[State, tuple[list[Move], Observation]] = {}
        self.edited_model(()).solution = Solution("infeasible")

    def edited_model(self, steps: tuple[Step, ...]) -> EditedModel:
        if steps not in self._edited_models:
            model = self.model.edited(joined(steps))
            self._edited_models[steps] = EditedModel(
                model, self.budget, self.protected, by_size=self._by_size
            )
        return self._edited_models[steps]

    def set_budget(self, budget: Budget) -> None:
        self.budget = budget
        for edited_model in self._edited_models.values():
            edited_model.budget = budget

    def after(self, state: State, move: Move) -> State:
        return state.after(move, self.edited_model(state.steps).iis.lines if move.kind == "echo" else ())

    def moves(self, state: State) -> list[Move]:
        return self._view(state)[0]

    def observe(self, state: State) -> Observation:
        return self._view(state)[1]

    def _view(self, state: State) -> tuple[list[Move], Observation]:
        if state not in self._views:
            edited_model = self.edited_model(state.steps)
            status = edited_model.solution.status
            move_table, rows = edited_model.move_table(state.known)
            echoed = state.known == "nothing" or set(edited_model.iis.lines) <= set(state.named)
            allowed = [
                index
                for index, move in enumerate(move_table)
                if _is_allowed(move, state, status == "infeasible") and not (echoed and move.kind == "echo")
            ]
            moves = [move_table[index] for index in allowed]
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
