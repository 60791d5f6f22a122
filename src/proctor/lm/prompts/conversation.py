"""One prompt and what follows it: the model's messages, and the results of its tool calls."""

from collections.abc import Mapping, Sequence
from typing import Any

from proctor.core.text import Request
from proctor.lm.prompts.tools import ToolResult


class Conversation:
    def __init__(self, request: Request, tool_turns: int) -> None:
        self.request = request
        self.tool_turns = tool_turns
        """How many more times the model may call tools."""
        self.messages: list[dict[str, Any]] = []
        self.tokens: list[int] = []
        self.results: list[ToolResult] = []
        self.last_reply = ""

    def next_request(self) -> Any:
        """Return what to ask the model with. Where there is nothing but a prompt, that is the prompt."""
        prompt = self.request["messages"]
        if self.request.keys() == {"messages"}:
            return prompt
        if not self.request.get("tools"):
            return self.request
        chat = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return {**self.request, "messages": [*chat, *self.messages], "continues": len(self.messages)}

    def calls_in(self, reply: Any) -> list[Mapping[str, Any]]:
        """Return the calls in a reply that are to be run."""
        return list(_message(reply).get("tool_calls") or ()) if self.tool_turns else []

    def add(self, reply: Any, results: Sequence[ToolResult]) -> None:
        self.messages.append(_message(reply))
        self.messages += [{"role": "tool", "name": each.name, "content": each.text} for each in results]
        self.tokens += getattr(reply, "tokens", ())
        self.results += results
        self.tool_turns -= bool(results)
        self.last_reply = str(reply) if isinstance(reply, str) else reply.get("content") or ""


def _message(reply: Any) -> dict[str, Any]:
    """Return a reply as a message. An expert's may be one already."""
    if isinstance(reply, Mapping):
        return dict(reply)
    return getattr(reply, "message", None) or {"role": "assistant", "content": str(reply)}
