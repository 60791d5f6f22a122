"""This module defines `HTDAGPlanner`, which turns a request into a plan."""

import asyncio
import json
import os
import re
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import Any

from proctor import InputError
from proctor.apps.planning import metrics
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import clauses
from proctor.apps.planning.llm_decomposer import LLMDecomposer
from proctor.apps.planning.plans.feedback import Feedback, append, feedback_on, outcome_of, read_feedback
from proctor.apps.planning.plans.rewrites import REWRITES
from proctor.apps.planning.plans.scheduling import schedule
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.clause_matching import ClauseMatches, heuristic
from proctor.apps.planning.policy.decoding import GreedyPolicy, decode_plan, load_greedy_policy
from proctor.apps.planning.policy.plan_builder import PlanBuilder
from proctor.apps.planning.policy.tool_features import tool_probabilities
from proctor.apps.planning.tools import argument_binding
from proctor.apps.planning.tools.catalogue import Tool, catalogue
from proctor.apps.planning.tools.tool_index import ToolIndex
from proctor.extend.plans import Plan, RunReport, run_plan

_OFF = ("false", "0", "no", "off")
_STATES_A_VALUE = re.compile(r"[\d@#\"\u201c\u2018]|(?<!\w)'")
_OFFERED = 12
_POOR_FIT = 0.12
_RECENT = 100


