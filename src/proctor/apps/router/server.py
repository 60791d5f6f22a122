"""This module defines the router's HTTP endpoints, and who may use them."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import AliasChoices, BaseModel, Field

from proctor import InputError
from proctor.apps.router.config import AUTO, Config
from proctor.apps.router.eligibility import unknown_model
from proctor.apps.router.relay import Relay
from proctor.apps.router.requests import PATHS, Endpoint, Prompt
from proctor.extend import Refusal, authorised, json_body, new_application, validate

_PREFIXES = ("/v1", "/openai", "/openai/v1", "/openai/deployments/{model}")
"""All but the first are where Azure's clients send their requests."""


class _Feedback(BaseModel, allow_inf_nan=False):
    id: str = Field(pattern=r"^[!-~]{1,200}$", validation_alias=AliasChoices("id", "completion_id"))
    quality: float = Field(ge=0, le=1)


def application(config: Config) -> FastAPI:
    keys = config.client_keys()
    relay = Relay(config)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        settling = asyncio.create_task(_settle(relay))
        yield
        settling.cancel()
        await relay.close()

    def relaying(endpoint: Endpoint) -> Any:
        async def answer(request: Request) -> Response:
            client = authorised(request, keys) or ""
            body = await json_body(request, config.max_request_bytes)
            prompt = Prompt(endpoint, body | request.path_params, client)
            prompt.check()
            return await relay.complete(prompt)

        return answer

    async def feedback(request: Request) -> Response:
        client = authorised(request, keys) or ""
        try:
            given = validate(_Feedback, await json_body(request, 10_000), "feedback")
        except InputError as error:
            raise Refusal(400, str(error)) from None
        try:
            recorded = await relay.run_in_thread(relay.tracker.rated, given.id, given.quality, client)
        except (InputError, OSError) as error:
            raise Refusal(404 if isinstance(error, InputError) else 503, str(error)) from None
        return JSONResponse({"recorded": recorded})

    async def models(request: Request) -> Response:
        authorised(request, keys)
        common = {"object": "model", "created": 0, "owned_by": "proctor"}
        if (model := request.path_params.get("model")) is None:
            return JSONResponse(
                {"object": "list", "data": [{"id": name, **common} for name in (AUTO, *relay.keys)]}
            )
        if not config.providers_for(model):
            raise unknown_model(config, model)
        return JSONResponse({"id": model, **common})

    async def metrics(request: Request) -> Response:
        if authorised(request, keys) and config.key_env:
            raise Refusal(403, "the metrics show every client's spending, and need the router's own key")
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    app = new_application(lifespan)
    for prefix in _PREFIXES:
        for endpoint, path in PATHS.items():
            app.add_route(f"{prefix}/{path}", relaying(endpoint), ["POST"])
    for prefix in _PREFIXES[:-1]:
        app.add_route(f"{prefix}/models", models)
        app.add_route(f"{prefix}/models/{{model:path}}", models)
    app.add_route("/v1/feedback", feedback, ["POST"])
    app.add_route("/metrics", metrics)
    return app


async def _settle(relay: Relay) -> None:
    while True:
        await asyncio.sleep(1)
        relay.run_later(relay.tracker.settle)
        relay.run_later(relay.ledger.reread)
