"""This module asks a model for JSON through an OpenAI-compatible client, which may be plain or async."""

import asyncio
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from proctor import InputError
from proctor.extend import parse_json

MAX_TOKENS = 8000
"""A reasoning model's thoughts count towards this."""
_REJECTED = (400, 422)
_THOUGHTS = re.compile(r"^.*</(?:think|thinking|reasoning)>|<(?:think|thinking|reasoning)>.*", re.DOTALL)


class LLMError(InputError):
    """This error means that the language model could not be reached, or gave nothing usable."""

    status: int | None = None


class Chat:
    """No temperature is sent, since reasoning models refuse one. An option that a server refuses is
    dropped."""

    def __init__(self, client: Any, model: str | None) -> None:
        self.client = client
        self.model = model
        self._refused: set[str] = set()

    async def reply(self, messages: Sequence[Mapping[str, str]], schema: Mapping[str, Any]) -> str:
        """Return the model's answer without its thoughts."""
        if self.model is None:
            served = await _called(self.client.models.list)
            if len(served.data) != 1:
                raise LLMError(f"the language model's server lists {len(served.data)} models; name one")
            self.model = served.data[0].id
        options = {
            "response_format": {"type": "json_schema", "json_schema": {"name": "plan", "schema": schema}},
            "max_completion_tokens": MAX_TOKENS,
        }
        refused = set(self._refused)
        for dropped in ((), ("response_format",), ("max_completion_tokens",), tuple(options)):
            kept = {key: value for key, value in options.items() if key not in {*dropped, *refused}}
            try:
                response = await _called(
                    self.client.chat.completions.create, model=self.model, messages=list(messages), **kept
                )
            except LLMError as error:
                if error.status not in _REJECTED or not kept:
                    raise
            else:
                self._refused |= set(dropped)
                break
        choices = getattr(response, "choices", None)
        return _THOUGHTS.sub(
            "", str((choices and choices[0].message and choices[0].message.content) or "")
        ).strip()


def json_in(reply: str) -> Any:
    """Extract the JSON from a reply, which may wrap it in code fences and prose."""
    if not (span := re.search(r"[\[{].*[\]}]", reply[:100_000], re.DOTALL)):
        raise InputError("it holds no JSON")
    return parse_json(span[0], "the reply")


async def _called(function: Callable[..., Any], **options: Any) -> Any:
    try:
        answer = await asyncio.to_thread(function, **options)
        return await answer if inspect.isawaitable(answer) else answer
    except Exception as error:
        # A server's own message can quote the key.
        status = getattr(error, "status_code", None)
        failure = LLMError(
            f"the call to the language model failed: {type(error).__name__} {status or ''}".strip()
        )
        failure.status = status
        raise failure from None
