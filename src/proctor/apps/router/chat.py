"""The router reads these few parts of a chat request and of its reply. All else passes through."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from proctor.extend import hashed

_CHARACTERS_A_TOKEN = 4
_SAMPLED = 4000


def question(request: Mapping[str, Any]) -> str:
    """Return the text of the user's last message."""
    return next((_text(each) for each in reversed(request["messages"]) if each.get("role") == "user"), "")


def context_of(request: Mapping[str, Any], *, with_text: bool = False) -> dict[str, Any]:
    text = question(request)
    sample = text[-_SAMPLED:] or " "
    whole = sum(len(_text(each)) for each in request["messages"])
    return {
        "prompt": text[-2 * _SAMPLED :] if with_text else hashed(text),
        "length": round(math.log1p(whole) / 2 - 3, 3),
        "digits": round(min(1, 10 * len(re.findall(r"\d", sample)) / len(sample)), 3),
        "symbols": round(min(1, 10 * len(re.findall(r"[-+*/=^()<>$%{}]", sample)) / len(sample)), 3),
        "turns": round(math.log(len(request["messages"])) / 2, 3),
        "tools": int(bool(request.get("tools"))),
        "structured": int(bool(request.get("response_format"))),
    }


def with_passages(request: Mapping[str, Any], passages: Sequence[tuple[str, str]]) -> list[Any]:
    """Return the messages with the passages inside the user's last one, so that they gain no authority."""
    messages = list(request["messages"])
    at = max((at for at, each in enumerate(messages) if each.get("role") == "user"), default=None)
    if at is not None and passages:
        quoted = "".join(f"[{source}] {text}\n\n" for source, text in passages)
        opening = f"Passages that may help:\n\n{quoted}Request:\n"
        content = messages[at].get("content")
        parts = [{"type": "text", "text": opening}, *content] if isinstance(content, list) else None
        messages[at] = messages[at] | {"content": parts or f"{opening}{content}"}
    return messages


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: float
    output_tokens: float


def reply_in(content: bytes, sent: int, *, streamed: bool) -> Reply:
    """Return a reply's text and tokens. If the provider counts none, a token is four characters."""
    records = re.findall(rb"^data: ?(\{.*)", content, re.MULTILINE) if streamed else [content]
    text = []
    calls = 0
    usage = dict[str, float]()
    for record in records:
        with suppress(ValueError, TypeError, AttributeError, LookupError):
            found = json.loads(record)
            for choice in (found.get("choices") or ())[:1]:
                message = choice.get("delta" if streamed else "message")
                text.append(_text(message))
                calls += sum(
                    len(call["function"].get("arguments") or "") for call in message.get("tool_calls") or ()
                )
            usage = {key: float(found["usage"][key]) for key in ("prompt_tokens", "completion_tokens")}
    said = "".join(text)
    guessed = sent / _CHARACTERS_A_TOKEN, (len(said) + calls) / _CHARACTERS_A_TOKEN
    return Reply(said, *(usage.values() or guessed))


def _text(message: Mapping[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return " ".join(str(part.get("text", "")) for part in content if isinstance(part, Mapping))
    return content if isinstance(content, str) else ""
