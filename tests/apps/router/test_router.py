import asyncio
import json
import os
import time
from collections import Counter
from contextlib import ExitStack
from email.utils import formatdate

import httpx
import openai
import pytest

from proctor.apps.router.config import read_config
from proctor.apps.router.relay import _pause
from proctor.apps.router.requests import PATHS
from proctor.live.log_reader import read_log
from tests import llama_server, servers
from tests.servers import chunk, completion

KEY, THEIRS = "router-key-123", "provider-key-456"
ASKED = [{"role": "user", "content": "a confidential question about zebras"}]


@pytest.fixture
def routed(tmp_path):
    """Starts a router in front of providers, each a script or an address. Gives a client, and the
    providers."""
    with ExitStack() as stack:

        def start(scripts, provider=None, **config):
            made = {
                name: stack.enter_context(servers.scripted(each))
                for name, each in scripts.items()
                if callable(each)
            }
            providers = [
                {"name": name, "url": made[name].url if name in made else each, "model": f"{name}-model"}
                | {"key_env": "THEIR_KEY", "timeout": 1, **(provider or {})}
                for name, each in scripts.items()
            ]
            environment = os.environ | {"THEIR_KEY": THEIRS, "OUR_KEY": KEY, "PYTHONPATH": str(tmp_path)}
            errors = stack.enter_context((tmp_path / "errors.txt").open("w"))
            settings = {"providers": providers, "seed": 0, **config}
            url = stack.enter_context(servers.router(settings, tmp_path, env=environment, stderr=errors))
            return openai.OpenAI(base_url=url, api_key=KEY, max_retries=0), made

        yield start


def ask(client, **options):
    return client.chat.completions.with_raw_response.create(**{"model": "auto", "messages": ASKED, **options})


def rate(client, response, quality):
    return client.post(
        "/feedback", body={"id": response.headers["X-Proctor-Decision"], "quality": quality}, cast_to=object
    )


@pytest.mark.slow
def test_llama_cpp_answers_at_every_endpoint_and_its_own_counts_are_charged(routed):
    if not llama_server.program():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs llama-server on PATH")
    question = "What is the capital of France?"
    options = {"messages": [{"role": "user", "content": question}], "max_tokens": 12}
    with llama_server.llama_server(options=["--embeddings", "--pooling", "mean"]) as url:
        client, _ = routed({"small": url}, {"timeout": 120, "endpoints": list(PATHS)})
        whole = ask(client, **options).parse()
        chunks = list(ask(client, **options, stream=True).parse())
        text = whole.choices[0].message.content
        assert "Paris" in text and "".join(each.choices[0].delta.content or "" for each in chunks) == text
        for recorded in (True, False):
            rating = {"id": chunks[0].id, "quality": 1}
            assert client.post("/feedback", body=rating, cast_to=object) == {"recorded": recorded}
        counted = f'kind="input",provider="small"}} {2.0 * whole.usage.prompt_tokens}'
        assert counted in httpx.get(str(client.base_url.join("/metrics"))).text
        asked = {"model": "auto", "input": question, "max_output_tokens": 12}
        assert "Paris" in client.responses.create(**asked).output_text
        assert list(client.responses.create(**asked, stream=True))[-1].type == "response.completed"
        asked = {"model": "auto", "prompt": "The capital of France is", "max_tokens": 4}
        assert "Paris" in client.completions.create(**asked).choices[0].text
        assert "Paris" in "".join(
            each.choices[0].text for each in client.completions.create(**asked, stream=True)
        )
        assert len(client.embeddings.create(model="auto", input=["a", "b"]).data[1].embedding) == 576
        with pytest.raises(openai.BadRequestError, match="context size"):
            ask(client, messages=[{"role": "user", "content": "a b " * 9000}])


def test_tool_calls_and_unknown_fields_pass_both_ways_and_no_secret_is_kept(routed, tmp_path):
    calls = [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}]
    client, made = routed(
        {"one": lambda request: completion(None, tool_calls=calls) | {"theirs": 7}},
        {"input_price": 2, "output_price": 10},
        key_env="OUR_KEY",
        reward={"latency": 0, "cost": 100},
    )
    tools = [{"type": "function", "function": {"name": "f"}}]
    response = ask(client, tools=tools, extra_body={"mine": {"deep": [1]}})
    assert response.parse().theirs == 7 and response.parse().choices[0].message.tool_calls[0].id == "c"
    _, _, headers, body = made["one"].requests[0]
    assert body == {"model": "one-model", "messages": ASKED, "tools": tools, "mine": {"deep": [1]}}
    assert headers["Authorization"] == f"Bearer {THEIRS}"
    rate(client, response, 0.9)
    # 1,000 tokens at $2 a million and 100 at $10 cost $0.003.
    assert read_log(tmp_path / "router.db")[0].reward == pytest.approx(0.9 - 0.3)
    kept = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(secret.encode() in kept for secret in (KEY, THEIRS, "zebras"))
    with pytest.raises(openai.AuthenticationError):
        ask(client.with_options(api_key="wrong"))


