"""This module lays out the decisions that make a draft: a tool for each segment, then each tool's values."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor import Candidates, Choice
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import PICK, Draft, Source, Step, overlaps
from proctor.apps.planning.calls.tool_features import ToolFeatures
from proctor.apps.planning.calls.value_features import ValueFeatures, cues_of, region_after
from proctor.apps.planning.calls.values import is_switch, switch_positions
from proctor.apps.planning.calls.wiring import source_features, sources_for
from proctor.apps.planning.language.clauses import stems, words
from proctor.apps.planning.language.embeddings import FOLDED, folded
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import ITEM, Field
from proctor.apps.planning.tools.roles import entity_of, handle_of

WIDTH = 208
MAX_STEPS = 24
MAX_PICKS = 50
MAX_DECISIONS = 2000
UNSUPPORTED = "no tool fits"
_STEPS_OF_A_SEGMENT = 3
_NUMERIC = ("integer", "number")
ACTIONS = Choice("options")
OBSERVATIONS = spaces.Dict(
    options=Candidates(WIDTH),
    spans=spaces.Sequence(spaces.Box(0, 2**31, (2,), np.int64), stack=True),
    words=Candidates(FOLDED),
    query=spaces.Box(-np.inf, np.inf, (FOLDED,)),
    is_value=spaces.Box(0, 1, (1,)),
)
"""`spans` holds each option's first and last place in `words`, counted from 1. An option with no words has
0. Where a tool is chosen, the words are the tools' names and the `query` is the start of the segment."""
Observation = dict[str, NDArray[Any]]
Option = Tool | Mention | Source | str | None
_NO_WORDS = np.zeros((1, FOLDED), np.float16)


@dataclass(frozen=True)
class Decision:
    """A decision chooses a tool for a segment or, if it has a `parameter`, a value for that one of a step.

    The first option is None, which goes on to the next segment or parameter.
    """

    draft: Draft
    segment: int
    options: Sequence[Option]
    observe: Callable[[], Observation]
    step: Step | None = None
    parameter: Field | None = None


@dataclass(frozen=True)
class Given:
    """This is what the policy need not decide: `steps` as tools and segments, and the parameters in
    `settled`."""

    steps: Sequence[tuple[str, int]] | None = None
    settled: Callable[[Field], bool] = lambda parameter: False


Decisions = Generator[Decision, int, None]


