"""This module connects to the MCP servers of an `mcpServers` file, by the official SDK."""

import asyncio
import json
import sys
import warnings
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, model_validator
from pydantic_core import to_jsonable_python

from proctor import InputError
from proctor.apps.planning.connections.remote_tool import RemoteTool, ToolError, remote_tool
from proctor.apps.planning.tools.catalogue import MAX_TOOLS, tools_in
from proctor.extend import expand_variables, read_document, require, validate

CONNECT_SECONDS = 60.0
_MOST_PAGES = 2000


class _Server(BaseModel, coerce_numbers_to_str=True):
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = Field(default_factory=dict)
    type: str = ""
    disabled: bool = False

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either a 'command' or a 'url'")
        return self


@asynccontextmanager
async def mcp_tools(config: str | Path | Mapping[str, Any]) -> AsyncIterator[dict[str, RemoteTool]]:
    """Connect to the servers of an `mcpServers` file or mapping, and give their tools by name.

    The tools serve as a planner's catalogue and as what a plan runs on, until the block ends. Where two
    servers have a tool of one name, each is called `SERVER.TOOL`.
    """
    require("planning", "connecting to MCP servers", "mcp")
    source = "the MCP servers" if isinstance(config, Mapping) else str(config)
    servers = _servers(
        config if isinstance(config, Mapping) else read_document(Path(config), as_typed=True), source
    )
    closing = asyncio.Event()
    ready = {name: asyncio.get_running_loop().create_future() for name in servers}
    # Each connection lives in a task of its own, so that one that breaks does not cancel the caller.
    holders = [asyncio.create_task(_hold(servers[name], ready[name], closing)) for name in servers]
    try:
        await asyncio.wait(ready.values(), timeout=CONNECT_SECONDS)
        for name, each in ready.items():
            cause = each.result() if each.done() else f"it did not answer in {CONNECT_SECONDS:g} s"
            if isinstance(cause, str):
                raise InputError(f"{source}: cannot connect to the server '{name}': {cause}")
        yield _tools(servers, {name: each.result() for name, each in ready.items()}, source)
    finally:
        closing.set()
        for holder, each in zip(holders, ready.values(), strict=True):
            if not each.done():
                holder.cancel()
        await asyncio.gather(*holders, return_exceptions=True)


def _servers(content: Any, source: str) -> dict[str, _Server]:
    listed = content.get("mcpServers", content.get("servers")) if isinstance(content, Mapping) else None
    if not isinstance(listed, Mapping) or not listed:
        raise InputError(f"{source}: should have 'mcpServers', with a command or a url for each server")

    def expanded(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: expanded(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(expanded, value))
        return expand_variables(value.replace("${env:", "${"), source) if isinstance(value, str) else value

    enabled = {
        name: each
        for name, each in listed.items()
        if not (isinstance(each, Mapping) and each.get("disabled"))
    }
    return {
        str(name): validate(_Server, expanded(each), f"{source}, server '{name}'")
        for name, each in enabled.items()
    }


async def _hold(server: _Server, ready: asyncio.Future[Any], closing: asyncio.Event) -> None:
    """Keep a connection open until `closing`. `ready` gets the client and its tools, or why there are
    none."""
    from mcp import Client

    try:
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(Client(await _transport(server, stack)))
            ready.set_result((client, await _listed(client)))
            await closing.wait()
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if not ready.done():
            # The message of an HTTP error may quote an address that holds a key.
            detail = "" if server.url and "://" in str(error) else f": {error!s:.200}"
            ready.set_result(f"{type(error).__name__}{detail}")


async def _transport(server: _Server, stack: AsyncExitStack) -> Any:
    if server.command:
        from mcp import StdioServerParameters, stdio_client

        parameters = StdioServerParameters(
            command=server.command, args=server.args, env=server.env, cwd=server.cwd
        )
        return stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr)
    assert server.url is not None
    if server.type == "sse" or (not server.type and server.url.rstrip("/").endswith("/sse")):
        from mcp.client.sse import sse_client

        return sse_client(server.url, server.headers)
    import httpx2
    from mcp.client.streamable_http import streamable_http_client

    http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None))
    return streamable_http_client(server.url, http_client=await stack.enter_async_context(http))


async def _listed(client: Any) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = []
    cursor = None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        entries += [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in page.tools]
        if not (cursor := page.next_cursor) or len(entries) > MAX_TOOLS:
            break
    if cursor:
        raise ValueError(f"it lists more than {MAX_TOOLS:,} tools or {_MOST_PAGES:,} pages")
    return entries


def _tools(
    servers: Mapping[str, _Server], connected: Mapping[str, Any], source: str
) -> dict[str, RemoteTool]:
    counts = Counter(name for _, entries in connected.values() for name in {each["name"] for each in entries})
    found: dict[str, RemoteTool] = {}
    for server, (client, entries) in connected.items():
        by_name = {each["name"]: each for each in entries}
        try:
            tools = tools_in(entries, f"{source}, server '{server}'")
        except InputError as error:
            warnings.warn(f"{error}; this server is left out", stacklevel=2)
            continue
        place = servers[server].model_dump_json(include={"command", "args", "url"})
        for name, tool in tools.items():
            unique = name if counts[name] == 1 else f"{server}.{name}"
            found[unique] = remote_tool(tool, by_name[name], place, partial(_call, client, by_name[name]))
    if not found:
        raise InputError(f"{source}: no server has any tools")
    return found


async def _call(client: Any, entry: Mapping[str, Any], arguments: dict[str, Any]) -> Any:
    """Return a call's structured content, or else its text, as data if it is JSON."""
    reply = await client.call_tool(entry["name"], to_jsonable_python(arguments))
    texts = [block.text for block in reply.content if block.type == "text"]
    if reply.is_error:
        raise ToolError(" ".join(texts)[:2000] or "the server gave no reason")
    if reply.structured_content is not None:
        return reply.structured_content
    parts = [
        _data_in(block.text)
        if block.type == "text"
        else block.model_dump(mode="json", by_alias=True, exclude_none=True)
        for block in reply.content
    ]
    return parts[0] if len(parts) == 1 else parts


def _data_in(text: str) -> Any:
    if text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text
