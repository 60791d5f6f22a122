"""This module is the expert whose decisions are cloned. It finds where a case's right values are stated."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from proctor.apps.planning.call_training.cases import Case, ResultOf, RightCall, is_same
from proctor.apps.planning.calls.builder import Decision
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Source, Step, overlaps
from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import Field
from proctor.apps.planning.tools.roles import handle_of, only_answers


class Expert:
    """An expert serves one episode of one case."""

    def __init__(self, case: Case, reading: Reading) -> None:
        self.case = case
        self.reading = reading
        self._calls: dict[Step, list[RightCall]] = {}
        self._wanted: dict[tuple[Step, str], list[Any]] = {}

    def act(self, decision: Decision) -> int:
        if decision.step is None or decision.parameter is None:
            return self._tool(decision)
        key = (decision.step, decision.parameter.key)
        if key not in self._wanted:
            self._wanted[key] = self._values(decision, decision.step, decision.parameter)
        left = [each for each in self._wanted[key] if each in decision.options]
        return decision.options.index(left[0]) if left else 0

    @cached_property
    def _stated(self) -> list[tuple[int, list[RightCall]]]:
        """Return each step that the request states, as its segment and its calls."""
        steps: list[list[RightCall]] = []
        for call in (each for each in self.case.calls if not each.implied):
            if steps and steps[-1][0].tool == call.tool:
                steps[-1].append(call)
            else:
                steps.append([call])
        if not steps or steps[0][0].at is not None:
            placed = [(self.reading.segment_at(own[0].at or 0), own) for own in steps]
            return sorted(placed, key=lambda pair: pair[0])
        placed = list(zip(self._aligned(steps), steps, strict=True))
        return [
            (at, own)
            for at, own in placed
            if not any(self._implies(later, own) for there, later in placed if there == at)
        ]

    def _implies(self, consumers: Sequence[RightCall], producers: Sequence[RightCall]) -> bool:
        tool = self.case.tools[producers[0].tool]
        return only_answers(tool) and any(
            isinstance(value, ResultOf) and value.tool == tool.name
            for parameter in self.case.tools[consumers[0].tool].parameters
            for value in consumers[0].arguments.get(parameter.key, ())
            if handle_of(parameter) and parameter.required
        )

    def _aligned(self, steps: Sequence[Sequence[RightCall]]) -> list[int]:
        """Give the steps segments in order, by how well they match and hold the steps' values (Viterbi)."""
        reading = self.reading
        paths: list[tuple[float, list[int]]] = [(0.0, [])] * len(reading.segments)
        for calls in steps:
            values = [str(own[0]).lower() for own in calls[0].arguments.values() if own]
            gains = reading.fit[:, reading.tool_index.places[calls[0].tool]].copy()
            for at, segment in enumerate(reading.segments):
                gains[at] += (
                    0.1 * np.mean([each in segment.text.lower() for each in values] or [False]) - 0.01 * at
                )
                gains[at] -= {"statement": 0.2, "condition": 0.3, "negation": 9}.get(segment.mood, 0)
            paths = [
                max(
                    (total + gains[at] - 0.1 * (path[-1:] == [at]), [*path, at])
                    for total, path in paths[: at + 1]
                )
                for at in range(len(paths))
            ]
        return max(paths)[1]

    def _tool(self, decision: Decision) -> int:
        reading = self.reading
        done = [step.tool.name for step in decision.draft.steps if step.segment == decision.segment]
        names = [each.name if isinstance(each, Tool) else None for each in decision.options]
        for at, calls in self._stated:
            if at == decision.segment and calls[0].tool not in done and calls[0].tool in names:
                return names.index(calls[0].tool)
        unsupported = [reading.segment_at(each) for each in self.case.unsupported]
        if not self.case.calls and not unsupported:
            unsupported = [
                at
                for at, each in enumerate(reading.segments)
                if each.mood in ("command", "look-up", "question")
            ]
        return int(decision.segment in unsupported)

    def _calls_of(self, step: Step) -> list[RightCall]:
        if step not in self._calls:
            stated = [own for at, own in self._stated if at == step.segment and own[0].tool == step.tool.name]
            taken = [each for own in self._calls.values() for each in own]
            implied = [
                [each] for each in self.case.calls if each.tool == step.tool.name and each not in taken
            ]
            self._calls[step] = next(iter(implied if step.consumer else stated), [])
        return self._calls[step]

    def _values(self, decision: Decision, step: Step, parameter: Field) -> list[Any]:
        """Return the options to take for a parameter, in order."""
        calls = self._calls_of(step)
        sources = [each for each in decision.options if isinstance(each, Source)]
        mentions = [each for each in decision.options if isinstance(each, Mention)]
        found: list[Mention] = []
        for call in calls:
            right = call.arguments.get(parameter.key, [None])
            if wired := [each for each in sources if any(is_same(each, own) for own in right)]:
                is_implied = any(
                    each.implied and each.tool == wired[0].tool.name and each.at == call.at
                    for each in self.case.calls
                )
                made = [
                    each
                    for each in wired
                    if each.step and (not is_implied or each.step.segment == step.segment)
                ]
                return [
                    (made or [each for each in wired if not each.step] or wired)[
                        -1 if made and made[-1].step is not made[0].step else 0
                    ]
                ]
            options = mentions
            if None in right:
                options = [each for each in mentions if not each.derived and each.kind != "boolean"]
            whole = [each for each in options if any(is_same(each.value, own) for own in right)]
            lists = [own for own in right if isinstance(own, list)] if parameter.is_list and not whole else []
            groups = [
                [[each for each in options if is_same(each.value, item)] for item in own] for own in lists
            ]
            for matching in next((each for each in groups if all(each)), [whole] if whole else []):
                best = max(matching, key=lambda each: self._plausibility(each, step, parameter, call, found))
                found += [best] * (best not in found)
        return sorted(found, key=lambda each: each.start)

    def _plausibility(
        self, mention: Mention, step: Step, parameter: Field, call: RightCall, found: list[Mention]
    ) -> float:
        """Rate one of several places where the same value is stated."""
        reading = self.reading
        first = reading.word_at(mention.start)
        last = reading.word_at(mention.end - 1)
        near = {*reading.stems[max(0, first - 4) : first], *reading.stems[last + 1 : last + 3]}
        score = 1.5 * bool(near & set(stems(parameter.name))) + 0.5 * bool(
            near & set(stems(parameter.description))
        )
        score += 2 * (reading.segment_at(mention.start) in step.scope) - 4 * overlaps(mention, step.mentions)
        score += 2 * (mention.kind not in ("phrase", "rest")) - 1.5 * mention.derived
        score += 0.5 * (mention.value in call.arguments[parameter.key])
        score += 2 * (not found or mention.start >= found[-1].end) - 3 * overlaps(
            mention, [each for each in found if each != mention]
        )
        return score + 0.03 * (mention.end - mention.start) - 0.001 * mention.start
