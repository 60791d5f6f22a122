"""The router: what it learns from one arm's feedback, the time that it adds, and many streams at once."""

import asyncio
import gzip
import http.client
import json
import os
import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import openai
import pandas as pd

from benchmarks.figures import Figure, interval
from benchmarks.runs import SEEDS
from proctor.apps.router.passages import Passages
from proctor.apps.router.requests import Prompt
from proctor.core.splits import generator
from proctor.exam.bootstrap import Scores, bootstrap, mean_of
from proctor.live.decider import Decider
from proctor.live.learners.interface import Bandits
from tests import servers

_STREAMS, _CHUNKS = 100, 50


def _asking(text: str) -> dict[str, Any]:
    return {"model": "auto", "messages": [{"role": "user", "content": text}]}


def gap_recovered(scores: Scores, gains: Scores) -> float:
    """APGR, by seed and then averaged: the strong model gets the prompts with the highest scores first."""
    recovered = np.take_along_axis(gains, np.argsort(-scores, axis=1), axis=1).cumsum(axis=1)
    return float((recovered / recovered[:, -1:]).mean() - 0.5 / scores.shape[1])


def routing(data: Path) -> Iterator[Figure]:
    """Every fifth prompt is held out. Of each other, the Decider learns how the model that it chose did."""
    folder = data / "live" / "routellm"
    table = pd.read_csv(folder / "mmlu_responses.csv.gz")
    lines = (folder / "mmlu_contaminated.jsonl").read_bytes().splitlines()
    table = table[~table["prompt"].isin([json.loads(line)["eval_prompt"] for line in lines])]
    right, contexts = (
        table.iloc[:, 2:4].to_numpy(float),
        [Prompt("chat", _asking(each)).features() for each in table["prompt"]],
    )
    held = np.arange(len(table)) % 5 == 0

    def apgr(exploration: float | None, price: float) -> list[float | None]:
        rows = []
        for seed in SEEDS:
            with TemporaryDirectory() as scratch:
                decider = Decider(f"{scratch}/store", [0, 1], exploration=exploration, seed=seed)
                for at in generator("mmlu", seed).permutation(np.flatnonzero(~held)):
                    decision = decider.choose(contexts[at])
                    decider.reward(decision.id, right[at, decision.action] - price * decision.action)
            learner = decider._replica.learner
            assert isinstance(learner, Bandits)
            rows.append(
                [np.diff(learner.bandit.predict(contexts[at], 2)[0])[0] for at in np.flatnonzero(held)]
            )
        gains = np.diff(right[held]).T
        return interval(
            bootstrap(lambda own, gain: gap_recovered(own, gain.repeat(len(own), 0)), np.array(rows), gains)[
                0
            ]
        )

    found = apgr(1.0, 0.0)
    details = {"interval": found, "own_choices": apgr(None, float(np.diff(right[~held]).mean()))}
    yield Figure("router_apgr", found[0] or 0, 0.5, "≥ 0.68", (found[0] or 0) >= 0.68, details)


def _config(url: str) -> dict[str, Any]:
    return {"providers": [{"name": name, "url": url, "model": "m"} for name in "ab"]}


def overhead(data: Path) -> Iterator[Figure]:
    """A provider that answers at once is asked in turn directly and through the router, with feedback."""
    times: list[list[float]] = [[], []]
    with (
        TemporaryDirectory() as folder,
        servers.scripted(lambda request: servers.completion("Yes")) as provider,
        servers.router(_config(provider.url), folder) as router,
        httpx.Client() as client,
    ):
        for number in range(1000):
            asked = _asking(f"Is {number} a prime number? " + "Think it through with care. " * 20)
            for own, url in zip(times, (provider.url, router), strict=True):
                start = time.perf_counter()
                reply = client.post(f"{url}/chat/completions", json=asked).raise_for_status()
                own.append(1000 * (time.perf_counter() - start))
            rating = {"id": reply.headers["X-Proctor-Decision"], "quality": number % 2}
            client.post(f"{router}/feedback", json=rating).raise_for_status()
    added, slow = np.percentile(np.subtract(times[1], times[0]), [50, 95]).tolist()
    details = {"p95": slow, "direct_ms": float(np.median(times[0]))}
    yield Figure("router_added_ms", added, None, "< 5", added < 5, details)


