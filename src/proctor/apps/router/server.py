"""This module defines the router's HTTP endpoints, and who may use them."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from proctor import InputError
from proctor.apps.router.config import AUTO, Config, is_loopback
from proctor.apps.router.relay import Relay, refusal
from proctor.extend import validate


class _Feedback(BaseModel, allow_inf_nan=False):
    id: str = Field(pattern=r"^[\w-]{1,60}$")
    quality: float = Field(ge=0, le=1)


def application(config: Config) -> FastAPI:
    key = config.key()
    relay = Relay(config)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        settling = asyncio.create_task(_settle(relay))
        yield
        settling.cancel()
        await relay.close()

    def authorise(request: Request) -> None:
        if key is None:
            # A web page can reach loopback too, under its own name.
            if "origin" in request.headers or not is_loopback(request.url.hostname or ""):
                raise HTTPException(403, "without a key, the router serves only programs on its own machine")
        elif not secrets.compare_digest(
            request.headers.get("authorization", "").encode(), f"Bearer {key}".encode()
        ):
            raise HTTPException(401, "the key is missing or wrong")

    async def complete(request: Request) -> Response:
        authorise(request)
        body = await _body(request, config.max_request_bytes)
        messages = body.get("messages")
        if not (isinstance(messages, list) and messages and all(isinstance(each, dict) for each in messages)):
            raise HTTPException(400, "'messages' should be a list of one or more objects")
        return await relay.complete(body)

    async def feedback(request: Request) -> Response:
        authorise(request)
        try:
            given = validate(_Feedback, await _body(request, 10_000), "feedback")
        except InputError as error:
            raise HTTPException(400, str(error)) from None
        try:
            return JSONResponse(
                {"recorded": await relay.run_in_thread(relay.tracker.rated, given.id, given.quality)}
            )
        except (InputError, OSError) as error:
            raise HTTPException(404 if isinstance(error, InputError) else 503, str(error)) from None

    async def models(request: Request) -> Response:
        authorise(request)
        common = {"object": "model", "created": 0, "owned_by": "proctor"}
        listed = [{"id": name, **common} for name in (AUTO, *relay.keys)]
        return JSONResponse({"object": "list", "data": listed})

    async def metrics(request: Request) -> Response:
        authorise(request)
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    async def refused(request: Request, error: Any) -> Response:
        return refusal(error.status_code, error.detail)

    app = FastAPI(lifespan=lifespan, openapi_url=None, exception_handlers={HTTPException: refused})
    app.add_route("/v1/chat/completions", complete, ["POST"])
    app.add_route("/v1/feedback", feedback, ["POST"])
    app.add_route("/v1/models", models)
    app.add_route("/metrics", metrics)
    app.add_route("/health", lambda request: JSONResponse({"status": "ok"}))
    return app


async def _body(request: Request, most: int) -> dict[str, Any]:
    content = bytearray()
    declared = int(request.headers.get("content-length", 0))
    try:
        async for chunk in request.stream():
            content += chunk
            if max(declared, len(content)) > most:
                raise HTTPException(413, f"the request is over the limit of {most:,} bytes")
        body = json.loads(content)
    except (ValueError, RecursionError, ClientDisconnect):
        body = None
    if not isinstance(body, dict):
        raise HTTPException(400, "the request should be a JSON object")
    return body


async def _settle(relay: Relay) -> None:
    while True:
        await asyncio.sleep(1)
        relay.run_later(relay.tracker.settle)
