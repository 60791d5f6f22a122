"""These functions read a provider's reply: its text and tokens, or else whose fault its failure is."""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from proctor.apps.router.requests import Endpoint, text_of, tokens_in

FaultSource = Literal["provider", "limit", "request"]
"""A `limit` means that the provider works but cannot take this request, as with a short context."""

_WEAK_ID = re.compile(rb'^((?:data: ?)?\s*\{[^{]*?"id"\s*:\s*")[^"\\]{0,19}"')
_NO_SUCH_RESPONSE = re.compile(r"previous.response", re.IGNORECASE)
# Several providers send these under status 400, which should be for a malformed request.
_PROVIDER = re.compile(
    r"api.?key|authenticat|unauthori[sz]ed|credential|permission|credit|balance|billing|payment|quota|budget"
    r"|rate.?limit|too.many.requests|overload|capacity|unavailable|not.available|out.of.memory|suspended"
    r"|deactivated|decommission|deprecated|retired|no.longer|(location|region|country).{0,40}support"
    r"|(invalid|unknown|no.such|no).model|(model|deployment).{0,100}(not.?(found|exist|loaded)|unloaded)"
    r"|not.a.valid.model|(account|organi[sz]ation|subscription).{0,40}(verif|disabled|restricted|expired)",
    re.IGNORECASE,
)
_LIMIT = re.compile(
    r"context.?(length|window|size|limit)|too.(long|large|many)|token.limit|exceed|maximum|unsupported"
    r"|(not|n't|only).{0,12}support|unrecogni[sz]ed.(request|arg|param|field)|unknown.(param|field|name)"
    r"|extra.(inputs|fields)|tool.choice.{0,10}requires",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Reply:
    """`id` is the provider's. `cached_tokens` are among the input's."""

    text: str
    input_tokens: float
    output_tokens: float
    cached_tokens: float = 0.0
    id: str | None = None


def fault_source(status: int, content: bytes, endpoint: Endpoint = "chat") -> FaultSource:
    """Say whose fault a status other than 2xx is. Only 400 and 422 can be the request's."""
    text = content[:4000].decode(errors="replace")
    # Many providers have only the chat endpoint, and work well there.
    if status == 413 or (
        endpoint != "chat" and (status in (404, 405, 501) or _NO_SUCH_RESPONSE.search(text))
    ):
        return "limit"
    if status not in (400, 422):
        return "provider"
    if _PROVIDER.search(text):
        return "provider"
    return "limit" if _LIMIT.search(text) else "request"


def fault_in(content: bytes, endpoint: Endpoint) -> str | None:
    """Say what is wrong with a whole reply that came under status 200, or None if it is an answer."""
    record = record_of(content)
    if record is None:
        return "a reply that is not JSON"
    if is_error(record):
        return "an error under status 200"
    if endpoint == "responses":
        return None if isinstance(record.get("output"), list) else "a reply with no output"
    if endpoint == "embeddings":
        return None if record.get("data") else "a reply with no data"
    return None if choices_of(record) else "a reply with no choices"


def error_message(content: bytes) -> str:
    """Return what a provider says of an error, in whichever of the usual shapes it does."""
    error = _error_in(content)
    said = next(filter(None, map(error.get, ("message", "detail", "error"))), "")
    if not error:
        said = re.sub(r"<[^<>]*>|\s+", " ", content[:2000].decode(errors="replace")).strip()
    return (said if isinstance(said, str) else json.dumps(said))[:2000] if said != "{}" else ""


def error_fields(content: bytes) -> dict[str, str]:
    """Return an error's type, parameter and code, where it has them."""
    error = _error_in(content)
    return {key: error[key][:200] for key in ("type", "param", "code") if isinstance(error.get(key), str)}


def with_own_id(content: bytes, own_id: str) -> bytes:
    """Replace a completion's id if it is too short to be unique, as Ollama's are, so that feedback can use
    it."""
    return _WEAK_ID.sub(lambda found: b'%b%b"' % (found[1], own_id.encode()), content)


def reply_in(content: bytes, sent_tokens: float, *, streamed: bool) -> Reply:
    """Return a reply's text and tokens. Those that the provider does not count are estimated."""
    records = re.findall(rb"^data: ?(\{.*)", content, re.MULTILINE) if streamed else [content]
    texts: list[str] = []
    calls: list[str] = []
    usage: dict[str, Any] = {}
    reply_id = None
    for record in filter(None, map(record_of, records)):
        with suppress(TypeError, AttributeError, LookupError):
            whole = record.get("response") or record
            reply_id = reply_id or whole.get("id")
            usage = dict(whole["usage"].items()) if whole.get("usage") else usage
            if record.get("type") == "response.output_text.delta":
                texts.append(str(record["delta"]))
            texts += [text_of(each) for each in record.get("output") or () if each.get("type") == "message"]
            for choice in choices_of(record)[:1]:
                message = choice.get("delta") or choice.get("message") or {"content": choice.get("text")}
                texts.append(text_of(message))
                calls += [
                    str(call["function"].get("arguments") or "") for call in message.get("tool_calls") or ()
                ]
    text = "".join(texts)
    read = _count(usage, "prompt_tokens", "input_tokens") or sent_tokens
    written = _count(usage, "completion_tokens", "output_tokens") or tokens_in(text + "".join(calls))
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    cached = min(read, _count(details, "cached_tokens"))
    return Reply(text, read, written, cached, reply_id if isinstance(reply_id, str) else None)


def record_of(content: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def choices_of(record: dict[str, Any]) -> list[dict[str, Any]]:
    choices = record.get("choices")
    return [each for each in choices if isinstance(each, dict)] if isinstance(choices, list) else []


def is_error(record: dict[str, Any]) -> bool:
    return record.get("type") == "response.failed" or any(
        part.get("error") or "error" in (part.get("object"), part.get("type"), part.get("finish_reason"))
        for part in (record, *choices_of(record))
    )


def _error_in(content: bytes) -> dict[str, Any]:
    # Gemini puts its error in a list.
    record = record_of(content.strip().removeprefix(b"[").removesuffix(b"]")) or {}
    for key in ("response", "error"):
        record = record[key] if isinstance(record.get(key), dict) else record
    return record


def _count(usage: Any, *keys: str) -> float:
    counts = map(usage.get, keys) if isinstance(usage, dict) else ()
    return next(
        (float(each) for each in counts if isinstance(each, int | float) and 0 < each < math.inf), 0.0
    )
