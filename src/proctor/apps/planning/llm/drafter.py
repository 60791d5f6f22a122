"""This module has a language model draft the calls for a request, or for what is left of one that failed."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import networkx as nx
from pydantic import AliasChoices, BaseModel, Field, JsonValue, ValidationError

from proctor import InputError
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.values import is_temporal
from proctor.apps.planning.calls.wiring import wiring_fit
from proctor.apps.planning.llm import prompts
from proctor.apps.planning.llm.chat import Chat, LLMError, json_in
from proctor.apps.planning.llm.checks import Fault, faults_of
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.roles import only_answers
from proctor.extend.plans import Plan, PlanTask, TaskReport, among_leaves, results_used

ATTEMPTS = 3
DEEPEST = 3
_WIDE = 64
_LONGEST_RESULT = 1500
Shortlist = Callable[[str], tuple[Reading, list[Tool]]]
"""This reads a request, and gives the tools that the policy thinks it could need."""


class _Call(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    id: str | None = None
    title: str = Field("", max_length=2000)
    tool: str | None = Field(None, validation_alias=AliasChoices("tool", "name"))
    arguments: dict[str, JsonValue] | None = None
    depends_on: list[str] | None = None
    when: JsonValue = None
    for_each: JsonValue = None
    split: bool = False


class _Reply(BaseModel):
    calls: list[_Call] = Field(
        max_length=prompts.MAX_CALLS, validation_alias=AliasChoices("calls", "tasks", "subtasks")
    )
    question: str | None = None


class Drafter:
    """A drafter serves one request. `context` is the caller's, and `complete` fills in a draft's
    gaps."""

    def __init__(
        self, chat: Chat, shortlist: Shortlist, context: Any, complete: Callable[[Plan], Plan]
    ) -> None:
        self.chat = chat
        self.shortlist = shortlist
        self.facts = f"Context: {json.dumps(context, default=str)}" if context else ""
        self.complete = complete

    async def draft(self, request: str) -> Plan:
        return await self._draft(request, request, [], "", 1)

    async def redraft(self, plan: Plan, failure: TaskReport, results: Mapping[str, Any]) -> Plan | None:
        """Replace a failed task, and all that waits for it. Return None if the model sees no other way."""
        dropped = {failure.id, *nx.descendants(among_leaves(plan), failure.id)}
        parents = {task.parent for task in plan.leaves if task.id not in dropped}
        kept = [task for task in plan.tasks if task.id not in dropped and (task.tool or task.id in parents)]
        lines = []
        for task in plan.leaves:
            outcome = "is left as it is" if task.id not in dropped else "was not made"
            outcome = (
                f"gave {json.dumps(results[task.id], default=str):.{_LONGEST_RESULT}}"
                if task.id in results
                else outcome
            )
            outcome = f"failed: {failure.error!s:.500}" if task.id == failure.id else outcome
            lines.append(f"Call {task.id}, {task.tool} {json.dumps(task.arguments)}, {outcome}")
        first = 1 + max((int(task.id) for task in plan.tasks if task.id.isdecimal()), default=0)
        lines.append(
            f"Give only the calls that finish the request in another way. They are numbered from {first}."
        )
        revised = await self._draft(plan.request, plan.request, kept, "\n".join(lines), first)
        return revised if len(revised.tasks) > len(kept) and not revised.questions else None

    async def _draft(
        self, request: str, text: str, kept: Sequence[PlanTask], history: str, first: int, depth: int = 1
    ) -> Plan:
        """Draft with the shortlist and, if the model declines, once more with many more tools."""
        reading, tools = self.shortlist(text)
        ranked = [reading.tool_index.tools[at] for at in reading.fit.max(axis=0).argsort()[::-1][:_WIDE]]
        wide = list(dict.fromkeys([*tools, *ranked]))
        for offered in [wide] if history else [tools, wide][: 1 + (len(wide) > len(tools))]:
            plan = await self._checked(reading, offered, kept, history, first, depth)
            if len(plan.tasks) > len(kept):
                break
        return await self._opened(plan.model_copy(update={"request": request}), depth)

    async def _checked(
        self,
        reading: Reading,
        tools: list[Tool],
        kept: Sequence[PlanTask],
        history: str,
        first: int,
        depth: int,
    ) -> Plan:
        features = _features(reading, tools, depth) | ({"references"} if history else set())
        is_dated = any(is_temporal(each) for tool in tools for each in tool.parameters)
        today = f"Today is {reading.today:%A %Y-%m-%d}." * is_dated
        listed = "\n".join(prompts.described(tool, features) for tool in tools)
        question = "\n".join(
            filter(None, [f"Tools:\n{listed}", today, self.facts, f"Request: {reading.request}", history])
        )
        messages = [
            {"role": "system", "content": prompts.instructions(features)},
            {"role": "user", "content": question},
        ]
        usable = None
        # A small model would otherwise repeat its calls until it ran out of tokens.
        most = (
            prompts.MAX_CALLS if "split" in features else 2 * len(reading.segments) + len(reading.salient) + 4
        )
        for _ in range(ATTEMPTS):
            reply = await self.chat.reply(messages, prompts.reply_schema(tools, features, most))
            try:
                plan = self.complete(_plan_of(reply, reading, kept, first))
                faults = faults_of(plan, reading, f"{reading.request} {self.facts} {history}")
                if depth > 1 or any(task.tool is None for task in plan.leaves):
                    # What is missing may come from another part of the plan, which is not drafted yet.
                    faults = [each for each in faults if each.fatal or each.made_up or not each.task]
            except InputError as error:
                faults = [Fault(str(error), fatal=True)]
            if not any(each.fatal for each in faults):
                usable = (plan, faults)
                # A model that gives the same reply again has nothing to add.
                if (
                    not faults
                    or plan.questions
                    or messages[2:3] == [{"role": "assistant", "content": reply[:4000]}]
                ):
                    break
            causes = "; ".join(each.message for each in faults[:8])
            again = f"That cannot be used: {causes}. Reply again, with the JSON alone."
            messages[2:] = [
                {"role": "assistant", "content": reply[:4000]},
                {"role": "user", "content": again},
            ]
        if usable is None:
            raise LLMError(
                f"{ATTEMPTS} replies of the language model were malformed; the last: {faults[0].message}"
            )
        return _with_questions(*usable)

    async def _opened(self, plan: Plan, depth: int) -> Plan:
        """Draft each task that the model asked to split, and make it the group of what comes back."""
        tasks = []
        questions = list(plan.questions)
        for task in plan.tasks:
            tasks.append(task.record())
            if task.tool is None and task.id not in plan.children and depth < DEEPEST:
                inner = await self._draft(plan.request, task.title, [], "", 1, depth + 1)
                names = {each.id: f"{task.id}.{each.id}" for each in inner.tasks}
                tasks += [
                    _renamed(each.record(), names) | {"parent": names.get(each.parent or "", task.id)}
                    for each in inner.tasks
                ]
                questions += inner.questions
        return Plan.of(plan.record() | {"tasks": tasks, "questions": questions})


def _features(reading: Reading, tools: Sequence[Tool], depth: int) -> set[str]:
    found = {"when", "references"} if any(each.mood == "condition" for each in reading.segments) else set()
    is_wired = any(wiring_fit(one, other) for one in tools for other in tools if one is not other)
    asking = sum(each.mood in ("command", "look-up", "question") for each in reading.segments)
    found |= {"references"} if is_wired or asking > 1 or any(tool.results for tool in tools) else set()
    found |= (
        {"for_each"}
        if found and re.search(r"\b(each|every|all|them|those|any)\b", reading.request, re.I)
        else set()
    )
    return found | ({"split"} if depth < DEEPEST and all(tool.skills for tool in tools) else set())


def _plan_of(reply: str, reading: Reading, kept: Sequence[PlanTask], first: int) -> Plan:
    found = json_in(reply)
    try:
        parsed = _Reply.model_validate({"calls": found} if isinstance(found, list) else found)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise InputError(f"{'.'.join(map(str, error['loc']))}: {error['msg']}") from None
    tools = reading.tool_index.catalogue
    names = {call.id or str(at): str(at) for at, call in enumerate(parsed.calls, start=first)}
    tasks: list[dict[str, Any]] = []
    made: dict[str, str] = {}
    for at, call in enumerate(parsed.calls, start=first):
        if not (call.tool or (call.split and call.title)):
            raise InputError(f"call {at} names no tool")
        own: dict[str, Any] = call.model_dump(exclude={"split"}) | {
            "id": call.id or str(at),
            "depends_on": call.depends_on or [],
        }
        own |= {
            "arguments": {key: value for key, value in (call.arguments or {}).items() if value is not None}
        }
        tool = tools.get(call.tool or "")
        own = _renamed(own, names)
        own["seconds"] = tool and (tool.seconds or 1)
        # A small model often repeats itself, and a repeated write is not harmless.
        twin = made.setdefault(
            json.dumps(
                [own[key] for key in ("tool", "arguments", "when", "for_each")] + [call.split and call.title],
                sort_keys=True,
            ),
            own["id"],
        )
        if twin != own["id"] and call.arguments and tasks[-1]["tool"] == call.tool:
            names[call.id or str(at)] = twin
            continue
        own["depends_on"] += [tasks[-1]["id"]] if tasks and call.depends_on is None else []
        tasks.append(own)
    questions = [parsed.question.strip()] if parsed.question and parsed.question.strip() else []
    plan = Plan.of({"tasks": [*(task.record() for task in kept), *tasks], "questions": questions})
    return _parallelised(plan, reading, {task["id"] for task in tasks})


def _parallelised(plan: Plan, reading: Reading, new: Collection[str]) -> Plan:
    """Make each task wait for the results that it uses, and drop waits between look-ups that pass no data."""
    tools = reading.tool_index.catalogue
    is_ordered = any(each.follows for each in reading.segments)

    def is_free(name: str) -> bool:
        tool = tools.get(plan.by_id[name].tool or "") if name in plan.by_id else None
        return (
            bool(tool and tool.inputs is not None and not tool.skills and only_answers(tool))
            and not is_ordered
        )

    record = plan.record()
    stated = {task.id: list(task.depends_on) for task in plan.tasks}
    graph = nx.DiGraph([(each, name) for name, own in stated.items() for each in own])
    for task in (each for each in record["tasks"] if each["id"] in new):
        name = task["id"]
        earlier = nx.ancestors(graph, name) | set(stated[name]) if name in graph else set()
        waits = {each for each in earlier if not (is_free(name) and is_free(each))}
        implied = {
            each
            for own in waits
            if not is_free(own) and own in graph and own != name
            for each in nx.ancestors(graph, own)
        }
        used = [each for each in results_used(plan, plan.by_id[name]) if each in plan.by_id]
        task["depends_on"] = sorted({*used, *(waits - implied or waits)}, key=lambda each: (len(each), each))
    return Plan.of(record)


def _renamed(task: dict[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    def reference(match: re.Match[str]) -> str:
        keys = match[1].split(".")
        end = next((end for end in range(len(keys), 0, -1) if ".".join(keys[:end]) in names), 0)
        return "${" + ".".join([names[".".join(keys[:end])], *keys[end:]] if end else keys)

    wired = {
        key: json.loads(re.sub(r"(?<!\$)\$\{([\w.-]+)", reference, json.dumps(task[key])))
        for key in ("arguments", "when", "for_each")
        if key in task
    }
    return (
        task
        | wired
        | {"id": names[task["id"]], "depends_on": [names.get(each, each) for each in task["depends_on"]]}
    )


def _with_questions(plan: Plan, faults: Sequence[Fault]) -> Plan:
    """Take invented values out of a draft, and put its other faults to the user. A missing value is asked
    later."""
    record = plan.record()
    tasks = {task["id"]: task for task in record["tasks"]}
    for fault in (each for each in faults if each.made_up and each.made_up.required):
        assert fault.made_up is not None
        holder = tasks[fault.task]["arguments"]
        for key in fault.made_up.path[:-1]:
            holder = holder[key]
        holder.pop(fault.made_up.name, None)
    doubts = [
        each.message for each in faults if not each.task or (each.made_up and not each.made_up.required)
    ]
    return Plan.of(
        record
        | {"questions": [*plan.questions, *(f"In the draft, {each}. Should it run?" for each in doubts)]}
    )
