"""Tool calls as text: reading them from a reply, and writing them for a template that knows no tools."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from proctor.core.text import Messages

_OPENING = "<tool_call>"
_INVITATION = (
    "You can call these tools:\n{tools}\nTo call one, reply "
    f'{_OPENING}{{{{"name": NAME, "arguments": ARGUMENTS}}}}</tool_call>'
)


def call_record(name: str, arguments: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "arguments": arguments}}


def read_calls(text: str, opening: str) -> dict[str, Any]:
    """Return a reply as a message. A call is a JSON object, or a list of them, after the text `opening`."""
    calls = []
    first = len(text)
    for found in re.finditer(re.escape(opening) + r"\s*(?=[\[{])" if opening else r"\A\s*(?=[\[{])", text):
        try:
            value = json.JSONDecoder().raw_decode(text, found.end())[0]
        except (ValueError, RecursionError):
            continue
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict) and isinstance(each.get("name"), str):
                calls.append(call_record(each["name"], each.get("arguments", each.get("parameters", {}))))
                first = min(first, found.start())
    if not calls:
        return {"role": "assistant", "content": text}
    return {"role": "assistant", "content": text[:first].strip(), "tool_calls": calls}


def in_plain_messages(chat: Messages, tools: Sequence[Mapping[str, Any]]) -> Messages:
    """Write the tools into the system message, and calls and results as text, in the Hermes convention."""
    plain: list[dict[str, Any]] = []
    for message in chat:
        text = message.get("content") or ""
        if message["role"] == "tool":
            result = f"<tool_response>{text}</tool_response>"
            if plain and plain[-1]["role"] == "user":
                result = f"{plain.pop()['content']}\n{result}"
            plain.append({"role": "user", "content": result})
        elif calls := [each.get("function", each) for each in message.get("tool_calls") or ()]:
            records = ({"name": each["name"], "arguments": each.get("arguments", {})} for each in calls)
            written = [f"{_OPENING}{json.dumps(each, ensure_ascii=False)}</tool_call>" for each in records]
            plain.append({"role": "assistant", "content": "\n".join(filter(None, [text, *written]))})
        else:
            plain.append({**message, "content": text})
    if tools:
        listed = "\n".join(json.dumps(each.get("function", each), ensure_ascii=False) for each in tools)
        system = f"{plain.pop(0)['content']}\n\n" if plain[0]["role"] == "system" else ""
        plain.insert(0, {"role": "system", "content": system + _INVITATION.format(tools=listed)})
    return plain
