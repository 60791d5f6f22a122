"""The relay passes a request to one provider after another, until one answers."""

import asyncio
import json
import logging
import math
import re
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import anyio
import httpx
from fastapi.responses import Response, StreamingResponse

from proctor import Decision
from proctor.apps.router import replies
from proctor.apps.router.breaker import Breaker
from proctor.apps.router.config import Config, Provider
from proctor.apps.router.eligibility import eligible_providers, is_routed, room_for_passages
from proctor.apps.router.passages import Passages
from proctor.apps.router.raters import Raters
from proctor.apps.router.replies import Reply
from proctor.apps.router.requests import Prompt
from proctor.apps.router.rewards import RewardTracker
from proctor.apps.router.spending import Ledger
from proctor.apps.router.streams import Events, Rewriter
from proctor.extend import UNLOGGED, Refusal, is_loopback

Result = TypeVar("Result")
LOG = logging.getLogger("proctor.router")
_LONGEST_PAUSE = 3600.0
_LONGEST_WAIT = 5.0
_KEPT_BYTES = 16 * 2**20
_LONG_OUTPUT = 4096
"""A request with no limit of its own holds the price of this many tokens against its budget."""
_REQUEST_IDS = ("x-request-id", "request-id", "apim-request-id", "x-amzn-requestid")
_MASKED_KEY = re.compile(r"[\w-]{3,}\*{3,}[\w-]*")


@dataclass(eq=False)
class _Call:
    """One attempt at a request. Embeddings are not the bandit's to choose, and have no `decision`."""

    prompt: Prompt
    provider: Provider
    decision: Decision | None
    passages: int = 0
    request_id: str | None = None
    start: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.start

    @property
    def own_id(self) -> str | None:
        """Return the id to put in place of a completion's, where that is too short to be unique."""
        if self.decision and self.decision.id != UNLOGGED and self.prompt.endpoint != "responses":
            return f"chatcmpl-{self.decision.id}"
        return None

    def headers(self) -> dict[str, str]:
        headers = {"X-Proctor-Route": self.decision.action if self.decision else self.provider.name}
        headers |= {"X-Proctor-Decision": self.decision.id} if self.decision else {}
        return headers | ({"X-Request-Id": self.request_id} if self.request_id else {})


@dataclass(frozen=True)
class _Failure:
    """`message` is the provider's own, and is not logged, as it could quote the prompt.

    `refusal` is the error for the client, if the provider works but cannot take this request.
    """

    cause: str
    message: str = ""
    refusal: Refusal | None = None


