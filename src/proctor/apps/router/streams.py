"""A provider's stream of server-sent events is followed here, in whatever pieces it arrives."""

import re
from collections.abc import Iterator
from typing import Any

from proctor.apps.router.replies import choices_of, error_message, is_error, record_of, with_own_id

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_ENDING = re.compile(rb'error|\[DONE\]|"finish_reason"\s*:\s*"|response\.(completed|incomplete|failed)')
_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_FINISHED = ("response.completed", "response.incomplete")


class Events:
    """A stream has `begun` once it has said something or finished. Comments, pings and a bare role do not
    count."""

    def __init__(self, choices: Any = 1) -> None:
        self._unfinished = choices if isinstance(choices, int) else 1
        self.begun = False
        self.done = False
        self.failed = False
        self.message = ""
        """What the provider said of its failure."""
        self._rest = b""

    @property
    def is_whole(self) -> bool:
        """Say whether the stream has sent its last event, or a finish reason for every choice."""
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
            if record := record_of(content):
                kind = str(record.get("type"))
                self.failed |= is_error(record)
                self.done |= kind in _FINISHED
                self._unfinished -= sum(bool(each.get("finish_reason")) for each in choices_of(record))
                says = (
                    kind.endswith(".delta")
                    or kind in _FINISHED
                    or any(map(_says_something, choices_of(record)))
                )
                self.begun |= says and not self.failed
            if self.failed and not self.message:
                self.message = error_message(content)


class Rewriter:
    """This passes on whole lines, with `own_id` for a weak id, and without a usage that only the router
    wants."""

    def __init__(self, own_id: str | None, hides_usage: bool) -> None:
        self._own_id = own_id
        self._hides_usage = hides_usage
        self._rest = b""

    def feed(self, chunk: bytes) -> bytes:
        """Return what the client may have of the bytes so far. An empty chunk is the end of the stream."""
        lines = (self._rest + chunk).splitlines(keepends=True)
        self._rest = lines.pop() if chunk and not lines[-1].endswith((b"\n", b"\r")) else b""
        return b"".join(map(self._rewritten, lines))

    def _rewritten(self, line: bytes) -> bytes:
        if self._hides_usage and _USAGE.search(line):
            record = record_of(line.partition(b":")[2])
            # A client that did not ask for it would fail on `choices[0]`.
            if record and not (choices_of(record) or is_error(record)):
                return b": usage\n"
        return with_own_id(line, self._own_id) if self._own_id else line


def _fields(event: bytes, name: bytes) -> Iterator[bytes]:
    for line in event.splitlines():
        field, _, value = line.partition(b":")
        if field == name:
            yield value.strip()


def _says_something(choice: dict[str, Any]) -> bool:
    delta = choice.get("delta")
    said = isinstance(delta, dict) and any(value for key, value in delta.items() if key != "role")
    return bool(said or choice.get("text") or choice.get("finish_reason"))
