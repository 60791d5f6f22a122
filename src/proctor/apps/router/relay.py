"""The relay passes a request to one provider after another, until one answers."""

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

from proctor import Decision
from proctor.apps.router import chat, faults
from proctor.apps.router.breaker import Breaker
from proctor.apps.router.config import AUTO, Config, Provider, is_loopback
from proctor.apps.router.passages import Passages
from proctor.apps.router.rewards import RewardTracker
from proctor.extend import did_you_mean, import_named

Result = TypeVar("Result")
LOG = logging.getLogger("proctor.router")
_LONGEST_PAUSE = 3600.0
_LONGEST_WAIT = 5.0
_KEPT_BYTES = 16 * 2**20
_ROUNDING = 1e-6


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


@dataclass(frozen=True)
class _Failure:
    """`refusal` is the response for the client, if the provider works but cannot take this request."""

    cause: str
    refusal: Response | None = None


class Relay:
    """The reward tracker has one thread that works in order, so feedback never overtakes its answer."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.keys = {provider.name: provider.key() for provider in config.providers}
        self.passages = config.documents and Passages(config.documents)
        self.checker: Any = config.checker and import_named(config.checker, "the checker")
        self.tracker = RewardTracker(config)
        self.tracker_thread = ThreadPoolExecutor(1)
        self.client = _client(config)
        self.retry_at = dict.fromkeys(self.keys, 0.0)
        """This is the time until which each provider has asked to be left alone."""
        self.breakers = {name: Breaker() for name in self.keys}
        self.checks: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        await asyncio.gather(*self.checks)
        await self.client.aclose()
        await self.run_in_thread(self.tracker.close)

    async def run_in_thread(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self.tracker_thread.submit(work, *arguments))

    def run_later(self, work: Callable[..., object], *arguments: Any) -> None:
        self.tracker_thread.submit(work, *arguments).add_done_callback(_log_failure)

    async def complete(self, request: dict[str, Any]) -> Response:
        """Answer a chat request, failing over among the providers that may serve its model."""
        left = set(self.config.providers_for(request.get("model")))
        if not left:
            known = {AUTO, *self.keys, *(provider.model for provider in self.config.providers)}
            model = f"{request['model']!s:.80}"
            return refusal(404, f"there is no model '{model}'; {did_you_mean(model, known)}")
        context = chat.context_of(request, with_text=self.config.log_prompts)
        causes: list[str] = []
        refusals: list[Response] = []
        deadline = time.monotonic() + _LONGEST_WAIT
        key = request.get("user")
        while left:
            soonest = min(self.retry_at[name] for name in left)
            if soonest > max(deadline, time.monotonic()):
                break
            if (pause := soonest - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            ready = [name for name in left if self.retry_at[name] <= max(soonest, time.monotonic())]
            if not ready:
                continue
            working = [name for name in ready if not self.breakers[name].is_open]
            call = await self.run_in_thread(self._prepared, request, context, key, working or ready)
            name = call.provider.name
            self.breakers[name].asked()
            if isinstance(outcome := await self._send(call), Response):
                return outcome
            self._failed(call, outcome)
            causes.append(f"{name}: {outcome.cause}")
            refusals += filter(None, [outcome.refusal])
            # One that named a time may be asked once more when that has come.
            if self.retry_at[name] <= time.monotonic() or causes.count(causes[-1]) > 1:
                left.remove(name)
        if not left and len(refusals) == len(causes):
            return refusals[0]
        message = f"no provider could answer ({'; '.join(causes) or 'all have asked for a pause'})"
        if left:
            return refusal(429, message, **{"Retry-After": str(math.ceil(soonest - time.monotonic()))})
        return refusal(502, message)

    def _prepared(self, request: dict[str, Any], context: Any, key: Any, ready: list[str]) -> _Call:
        decision = self.tracker.choose(context, key, ready)
        start = time.monotonic()
        route = self.tracker.routes[decision.action]
        found = self.passages.find(chat.question(request), route.passages) if self.passages else []
        body = request | {"model": route.provider.model, "messages": chat.with_passages(request, found)}
        return _Call(request, decision, route.provider, json.dumps(body).encode(), start)

    async def _send(self, call: _Call) -> Response | _Failure:
        """Give the response for the client, or what went wrong."""
        provider = call.provider
        key = self.keys[call.provider.name]
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key}"} if key else {})
        url = f"{provider.url}/chat/completions"
        outgoing = self.client.build_request(
            "POST", url, content=call.content, headers=headers, timeout=provider.timeout
        )
        try:
            upstream = await self.client.send(outgoing, stream=True)
            status = upstream.status_code
            kind = upstream.headers.get("Content-Type", "application/json")
            route_headers = {"X-Proctor-Decision": call.decision.id, "X-Proctor-Route": call.decision.action}
            if status == 200 and kind.lower().startswith("text/event-stream"):
                return await self._begin_stream(call, upstream, route_headers, kind)
            content = await upstream.aread()
        except httpx.HTTPError as error:
            return _Failure(type(error).__name__)
        if status >= 300:
            fault_source = faults.fault_source(status, content)
            passed_back = Response(self._without_key(call, content), status, route_headers, kind)
            if fault_source == "request":
                self.run_later(self.tracker.failed, call.decision, call.seconds, False)
                return passed_back
            self.retry_at[provider.name] = time.monotonic() + _pause(upstream.headers.get("Retry-After", ""))
            return _Failure(f"status {status}", passed_back if fault_source == "limit" else None)
        if fault := faults.fault_in(content):
            return _Failure(fault)
        self._answered(call, content, streamed=False)
        return Response(content, status, route_headers, kind)

    async def _begin_stream(
        self, call: _Call, upstream: httpx.Response, route_headers: dict[str, str], kind: str
    ) -> Response | _Failure:
        """A stream is held back until it says something, because until then it can still fail over."""
        chunks = upstream.aiter_bytes()
        events = faults.Events(call.request.get("n"))
        opening = bytearray()
        try:
            while not (events.begun or events.failed or events.done) and len(opening) < _KEPT_BYTES:
                chunk = await anext(chunks, b"")
                events.feed(chunk)
                opening += chunk
                if not chunk:
                    break
        finally:
            if not events.begun:
                await upstream.aclose()
        if not events.begun:
            return _Failure("an error at the start of its stream" if events.failed else "an empty stream")
        return _Stream(self._stream(call, events, bytes(opening), chunks), upstream, route_headers, kind)

    async def _stream(
        self, call: _Call, events: faults.Events, chunk: bytes, rest: AsyncIterator[bytes]
    ) -> AsyncIterator[bytes]:
        seen = bytearray()
        settled = False
        try:
            while chunk:
                seen += chunk
                del seen[:-_KEPT_BYTES]
                if events.done and not (settled or events.failed):
                    settled = True
                    self._answered(call, bytes(seen), streamed=True)
                yield self._without_key(call, chunk) if events.failed else chunk
                chunk = await anext(rest, b"")
                events.feed(chunk)
            if not (events.is_whole or events.failed):
                raise EOFError
        except (httpx.HTTPError, EOFError) as error:
            if not settled:
                settled = True
                self._failed(call, _Failure(type(error).__name__))
                told = refusal(502, f"{call.provider.name} broke off: {type(error).__name__}")
                yield b"\n\ndata: %b\n\n" % bytes(told.body)
        finally:
            if not settled and events.failed:
                self._failed(call, _Failure("an error in its stream"))
            elif not settled:
                self._answered(call, bytes(seen), streamed=True, whole=not chunk)

    def _without_key(self, call: _Call, content: bytes) -> bytes:
        key = self.keys[call.provider.name]
        return content.replace(key.encode(), b"***") if key else content

    def _failed(self, call: _Call, failure: _Failure) -> None:
        LOG.warning("%s: %s", call.provider.name, failure.cause)
        self.run_later(self.tracker.failed, call.decision, call.seconds, True)
        if failure.refusal is None:
            self.breakers[call.provider.name].failed()

    def _answered(self, call: _Call, content: bytes, *, streamed: bool, whole: bool = True) -> None:
        reply = chat.reply_in(content, len(call.content), streamed=streamed)
        provider = call.provider
        cost = reply.input_tokens * provider.input_price + reply.output_tokens * provider.output_price
        self.breakers[provider.name].answered()
        self.run_later(self.tracker.answered, call.decision, call.seconds, cost / 1e6)
        if self.checker and whole:
            self.checks.add(check := asyncio.create_task(self._check(call, reply.text)))
            check.add_done_callback(self.checks.discard)

    async def _check(self, call: _Call, text: str) -> None:
        try:
            quality = await asyncio.to_thread(self.checker, call.request, text)
            quality = await quality if inspect.isawaitable(quality) else quality
            if quality is None:
                return
            # Clipped, the worst mark on a scale of 1 to 5 would be a perfect one.
            if -_ROUNDING <= float(quality) <= 1 + _ROUNDING:
                self.run_later(self.tracker.rated, call.decision.id, min(1.0, max(0.0, float(quality))))
            else:
                LOG.warning("the checker gave %g, which is no quality from 0 to 1", float(quality))
        except Exception as error:
            # Its message could quote the prompt.
            LOG.warning("the checker raised %s", type(error).__name__)


class _Stream(StreamingResponse):
    """This response closes the provider's stream however it ends, and at once if the client leaves."""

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


def _client(config: Config) -> httpx.AsyncClient:
    """Make an HTTP client that reaches providers on this machine directly, never through a proxy."""
    hosts = {httpx.URL(provider.url).host for provider in config.providers}
    direct = [f"all://[{host}]" if ":" in host else f"all://{host}" for host in hosts if is_loopback(host)]
    limits = httpx.Limits(max_connections=None, max_keepalive_connections=32)
    return httpx.AsyncClient(limits=limits, mounts=dict.fromkeys(direct))


def _pause(retry_after: str) -> float:
    """Return the seconds that a Retry-After header asks for, as a number or as a date."""
    try:
        if retry_after.replace(".", "").isdecimal():
            return min(_LONGEST_PAUSE, float(retry_after))
        return min(_LONGEST_PAUSE, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return 0.0


def _log_failure(done: Future[Any]) -> None:
    if error := done.exception():
        LOG.warning("a reward could not be recorded: %s", error)