class Relay:
    """The tracker and the ledger have one thread that works in order, so feedback never overtakes its
    answer."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.providers = {provider.name: provider for provider in config.providers}
        self.keys = {provider.name: provider.key() for provider in config.providers}
        self.headers = {provider.name: provider.headers() for provider in config.providers}
        self.passages = config.documents and Passages(config.documents, with_encoder=config.encoder)
        self.client = _client(config)
        self.raters = Raters(config, self.client, self._charge_judge)
        self.tracker = RewardTracker(config)
        self.ledger = Ledger(self.tracker.store, config.clients)
        self.tracker_thread = ThreadPoolExecutor(1)
        self.retry_at = dict.fromkeys(self.keys, 0.0)
        """This is the time until which each provider has asked to be left alone."""
        self.breakers = {name: Breaker() for name in self.keys}
        self.without_usage: set[str] = set()
        """These providers refuse a request for a stream's usage."""
        self.checks: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        await asyncio.gather(*self.checks)
        await self.client.aclose()
        await self.run_in_thread(self.tracker.close)

    async def run_in_thread(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(self.tracker_thread.submit(work, *arguments))

    def run_later(self, work: Callable[..., object], *arguments: Any) -> None:
        self.tracker_thread.submit(work, *arguments).add_done_callback(_log_failure)

    async def complete(self, prompt: Prompt) -> Response:
        """Answer a request, failing over among the providers that may serve it."""
        holder = None
        if isinstance(earlier := prompt.body.get("previous_response_id"), str):
            holder = await self.run_in_thread(self.tracker.provider_of, earlier, prompt.client)
        left = eligible_providers(self.config, prompt, holder)
        failures: list[tuple[_Call, _Failure]] = []
        deadline = time.monotonic() + _LONGEST_WAIT
        while left:
            soonest = min(self.retry_at[name] for name in left)
            if soonest > max(deadline, time.monotonic()):
                raise self._unanswered(failures, math.ceil(soonest - time.monotonic()))
            if (pause := soonest - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            ready = [name for name in left if self.retry_at[name] <= max(soonest, time.monotonic())]
            if not ready:
                continue
            working = [name for name in ready if not self.breakers[name].is_open]
            call = await self.run_in_thread(self._prepared, prompt, working or ready)
            self.breakers[call.provider.name].asked()
            if isinstance(outcome := await self._send(call), Response):
                return outcome
            self._failed(call, outcome)
            is_repeat = any(each.provider is call.provider for each, _ in failures)
            failures.append((call, outcome))
            # One that named a time may be asked once more when that has come.
            if self.retry_at[call.provider.name] <= time.monotonic() or is_repeat:
                left.remove(call.provider.name)
        refusals = [failure.refusal for _, failure in failures if failure.refusal]
        raise refusals[0] if len(refusals) == len(failures) else self._unanswered(failures)

    def _unanswered(self, failures: list[tuple[_Call, _Failure]], pause: int | None = None) -> Refusal:
        causes = [
            f"{call.provider.name}: {failure.cause}"
            + (f", {self._without_key(call, failure.message):.500}" if failure.message else "")
            + (f" (request {call.request_id})" if call.request_id else "")
            for call, failure in failures
        ]
        message = f"no provider could answer ({'; '.join(causes) or 'all have asked for a pause'})"
        request_id = next((call.request_id for call, _ in reversed(failures) if call.request_id), None)
        headers = {"X-Request-Id": request_id} if request_id else {}
        if pause is None:
            return Refusal(502, message, headers, code="provider_error", request_id=request_id)
        headers["Retry-After"] = str(pause)
        return Refusal(429, message, headers, code="rate_limit_exceeded", request_id=request_id)

    def _prepared(self, prompt: Prompt, ready: list[str]) -> _Call:
        self.ledger.check(prompt.client)
        if prompt.endpoint == "embeddings":
            call = _Call(prompt, self.providers[ready[0]], None)
        else:
            context = prompt.features(with_text=self.config.log_prompts)
            decision = self.tracker.choose(context, prompt.body.get("user"), ready)
            route = self.tracker.routes[decision.action]
            passages = min(route.passages, room_for_passages(route.provider, prompt))
            call = _Call(prompt, route.provider, decision, passages)
        likely = call.provider.dollars(prompt.input_tokens, prompt.output_limit or _LONG_OUTPUT)
        self.ledger.reserve(prompt.client, call, likely)
        return call

    async def _send(self, call: _Call) -> Response | _Failure:
        """Give the response for the client, or what went wrong."""
        provider = call.provider
        prompt = call.prompt
        found = []
        if self.passages and call.passages:
            found = await asyncio.to_thread(self.passages.find, prompt.question, call.passages)
        body: dict[str, Any] = prompt.with_passages(found) | {"model": provider.model}
        if adds_usage := self._adds_usage(call):
            body["stream_options"] = (body.get("stream_options") or {}) | {"include_usage": True}
        outgoing = self.client.build_request(
            "POST",
            provider.address(prompt.endpoint),
            content=json.dumps(body).encode(),
            headers=self.headers[provider.name],
            timeout=provider.timeout,
        )
        call.start = time.monotonic()
        try:
            upstream = await self.client.send(outgoing, stream=True)
            ids = filter(None, map(upstream.headers.get, _REQUEST_IDS))
            call.request_id = next((each[:200] for each in ids if each.isascii()), None)
            kind = upstream.headers.get("Content-Type", "application/json")
            if upstream.status_code == 200 and kind.lower().startswith("text/event-stream"):
                return await self._begin_stream(call, upstream, Rewriter(call.own_id, adds_usage))
            content = await upstream.aread()
        except httpx.HTTPError as error:
            return _Failure(type(error).__name__)
        if (
            adds_usage
            and upstream.status_code in (400, 422)
            and re.search(rb"stream_options|include_usage", content)
        ):
            self.without_usage.add(provider.name)
            return await self._send(call)
        if upstream.status_code >= 300:
            return self._refused(call, upstream, content)
        if fault := replies.fault_in(content, prompt.endpoint):
            return _Failure(fault, replies.error_message(content))
        self._answered(call, content, streamed=False)
        content = replies.with_own_id(content, call.own_id) if call.own_id else content
        return Response(content, upstream.status_code, call.headers(), kind)

    def _adds_usage(self, call: _Call) -> bool:
        """Say whether the router asks this stream for a usage that the client did not ask for."""
        options = call.prompt.body.get("stream_options") or {}
        return (
            call.prompt.endpoint in ("chat", "completions")
            and call.prompt.body.get("stream") is True
            and isinstance(options, dict)
            and not options.get("include_usage")
            and call.provider.name not in self.without_usage
        )

    def _refused(self, call: _Call, upstream: httpx.Response, content: bytes) -> Response | _Failure:
        status = upstream.status_code
        source = replies.fault_source(status, content, call.prompt.endpoint)
        message = replies.error_message(content)
        fields = {key: self._without_key(call, text) for key, text in replies.error_fields(content).items()}
        told = self._without_key(call, message) or f"{call.provider.name} gave status {status}"
        refusal = Refusal(status, told, call.headers(), request_id=call.request_id, **fields)
        if source == "request":
            self._record(call, None, "refused")
            return refusal.response()
        self.retry_at[call.provider.name] = time.monotonic() + _pause(upstream.headers.get("Retry-After", ""))
        return _Failure(f"status {status}", message, refusal if source == "limit" else None)

    async def _begin_stream(
        self, call: _Call, upstream: httpx.Response, rewriter: Rewriter
    ) -> Response | _Failure:
        """A stream is held back until it says something, because until then it can still fail over."""
        chunks = upstream.aiter_bytes()
        events = Events(call.prompt.body.get("n"))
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
            cause = "an error at the start of its stream" if events.failed else "an empty stream"
            return _Failure(cause, events.message)
        return _Stream(self._stream(call, events, rewriter, bytes(opening), chunks), upstream, call.headers())

    async def _stream(
        self, call: _Call, events: Events, rewriter: Rewriter, chunk: bytes, rest: AsyncIterator[bytes]
    ) -> AsyncIterator[bytes]:
        seen = bytearray()
        settled = False
        try:
            while True:
                chunk += await _ending(events, rest) if chunk and events.is_whole else b""
                seen += chunk
                del seen[:-_KEPT_BYTES]
                if not (chunk or events.is_whole or events.failed):
                    raise EOFError
                if (events.done or not chunk) and not (settled or events.failed):
                    settled = True
                    self._answered(call, bytes(seen), streamed=True)
                passed = rewriter.feed(chunk)
                yield (
                    self._without_key(call, passed.decode(errors="replace")).encode()
                    if events.failed
                    else passed
                )
                if not chunk:
                    break
                chunk = await anext(rest, b"")
                events.feed(chunk)
        except (httpx.HTTPError, EOFError) as error:
            if not settled:
                settled = True
                self._failed(call, _Failure(type(error).__name__), bytes(seen))
                message = f"{call.provider.name} broke off: {type(error).__name__}"
                told = Refusal(502, message, code="provider_error", request_id=call.request_id).error
                yield b"\n\ndata: %b\n\n" % json.dumps({"type": "error", "error": told}).encode()
        finally:
            if not settled and events.failed:
                self._failed(call, _Failure("an error in its stream"), bytes(seen))
            elif not settled:
                self._answered(call, bytes(seen), streamed=True, whole=False)

    def _without_key(self, call: _Call, text: str) -> str:
        """Hide the provider's key, and the ends of it that providers quote."""
        key = self.keys[call.provider.name]
        return (
            _MASKED_KEY.sub(
                lambda found: "***" if key.startswith(found[0][:3]) else found[0], text.replace(key, "***")
            )
            if key
            else text
        )

    def _failed(self, call: _Call, failure: _Failure, streamed: bytes = b"") -> None:
        LOG.warning(
            "%s: %s%s",
            call.provider.name,
            failure.cause,
            f" (request {call.request_id})" if call.request_id else "",
        )
        reply = replies.reply_in(streamed, call.prompt.input_tokens, streamed=True) if streamed else None
        self._record(call, reply, "failed")
        if failure.refusal is None:
            self.breakers[call.provider.name].failed()

    def _answered(self, call: _Call, content: bytes, *, streamed: bool, whole: bool = True) -> None:
        reply = replies.reply_in(content, call.prompt.input_tokens, streamed=streamed)
        self.breakers[call.provider.name].answered()
        self._record(call, reply, "answered")
        if self.raters.exist and call.decision and whole:
            self.checks.add(check := asyncio.create_task(self._rate(call.prompt, call.decision, reply.text)))
            check.add_done_callback(self.checks.discard)

    def _record(self, call: _Call, reply: Reply | None, outcome: str) -> None:
        client = call.prompt.client
        self.run_later(self.ledger.record, client, call, call.provider, reply, outcome)
        if call.decision and reply and outcome == "answered":
            self.run_later(self.tracker.answered, call.decision, call.seconds, reply, client)
        elif call.decision:
            self.run_later(self.tracker.failed, call.decision, call.seconds, outcome == "failed")

    async def _rate(self, prompt: Prompt, decision: Decision, text: str) -> None:
        quality = await self.raters.quality(prompt, text, was_routed=is_routed(prompt))
        if quality is not None:
            self.run_later(self.tracker.rated, decision.id, quality)

    def _charge_judge(self, reply: Reply) -> None:
        self.run_later(self.ledger.record, "", None, self.config.judge, reply, "answered")


class _Stream(StreamingResponse):
    """This response closes the provider's stream however it ends, and at once if the client leaves."""

    def __init__(self, chunks: Any, upstream: httpx.Response, headers: dict[str, str]) -> None:
        kind = upstream.headers["Content-Type"]
        super().__init__(chunks, headers=headers | {"Cache-Control": "no-cache"}, media_type=kind)
        self.closers = chunks.aclose, upstream.aclose

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            with anyio.CancelScope(shield=True):
                for close in self.closers:
                    await close()


async def _ending(events: Events, rest: AsyncIterator[bytes]) -> bytes:
    """Read what follows a finish reason. A client may leave at that reason, and the usage comes after it."""
    ending = b""
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(_LONGEST_WAIT):
            while not events.done and (chunk := await anext(rest, b"")):
                events.feed(chunk)
                ending += chunk
    return ending


def _client(config: Config) -> httpx.AsyncClient:
    """Make an HTTP client that reaches providers on this machine directly, never through a proxy."""
    hosts = {httpx.URL(provider.url).host for provider in (*config.providers, config.judge) if provider}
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
        LOG.warning("a reward or a cost could not be recorded: %s", error)
