"""This module defines `HTDAGPlanner`, which turns a request into a plan."""

import asyncio
import datetime
import os
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from proctor import InputError
from proctor.apps.planning import prometheus
from proctor.apps.planning.assembly.corrections import Corrections
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.llm.chat import Chat
from proctor.apps.planning.llm.drafter import Drafter
from proctor.apps.planning.local_planner import LocalPlanner
from proctor.apps.planning.plans.feedback import Feedback, append, feedback_on, outcome_of, read_feedback
from proctor.apps.planning.plans.scheduling import schedule
from proctor.apps.planning.tools import argument_binding
from proctor.apps.planning.tools.catalogue import catalogue
from proctor.apps.planning.tools.plan_effects import with_effects
from proctor.apps.planning.tools.tool_index import ToolIndex
from proctor.extend.plans import Plan, RunReport, TaskReport, run_plan

Context = Mapping[str, Any] | str | None
_OFF = ("false", "0", "no", "off")
_RECENT = 100


class HTDAGPlanner:
    """The planner uses the shipped policy, or the run or checkpoint at `rl_model_path`.

    `tools` is a list of tools or a file of them, an OpenAPI document, or functions. None means the built-in
    agents. With `llm_client`, an OpenAI-compatible client, the model `llm_model` drafts the calls. `feedback`
    is a file that keeps ratings, corrections and run outcomes. `today` is the day that "tomorrow" is counted
    from.
    """

    def __init__(
        self,
        llm_client: Any = None,
        rl_model_path: str | Path | None = None,
        tools: Any = None,
        *,
        llm_model: str | None = None,
        feedback: str | Path | None = None,
        today: datetime.date | None = None,
    ) -> None:
        self._tools = catalogue(tools)
        self._chat = None if llm_client is None else Chat(llm_client, llm_model)
        enabled = os.environ.get("HTDAG_RL_MODEL_ENABLED", "").strip().lower() not in _OFF
        try:
            with prometheus.LOAD.labels("encoder").time():
                embeddings.model()
        except InputError as error:
            if enabled and rl_model_path is not None:
                raise
            warnings.warn(f"planning by the heuristic, on words alone: {error}", stacklevel=2)
            self._local = LocalPlanner(ToolIndex(self._tools, None), today)
        else:
            with prometheus.LOAD.labels("tools").time():
                self._local = LocalPlanner(ToolIndex(self._tools, embeddings.encode_cached), today)
            if enabled:
                with prometheus.LOAD.labels("weights").time():
                    self._local.load(rl_model_path)
        self._corrections = Corrections(self._local.read)
        self._file = None if feedback is None else Path(feedback)
        self._qualities = defaultdict[str, deque[float]](lambda: deque(maxlen=_RECENT))
        for entry in read_feedback(self._file) if self._file and self._file.exists() else ():
            self._learn_from(entry)

    def plan(self, request: str, context: Context = None) -> Plan:
        """Plan a request. `context` gives arguments by name, and any language model also reads it."""
        if self._chat is not None:
            # In a thread of its own, because this one may be running a loop already.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(asyncio.run, self.decompose_task(request, context)).result()
        start = time.perf_counter()
        plan = self._corrected(request) or self._local.plan(request, _values(context))
        return self._finished(plan, context, start)

    async def decompose_task(self, request: str, context: Context = None) -> Plan:
        """Plan a request as `plan` does, without blocking the event loop."""
        start = time.perf_counter()
        if self._chat is None:
            return await asyncio.to_thread(self.plan, request, context)
        if (plan := await asyncio.to_thread(self._corrected, request)) is None:
            drafted = await self._drafter(self._chat, context).draft(request)
            plan = self._completed(context, drafted).model_copy(update={"planner": f"llm+{self._local.name}"})
        return self._finished(plan, context, start)

    async def run(self, plan: Plan, tools: Any, **options: Any) -> RunReport:
        """Run a plan with the catalogue's marks and schemas. With a language model, a failure is
        replanned."""
        schemas = {name: tool.schema for name, tool in self._tools.items() if tool.schema}
        usual: dict[str, Any] = {
            "schemas": schemas,
            "replan": self.replan if self._chat and plan.request else None,
        }
        report = await run_plan(with_effects(plan, self._tools), tools, **usual | options)
        self._record_feedback(outcome_of(plan, report))
        return report

    async def replan(self, plan: Plan, failure: TaskReport, results: Mapping[str, Any]) -> Plan | None:
        """Have the language model replace a failed task. It is shown the error and the results so far."""
        if self._chat is None or not plan.request:
            return None
        revised = await self._drafter(self._chat, None).redraft(plan, failure, results)
        planner = {"planner": f"llm+{self._local.name}"}
        return revised and with_effects(revised.model_copy(update=planner), self._tools)

    def feedback(self, plan: Plan, *, rating: float | None = None, correction: Plan | None = None) -> None:
        """Record a rating from 0 to 10, or the plan as it should have been, which takes effect at once."""
        self._record_feedback(feedback_on(plan, correction, rating=rating))

    def _corrected(self, request: str) -> Plan | None:
        found = self._corrections.find(request)
        if found is None:
            return None
        return found.model_copy(update={"request": request, "planner": "correction", "confidence": None})

    def _drafter(self, chat: Chat, context: Context) -> Drafter:
        return Drafter(chat, self._local.shortlist, context, partial(self._completed, context))

    def _completed(self, context: Context, plan: Plan) -> Plan:
        """Give a draft the caller's values, and then the results that its remaining gaps call for."""
        plan = argument_binding.from_context(plan, self._tools, _values(context))
        return argument_binding.bind_missing(plan, self._tools)

    def _finished(self, plan: Plan, context: Context, start: float) -> Plan:
        plan = argument_binding.from_context(plan, self._tools, _values(context))
        missing = argument_binding.missing_arguments(plan, self._tools)
        asked = [
            argument_binding.missing_value(task.id, task.tool or "", each.key, each.description)
            for task, each in missing
        ]
        questions = tuple(dict.fromkeys([*asked, *plan.questions]))
        plan = with_effects(plan.model_copy(update={"questions": questions}), self._tools)
        prometheus.PARALLELISM.labels(plan.planner).set(schedule(plan).parallelism)
        prometheus.INFERENCE.labels(plan.planner).observe(time.perf_counter() - start)
        return plan

    def _record_feedback(self, entry: Feedback) -> None:
        if self._file:
            append(self._file, entry)
        self._learn_from(entry)

    def _learn_from(self, entry: Feedback) -> None:
        recent = self._qualities[planner := entry.plan.planner or "unknown"]
        recent.append(entry.quality)
        prometheus.QUALITY.labels(planner).set(fmean(recent))
        # One file of feedback may serve several catalogues.
        if entry.correction and all(task.tool in self._tools for task in entry.correction.leaves):
            self._corrections.add(entry.correction.confirmed())


def _values(context: Context) -> Mapping[str, Any]:
    return context if isinstance(context, Mapping) else {}
