"""The router reads these few parts of a request. All else passes through."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from proctor.extend import Refusal, hashed

Endpoint = Literal["chat", "completions", "responses", "embeddings"]
PATHS: dict[Endpoint, str] = {
    "chat": "chat/completions",
    "completions": "completions",
    "responses": "responses",
    "embeddings": "embeddings",
}
_FIELDS = {"chat": "messages", "completions": "prompt", "responses": "input", "embeddings": "input"}
_OUTPUT_LIMITS = ("max_completion_tokens", "max_output_tokens", "max_tokens")
_IMAGE_PARTS = ("image_url", "input_image", "image")
_IMAGE_TOKENS = 800
_SAMPLED = 4000


@dataclass(frozen=True)
class Prompt:
    """A request's body, with the endpoint that it came to and the name of the client that sent it."""

    endpoint: Endpoint
    body: dict[str, Any]
    client: str = ""

    def check(self) -> None:
        field = _FIELDS[self.endpoint]
        given = self.body.get(field)
        if self.endpoint == "chat":
            if not (isinstance(given, list) and given and all(isinstance(each, dict) for each in given)):
                raise Refusal(400, "'messages' should be a list of one or more objects", param=field)
        elif not (isinstance(given, str | list) or (given is None and self.endpoint == "responses")):
            raise Refusal(400, f"'{field}' should be a text or a list", param=field)

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """Return the input as chat messages, whatever the endpoint."""
        given = self.body.get(_FIELDS[self.endpoint]) or ""
        items = [given] if isinstance(given, str) else given
        messages = [each if isinstance(each, dict) else {"role": "user", "content": each} for each in items]
        if self.endpoint == "responses" and self.body.get("instructions"):
            messages.insert(0, {"role": "system", "content": self.body["instructions"]})
        return messages

    @cached_property
    def question(self) -> str:
        """Return the text of the user's last message."""
        return next((text_of(each) for each in reversed(self.messages) if each.get("role") == "user"), "")

    @cached_property
    def images(self) -> int:
        lists = (each["content"] for each in self.messages if isinstance(each.get("content"), list))
        return sum(
            isinstance(part, dict) and part.get("type") in _IMAGE_PARTS for parts in lists for part in parts
        )

    @property
    def has_tools(self) -> bool:
        return bool(self.body.get("tools") or self.body.get("functions"))

    @cached_property
    def input_tokens(self) -> float:
        """Return an estimate of the input's tokens, with those of its tools and images."""
        extras = [self.body.get("tools"), self.body.get("functions")]
        extras += [each.get(key) for each in self.messages for key in ("tool_calls", "arguments", "output")]
        texts = [
            *map(text_of, self.messages),
            *(json.dumps(each, ensure_ascii=False) for each in extras if each),
        ]
        return sum(map(tokens_in, texts)) + _IMAGE_TOKENS * self.images

    @property
    def output_limit(self) -> int:
        """Return the most tokens that the request allows its reply, or 0 if it does not say."""
        return next((max(0, each) for each in map(self.body.get, _OUTPUT_LIMITS) if isinstance(each, int)), 0)

    @cached_property
    def context_needed(self) -> float:
        """Return an estimate of the context size that it needs. The texts of a batch each have their own."""
        if self.endpoint in ("completions", "embeddings"):
            return max(tokens_in(text_of(each)) for each in self.messages) + self.output_limit
        return self.input_tokens + self.output_limit

    def features(self, *, with_text: bool = False) -> dict[str, Any]:
        """Return the bandit's context."""
        sample = self.question[-_SAMPLED:] or " "
        whole = sum(len(text_of(each)) for each in self.messages)
        return {
            "prompt": self.question[-2 * _SAMPLED :] if with_text else hashed(self.question),
            "length": round(math.log1p(whole) / 2 - 3, 3),
            "digits": round(min(1, 10 * len(re.findall(r"\d", sample)) / len(sample)), 3),
            "symbols": round(min(1, 10 * len(re.findall(r"[-+*/=^()<>$%{}]", sample)) / len(sample)), 3),
            "turns": round(math.log(len(self.messages)) / 2, 3),
            "tools": int(self.has_tools),
            "structured": int(bool(self.body.get("response_format"))),
        }

    def with_passages(self, passages: Sequence[tuple[str, str]]) -> dict[str, Any]:
        """Return the body with the passages inside the user's last message, so that they gain no
        authority."""
        field = _FIELDS[self.endpoint]
        given = self.body.get(field)
        if not (passages and given):
            return self.body
        quoted = "".join(f"[{source}] {text}\n\n" for source, text in passages)
        opening = f"Passages that may help:\n\n{quoted}Request:\n"
        if isinstance(given, str):
            return self.body | {field: opening + given}
        messages = list(given)
        users = [
            at for at, each in enumerate(messages) if isinstance(each, dict) and each.get("role") == "user"
        ]
        for at in users[-1:]:
            content = messages[at].get("content")
            kind = "input_text" if self.endpoint == "responses" else "text"
            parts = [{"type": kind, "text": opening}, *content] if isinstance(content, list) else None
            messages[at] = messages[at] | {"content": parts or f"{opening}{content}"}
        return self.body | {field: messages}


def text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return " ".join(str(part.get("text", "")) for part in content if isinstance(part, Mapping))
    return content if isinstance(content, str) else ""


def tokens_in(text: str) -> float:
    """Estimate tokens: four characters of English are one, and so are about three bytes of other scripts."""
    beyond_ascii = 0 if text.isascii() else len(text.encode(errors="replace")) - len(text)
    return (len(text) + beyond_ascii) / 4
