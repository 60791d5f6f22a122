"""This module defines the callable that stands for a tool of a server."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from proctor.apps.planning.tools.catalogue import Tool
from proctor.extend import digest
from proctor.extend.plans import Signature, idempotent, read_only, writes

RemoteTool = Callable[..., Awaitable[Any]]
_MARKS = {"read_only": read_only, "idempotent": idempotent, "writes": writes}


class ToolError(Exception):
    """This error means that a server answered a call by saying that it failed."""


def remote_tool(
    tool: Tool, entry: Mapping[str, Any], place: str, send: Callable[[dict[str, Any]], Awaitable[Any]]
) -> RemoteTool:
    """Wrap `send` as a tool that carries its own description, signature and effect.

    `place` says where the server is, so that a journal can tell a test server from the real one.
    """

    async def call(**arguments: Any) -> Any:
        return await send(arguments)

    listed = tool.signature
    is_open = (tool.schema or {}).get("additionalProperties", False) is not False
    takes = None if is_open else listed.takes
    call.__dict__.update(
        entry=entry,
        signature=Signature(listed.needs, takes, listed.optional, listed.schema),
        identity=f"{tool.name} of the server {digest(place) % 16**8:08x}",
    )
    call.__name__ = tool.name
    return _MARKS[tool.effect](call) if tool.effect else call