def test_each_kind_of_fault_fails_over(routed, tmp_path):
    def silent_stream(request):
        time.sleep(2)
        yield chunk("late")

    scripts = {
        "slow": lambda request: time.sleep(2) or completion("late"),
        "silent": silent_stream,
        "broken": lambda request: (503, {}, {}),
        "locked": lambda request: (401, {"error": THEIRS}, {}),
        "busy": lambda request: (429, {}, {"Retry-After": "60"}),
        "portal": lambda request: b"<html>",
        "gone": f"http://127.0.0.1:{servers.free_port()}",
        "good": lambda request: completion("fine"),
    }
    client, made = routed(scripts, {"timeout": 0.5})
    assert {ask(client).parse().choices[0].message.content for _ in range(25)} == {"fine"}
    assert {each.action for each in read_log(tmp_path / "router.db") if each.error} == scripts.keys() - {
        "good"
    }
    assert len(made["busy"].requests) == 1
    with pytest.raises(openai.RateLimitError) as resting:
        ask(client, model="busy")
    assert 0 < int(resting.value.response.headers["Retry-After"]) <= 60
    with pytest.raises(openai.InternalServerError, match="locked: status 401") as failure:
        ask(client, model="locked")
    assert THEIRS not in str(failure.value)


def test_a_short_pause_is_waited_out_a_bad_request_comes_back_and_a_cut_stream_says_so(routed):
    def cut(request):
        yield chunk("half")
        time.sleep(0.1)
        raise ConnectionError

    times, replies = (
        [],
        iter(
            [
                (429, {}, {"Retry-After": "0.3"}),
                completion("now"),
                (400, {"error": {"message": "too long"}}, {}),
            ]
        ),
    )
    client, _ = routed(
        {"one": lambda request: times.append(time.monotonic()) or next(replies, None) or cut(request)}
    )
    assert ask(client).parse().choices[0].message.content == "now" and times[1] - times[0] >= 0.3
    with pytest.raises(openai.BadRequestError, match="too long"):
        ask(client)
    with pytest.raises(openai.APIError, match="broke off"):
        list(ask(client, stream=True).parse())
    assert _pause(formatdate(time.time() + 100, usegmt=True)) == pytest.approx(100, abs=5)


def test_it_learns_the_provider_and_the_passages_from_a_checker(routed, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "zoo.md").write_text("# Zoo\n\nOur zebras are fed at nine.")
    (tmp_path / "marks.py").write_text("def mark(request, reply):\n    return 'nine' in reply\n")
    scripts = {
        "reader": lambda request: completion(request.body["messages"][-1]["content"]),
        "deaf": lambda request: completion("no"),
    }
    client, _ = routed(scripts, documents="docs", passages=[2], checker="marks:mark")
    routes = [ask(client).headers["X-Proctor-Route"] for _ in range(80)]
    assert {"reader", "deaf+2"} < set(routes) and Counter(routes[40:])["reader+2"] > 32


def test_streams_at_once_each_get_their_own_words_and_bad_requests_are_refused(routed):
    def echo(request):
        yield from (chunk(word) for word in request.body["messages"][0]["content"].split())
        yield b"data: [DONE]\n\n"

    client, _ = routed({"one": echo, "two": echo}, {"timeout": 30}, max_request_bytes=5000)

    async def streams():
        async with openai.AsyncOpenAI(base_url=client.base_url, api_key=KEY, max_retries=0) as waiting:

            async def one(number):
                messages = [{"role": "user", "content": f"{number} a b"}]
                stream = await waiting.chat.completions.create(model="auto", messages=messages, stream=True)
                return "".join([each.choices[0].delta.content async for each in stream])

            return await asyncio.gather(*map(one, range(30)))

    assert asyncio.run(streams()) == [f"{number}ab" for number in range(30)]
    for path, options, status in (
        ("chat/completions", {"content": b"x" * 6000}, 413),
        ("chat/completions", {"content": b"{"}, 400),
        ("chat/completions", {"json": {"messages": "hi"}}, 400),
        (
            "chat/completions",
            {"json": {"messages": ASKED}, "headers": {"Origin": "http://page.example"}},
            403,
        ),
        ("feedback", {"json": {"id": "1-abc", "quality": 2}}, 400),
        ("feedback", {"json": {"id": "1-abc", "quality": 1}}, 404),
    ):
        response = httpx.post(f"{client.base_url}{path}", **options)
        assert response.status_code == status and response.json()["error"]["message"]
    assert [each.id for each in client.models.list()] == ["auto", "one", "two"]
    assert "proctor_decisions_total" in httpx.get(str(client.base_url.join("/metrics"))).text


def test_the_starter_is_valid_and_unsafe_configs_are_refused(proctor_command, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    (path := tmp_path / "router.yaml").write_text(proctor_command("router", "starter").stdout)
    assert read_config(path).providers[0].output_price == 10
    assert "OPENAI_API_KEY should hold a key" in proctor_command("router", "serve", path).stderr
    assert "needs a key" in proctor_command("router", "serve", path, "--host", "0.0.0.0").stderr
    path.write_text(
        json.dumps({"providers": [{"name": "a", "url": "http://a", "model": "m", "key_env": "sk-abc123"}]})
    )
    done = proctor_command("router", "serve", path)
    assert done.returncode == 2 and "sk-abc123" not in done.stderr