class Builder:
    """The builder puts the decisions for one request, and caches their features. It never sees an answer."""

    def __init__(self, reading: Reading, given: Given | None = None) -> None:
        self.reading = reading
        self.given = given or Given()
        self._tool_features = cache(partial(ToolFeatures, reading))
        cues = cache(partial(cues_of, reading))
        self._value_features = cache(
            lambda tool, parameter, scope: ValueFeatures(reading, tool, parameter, scope, cues)
        )

    def decisions(self, draft: Draft) -> Decisions:
        """Yield each decision, be sent the place of the chosen option, and fill in the draft accordingly."""
        reading = self.reading
        if all(each.mood == "negation" for each in reading.segments):
            # There is nothing to choose, but an episode has at least one turn.
            yield Decision(draft, 0, [None], partial(_of_tools, self._tool_features(0), draft, [0]))
        if self.given.steps is None:
            for at, segment in enumerate(reading.segments):
                if segment.mood != "negation":
                    yield from self._choose_tools(draft, at)
        else:
            draft.steps += [Step(reading.tool_index.catalogue[name], at) for name, at in self.given.steps]
        stated = list(draft.steps)
        borders = sorted({*(step.segment for step in stated), *draft.unsupported})
        for step in stated:
            stop = next((at for at in borders if at > step.segment), len(reading.segments))
            step.scope = range(0 if step.segment == borders[0] else step.segment, stop)
        for step in stated:
            yield from self._choose_values(draft, step)

    def tool_options(self, at: int) -> tuple[list[Tool], Observation]:
        """Return a segment's shortlist, and the observation of choosing among it as if nothing came
        before."""
        features = self._tool_features(at)
        return features.tools, _of_tools(features, Draft(), list(range(2 + len(features.tools))))

    def _choose_tools(self, draft: Draft, at: int) -> Decisions:
        features = self._tool_features(at)
        for _ in range(_STEPS_OF_A_SEGMENT):
            # To name the last step's tool again is to go on with that step, which may stand for several
            # calls.
            barred = [step.tool for step in draft.steps if step.segment == at or step is draft.steps[-1]]
            kept = [0, 1, *(2 + place for place, tool in enumerate(features.tools) if tool not in barred)]
            options: list[Option] = [None, UNSUPPORTED, *features.tools]
            options = [options[place] for place in kept]
            chosen = options[(yield Decision(draft, at, options, partial(_of_tools, features, draft, kept)))]
            if chosen is not None and (chosen is UNSUPPORTED or len(draft.steps) == MAX_STEPS):
                draft.unsupported.append(at)
            if not isinstance(chosen, Tool) or at in draft.unsupported:
                return
            draft.steps.append(Step(chosen, at))

    def _choose_values(self, draft: Draft, step: Step, *, picks_one: bool = False) -> Decisions:
        parameters = sorted(step.tool.parameters, key=lambda each: not each.required)
        for parameter in [*parameters, *[PICK] * picks_one]:
            if self.given.settled(parameter):
                continue
            picked = step.picks.setdefault(parameter.key, [])
            if implied := _implied_choice(step, parameter) or _stated_switch(self.reading, parameter):
                picked.append(implied)
                continue
            features = self._value_features(step.tool, parameter, step.scope)
            earlier = draft.steps[: draft.steps.index(step)]
            sources = sources_for(self.reading, step, parameter, earlier) if parameter is not PICK else []
            sources = [each for each in sources if each.step or self.given.steps is None]
            after = 0
            while len(picked) < MAX_PICKS:
                places = self._open_places(step, features, after)
                options: list[Option] = [None, *(features.values[at] for at in places), *sources]
                if len(options) == 1:
                    break
                observe = partial(self._of_values, draft, step, features, places, sources)
                chosen = options[(yield Decision(draft, step.segment, options, observe, step, parameter))]
                if isinstance(chosen, Source):
                    picked.append((yield from self._resolved(draft, step, parameter, chosen)))
                if not isinstance(chosen, Mention):
                    break
                picked.append(chosen)
                after = chosen.end
                sources = []

    def _open_places(self, step: Step, features: ValueFeatures, after: int) -> list[int]:
        """Return the values that come after the last pick, and that no other parameter has taken or will
        need."""
        key = features.parameter.key
        taken = [
            each
            for name, own in step.picks.items()
            if name != key
            for each in own
            if isinstance(each, Mention)
        ]
        taken = [each for each in taken if each.kind not in ("choice", "boolean")]
        free = [
            at
            for at, each in enumerate(features.values)
            if each.kind in ("choice", "boolean") or not overlaps(each, taken)
            if self._is_wanted(each)
        ]
        needing = sum(
            each.required and each.type in _NUMERIC and each.key not in step.picks
            for each in step.tool.parameters
        )
        if needing and features.parameter.type == "string" and not handle_of(features.parameter):
            needed = self._needed_numbers(features.parameter, needing)
            free = [at for at in free if (features.values[at].start, features.values[at].end) not in needed]
        if after and features.parameter.type in _NUMERIC:
            numbers = {features.values[at].start for at in free} - {each.start for each in step.mentions}
            free = free if len(numbers) > needing else []
        if after and not features.parameter.is_list and (region := region_after(self.reading.request, after)):
            after = region
        return [at for at in free if features.values[at].start >= after]

    def _needed_numbers(self, text: Field, needing: int) -> set[tuple[int, int]]:
        """Return the spans of the numbers that a parameter of text must leave for those that need numbers."""
        reading = self.reading
        numbers = [each for each in reading.salient if each.kind == "number"]
        return {
            (each.start, each.end)
            for each in numbers
            if len(numbers) <= needing
            and reading.lowered[reading.word_at(each.start - 1)] not in words(text.name)
        }

    def _is_wanted(self, mention: Mention) -> bool:
        return self.reading.segments[self.reading.segment_at(mention.start)].mood != "negation" or (
            self.reading.segments[0].mood == "negation" and mention.kind != "quoted"
        )

    def _resolved(
        self, draft: Draft, step: Step, parameter: Field, source: Source
    ) -> Generator[Decision, int, Source]:
        """Return a source with its step, adding the look-up and choosing its values if it is a new one."""
        if source.step is not None:
            return source
        look_up = Step(
            source.tool, step.segment, step.scope, consumer=step, sought=entity_of(step.tool, parameter)
        )
        draft.steps.insert(draft.steps.index(step), look_up)
        lists = ITEM in source.result.path if source.result else "list" in words(source.tool.name)
        is_search = any(
            each.required and each.type == "string" and not handle_of(each) for each in source.tool.parameters
        )
        yield from self._choose_values(
            draft, look_up, picks_one=lists and not (is_search and "list" not in words(source.tool.name))
        )
        return replace(source, step=look_up)

    def _of_values(
        self, draft: Draft, step: Step, features: ValueFeatures, places: list[int], sources: Sequence[Source]
    ) -> Observation:
        reading = self.reading
        state = features.state(step, draft.steps)
        rows = np.zeros((1 + len(places) + len(sources), WIDTH), np.float16)
        rows[0, 0] = 1
        rows[1 + len(places) :, 1] = 1
        rows[:, 2 : 2 + len(state)] = state
        own = rows[:, 2 + len(state) :]
        spans = np.zeros((len(rows), 2), np.int64)
        window = np.flatnonzero(
            (reading.segment_of >= step.scope.start) & (reading.segment_of < step.scope.stop)
        )
        window = (
            np.arange(max(window[0], features.first[places[0]] - 1), window[-1] + 1) if places else window[:0]
        )
        if places:
            described = features.rows(step, draft.steps)[places]
            own[1 : 1 + len(places), : described.shape[1]] = described
        if len(window):
            ends = np.stack([features.first[places], features.last[places]], axis=1) - window[0] + 1
            spans[1 : 1 + len(places)] = ends * ((ends > 0) & (ends <= len(window))).all(
                axis=1, keepdims=True
            )
        for row, source in zip(own[1 + len(places) :], sources, strict=True):
            wired = source_features(reading, step, features.parameter, source)
            row[-len(wired) :] = wired
        seen = folded(reading.in_context[window]) if len(window) else _NO_WORDS
        return _observation(rows, spans, seen, folded(features.query), is_value=True)


