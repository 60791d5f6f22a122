"""What the router does unasked: where a model's requests go, what fails over, and what earns traffic."""

import json
import os
import time
from collections import Counter
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient

from proctor import InputError
from proctor.apps.router.config import Config, read_config
from proctor.apps.router.replies import Reply
from proctor.apps.router.rewards import RewardTracker
from proctor.apps.router.server import application
from proctor.live.log_reader import read_log
from tests import servers
from tests.servers import chunk, completion

ERROR = json.dumps({"error": {"message": "too many requests today", "code": 429}}).encode()
ROLE = b'data: {"choices": [{"delta": {"role": "assistant", "content": ""}}]}\n\n'
DONE = b"data: [DONE]\n\n"


def healthy(request):
    return iter([ROLE, chunk("hello"), DONE]) if request.body.get("stream") else completion("hello")


@pytest.fixture
def routed(tmp_path):
    """Starts a router in this process. Gives its client, and the providers by name."""
    with ExitStack() as stack:

        def start(scripts, **options):
            made = {name: stack.enter_context(servers.scripted(each)) for name, each in scripts.items()}
            providers = [{"name": name, "url": made[name].url, "model": f"{name}-Model"} for name in made]
            config = Config(store=str(tmp_path / "router.db"), seed=0, providers=providers, **options)
            return stack.enter_context(TestClient(application(config), base_url="http://127.0.0.1")), made

        yield start


def ask(client, **options):
    body = {"model": "auto", "messages": [{"role": "user", "content": "greet me"}], **options}
    return client.post("/v1/chat/completions", json=body)


def test_a_request_for_one_model_goes_nowhere_else_even_when_that_fails(routed):
    client, made = routed({"cloud": healthy, "local": healthy}, default="cloud")
    for model in ("local", "LOCAL", "local-Model", " LOCAL-model") * 5:
        assert ask(client, model=model).headers["X-Proctor-Route"] == "local"
    made["local"].script = lambda request: (500, {}, {})
    assert {ask(client, model="local-model").status_code for _ in range(5)} == {502}
    for model in ("locl", "", 7, ["local"]):
        assert ask(client, model=model).status_code == 404
    assert "did you mean 'local'" in ask(client, model="locl").json()["error"]["message"]
    assert not made["cloud"].requests and ask(client, model="Auto").status_code == 200


def refusing(message, status=400):
    return status, {"error": {"message": message}}, {}


@pytest.mark.parametrize(
    "reply",
    [
        ERROR,
        {"object": "error", "message": "no"},
        {"choices": []},
        {"choices": [{"message": {"content": ""}, "finish_reason": "error"}]},
        [b"data: " + ERROR + b"\n\n", DONE],
        [b": waiting\r\n\r\n", b"da", b"ta:" + ERROR[:9], ERROR[9:] + b"\r\n\r\n"],
        [b'data: {"choices": []}\n\n', ROLE, b"event: error\ndata: overloaded\n\n"],
        [ERROR],
        [ROLE, DONE],
        refusing("API key not valid. Please pass a valid API key."),
        refusing("Your credit balance is too low to access the API."),
        refusing("The model `old` has been decommissioned."),
        refusing("This model's maximum context length is 8192 tokens."),
        refusing("llama does not support tools"),
        *(refusing("no", status) for status in (405, 409, 410, 413, 451, 498)),
    ],
)
def test_what_is_the_providers_fault_fails_over_and_counts_against_it(routed, tmp_path, reply):
    streamed = isinstance(reply, list)
    scripts = {"failing": lambda request: reply, "healthy": healthy}
    client, _ = routed(scripts, default="failing", rollout="off")
    assert "hello" in ask(client, stream=streamed).text
    client.__exit__(None, None, None)
    assert [(each.action, each.error) for each in read_log(tmp_path / "router.db")] == [("failing", True)]


