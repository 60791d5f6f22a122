"""This module plans without a language model: by the call policy, after the step policy where that is
used."""

import datetime
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from proctor.apps.planning.assembly.assembler import Assembler
from proctor.apps.planning.assembly.confidence import Chosen, choose
from proctor.apps.planning.calls.builder import OBSERVATIONS, Builder, Given
from proctor.apps.planning.calls.decoding import decode
from proctor.apps.planning.calls.network import is_call_policy, load_call_policy
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Draft
from proctor.apps.planning.calls.wiring import wiring_fit
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.chain_heuristic import heuristic
from proctor.apps.planning.policy.clause_matching import ClauseMatches
from proctor.apps.planning.policy.decoding import GreedyPolicy, decode_plan, load_greedy_policy
from proctor.apps.planning.policy.plan_builder import PlanBuilder
from proctor.apps.planning.tools import argument_binding
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.roles import only_answers
from proctor.apps.planning.tools.tool_index import ToolIndex
from proctor.extend import NetworkPolicy, collate
from proctor.extend.plans import Plan

LEAST_CONFIDENCE_TO_ACT = 0.6
LEAST_CONFIDENCE_TO_ANSWER = 0.3
"""Below these the plan asks. A wrong look-up costs less than a wrong write."""
_POOR_FIT = 0.12
_ALL_SHOWN = 8
_BEST_OF_A_SEGMENT = 4