def _implied_choice(step: Step, parameter: Field) -> Mention | None:
    """Return a required parameter's only choice or, for a look-up, the choice that names what is sought."""
    named = [each for each in parameter.choices if step.sought and set(stems(str(each))) == step.sought]
    only = named or (parameter.choices if len(parameter.choices) == 1 else ())
    return Mention(0, 0, only[0], "choice", derived=True) if parameter.required and only else None


def _stated_switch(reading: Reading, parameter: Field) -> Mention | None:
    """Return the position of a required switch, if the request only turns things on or only off."""
    said = switch_positions(reading.request) if parameter.required and is_switch(parameter) else set()
    return Mention(0, 0, said.pop(), "boolean", derived=True) if len(said) == 1 else None


def _of_tools(features: ToolFeatures, draft: Draft, kept: list[int]) -> Observation:
    described = features.rows(draft.steps)[kept]
    rows = np.zeros((len(kept), WIDTH), np.float16)
    rows[:, : described.shape[1]] = described
    names, opening = features.meanings
    spans = np.repeat(np.maximum(np.array(kept) - 1, 0)[:, None], 2, axis=1)
    return _observation(
        rows, spans, folded(names) if len(names) else _NO_WORDS, folded(opening), is_value=False
    )


def _observation(*arrays: NDArray[Any], is_value: bool) -> Observation:
    found = dict(zip(("options", "spans", "words", "query"), arrays, strict=True))
    found["is_value"] = np.array([is_value], np.float32)
    for array in found.values():
        array.flags.writeable = False
    return found


class Episode:
    """An episode steps through one draft's decisions. `decision` is None when the draft is complete."""

    def __init__(self, builder: Builder) -> None:
        self.draft = Draft()
        self._decisions = builder.decisions(self.draft)
        self.decision = next(self._decisions, None)

    def choose(self, place: int) -> None:
        try:
            self.decision = self._decisions.send(place)
        except StopIteration:
            self.decision = None
