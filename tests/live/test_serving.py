"""`proctor live serve` and `proctor live report`."""

import json
import os
import sys
from pathlib import Path

import httpx
from fastapi.testclient import TestClient

from proctor import Decider
from proctor.live.http.decider_api import application
from tests import servers
from tests.live.test_rollout import served


def test_a_program_in_any_language_chooses_ranks_and_rewards(tmp_path, proctor_command):
    Decider(tmp_path / "s.db", exploration=0).close()
    port = servers.free_port()
    command = [Path(sys.executable).with_name("proctor"), "live", "serve", tmp_path / "s.db", "--port", port]
    offer = {"cheap": {"price": 0.1}, "dear": {"price": 0.9}}
    with (
        servers.program([*command, "--key-env", "OUR_KEY"], port, env=os.environ | {"OUR_KEY": "k-1"}),
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}/v1", headers={"Authorization": "Bearer k-1"}
        ) as client,
    ):
        for _ in range(30):
            decision = client.post("/choose", json={"context": {"age": 3}, "candidates": offer}).json()
            reward = {"id": decision["id"], "value": decision["action"] == "cheap"}
            assert client.post("/reward", json=reward).json() == {"recorded": True}
        assert client.post("/reward", json=reward).json() == {"recorded": False}
        ranking = client.post("/rank", json={"context": {"age": 3}, "candidates": offer, "k": 2}).json()
        assert [each["action"] for each in ranking["decisions"]] == ["cheap", "dear"]
        assert client.get("/status").json()["rewards"] == 30
        assert client.get("/status", headers={"Authorization": "Bearer no"}).status_code == 401
    assert "needs a key" in proctor_command("live", "serve", "s.db", "--host", "0.0.0.0").stderr


def test_bad_requests_and_web_pages_are_refused(tmp_path):
    client = TestClient(application(Decider(tmp_path / "s.db", ["a"]), None), base_url="http://127.0.0.1")
    for path, options, status, message in (
        ("choose", {"json": {"contxt": 1}}, 400, "did you mean 'context'"),
        ("choose", {"content": b"["}, 400, "JSON object"),
        ("choose", {"json": {}, "headers": {"Origin": "http://page.example"}}, 403, "without a key"),
        ("choose", {"json": {}, "headers": {"Host": "page.example"}}, 403, "without a key"),
        ("rank", {"json": {"candidates": ["a"], "k": 0}}, 400, "whole number"),
        ("reward", {"json": {"id": "9-a", "value": 1}}, 400, "no decision"),
        ("nothing", {"json": {}}, 404, "Not Found"),
    ):
        response = client.post(f"/v1/{path}", **options)
        assert response.status_code == status and message in response.json()["error"]["message"]


def test_the_report_shows_stages_and_actions_as_text_and_overwrites_nothing(tmp_path, proctor_command):
    decider = Decider(tmp_path / "s.db", ["old", "<b>新$x$"], default="old", seed=0)
    served(decider, {"old": 0.2, "<b>新$x$": 0.9}, 400)
    decider.choose()
    done = proctor_command("live", "report", "s.db", "--json")
    page = (tmp_path / json.loads(done.stdout)["report"]).read_text()
    assert not done.stderr and page.count("data:image/svg+xml") == 3
    assert (
        "promoted: the learner" in page
        and "&lt;b&gt;新" in page
        and "401 decisions, 1 have no reward" in page
    )
    assert proctor_command("live", "report", "s.db", "--out", "decider-report.html").returncode == 2
