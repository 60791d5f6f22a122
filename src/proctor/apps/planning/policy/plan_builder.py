"""This module builds a plan by actions: add a tool or stop, then choose its dependencies and its group."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, NamedTuple
from zlib import crc32

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor import Candidates, Choice
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import stems, title_of
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.clause_matching import ClauseMatches
from proctor.apps.planning.policy.link_features import link_rows
from proctor.apps.planning.policy.tool_features import WIDTH, Shortlist

MAX_STEPS = 24
MAX_OFFERED = 512
BUCKETS = 2**13
STOP = 1
NEW_GROUP = 2
OLD_GROUP = 3
"""These three are the ids of the moves that name no tool."""
_IDS = spaces.Sequence(spaces.Box(0, 2**63 - 1, (), np.int64), stack=True)
ACTIONS = Choice("moves")
OBSERVATIONS = spaces.Dict(
    moves=_IDS,
    features=Candidates(WIDTH),
    chosen=_IDS,
    words=_IDS,
    meaning=spaces.Box(-1, 1, (2 * embeddings.WIDTH,)),
    linking=spaces.Box(0, 1, (1,)),
)
"""`features` covers the first `moves`. The rest can be chosen only from memory of a catalogue."""
Observation = dict[str, NDArray[Any]]


class Move(NamedTuple):
    kind: Literal["stop", "tool", "after", "group"]
    which: int = 0


@dataclass(frozen=True)
class State:
    """`anchors` are the clauses that the steps answer. While `linking`, the last step is not complete."""

    skeleton: Skeleton = Skeleton((), (), ())  # noqa: RUF009 - it is frozen
    anchors: tuple[int, ...] = ()
    linking: bool = False
    over: bool = False


class PlanBuilder:
    """The builder gives the moves and cached observations for one request. It never sees a reference plan."""

    def __init__(self, matches: ClauseMatches) -> None:
        self.matches = matches
        self.tool_index = matches.tool_index
        self.shortlist = Shortlist(matches)
        ranked = self.shortlist.ranked
        self.offered = ranked if len(ranked) <= MAX_OFFERED else self.shortlist.places
        self._ids = np.append(STOP, self.tool_index.ids[self.offered])
        self._seen: dict[Any, Observation] = {}

    def forget(self) -> None:
        self._seen.clear()

    def move(self, state: State, action: int) -> Move:
        if state.linking:
            return _link_moves(state.skeleton)[action]
        return Move("tool", int(self.offered[action - 1])) if action else Move("stop")

    def action(self, state: State, move: Move) -> int | None:
        """Return the action for a move, or None if the move is not on offer."""
        if state.linking:
            return moves.index(move) if move in (moves := _link_moves(state.skeleton)) else None
        found = np.flatnonzero((self.offered == move.which) & (move.kind == "tool")) + 1
        return 0 if move.kind == "stop" else next(map(int, found), None)

    def after(self, state: State, move: Move) -> State:
        tools = state.skeleton.tools
        after = state.skeleton.after
        groups = state.skeleton.groups
        match move:
            case ("tool", place):
                skeleton = Skeleton((*tools, self.tool_index.tools[place].name), (*after, ()), (*groups, 0))
                return State(
                    skeleton, (*state.anchors, self.shortlist.anchor(place, state.anchors)), bool(tools)
                )
            case ("after", step):
                waits = tuple(sorted([*after[-1], step]))
                return State(Skeleton(tools, (*after[:-1], waits), groups), state.anchors, linking=True)
            case ("group", group):
                return State(
                    Skeleton(tools, after, (*groups[:-1], group)), state.anchors, over=len(tools) == MAX_STEPS
                )
        return replace(state, over=True)

    def observe(self, state: State) -> Observation:
        key = state.skeleton if state.linking else state.skeleton.tools
        if key not in self._seen:
            self._seen[key] = self._observation(state)
            for array in self._seen[key].values():
                array.flags.writeable = False
        return self._seen[key]

    def titled(self, state: State) -> Skeleton:
        """Title each step with the clause that it answers best. An implied step gets no title."""
        fit = self.matches.fit
        places = [self.tool_index.places[name] for name in state.skeleton.tools]
        steps = sorted(range(len(places)), key=lambda step: fit[state.anchors[step], places[step]])
        answers = {state.anchors[step]: step for step in steps}
        titles = {step: title_of(self.matches.clauses[at].text) for at, step in answers.items()}
        return state.skeleton.titled([titles.get(step, "") for step in range(len(places))])

    def _observation(self, state: State) -> Observation:
        places = [self.tool_index.places[name] for name in state.skeleton.tools]
        chosen = self.tool_index.ids[places]
        vectors = self.matches.vectors
        if state.linking:
            unlinked = [move.which for move in _link_moves(state.skeleton) if move.kind == "after"]
            features = link_rows(self.matches, state.skeleton, state.anchors, unlinked)
            moves = np.array(
                [*chosen[unlinked], *[OLD_GROUP] * (len(features) - len(unlinked) - 1), NEW_GROUP]
            )
        else:
            features = self.shortlist.rows(places, state.anchors)
            moves = self._ids
        assert vectors is not None
        ahead = min(max(state.anchors, default=-1) + 1, len(vectors) - 1)
        coming = vectors[ahead] * (ahead < len(vectors) - 1)
        return {
            "moves": moves,
            "features": features,
            "chosen": chosen,
            "words": self._words,
            "meaning": np.concatenate([vectors[-1], coming]),
            "linking": np.array([state.linking], np.float32),
        }

    @cached_property
    def _words(self) -> NDArray[np.int64]:
        said = stems(self.matches.request)
        terms = {*said, *map(" ".join, pairwise(said))}
        return np.array(sorted(crc32(term.encode()) % BUCKETS for term in terms), np.int64)


def _link_moves(skeleton: Skeleton) -> list[Move]:
    steps = [Move("after", step) for step in range(len(skeleton.tools) - 1) if step not in skeleton.after[-1]]
    return steps + [Move("group", group) for group in range(len(set(skeleton.groups[:-1])) + 1)]