def test_a_bad_request_goes_to_one_provider_and_one_that_none_can_take_comes_back(routed):
    def echo(request):
        return refusing(request.body["refusal"])

    client, made = routed({"one": echo, "two": echo})
    for message, asked in (("messages[0].role is invalid", 1), ("the context length is exceeded", 3)):
        response = ask(client, refusal=message)
        assert (response.status_code, response.json()["error"]["message"]) == (400, message)
        assert sum(len(each.requests) for each in made.values()) == asked


def test_an_error_in_the_middle_of_a_stream_is_passed_on_and_is_a_failure(routed, tmp_path):
    client, _ = routed({"one": lambda request: [chunk("half"), b"data: " + ERROR + b"\n\n", DONE]})
    assert "too many requests" in ask(client, stream=True).text
    client.__exit__(None, None, None)
    assert read_log(tmp_path / "router.db")[0].error


@pytest.mark.parametrize("default", [None, "failing"])
def test_a_failing_provider_is_avoided_without_ratings_until_it_recovers(routed, default):
    client, made = routed({"failing": lambda request: ERROR, "healthy": healthy}, default=default)
    assert all("hello" in ask(client).text for _ in range(60))
    assert len(made["failing"].requests) <= 8
    made["failing"].script = healthy
    deadline = time.monotonic() + 90
    while ask(client).headers["X-Proctor-Route"] != "failing":
        assert time.monotonic() < deadline
        time.sleep(0.05)