def _at_once(url: str, key: str) -> list[float]:
    """Return the milliseconds of each request, when 100 clients each send five in turn."""
    body = json.dumps(_asking("Is 91 a prime number? " + "Think it through with care. " * 20)).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {key}"}

    def client(_: int) -> list[float]:
        connection = http.client.HTTPConnection("127.0.0.1", httpx.URL(url).port)
        times = []
        for _ in range(5):
            start = time.perf_counter()
            connection.request("POST", "/v1/chat/completions", body, headers)
            response = connection.getresponse()
            assert b"Yes" in response.read() and response.status == 200
            times.append(1000 * (time.perf_counter() - start))
        connection.close()
        return times

    with ThreadPoolExecutor(_STREAMS) as pool:
        return [each for times in pool.map(client, range(_STREAMS)) for each in times]


def beside_litellm(data: Path) -> Iterator[Figure]:
    """Each proxy is one process, in front of two providers that take 200 ms. `litellm` must be on PATH."""

    def slowly(request: Any) -> Any:
        time.sleep(0.2)
        return servers.completion("Yes")

    if not (program := shutil.which("litellm")):
        raise SystemExit("install litellm[proxy] in an environment of its own, and put litellm on PATH")
    port = servers.free_port()
    key = f"sk-{secrets.token_hex(16)}"
    with TemporaryDirectory() as folder, servers.scripted(slowly) as provider:
        models = [{"model": f"openai/{name}", "api_base": provider.url, "api_key": "none"} for name in "ab"]
        config = {
            "model_list": [{"model_name": "auto", "litellm_params": each} for each in models],
            "router_settings": {"routing_strategy": "simple-shuffle"},
            "general_settings": {"master_key": key, "disable_spend_logs": True},
            "litellm_settings": {"telemetry": False},
        }
        (path := Path(folder, "litellm.yaml")).write_text(json.dumps(config))
        command = [program, "--config", path, "--host", "127.0.0.1", "--port", port]
        quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOG": "ERROR", "LITELLM_MODE": "PRODUCTION"}
        with (
            servers.router(_config(provider.url), folder) as router,
            servers.program(command, port, env=os.environ | quiet, cwd=folder, stdout=subprocess.DEVNULL),
        ):
            urls = provider.url, router, f"http://127.0.0.1:{port}"
            # The first round warms each one up.
            rounds = np.array([[_at_once(url, key) for url in urls] for _ in range(3)])[1:]
    medians, slow = np.percentile(rounds, [50, 95], axis=(0, 2))
    ours, theirs = (medians[1:] - medians[0]).tolist()
    details = {"p95": (slow[1:] - slow[0]).tolist(), "by_round": np.median(rounds, axis=2).tolist()}
    yield Figure("router_added_ms_at_100", ours, theirs, "< the baseline", ours < theirs, details)


def retrieval(data: Path) -> Iterator[Figure]:
    """How often the description of the right tool is among two passages, for BFCL's requests by real
    users."""
    lines = gzip.decompress((data / "planning" / "bfcl_live_simple.jsonl.gz").read_bytes()).splitlines()
    pairs = [
        (case["question"][0][-1]["content"], case["function"][0]["description"])
        for case in map(json.loads, lines)
    ]
    files = {text: f"{at}.txt" for at, text in enumerate(dict.fromkeys(text for _, text in pairs))}
    with TemporaryDirectory() as folder:
        for text, name in files.items():
            Path(folder, name).write_text(text, "utf-8")
        indexes = [Passages(Path(folder), with_encoder=each) for each in (True, False)]
    both, words = np.array(
        [[files[text] in dict(index.find(asked, 2)) for asked, text in pairs] for index in indexes], float
    )
    details = {
        "lead": interval(mean_of((both - words)[None])),
        "requests": len(pairs),
        "passages": len(files),
    }
    yield Figure(
        "passage_recall", both.mean(), words.mean(), "> the baseline", both.mean() > words.mean(), details
    )


def streams(data: Path) -> Iterator[Figure]:
    def slowly(request: Any) -> Iterator[bytes]:
        for place in range(_CHUNKS):
            time.sleep(0.04)
            yield servers.chunk(f"{request.body['messages'][0]['content']}.{place} ")
        yield b"data: [DONE]\n\n"

    async def whole(client: openai.AsyncOpenAI, name: str) -> bool:
        stream = await client.chat.completions.create(**_asking(name), stream=True)
        said = [each.choices[0].delta.content async for each in stream]
        return said == [f"{name}.{place} " for place in range(_CHUNKS)]

    async def together(url: str) -> int:
        async with openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0) as client:
            return sum(await asyncio.gather(*(whole(client, str(each)) for each in range(_STREAMS))))

    with (
        TemporaryDirectory() as folder,
        servers.scripted(slowly) as provider,
        servers.router(_config(provider.url), folder) as router,
    ):
        start, done = time.perf_counter(), asyncio.run(together(router))
        details = {"seconds": time.perf_counter() - start}
    yield Figure("router_streams_whole", done, None, f"all {_STREAMS}", done == _STREAMS, details)