class LocalPlanner:
    """Until `load` is called, the heuristic stands in for both policies."""

    def __init__(self, tool_index: ToolIndex, today: datetime.date | None) -> None:
        self.tool_index = tool_index
        self._today = today
        self._has_agents = all(tool.skills for tool in tool_index.tools)
        self._calls: NetworkPolicy | None = None
        self._steps: GreedyPolicy | None = None

    @property
    def name(self) -> str:
        return "heuristic" if self._calls is None else "policy"

    @property
    def today(self) -> datetime.date:
        return self._today or datetime.date.today()

    def load(self, source: str | Path | None) -> None:
        """Load a run or a checkpoint of either policy. The step policy is used if it is given, and for
        agents."""
        gives_steps = source is not None and not is_call_policy(source)
        self._calls = load_call_policy(None if gives_steps else source)
        if gives_steps or self._has_agents:
            self._steps = load_greedy_policy(source if gives_steps else None)

    def read(self, request: str) -> tuple[Reading, Draft]:
        reading = Reading(self.tool_index, request, self.today)
        return reading, self._choose(Builder(reading)).draft

    def plan(self, request: str, values: Mapping[str, Any]) -> Plan:
        """Plan a request, leaving out the arguments that the caller's `values` will fill."""
        reading = Reading(self.tool_index, request, self.today)
        if self._steps or self._has_agents:
            return self._from_steps(reading, values)
        given = Given(settled=lambda parameter: argument_binding.is_given(parameter, values))
        chosen = self._choose(Builder(reading, given))
        assembler = Assembler(reading, chosen.draft)
        record: dict[str, Any] = {"request": request, "planner": self.name, "questions": assembler.questions}
        if self._calls and chosen.draft.steps:
            record["confidence"] = chosen.confidence()
            for step, tasks in assembler.tasks.items():
                for task in tasks:
                    task["confidence"] = chosen.confidence(step)
            acts = not all(only_answers(step.tool) for step in chosen.draft.steps)
            if record["confidence"] < (LEAST_CONFIDENCE_TO_ACT if acts else LEAST_CONFIDENCE_TO_ANSWER):
                percent = int(100 * record["confidence"])
                record["questions"].append(
                    f"The planner is only {percent}% sure of these calls. Are they right?"
                )
        return Plan.of(record | {"tasks": [task for tasks in assembler.tasks.values() for task in tasks]})

    def shortlist(self, request: str) -> tuple[Reading, list[Tool]]:
        """Return the tools that the policy chooses or rates highest, and the look-ups that could feed
        them."""
        reading = Reading(self.tool_index, request, self.today)
        builder = Builder(reading)
        tools = self.tool_index.tools
        found = [step.tool for step in self._choose(builder).draft.steps]
        for at in range(len(reading.segments)):
            if self._calls:
                options, observation = builder.tool_options(at)
                with torch.no_grad():
                    scores = self._calls.network(collate(OBSERVATIONS, [observation], self._calls.device))[
                        0, 2:, 0
                    ].numpy()
                found += [options[place] for place in np.argsort(-scores)[:_BEST_OF_A_SEGMENT]]
            found += [tools[place] for place in np.argsort(-reading.fit[at])[:2]]
        ranked = [tools[place] for place in np.argsort(-reading.fit.max(axis=0))[:200]]
        for consumer in list(dict.fromkeys(found)):
            feeding = [
                each
                for each in ranked
                if only_answers(each) and each is not consumer and wiring_fit(each, consumer) > 0.5
            ]
            found += sorted(feeding, key=lambda each: -wiring_fit(each, consumer))[:2]
        return reading, list(dict.fromkeys([*found, *(tools if self._has_agents else ranked[:_ALL_SHOWN])]))

    def _choose(self, builder: Builder) -> Chosen:
        return choose(builder.reading, decode(builder, self._calls))

    def _from_steps(self, reading: Reading, values: Mapping[str, Any]) -> Plan:
        """Have the step policy choose the tools, their order and their groups, and the call policy the
        values."""
        tools = self.tool_index.catalogue
        encode = None if self.tool_index.vectors is None else embeddings.encode
        matches = ClauseMatches(self.tool_index, reading.request, encode)
        skeleton, anchors, confidences, name = self._skeleton(matches)
        segments = [reading.segment_at(matches.clauses[at].start) for at in anchors]
        moods = [reading.segments[at].mood for at in segments]
        kept = [
            at
            for at, (tool, mood) in enumerate(zip(skeleton.tools, moods, strict=True))
            if mood in ("command", "statement") or (mood != "negation" and only_answers(tools[tool]))
            if matches.best.max() >= _POOR_FIT
        ]
        given = Given(
            [(skeleton.tools[at], segments[at]) for at in kept],
            lambda parameter: self._has_agents or argument_binding.is_given(parameter, values),
        )
        draft = self._choose(Builder(reading, given)).draft
        steps = dict(zip(kept, draft.steps, strict=True))
        order = {
            step: [steps[each] for each in skeleton.after[at] if each in steps] for at, step in steps.items()
        }
        assembler = Assembler(reading, draft, order)
        groups: dict[str, dict[str, Any]] = {}
        sizes = Counter(skeleton.groups[at] for at in kept)
        for at, step in steps.items():
            own = {"title": skeleton.titles[at] or step.tool.description[:100], "confidence": confidences[at]}
            if 1 < sizes[skeleton.groups[at]] < len(kept):
                members = [
                    skeleton.tools[each] for each in kept if skeleton.groups[each] == skeleton.groups[at]
                ]
                own["parent"] = f"g{skeleton.groups[at] + 1}"
                groups[f"g{skeleton.groups[at] + 1}"] = {"id": own["parent"], "title": ", ".join(members)}
            for task in assembler.tasks[step]:
                task.update(own)
        tasks = [*groups.values(), *(task for own in assembler.tasks.values() for task in own)]
        plan = Plan.of(
            {"request": reading.request, "planner": name, "questions": assembler.questions, "tasks": tasks}
        )
        goal = {"goal": reading.request} if self._has_agents else {}
        plan = argument_binding.from_context(plan, tools, {**goal, **values})
        return argument_binding.bind_results(plan, tools)

    def _skeleton(self, matches: ClauseMatches) -> tuple[Skeleton, list[int], list[float | None], str]:
        """Return the steps, the clause and the confidence of each, and the name of what chose them."""
        if self._steps is not None:
            state, confidences = decode_plan(self._steps, builder := PlanBuilder(matches))
            if confidences:
                return (
                    builder.titled(state),
                    list(state.anchors),
                    [round(each, 3) for each in confidences],
                    "policy",
                )
            warnings.warn("the policy made no plan of this, so the heuristic does", stacklevel=5)
        skeleton = heuristic(matches)
        anchors = [int(matches.fit[:, self.tool_index.places[name]].argmax()) for name in skeleton.tools]
        return skeleton, anchors, [None] * len(anchors), "heuristic"
