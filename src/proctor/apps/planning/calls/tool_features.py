"""This module computes the features of each tool that a segment of the request could be asking for."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from proctor.apps.planning.calls.reading import Reading, name_words, tool_words
from proctor.apps.planning.calls.steps import Step
from proctor.apps.planning.calls.values import is_temporal
from proctor.apps.planning.calls.wiring import wiring_fit
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import spaced, stem, stems, verb_kinds
from proctor.apps.planning.language.segments import MOODS
from proctor.apps.planning.language.words import ACTING_VERBS, READING_VERBS
from proctor.apps.planning.tools.actions import are_synonyms, is_other_action, verb_of
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.roles import entity_of, handle_of, is_free_text, only_answers
from proctor.apps.planning.tools.tool_index import Floats

SHORTLIST = 12
_VERBS = ACTING_VERBS | READING_VERBS
_BACK = frozenset({"it", "them", "its", "that", "him", "her", "same", "those"})
_FULLER = 8


class ToolFeatures:
    """This holds, for one segment, the shortlisted `tools` and the features that no earlier choice
    changes."""

    def __init__(self, reading: Reading, at: int) -> None:
        self.reading = reading
        self.at = at
        self.segment = reading.segments[at]
        index = reading.tool_index
        # A question, a condition or a look-up never leads to a tool that acts.
        may_act = self.segment.mood in ("command", "statement")
        ranked = np.argsort(-reading.fit[at], kind="stable")
        self.places = [
            place for place in ranked[: 40 * SHORTLIST] if may_act or only_answers(index.tools[place])
        ]
        self.places = self.places[:SHORTLIST]
        self.tools = [index.tools[place] for place in self.places]
        self._own = reading.segment_of == at
        mentioned = [each for each in reading.salient if self.segment.start <= each.start < self.segment.end]
        befores = [reading.word_at(each.start) - 1 for each in mentioned]
        self._cues = [reading.stems[at] for at in befores if at >= 0 and reading.is_content[at]]
        self._kinds = Counter(each.kind for each in mentioned)
        self._all_kinds = Counter(each.kind for each in reading.salient)
        self._plain = self._own & reading.is_content
        for each in mentioned:
            if each.kind in ("quoted", "message", "date"):
                self._plain &= (reading.starts < each.start) | (reading.starts >= each.end)
        self._plain |= self._own * (not self._plain.any())

    @cached_property
    def _measured(self) -> tuple[Floats, Floats]:
        measured = [self._of_tool(place, tool) for place, tool in zip(self.places, self.tools, strict=True)]
        return np.array([each for each, _ in measured]), np.array([row for _, row in measured], np.float32)

    @cached_property
    def meanings(self) -> tuple[Floats, Floats]:
        """Return the embedding of each tool's name, and that of the segment's first words as they are
        meant."""
        reading = self.reading
        names = embeddings.encode_cached([spaced(each.name).lower() for each in self.tools])
        places = np.flatnonzero(self._own)
        verb = next((at for at, own in enumerate(places) if reading.lowered[own] == self.segment.verb), 0)
        opening = reading.in_context[places[verb : verb + 3]].sum(axis=0) + reading.alone[places[verb]]
        return names, opening / np.linalg.norm(opening).clip(1e-6)

    def rows(self, steps: Sequence[Step]) -> Floats:
        """Return a row for going on, a row for saying that no tool fits, and a row for each tool."""
        reading = self.reading
        here = [each.tool for each in steps if each.segment == self.at]
        last = steps[-1].tool if steps else None
        last_fit = reading.fit[self.at, reading.tool_index.places[last.name]] if last else 0
        best = reading.fit[self.at, self.places].max(initial=0)
        said = set(np.array(reading.lowered)[self._own])
        state: list[float] = [self.segment.mood == mood for mood in MOODS]
        state += [not steps, bool(here), len(here) > 1, self.at == 0, self.at == len(reading.segments) - 1]
        state += [self.segment.follows, bool(said & _BACK), "and" in said, np.log(self._own.sum()) / 2]
        state += [
            3 * best,
            3 * last_fit,
            5 * (best - last_fit),
            3 * reading.fit[self.at + 1 :].max(initial=0),
        ]
        state += [min(3, self._kinds[kind]) / 2 for kind in ("number", "quoted", "identifier", "name")]
        state += [min(4, len(reading.segments)) / 3, bool(last and only_answers(last))]
        if not self.tools:
            return np.array([[1, 0, *state], [0, 1, *state]], np.float32)
        covered, fixed = self._measured
        taken = covered[[tool in here for tool in self.tools]].max(axis=0, initial=0)
        gains = (covered - taken).clip(0)
        rivals = np.sort(covered, axis=0)[-2] if len(self.tools) > 1 else 0
        moving = [
            [any(each.tool is tool for each in steps) for tool in self.tools],
            [tool is last for tool in self.tools],
            [wiring_fit(last, tool) if last else 0 for tool in self.tools],
            [_shared_parameters(last, tool) if last else 0 for tool in self.tools],
            [max((wiring_fit(tool, each) for each in here), default=0) for tool in self.tools],
            gains.max(axis=1),
            gains.sum(axis=1).clip(max=4) / 2,
            2 * (covered - rivals).clip(0).sum(axis=1).clip(max=1.5),
        ]
        leads = 3 * (fixed[:, :_FULLER] - fixed[:, :_FULLER].max(axis=0))
        own = np.hstack([fixed, leads, np.array(moving, np.float32).T])
        rows = np.zeros((2 + len(own), 2 + len(state) + own.shape[1]), np.float32)
        rows[0, 0] = rows[1, 1] = 1
        rows[:, 2 : 2 + len(state)] = state
        rows[2:, 2 + len(state) :] = own
        return rows

    def _of_tool(self, place: int, tool: Tool) -> tuple[Floats, list[float]]:
        """Return how well the tool's words cover each word of the segment, and the tool's features."""
        reading = self.reading
        vocabulary = tool_words(tool)
        named = len(name_words(tool))
        vectors = embeddings.encode_cached(vocabulary)
        anywhere = reading.alone @ vectors.T
        same = np.array(reading.stems)[:, None] == np.array(list(map(stem, vocabulary)))
        anywhere = np.maximum(anywhere, same)
        alike = anywhere[self._plain]
        covered = alike.max(axis=1)
        found = alike[:, :named].max(axis=0)
        is_verb = np.array([word in _VERBS for word in vocabulary])
        is_lower = np.array([word.islower() for word in reading.words])[self._plain]
        verb = next((at for at in np.flatnonzero(self._own) if reading.lowered[at] == self.segment.verb), 0)
        verbs = np.flatnonzero(is_verb[: named + 2])
        everything = set(stems(" ".join([tool.description, *(each.description for each in tool.parameters)])))
        described = np.array([each in everything for each in np.array(reading.stems)[self._plain]])
        similarities = reading.similarities[:, place]
        owners = [entity_of(tool, each) for each in tool.parameters if each.required and handle_of(each)]
        kinds = np.array(
            [verb_kinds(self.segment.verb), verb_kinds(" ".join(vocabulary[at] for at in verbs))]
        )
        row: list[Any] = [
            2 * reading.fit[self.at, place],
            *2 * similarities[self.at, :2],
            similarities[self.at, 2],
            found.mean(),
            covered.mean(),
            anywhere[verb, verbs].max(initial=0),
            found[~is_verb[:named]].mean() if not is_verb[:named].all() else 0.5,
            *2 * similarities[self.at, 3:],
            *2 * similarities[-1],
            found.min(),
            anywhere[:, :named].max(axis=0).mean(),
            anywhere[:, :named].max(axis=0).min(),
            covered[is_lower].min(initial=1),
            covered[:4].mean(),
            np.sort(covered)[-3:].mean(),
            np.maximum(covered > 0.6, described).mean(),
            min(5, (is_lower & (covered < 0.45) & ~described).sum()) / 3,
            anywhere[verb].max(),
            kinds[0] @ kinds[1] > 0,
            kinds[0].any() and kinds[1].any() and kinds[0] @ kinds[1] == 0,
            5 * (reading.fit[self.at, place] - reading.fit[:, place].max()),
            only_answers(tool),
            min(named, 6) / 3,
            is_other_action(self.segment.verb, tool),
            are_synonyms(self.segment.verb, verb_of(tool)),
            stem(self.segment.verb) in stems(tool.name),
            stem(self.segment.verb) in stems(tool.description)[:2],
            tool.name in reading.request,
            np.mean([not nouns.isdisjoint(reading.stems) for nouns in owners]) if owners else 0.5,
            np.mean([cue in everything for cue in self._cues]) if self._cues else 0.5,
        ]
        return covered, [*row, *self._of_values(tool)]

    def _of_values(self, tool: Tool) -> list[float]:
        """Compare the kinds of value that a tool takes with those that the segment and the request state."""
        needed = [each for each in tool.parameters if each.required]
        numeric = sum(each.type in ("integer", "number") for each in needed)
        takes = {
            "number": any(each.type in ("integer", "number") for each in tool.parameters),
            "date": any(map(is_temporal, tool.parameters)),
            "email": any(
                handle_of(each) == "email" or "mail" in each.description for each in tool.parameters
            ),
            "quoted": any(map(is_free_text, tool.parameters)),
            "message": any(map(is_free_text, needed)),
            "identifier": any(handle_of(each) == "id" for each in needed),
            "handle": any("#" in each.description or "@" in each.description for each in tool.parameters),
        }
        said = set(np.array(self.reading.stems)[self._own])
        choices = [set(stems(str(choice))) for each in tool.parameters for choice in each.choices[:50]]
        stated = self._kinds.total()
        handles = self._kinds["identifier"] + self._kinds["number"]
        return [
            *(value * (1 if self._kinds[kind] else -0.5) for kind, value in takes.items()),  # type: ignore[index]
            np.clip(numeric - self._kinds["number"], -3, 3) / 2,
            np.clip(numeric - self._all_kinds["number"], 0, 3),
            np.clip(len(needed) - stated, -3, 3) / 2,
            np.clip(len(needed) - self._all_kinds.total(), 0, 3) / 2,
            np.clip(stated - len(tool.parameters), 0, 3) / 2,
            any(each and each <= said for each in choices),
            not tool.parameters,
            np.clip(sum(handle_of(each) == "id" for each in needed) - handles, -2, 2) / 2,
        ]


def _shared_parameters(first: Tool, second: Tool) -> float:
    needed = [each.name for each in second.parameters if each.required]
    return len(set(needed) & {each.name for each in first.parameters}) / max(1, len(needed))
