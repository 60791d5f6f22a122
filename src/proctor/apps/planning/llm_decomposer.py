"""This module has a language model decompose a request into subtasks, recursively."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError, model_validator

from proctor import InputError
from proctor.apps.planning.tools.catalogue import Tool
from proctor.extend import parse_json
from proctor.extend.plans import Plan, flaws_of

Answer = TypeVar("Answer")
ATTEMPTS = 3
DEEPEST = 3
WIDEST = 9
_AT_ONCE = 4
_MAX_TOKENS = 700
_SPLIT = f"""Split the task into at most {WIDEST} subtasks. Reply with JSON alone, in this form:
{{"subtasks": [{{"id": 1, "title": "...", "depends_on": [], "tool": null, "split": false}}]}}
depends_on lists the ids whose results a subtask needs. tool is a tool that does all of it, if there is one.
split is true for a subtask that needs several steps of its own."""
_SUPPLY = """Give the arguments that are asked for, with values taken from the request. Leave out any that it
does not state. Reply with JSON alone, in this form: {"TASK ID": {"ARGUMENT": "VALUE"}}"""


class DecompositionError(InputError):
    """This error means that the language model could not be reached, or gave nothing usable."""


class _Subtask(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    id: str | None = None
    title: str = Field(min_length=1, max_length=2000, validation_alias=AliasChoices("title", "description"))
    depends_on: list[str] | None = Field(None, validation_alias=AliasChoices("depends_on", "dependencies"))
    tool: str | None = None
    split: bool = False

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        return {"title": given} if isinstance(given, str) else given


class LLMDecomposer:
    """`client` has OpenAI's `chat.completions.create`, plain or async. `offer` finds tools for a text."""

    def __init__(
        self, client: Any, model: str | None, offer: Callable[[str], Sequence[Tool]], facts: str
    ) -> None:
        self.client = client
        self.model = model
        self.offer = offer
        self.facts = facts
        self.semaphore = asyncio.Semaphore(_AT_ONCE)

    async def draft(self, request: str) -> list[dict[str, Any]]:
        """Decompose a request, and return the records of the plan's tasks."""
        if self.model is None:
            served = await self._call(lambda: self.client.models.list())
            if len(served.data) != 1:
                raise DecompositionError(
                    f"the language model's server lists {len(served.data)} models; name one"
                )
            self.model = served.data[0].id
        return await self._split(request, [], None)

    async def literals(
        self, request: str, wanted: Mapping[str, Mapping[str, Any]]
    ) -> dict[str, dict[str, Any]]:
        """Ask for the value of each argument that a task `needs`. Anything else in the reply is ignored."""

        def checked(reply: str) -> dict[str, dict[str, Any]]:
            found = _json_in(reply)
            if not isinstance(found, dict) or not all(isinstance(each, dict) for each in found.values()):
                raise InputError("it is not an object of objects")
            return {
                name: {
                    key: value
                    for key, value in found.get(name, {}).items()
                    if key in task["needs"] and value is not None
                }
                for name, task in wanted.items()
            }

        return await self._ask(
            _SUPPLY, f"Request: {request}\n{self.facts}\nTasks: {json.dumps(wanted)}", checked
        )

    async def _split(self, title: str, within: Sequence[str], parent: str | None) -> list[dict[str, Any]]:
        tools = "\n".join(f"- {tool.name}: {tool.description[:100]}" for tool in self.offer(title))
        ancestors = [f"As a part of: {each}" for each in within]
        lines = [f"Tools:\n{tools}", self.facts, *ancestors, f"Task: {title}"]
        subtasks = await self._ask(_SPLIT, "\n".join(filter(None, lines)), _subtasks)
        ids = {each.id: f"{parent}.{at}" if parent else str(at) for at, each in enumerate(subtasks, start=1)}

        async def opened(subtask: _Subtask) -> list[dict[str, Any]]:
            own = {"id": ids[subtask.id], "title": subtask.title, "parent": parent}
            record = own | {"depends_on": [ids[each] for each in subtask.depends_on or ()]}
            if subtask.split and len(within) + 1 < DEEPEST:
                return [record, *await self._split(subtask.title, [*within, title], ids[subtask.id])]
            return [record | {"tool": subtask.tool}]

        return [record for records in await asyncio.gather(*map(opened, subtasks)) for record in records]

    async def _ask(self, instructions: str, question: str, read: Callable[[str], Answer]) -> Answer:
        chat = [{"role": "system", "content": instructions}, {"role": "user", "content": question}]
        options = {"model": self.model, "temperature": 0, "max_tokens": _MAX_TOKENS}
        for _ in range(ATTEMPTS):
            response = await self._call(self.client.chat.completions.create, messages=list(chat), **options)
            choices = getattr(response, "choices", None)
            reply = str((choices and choices[0].message and choices[0].message.content) or "")
            try:
                return read(reply)
            except InputError as error:
                fault = str(error)
            again = f"That cannot be used: {fault}. Reply again, with the JSON alone."
            chat[2:] = [{"role": "assistant", "content": reply[:2000]}, {"role": "user", "content": again}]
        raise DecompositionError(
            f"{ATTEMPTS} replies of the language model were malformed; the last: {fault}"
        )

    async def _call(self, function: Callable[..., Any], **options: Any) -> Any:
        try:
            async with self.semaphore:
                answer = await asyncio.to_thread(function, **options)
                return await answer if inspect.isawaitable(answer) else answer
        except Exception as error:
            # A server's own message can quote the key.
            cause = f"{type(error).__name__} {getattr(error, 'status_code', '')}".strip()
            raise DecompositionError(f"the call to the language model failed: {cause}") from None


def _subtasks(reply: str) -> list[_Subtask]:
    """Parse subtasks from JSON or a numbered list. One with no stated dependencies follows the one before."""
    listed = "{" not in reply and re.findall(r"^\s*\d+[.)] +(.*\w.*)$", reply, re.MULTILINE)
    found = (
        list(dict.fromkeys(each.replace("*", "") for each in listed))[:WIDEST] if listed else _json_in(reply)
    )
    found = found.get("subtasks", found.get("tasks")) if isinstance(found, dict) else found
    if not isinstance(found, list) or not 0 < len(found) <= WIDEST:
        raise InputError(f"it should list from 1 to {WIDEST} subtasks")
    try:
        subtasks = list(map(_Subtask.model_validate, found))
    except ValidationError as invalid:
        raise InputError(
            f"{'.'.join(map(str, invalid.errors()[0]['loc']))}: {invalid.errors()[0]['msg']}"
        ) from None
    for at, each in enumerate(subtasks):
        each.id = each.id or str(at + 1)
        each.depends_on = [str(subtasks[at - 1].id)][:at] if each.depends_on is None else each.depends_on
        if not re.search(r"[^\W\d_]", each.title):
            raise InputError(f"subtask {each.id} has no words in its title")
    if flaws := flaws_of(Plan.of([each.model_dump(include={"id", "depends_on"}) for each in subtasks])):
        raise InputError(flaws[0].message)
    return subtasks


def _json_in(reply: str) -> Any:
    """Extract the JSON from a reply, which may wrap it in code fences and prose."""
    if not (span := re.search(r"[\[{].*[\]}]", reply[:100_000], re.DOTALL)):
        raise InputError("it holds no JSON")
    return parse_json(span[0], "the reply")
