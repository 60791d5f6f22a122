"""A Decider's endpoints, for programs in other languages."""

from collections.abc import Callable
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.concurrency import run_in_threadpool

from proctor.core.errors import InputError
from proctor.core.settings import Settings
from proctor.live.decider import Decider
from proctor.live.http.serving import Refusal, authorised, json_body, new_application
from proctor.live.values.features import as_json
from proctor.runs.recipes import validate

MAX_REQUEST_BYTES = 20 * 2**20


class _Choose(Settings):
    context: Any = None
    candidates: Any = None
    key: Any = None
    allowed: list[Any] | None = None
    episode: Any = None


class _Rank(Settings):
    context: Any = None
    candidates: Any
    k: int = 3
    key: Any = None


class _Reward(Settings):
    id: str
    value: Any
    error: bool = False
    done: bool = True
    estimated: bool = False


def application(decider: Decider, key: str | None) -> FastAPI:
    keys = {"key": key} if key else {}

    def choose(body: dict[str, Any]) -> Any:
        return vars(decider.choose(**dict(validate(_Choose, body, "choose"))))

    def rank(body: dict[str, Any]) -> Any:
        return {"decisions": list(map(vars, decider.rank(**dict(validate(_Rank, body, "rank")))))}

    def reward(body: dict[str, Any]) -> Any:
        return {"recorded": decider.reward(**dict(validate(_Reward, body, "reward")))}

    def endpoint(work: Callable[[dict[str, Any]], Any]) -> Any:
        async def answer(request: Request) -> Response:
            authorised(request, keys)
            body = await json_body(request, MAX_REQUEST_BYTES) if request.method == "POST" else {}
            try:
                return Response(as_json(await run_in_threadpool(work, body)), media_type="application/json")
            except (InputError, OSError) as error:
                raise Refusal(400 if isinstance(error, InputError) else 503, str(error)) from None

        return answer

    async def metrics(request: Request) -> Response:
        authorised(request, keys)
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    app = new_application()
    for work in (choose, rank, reward):
        app.add_route(f"/v1/{work.__name__}", endpoint(work), ["POST"])
    app.add_route("/v1/status", endpoint(lambda body: decider.status()))
    app.add_route("/metrics", metrics)
    return app