def played(tmp_path, ratings, requests=1000, **options):
    """The routes of the last half of the requests, and the accounts. `ratings` gives each route's, if any."""
    providers = [
        {"name": "free", "url": "http://127.0.0.1", "model": "f"},
        {"name": "paid", "url": "http://127.0.0.1", "model": "p", "output_price": 10},
    ]
    config = Config(
        store=str(tmp_path / "router.db"), seed=0, providers=providers, feedback_wait=0, **options
    )
    tracker = RewardTracker(config)
    routes = []
    for _ in range(requests):
        decision = tracker.choose({"length": 1}, None, ["free", "paid"])
        tracker.answered(decision, 1, Reply("", 0, 2000))
        if decision.action in ratings:
            tracker.rated(decision.id, ratings[decision.action])
        tracker.settle()
        routes.append(decision.action)
    return Counter(routes[requests // 2 :]), tracker


@pytest.mark.parametrize("options", [{}, {"default": "paid"}, {"default": "paid", "rollout": "full"}])
@pytest.mark.parametrize("ratings", [{}, {"free": 0}], ids=["none", "only complaints"])
def test_without_evidence_of_quality_the_cheap_provider_gets_a_tenth_at_most(tmp_path, options, ratings):
    routes, tracker = played(tmp_path, ratings, **options)
    assert routes["free"] <= 55
    if options == {"default": "paid"}:
        assert tracker.decider.status()["stage"] != "full"
    tracker.close()


@pytest.mark.parametrize("options", [{}, {"default": "paid"}])
def test_a_cheap_provider_that_is_rated_as_well_takes_over(tmp_path, options):
    routes, tracker = played(tmp_path, {"free": 0.9, "paid": 0.9}, **options)
    assert routes["free"] > 400
    tracker.close()


def test_an_unrated_answer_teaches_nothing_and_a_late_rating_is_kept_once(tmp_path):
    _, tracker = played(tmp_path, {}, requests=0)
    decisions = [tracker.choose({}, None, ["free"]) for _ in range(3)]
    for decision in decisions:
        tracker.answered(decision, 0, Reply("", 0, 0))
    tracker.settle()
    assert tracker.rated(decisions[0].id, 1) and not tracker.rated(decisions[0].id, 0)
    tracker.close()
    assert [each.reward for each in read_log(tmp_path / "router.db")] == [1]


@pytest.mark.parametrize(
    "text",
    [
        'providers:\n  a: {api_key: sk-SECRET123, url: "http://127.0.0.1/v1", model: m}',
        'providers:\n  - {name: a, api_key: sk-SECRET123, url: "http://127.0.0.1/v1", model: m}',
        'providers:\n  - {name: a, key_env: SECRET123ABCDEF4567, url: "http://127.0.0.1/v1", model: m}',
        'providers:\n  - {name: a, key_env: "${HELD}", url: "http://127.0.0.1/v1", model: m}',
        'providers:\n  - {name: a, url: "htp://me:SECRET123@127.0.0.1/v1", model: m}',
        "providers:\n  - {name: a, api_key: sk-SECRET123",
    ],
)
def test_a_malformed_config_shows_no_secret(tmp_path, monkeypatch, text):
    monkeypatch.setenv("HELD", "SECRET123")
    (path := tmp_path / "router.yaml").write_text(text)
    with pytest.raises(InputError) as refusal:
        read_config(path)
    assert "SECRET123" not in str(refusal.value)


@pytest.mark.parametrize("store", ["${DECISIONS}", "$DECISIONS"])
def test_a_variable_must_be_set_and_an_address_is_not_made_a_file(tmp_path, monkeypatch, store):
    provider = {"name": "a", "url": "${PROVIDER}/v1", "model": "m"}
    (path := tmp_path / "router.yaml").write_text(json.dumps({"store": store, "providers": [provider]}))
    for name, value in (("DECISIONS", "host=127.0.0.1 password=pa$S"), ("PROVIDER", "http://127.0.0.1")):
        with pytest.raises(InputError, match=f"{name} is not set"):
            read_config(path)
        monkeypatch.setenv(name, value)
    config = read_config(path)
    assert (config.store, config.providers[0].url) == ("host=127.0.0.1 password=pa$S", "http://127.0.0.1/v1")


def test_a_prompt_for_a_local_provider_passes_through_no_proxy(routed, monkeypatch):
    with servers.scripted(healthy) as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.url)
        client, made = routed({"local": healthy})
        assert "hello" in ask(client, model="local").text
    assert (len(made["local"].requests), len(proxy.requests)) == (1, 0)


def mark_as_asked(request, reply):
    return request["mark"]


def test_a_checkers_number_outside_the_scale_is_no_rating(routed, tmp_path, caplog):
    client, _ = routed({"one": healthy}, checker=f"{__name__}:mark_as_asked", reward={"latency": 0})
    for mark in (2, -1, "nan", 0.25):
        ask(client, mark=mark)
    client.__exit__(None, None, None)
    assert [each.reward for each in read_log(tmp_path / "router.db")] == [0.25]
    assert caplog.text.count("no quality from 0 to 1") == 3


def test_where_quality_has_no_weight_cost_alone_wins_the_traffic(tmp_path):
    routes, tracker = played(tmp_path, {}, default="paid", reward={"quality": 0})
    tracker.close()
    assert routes["free"] > 400


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_new_store_is_its_owners_alone(tmp_path):
    _, tracker = played(tmp_path, {}, requests=2)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("router.db*")} == {0o600}
    tracker.close()


STOP = b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'


@pytest.mark.parametrize(
    ("ending", "choices", "whole"),
    [
        ([], 1, False),
        ([STOP[:-9]], 1, False),
        ([chunk('"finish_reason": "stop" [DONE]')], 1, False),
        ([STOP], 2, False),
        ([STOP], 1, True),
        ([DONE.strip()], 1, True),
    ],
)
def test_a_stream_that_closes_unfinished_ends_with_an_error(routed, tmp_path, ending, choices, whole):
    client, _ = routed({"one": lambda request: [chunk("half"), *ending]})
    assert ("broke off" not in ask(client, stream=True, n=choices).text) == whole
    client.__exit__(None, None, None)
    assert any(each.error for each in read_log(tmp_path / "router.db")) != whole


def test_a_canary_goes_on_when_its_default_is_taken_out_of_the_config(tmp_path):
    for options in ({"default": "paid"}, {}):
        routes, tracker = played(tmp_path, {}, requests=40, **options)
        tracker.close()
        assert routes["paid"] > 14