class HTDAGPlanner:
    """The planner uses the shipped policy, or the run or checkpoint at `rl_model_path`.

    `tools` is a list of tools or a file of them, and None means the built-in agents. With `llm_client`, an
    OpenAI-compatible client, the model `llm_model` drafts the subtasks. `feedback` is a file in which
    ratings, corrections and run outcomes are kept, for training.
    """

    def __init__(
        self,
        llm_client: Any = None,
        rl_model_path: str | Path | None = None,
        tools: Any = None,
        *,
        llm_model: str | None = None,
        feedback: str | Path | None = None,
    ) -> None:
        self._tools = catalogue(tools)
        self._client = llm_client
        self._llm_model = llm_model
        enabled = os.environ.get("HTDAG_RL_MODEL_ENABLED", "").strip().lower() not in _OFF
        self._policy: GreedyPolicy | None = None
        try:
            with metrics.LOAD.labels("encoder").time():
                embeddings.model()
        except InputError as error:
            if enabled and rl_model_path is not None:
                raise
            warnings.warn(f"planning by the heuristic, on words alone: {error}", stacklevel=2)
            self._tool_index = ToolIndex(self._tools, None)
        else:
            with metrics.LOAD.labels("tools").time():
                self._tool_index = ToolIndex(self._tools, embeddings.encode_cached)
            if enabled:
                with metrics.LOAD.labels("weights").time():
                    self._policy = load_greedy_policy(rl_model_path)
        self._file = None if feedback is None else Path(feedback)
        self._qualities = defaultdict[str, deque[float]](lambda: deque(maxlen=_RECENT))
        for entry in read_feedback(self._file) if self._file and self._file.exists() else ():
            self._count(entry)

    def plan(self, request: str, context: Mapping[str, Any] | str | None = None) -> Plan:
        """Plan a request. `context` gives arguments by name, and any language model also reads it."""
        if self._client is not None:
            # In a thread of its own, because this one may be running a loop already.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(asyncio.run, self.decompose_task(request, context)).result()
        start = time.perf_counter()
        return self._measured(self._planned(request, context), start)

    async def decompose_task(self, request: str, context: Mapping[str, Any] | str | None = None) -> Plan:
        """Plan a request as `plan` does, without blocking the event loop."""
        start = time.perf_counter()
        if self._client is None:
            return await asyncio.to_thread(self.plan, request, context)
        clauses(request)
        facts = f"Context: {json.dumps(context, default=str)}" if context else ""
        decomposer = LLMDecomposer(self._client, self._llm_model, self._offer, facts)
        plan = await asyncio.to_thread(self._refined, request, await decomposer.draft(request), context)
        wanted = argument_binding.lacking(plan, self._tools)
        unbound = argument_binding.lacking(argument_binding.bind_results(plan, self._tools), self._tools)
        said = f"{request} {context if isinstance(context, str) else ''}"
        if unbound or (wanted and _STATES_A_VALUE.search(said)):
            values = await decomposer.literals(request, wanted)
            # A value takes a look-up's place only if the caller really stated it.
            stated = {
                name: {
                    key: value
                    for key, value in own.items()
                    if (name in unbound and key in unbound[name]["needs"]) or _is_stated(value, said)
                }
                for name, own in values.items()
            }
            plan = argument_binding.supplied(plan, stated)
        return self._measured(self._with_bindings(plan), start)

    async def run(self, plan: Plan, tools: Any, **options: Any) -> RunReport:
        """Run a plan with the catalogue's marks on its tools, and count the outcome in the quality gauge."""
        report = await run_plan(argument_binding.with_effects(plan, self._tools), tools, **options)
        self._record_feedback(outcome_of(plan, report))
        return report

    def feedback(self, plan: Plan, *, rating: float | None = None, correction: Plan | None = None) -> None:
        """Record a rating from 0 to 10, or the plan as it should have been."""
        self._record_feedback(feedback_on(plan, correction, rating=rating))

    def _match(self, text: str) -> ClauseMatches:
        return ClauseMatches(
            self._tool_index, text, None if self._tool_index.vectors is None else embeddings.encode
        )

    def _skeleton(self, matches: ClauseMatches) -> tuple[Skeleton, list[float], str]:
        if self._policy is not None:
            state, confidences = decode_plan(self._policy, builder := PlanBuilder(matches))
            if confidences:
                return builder.titled(state), confidences, "policy"
            warnings.warn("the policy made no plan of this, so the heuristic does", stacklevel=4)
        skeleton = heuristic(matches)
        shares = tool_probabilities(matches.fit).max(axis=0)
        return (
            skeleton,
            [float(shares[self._tool_index.places[name]]) for name in skeleton.tools],
            "heuristic",
        )

    def _planned(self, request: str, context: Any) -> Plan:
        skeleton, confidences, planner = self._skeleton(matches := self._match(request))
        if matches.best.max() < _POOR_FIT:
            warnings.warn("no tool's description is much like this request", stacklevel=3)
        plan = skeleton.plan(request, self._tools, confidences, planner=planner)
        return self._with_bindings(self._filled(plan, context))

    def _offer(self, text: str) -> list[Tool]:
        ranked = self._match(text).fit.max(axis=0).argsort()[::-1]
        return [self._tool_index.tools[place] for place in ranked[:_OFFERED]]

    def _refined(self, request: str, tasks: list[dict[str, Any]], context: Any) -> Plan:
        """Give each drafted subtask a real tool and the dependencies that it needs, and drop repeats."""
        planner = "heuristic" if self._policy is None else "policy"
        for task in (each for each in tasks if "tool" in each):
            if task["tool"] not in self._tools:
                skeleton, confidences, _ = self._skeleton(self._match(task["title"]))
                step = next((step for step, title in enumerate(skeleton.titles) if title), None)
                task["tool"] = None if step is None else skeleton.tools[step]
                task["confidence"] = None if step is None else round(confidences[step], 3)
            task["seconds"] = task["tool"] and (self._tools[task["tool"]].seconds or 1)
        plan = argument_binding.connected(
            Plan.of({"request": request, "planner": f"llm+{planner}", "tasks": tasks}), self._tools
        )
        return self._filled(REWRITES["deduplicate"](plan, self._tools) or plan, context)

    def _filled(self, plan: Plan, context: Any) -> Plan:
        """Fill in the caller's values. This comes before binding, so that no look-up replaces them."""
        values = context if isinstance(context, Mapping) else None
        return plan if values is None else argument_binding.from_context(plan, self._tools, values)

    def _with_bindings(self, plan: Plan) -> Plan:
        return argument_binding.with_effects(argument_binding.bind_results(plan, self._tools), self._tools)

    def _measured(self, plan: Plan, start: float) -> Plan:
        metrics.PARALLELISM.labels(plan.planner).set(schedule(plan).parallelism)
        metrics.INFERENCE.labels(plan.planner).observe(time.perf_counter() - start)
        return plan

    def _record_feedback(self, entry: Feedback) -> None:
        if self._file:
            append(self._file, entry)
        self._count(entry)

    def _count(self, entry: Feedback) -> None:
        recent = self._qualities[planner := entry.plan.planner or "unknown"]
        recent.append(entry.quality)
        metrics.QUALITY.labels(planner).set(fmean(recent))


def _is_stated(value: Any, text: str) -> bool:
    """Tell whether the text states the value, as opposed to using it as a word such as "customer"."""
    spelled = re.escape(str(value))
    if re.search(r"[\d@#]", str(value)):
        return bool(re.search(rf"(?<!\w){spelled}(?!\w)", text))
    return bool(re.search(rf"[\"'\u201c\u2018]{spelled}[\"'\u201d\u2019]", text))
