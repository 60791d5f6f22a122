"""Planning as a game: add a tool or stop; then say what it waits for, and which group it joins."""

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
from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.plans.skeleton import Outline
from proctor.apps.planning.policy.clause_matching import Reading
from proctor.apps.planning.policy.link_features import link_rows
from proctor.apps.planning.policy.tool_features import WIDTH, Shortlist

MAX_STEPS = 24
MAX_OFFERED = 512
BUCKETS = 2**13
STOP = 1
NEW_GROUP = 2
OLD_GROUP = 3
"""The ids of the moves that name no tool."""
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
"""`features` describes the first of the `moves`. The others can be chosen only from memory of a catalogue."""
Observation = dict[str, NDArray[Any]]


class Move(NamedTuple):
    kind: Literal["stop", "tool", "after", "group"]
    which: int = 0


@dataclass(frozen=True)
class State:
    """`anchors` are the clauses that the steps answer. While `linking`, the last step is not complete."""

    outline: Outline = Outline((), (), ())  # noqa: RUF009 - it is frozen
    anchors: tuple[int, ...] = ()
    linking: bool = False
    over: bool = False


class Board:
    """One request's game. It knows no reference plan. States are cached, so episodes share their arrays."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.toolbox = reading.toolbox
        self.shortlist = Shortlist(reading)
        ranked = self.shortlist.ranked
        self.offered = ranked if len(ranked) <= MAX_OFFERED else self.shortlist.places
        self._ids = np.append(STOP, self.toolbox.ids[self.offered])
        self._seen: dict[Any, Observation] = {}

    def forget(self) -> None:
        self._seen.clear()

    def move(self, state: State, action: int) -> Move:
        if state.linking:
            return _link_moves(state.outline)[action]
        return Move("tool", int(self.offered[action - 1])) if action else Move("stop")

    def action(self, state: State, move: Move) -> int | None:
        """None if the move is not on offer."""
        if state.linking:
            return moves.index(move) if move in (moves := _link_moves(state.outline)) else None
        found = np.flatnonzero((self.offered == move.which) & (move.kind == "tool")) + 1
        return 0 if move.kind == "stop" else next(map(int, found), None)

    def after(self, state: State, move: Move) -> State:
        tools = state.outline.tools
        after = state.outline.after
        groups = state.outline.groups
        match move:
            case ("tool", place):
                outline = Outline((*tools, self.toolbox.tools[place].name), (*after, ()), (*groups, 0))
                return State(
                    outline, (*state.anchors, self.shortlist.anchor(place, state.anchors)), bool(tools)
                )
            case ("after", step):
                return State(
                    Outline(tools, (*after[:-1], tuple(sorted([*after[-1], step]))), groups),
                    state.anchors,
                    True,
                )
            case ("group", group):
                return State(
                    Outline(tools, after, (*groups[:-1], group)), state.anchors, over=len(tools) == MAX_STEPS
                )
        return replace(state, over=True)

    def observe(self, state: State) -> Observation:
        key = state.outline if state.linking else state.outline.tools
        if key not in self._seen:
            self._seen[key] = self._observation(state)
            for array in self._seen[key].values():
                array.flags.writeable = False
        return self._seen[key]

    def titled(self, state: State) -> Outline:
        """Each clause gives its words to the step that answers it best. A step that was implied gets none."""
        fit = self.reading.fit
        places = [self.toolbox.places[name] for name in state.outline.tools]
        steps = sorted(range(len(places)), key=lambda step: fit[state.anchors[step], places[step]])
        answers = {state.anchors[step]: step for step in steps}
        return state.outline.titled(
            [
                self.reading.clauses[at].title if answers[at] == step else ""
                for step, at in enumerate(state.anchors)
            ]
        )

    def _observation(self, state: State) -> Observation:
        places = [self.toolbox.places[name] for name in state.outline.tools]
        chosen = self.toolbox.ids[places]
        vectors = self.reading.vectors
        if state.linking:
            unlinked = [move.which for move in _link_moves(state.outline) if move.kind == "after"]
            features = link_rows(self.reading, state.outline, state.anchors, unlinked)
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
        said = stems(self.reading.request)
        terms = {*said, *map(" ".join, pairwise(said))}
        return np.array(sorted(crc32(term.encode()) % BUCKETS for term in terms), np.int64)


def _link_moves(outline: Outline) -> list[Move]:
    steps = [Move("after", step) for step in range(len(outline.tools) - 1) if step not in outline.after[-1]]
    return steps + [Move("group", group) for group in range(len(set(outline.groups[:-1])) + 1)]
