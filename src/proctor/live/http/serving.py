"""What Proctor's servers share: who may call them, how they read a request, and the shape of their errors."""

import json
import secrets
import socket
from collections.abc import Mapping
from typing import Any

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from proctor.live.http.access import is_loopback
from proctor.runs.ui.terminal import note

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Refusal(Exception):
    """An error for the client, which is sent in OpenAI's shape. `fields` go into it beside the message."""

    def __init__(
        self, status: int, message: str, headers: Mapping[str, str] | None = None, **fields: Any
    ) -> None:
        super().__init__(message)
        self.status = status
        self.headers = dict(headers or {})
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.error = {"message": message, "type": kind, "param": None, "code": None} | fields

    def response(self) -> Response:
        return Response(json.dumps({"error": self.error}), self.status, self.headers, "application/json")


def new_application(lifespan: Any = None) -> FastAPI:
    """Return an application that has `/health`, and sends a `Refusal` to the client."""

    async def refused(request: Request, error: Any) -> Response:
        if isinstance(error, HTTPException):
            error = Refusal(error.status_code, f"{error.detail}: {request.method} {request.url.path:.80}")
        return Refusal.response(error)

    handlers: Any = {HTTPException: refused, Refusal: refused}
    app = FastAPI(lifespan=lifespan, openapi_url=None, exception_handlers=handlers)
    app.add_route("/health", lambda request: JSONResponse({"status": "ok"}))
    return app


def authorised(request: Request, keys: Mapping[str, str]) -> str | None:
    """Return the name of the key that a request has. With no keys, only this machine's programs may call."""
    if not keys:
        # A web page can reach loopback too, under its own name.
        if "origin" in request.headers or not is_loopback(request.url.hostname or ""):
            raise Refusal(403, "without a key, only programs on this machine are served")
        return None
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    given = request.headers.get("api-key") or (bearer.strip() if scheme.lower() == "bearer" else "")
    for name, key in keys.items():
        if secrets.compare_digest(given.encode(), key.encode()):
            return name
    raise Refusal(401, "the key is missing or wrong", code="invalid_api_key")


async def json_body(request: Request, most: int) -> dict[str, Any]:
    """Read a JSON object of at most this many bytes."""
    content = bytearray()
    declared = int(request.headers.get("content-length", 0))
    try:
        async for chunk in request.stream():
            content += chunk
            if max(declared, len(content)) > most:
                raise Refusal(413, f"the request is over the limit of {most:,} bytes")
        body = json.loads(content)
    except (ValueError, RecursionError, ClientDisconnect):
        body = None
    if not isinstance(body, dict):
        raise Refusal(400, "the request should be a JSON object")
    return body


def serve_forever(app: FastAPI, host: str, port: int, greeting: str, max_concurrent: int = 1000) -> None:
    # The port is bound here, so that one that is taken is an error like any other.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family, backlog=2048) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        note(greeting)
        options = uvicorn.Config(app, log_level="warning", limit_concurrency=max_concurrent)
        uvicorn.Server(options).run([listener])
