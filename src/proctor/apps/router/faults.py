"""These functions tell whether a provider's reply is an answer and, if not, whose fault that is."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

FaultSource = Literal["provider", "limit", "request"]
"""A `limit` means that the provider works but cannot take this request, as with a short context."""

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_ENDING = re.compile(rb'error|\[DONE\]|"finish_reason"\s*:\s*"')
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


def fault_source(status: int, content: bytes) -> FaultSource:
    """Say whose fault a status other than 2xx is. Only 400 and 422 can be the request's."""
    if status not in (400, 422):
        return "limit" if status == 413 else "provider"
    text = content[:4000].decode(errors="replace")
    if _PROVIDER.search(text):
        return "provider"
    return "limit" if _LIMIT.search(text) else "request"


def fault_in(content: bytes) -> str | None:
    """Say what is wrong with a whole reply that came under status 200, or None if it is an answer."""
    record = _record(content)
    if record is None:
        return "a reply that is not JSON"
    if _is_error(record):
        return "an error under status 200"
    return None if _choices(record) else "a reply with no choices"


class Events:
    """This parser follows a stream of server-sent events, in whatever pieces it arrives.

    It has `begun` once a choice has said something or finished. Comments, pings and a bare role do not count.
    """

    def __init__(self, choices: Any = 1) -> None:
        self._unfinished = choices if isinstance(choices, int) else 1
        self.begun = False
        self.done = False
        self.failed = False
        self._rest = b""

    @property
    def is_whole(self) -> bool:
        """Say whether the stream has sent [DONE], or a finish reason for every choice."""
        return self.done or self._unfinished <= 0

    def feed(self, chunk: bytes) -> None:
        """Take in the next bytes. An empty chunk is the end of the stream."""
        *events, self._rest = _EVENT_END.split(self._rest + (chunk or b"\n\n"))
        for event in events:
            # Most events need not be parsed.
            if not self.begun or _ENDING.search(event):
                self._read(event)

    def _read(self, event: bytes) -> None:
        self.failed |= b"error" in _fields(event, b"event")
        data = list(_fields(event, b"data"))
        # Some servers put no empty line between their events, and some send an error as bare JSON.
        for content in dict.fromkeys([b"\n".join(data) or event, *data]):
            self.done |= content == b"[DONE]"
            if record := _record(content):
                self.failed |= _is_error(record)
                self._unfinished -= sum(bool(each.get("finish_reason")) for each in _choices(record))
                self.begun |= not self.failed and any(map(_says_something, _choices(record)))


def _fields(event: bytes, name: bytes) -> Iterator[bytes]:
    for line in event.splitlines():
        field, _, value = line.partition(b":")
        if field == name:
            yield value.strip()


def _record(content: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _choices(record: dict[str, Any]) -> list[dict[str, Any]]:
    choices = record.get("choices")
    return [each for each in choices if isinstance(each, dict)] if isinstance(choices, list) else []


def _is_error(record: dict[str, Any]) -> bool:
    return any(
        part.get("error") or "error" in (part.get("object"), part.get("type"), part.get("finish_reason"))
        for part in (record, *_choices(record))
    )


def _says_something(choice: dict[str, Any]) -> bool:
    delta = choice.get("delta")
    said = isinstance(delta, dict) and any(value for key, value in delta.items() if key != "role")
    return bool(said or choice.get("finish_reason"))
