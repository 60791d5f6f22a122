"""What a team needs of the router: fit, every endpoint, plain errors, true costs, budgets and sparse
ratings."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from prometheus_client import REGISTRY

from benchmarks.live_ratings import simulated
from proctor.apps.router import relay
from proctor.apps.router.config import Config, Provider
from proctor.apps.router.passages import Passages
from proctor.apps.router.raters import grade_in
from proctor.apps.router.server import application
from proctor.apps.router.streams import Events
from proctor.live.log_reader import read_log
from tests import servers
from tests.apps.router.test_defaults import DONE, ask, healthy
from tests.servers import chunk, completion

IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:," + "A" * 90_000}}]}]


@pytest.fixture
def routed(tmp_path):
    """Starts a router in this process, on providers that are each a script and its settings."""
    with ExitStack() as stack:

        def start(scripts, **options):
            made = {name: stack.enter_context(servers.scripted(each[0])) for name, each in scripts.items()}
            providers = {
                name: {
                    "name": name,
                    "model": f"{name}-model",
                    **own,
                    "url": made[name].url + own.get("url", ""),
                }
                for name, (_, own) in scripts.items()
            }
            options["judge"] = providers.pop("judge", None)
            config = Config(
                store=str(tmp_path / "router.db"), seed=0, providers=list(providers.values()), **options
            )
            return stack.enter_context(TestClient(application(config), base_url="http://127.0.0.1")), made

        yield start


def event(kind, **fields):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode()


def test_a_request_goes_only_where_it_fits(routed):
    small = {"context_size": 1000, "images": False, "tools": False}
    client, made = routed(
        {"small": (healthy, small), "large": (healthy, {"context_size": 9000})}, default="small"
    )
    for options in (
        {"messages": IMAGE},
        {"tools": [{"type": "function"}]},
        {"messages": [{"role": "user", "content": "word " * 1200}]},
        {"messages": [{"role": "user", "content": "字" * 1800}]},
        {"max_tokens": 2000},
    ):
        assert {ask(client, **options).headers["X-Proctor-Route"] for _ in range(4)} == {"large"}
        assert ask(client, **options, model="small").status_code == 400
    assert not made["small"].requests
    assert ask(client, max_tokens=50_000).json()["error"]["code"] == "context_length_exceeded"


def test_embeddings_come_from_one_model_and_never_from_a_chat_model(routed):
    def embedding(request):
        return {"data": [{"embedding": [1.0]}], "usage": {"prompt_tokens": 7}}

    client, made = routed(
        {
            "chat": (healthy, {}),
            "down": (lambda request: (500, {}, {}), {"model": "embed-1"}),
            "up": (embedding, {"model": "embed-1"}),
            "other": (embedding, {"endpoints": ["embeddings"]}),
        }
    )
    assert (
        client.post("/v1/embeddings", json={"model": "embed-1", "input": "a"}).headers["X-Proctor-Route"]
        == "up"
    )
    assert "name one of" in client.post("/v1/embeddings", json={"model": "auto", "input": "a"}).text
    assert {ask(client).headers["X-Proctor-Route"] for _ in range(20)} == {"chat"}
    assert [each[1] for each in made["up"].requests] == ["/embeddings"]
    assert client.get("/v1/models/embed-1").json()["id"] == "embed-1"
    assert client.get("/v1/models/a/b").json()["error"]["code"] == "model_not_found"


def test_a_response_is_continued_where_it_was_made_and_a_cut_one_is_an_error(routed):
    def responding(request):
        if request.body.get("stream"):
            return [
                event("response.created", response={"error": None}),
                event("response.output_text.delta", delta="a"),
            ]
        return {"id": f"resp_{time.monotonic_ns()}", "error": None, "output": []}

    scripts = {"one": (responding, {}), "two": (responding, {}), "old": (lambda request: (404, {}, {}), {})}
    client, _ = routed(scripts, reward={"quality": 0})
    for name in ("one", "two"):
        earlier = client.post("/v1/responses", json={"model": name, "input": "hi"}).json()["id"]
        later = [
            client.post("/v1/responses", json={"input": "more", "previous_response_id": earlier})
            for _ in range(6)
        ]
        assert {each.headers["X-Proctor-Route"] for each in later} == {name}
    assert {client.post("/v1/responses", json={"input": "hi"}).status_code for _ in range(10)} == {200}
    assert "broke off" in client.post("/v1/responses", json={"input": "hi", "stream": True}).text


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "no luck"}},
        {"detail": "no luck"},
        b"<p>no luck</p>",
        b'[{"error": {"message": "no luck"}}]',
    ],
)
@pytest.mark.parametrize(("status", "told"), [(400, 400), (500, 502)])
def test_an_error_has_openais_shape_with_the_providers_message_and_request_id(routed, body, status, told):
    client, _ = routed({"one": (lambda request: (status, body, {"x-request-id": "req-7"}), {})})
    response = ask(client)
    error = response.json()["error"]
    assert (response.status_code, response.headers["x-request-id"], error["request_id"]) == (
        told,
        "req-7",
        "req-7",
    )
    assert "no luck" in error["message"] and error.keys() >= {"type", "param", "code"}


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("", "/openai/v1/embeddings"),
        ("/openai/v1/", "/openai/v1/embeddings"),
        ("/?api-version=9", "/openai/deployments/m/embeddings?api-version=9"),
        ("/openai/deployments/d", "/openai/deployments/d/embeddings?api-version=2024-10-21"),
        (
            "/openai/deployments/d/chat/completions?api-version=9",
            "/openai/deployments/d/embeddings?api-version=9",
        ),
    ],
)
def test_azures_addresses_are_understood(url, address):
    host = "https://example.openai.azure.com"
    assert Provider(name="a", model="m", url=host + url).address("embeddings") == host + address


def test_azures_key_header_works_both_ways(routed, monkeypatch):
    monkeypatch.setenv("THEIRS", "their-key")
    monkeypatch.setenv("OURS", "our-key")
    own = {"url": "/openai/deployments/d/chat/completions?api-version=9", "key_env": "THEIRS"}
    client, made = routed({"one": (healthy, own)}, key_env="OURS")
    path = "/openai/deployments/auto/chat/completions?api-version=1"
    assert client.post(path, json={"messages": [{}]}, headers={"api-key": "our-key"}).status_code == 200
    _, path, headers, _ = made["one"].requests[0]
    assert (path, headers["api-key"]) == (own["url"], "their-key")


def test_a_stream_is_asked_for_its_usage_which_only_a_client_that_asked_sees(routed):
    def counting(request):
        assert request.body["stream_options"] == {"include_usage": True}
        usage = b'data: {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 10, '
        return [chunk("hi"), usage, b'"prompt_tokens_details": {"cached_tokens": 500}}}\n\n', DONE]

    def strict(request):
        return (
            (400, {"error": "unknown field stream_options"}, {})
            if "stream_options" in request.body
            else healthy(request)
        )

    prices = {"input_price": 2, "cached_input_price": 1, "output_price": 10}
    client, made = routed({"counting": (counting, prices), "strict": (strict, {})})
    assert "prompt_tokens" not in ask(client, model="counting", stream=True).text
    assert (
        "prompt_tokens"
        in ask(client, model="counting", stream=True, stream_options={"include_usage": True}).text
    )
    assert all("hello" in ask(client, model="strict", stream=True).text for _ in range(2))
    spent = REGISTRY.get_sample_value(
        "proctor_router_spend_dollars_total", {"client": "", "provider": "counting"}
    )
    assert spent == pytest.approx(2 * (1000 + 500 + 100) / 1e6) and len(made["strict"].requests) == 3


def test_a_budget_holds_against_many_at_once_and_a_restart_and_clients_are_kept_apart(routed, monkeypatch):
    for name in "abc":
        monkeypatch.setenv(f"KEY_{name.upper()}", f"key-{name}")
    clients = [{"name": "a", "key_env": "KEY_A", "budget": 0.25}, {"name": "b", "key_env": "KEY_B"}]
    scripts = {"one": (lambda request: time.sleep(0.1) or completion("hi"), {"output_price": 1000})}
    for answered in (3, 0):
        client, _ = routed(scripts, clients=clients, key_env="KEY_C")
        client.headers["Authorization"] = "Bearer key-a"
        with ThreadPoolExecutor(8) as pool:
            replies = list(pool.map(lambda own: ask(own, max_tokens=100), [client] * 8))
        assert sum(each.status_code == 200 for each in replies) == answered
    assert replies[0].json()["error"]["code"] == "insufficient_quota"
    assert client.get("/metrics").status_code == 403
    client.headers["Authorization"] = "Bearer key-b"
    rating = {"id": ask(client).json()["id"], "quality": 1}
    assert (
        client.post("/v1/feedback", json=rating, headers={"Authorization": "Bearer key-a"}).status_code == 404
    )
    assert client.post("/v1/feedback", json=rating).json() == {"recorded": True}


def test_a_judge_rates_routed_answers_and_never_sees_a_request_for_a_named_model(routed, tmp_path):
    judge = (lambda request: completion("It lacks 2 things. Grade: 4"), {"share": 1})
    client, made = routed({"one": (healthy, {}), "judge": judge}, reward={"latency": 0})
    for model in ("auto", "one"):
        ask(client, model=model)
    client.__exit__(None, None, None)
    assert [each.reward for each in read_log(tmp_path / "router.db")] == [0.75]
    assert len(made["judge"].requests) == 1
    replies = ("5", "**Grade:** 2/5", "Score: 4/10", "It has 3 faults", "Grade: 9")
    assert list(map(grade_in, replies)) == [5, 2, None, None, None]


def test_with_documents_the_control_retrieves_too(routed, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "a.md").write_text("Always greet people by name.")
    client, made = routed({"one": (healthy, {})}, documents=tmp_path / "docs", default="one")
    for _ in range(40):
        ask(client)
    assert sum("by name" in str(each[3]) for each in made["one"].requests) >= 32


def test_passages_are_found_in_chinese_and_by_meaning(tmp_path):
    for name, text in {
        "a": "退款需要五个工作日。",
        "b": "Zebras are fed at nine.",
        "c": "Invoices go out monthly.",
    }.items():
        (tmp_path / f"{name}.txt").write_text(text)
    assert Passages(tmp_path).find("如何退款", 1)[0][0] == "a.txt"
    assert not Passages(tmp_path).find("billing schedule", 1)
    assert Passages(tmp_path, with_encoder=True).find("billing schedule", 1)[0][0] == "c.txt"


def test_with_a_tenth_rated_an_equal_cheap_provider_takes_over_and_a_worse_one_does_not():
    equal, worse = (simulated(quality, seed=100) for quality in (0.8, 0.5))
    assert equal.was_promoted and equal.share > 0.8
    assert not worse.was_promoted and worse.share < 0.25


def test_a_finish_reason_is_passed_on_only_once_the_usage_behind_it_has_been_read():
    async def rest():
        yield b'data: {"choices": [], "usage": {"completion_tokens": 9}}\n\n'
        yield DONE
        raise AssertionError("nothing is read past the end")

    assert b"usage" in asyncio.run(relay._ending(events := Events(), rest())) and events.done


def test_requests_with_no_limit_hold_a_long_replys_price(routed, monkeypatch):
    monkeypatch.setenv("KEY_A", "key-a")
    scripts = {"one": (lambda request: time.sleep(0.5) or completion("hi"), {"output_price": 10})}
    client, _ = routed(scripts, clients=[{"name": "a", "key_env": "KEY_A", "budget": 0.05}])
    client.headers["Authorization"] = "Bearer key-a"
    with ThreadPoolExecutor(8) as pool:
        assert 2 <= sum(each.status_code == 200 for each in pool.map(ask, [client] * 8)) < 8
