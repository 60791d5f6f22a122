"""Passing a request to one provider after another, until one answers."""

import asyncio
import inspect
import json
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import anyio
import httpx
from fastapi.responses import JSONResponse, Response, StreamingResponse

from proctor.apps.router import chat
from proctor.apps.router.accounts import Accounts
from proctor.apps.router.config import Config, Provider
from proctor.apps.router.passages import Passages
from proctor.core.importing import import_named
from proctor.live.records import Decision

Result = TypeVar("Result")
LOG = logging.getLogger("proctor.router")
_THEIR_FAULT = (401, 402, 403, 404, 408, 429)
_LONGEST_REST, _LONGEST_WAIT, _KEPT_BYTES = 3600.0, 5.0, 16 * 2**20


def refusal(status: int, message: str, **headers: str) -> JSONResponse:
    kind = "invalid_request_error" if status < 500 else "server_error"
    return JSONResponse({"error": {"message": message, "type": kind, "code": status}}, status, headers)


@dataclass(frozen=True)
class _Call:
    request: dict[str, Any]
    decision: Decision
    provider: Provider
    content: bytes
    start: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start


class Relay:
    """The accounts have a thread of their own. Its work is done in order, so feedback never overtakes its
    answer."""

    def __init__(self, config: Config) -> None:
        self.config, self.keys = config, {provider.name: provider.key() for provider in config.providers}
        self.passages = config.documents and Passages(config.documents)
        self.checker: Any = config.checker and import_named(config.checker, "the checker")
        self.accounts, self.clerk = Accounts(config), ThreadPoolExecutor(1)
        self.client = httpx.AsyncClient(
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=32)
        )
        self.resting = dict.fromkeys(self.keys, 0.0)
        """Until when each provider has asked to be left alone."""
        self.checks: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        await asyncio.gather(*self.checks)
        await self.client.aclose()
        await self.ask(self.accounts.close)

    async def ask(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self.clerk.submit(work, *arguments))

    def tell(self, work: Callable[..., object], *arguments: Any) -> None:
        self.clerk.submit(work, *arguments).add_done_callback(_log_failure)

    async def complete(self, request: dict[str, Any]) -> Response:
        """A request whose model is a provider's name goes to that one alone."""
        left = {request["model"]} if request.get("model") in list(self.keys) else set(self.keys)
        context, faults = chat.context_of(request, with_text=self.config.log_prompts), []
        deadline, key = time.monotonic() + _LONGEST_WAIT, request.get("user")
        while left and (soonest := min(map(self.resting.__getitem__, left))) <= max(
            deadline, time.monotonic()
        ):
            if (pause := soonest - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            ready = [name for name in left if self.resting[name] <= max(soonest, time.monotonic())]
            if not ready:
                continue
            call = await self.ask(self._prepared, request, context, key, ready)
            if isinstance(outcome := await self._send(call), Response):
                return outcome
            self.tell(self.accounts.failed, call.decision, call.seconds, True)
            LOG.warning("%s: %s", call.provider.name, outcome)
            faults.append(f"{call.provider.name}: {outcome}")
            # One that named a time may be asked once more when that has come.
            if self.resting[call.provider.name] <= time.monotonic() or faults.count(faults[-1]) > 1:
                left.remove(call.provider.name)
        message = f"no provider could answer ({'; '.join(faults) or 'all have asked for a pause'})"
        if left:
            return refusal(429, message, **{"Retry-After": str(math.ceil(soonest - time.monotonic()))})
        return refusal(502, message)

    def _prepared(self, request: dict[str, Any], context: Any, key: Any, ready: list[str]) -> _Call:
        decision, start = self.accounts.choose(context, key, ready), time.monotonic()
        route = self.accounts.routes[decision.action]
        found = (
            self.passages.find(chat.question(request), route.passages)
            if self.passages and route.passages
            else []
        )
        body = request | {"model": route.provider.model, "messages": chat.with_passages(request, found)}
        return _Call(request, decision, route.provider, json.dumps(body).encode(), start)

    async def _send(self, call: _Call) -> Response | str:
        """The response for the client, or what went wrong. A stream counts as an answer from its first
        bytes."""
        provider, key = call.provider, self.keys[call.provider.name]
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        outgoing = self.client.build_request(
            "POST",
            f"{provider.url}/chat/completions",
            content=call.content,
            headers=headers,
            timeout=provider.timeout,
        )
        try:
            upstream = await self.client.send(outgoing, stream=True)
            status, kind = upstream.status_code, upstream.headers.get("Content-Type", "application/json")
            marks = {"X-Proctor-Decision": call.decision.id, "X-Proctor-Route": call.decision.action}
            if status == 200 and kind.startswith("text/event-stream"):
                chunks = upstream.aiter_bytes()
                return _Stream(self._stream(call, await anext(chunks), chunks), upstream, marks, kind)
            content = await upstream.aread()
        except (httpx.HTTPError, StopAsyncIteration) as error:
            return type(error).__name__ if isinstance(error, httpx.HTTPError) else "an empty stream"
        if status >= 500 or status in _THEIR_FAULT or 300 <= status < 400:
            self.resting[provider.name] = time.monotonic() + _pause(upstream.headers.get("Retry-After", ""))
            return f"status {status}"
        if status >= 400:
            self.tell(self.accounts.failed, call.decision, call.seconds, False)
            return Response(content.replace(key.encode(), b"***") if key else content, status, marks, kind)
        if not content.lstrip().startswith(b"{"):
            return "a reply that is not JSON"
        self._answered(call, content, streamed=False)
        return Response(content, status, marks, kind)

    async def _stream(self, call: _Call, chunk: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        seen, settled = bytearray(), False
        try:
            while chunk:
                seen += chunk
                del seen[:-_KEPT_BYTES]
                if not settled and seen[-20:].rstrip().endswith(b"[DONE]"):
                    settled = True
                    self._answered(call, bytes(seen), streamed=True)
                yield chunk
                chunk = await anext(rest, b"")
        except httpx.HTTPError as error:
            if not settled:
                settled = True
                self.tell(self.accounts.failed, call.decision, call.seconds, True)
                told = refusal(502, f"{call.provider.name} broke off: {type(error).__name__}")
                yield b"\n\ndata: %b\n\n" % bytes(told.body)
        finally:
            if not settled:
                self._answered(call, bytes(seen), streamed=True, whole=not chunk)

    def _answered(self, call: _Call, content: bytes, *, streamed: bool, whole: bool = True) -> None:
        reply, provider = chat.reply_in(content, len(call.content), streamed=streamed), call.provider
        dollars = (
            reply.input_tokens * provider.input_price + reply.output_tokens * provider.output_price
        ) / 1e6
        self.tell(self.accounts.answered, call.decision, call.seconds, dollars)
        if self.checker and whole:
            self.checks.add(check := asyncio.create_task(self._check(call, reply.text)))
            check.add_done_callback(self.checks.discard)

    async def _check(self, call: _Call, text: str) -> None:
        try:
            quality = await asyncio.to_thread(self.checker, call.request, text)
            quality = await quality if inspect.isawaitable(quality) else quality
            if quality is not None:
                self.tell(self.accounts.rated, call.decision.id, min(1.0, max(0.0, float(quality))))
        except Exception as error:
            # Its message could quote the prompt.
            LOG.warning("the checker raised %s", type(error).__name__)


class _Stream(StreamingResponse):
    """Lets go of the provider however it ends, and at once if the client leaves."""

    def __init__(self, chunks: Any, upstream: httpx.Response, headers: dict[str, str], kind: str) -> None:
        super().__init__(chunks, headers=headers | {"Cache-Control": "no-cache"}, media_type=kind)
        self.closers = chunks.aclose, upstream.aclose

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            with anyio.CancelScope(shield=True):
                for close in self.closers:
                    await close()


def _pause(retry_after: str) -> float:
    """In seconds, from seconds or a date."""
    try:
        numeric = retry_after.replace(".", "").isdecimal()
        seconds = (
            float(retry_after) if numeric else parsedate_to_datetime(retry_after).timestamp() - time.time()
        )
    except ValueError:
        return 0.0
    return min(_LONGEST_REST, seconds)


def _log_failure(done: Future[Any]) -> None:
    if error := done.exception():
        LOG.warning("the accounts could not be kept: %s", error)
