"""Over HTTP, against the documented contract and responses that a real server gave."""

import base64
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from proctor import InputError
from proctor.apps.database import ArangoDBOptimizer
from proctor.apps.database.report import is_gain
from proctor.apps.database.trials import Trial
from tests import servers

LOGIN = "Basic " + base64.b64encode(b"root:s3cret").decode()


class Contract:
    """A query takes `plain` seconds, or `cached` if it may use a cache of 512 MB or more."""

    def __init__(self, recorded):
        self.metrics, cache, self.cursor = (
            recorded[name]["output"].replace("\r\n", "\n").split("\n\n", 1)[1]
            for name in (
                "RestAdminMetrics_single",
                "HttpSetQueryResultsCacheProperties_single",
                "RestCursorCreateCursorForLimitReturnSingle_single",
            )
        )
        self.cache = json.loads(cache) | {"mode": "off"}
        self.first, self.changed, self.stalls = dict(self.cache), threading.Event(), False
        self.plain, self.cached = 0.03, 0
        self.forbidden, self.nodes = {}, []

    def __call__(self, request):
        path, body = request.path.removeprefix("/_db/shop"), request.body
        if request.headers["Authorization"] != LOGIN:
            return self.error(401, 11, "not authorized to execute this request")
        if status := self.forbidden.get(path) or self.forbidden.get(f"{request.command} {path}"):
            return self.error(status, 11, "forbidden")
        if path == "/_admin/server/role":
            return {"role": "SINGLE"}
        if path == "/_api/collection/users/count":
            return {"count": 100_000}
        if path == "/_api/index?collection=users":
            return {"indexes": [{"id": "users/0", "type": "primary", "fields": ["_key"]}]}
        if path == "/_admin/metrics":
            return 200, self.metrics.encode(), {"Content-Type": "text/plain"}
        if path == "/_api/query-cache/properties":
            assert (body or {}).keys() <= self.cache.keys()
            self.cache |= body or {}
            return self.cache
        if path == "/_api/explain":
            return {"plan": {"isModificationQuery": "REMOVE" in body["query"], "nodes": self.nodes}}
        assert path == "/_api/cursor"
        assert "memoryLimit" not in body, "that would replace the server's own limit"
        if "@@collection" in body["query"]:
            users = [{"_key": str(n), "home": {'ci"ty': n % 500}, "age": n % 90} for n in range(2000)]
            return 201, {"result": users, "hasMore": False}, {}
        if self.cache != self.first and self.stalls:
            self.changed.set()
            time.sleep(0.5)
        if "SLEEP" in body["query"] and body["options"]["maxRuntime"] < 5:
            return self.error(410, 1500, "query killed")
        cached = (
            body["options"]["cache"] and self.cache["mode"] != "off" and self.cache["maxResultsSize"] >= 2**29
        )
        time.sleep(self.cached if cached else self.plain)
        return 201, self.cursor.encode(), {}

    def error(self, status, number, message):
        return status, {"error": True, "code": status, "errorNum": number, "errorMessage": message}, {}


@pytest.fixture
def arango(data, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    recorded = json.loads((data / "live" / "arangodb" / "recorded_http_3.12.json").read_bytes())
    with servers.scripted(Contract(recorded)) as server:
        server.address = server.url.replace("//", "//root:s3cret@") + "/_db/shop"
        server.workload = tmp_path / "queries.aql"
        server.workload.write_text("9 FOR p IN products LIMIT 2 RETURN p\n1 RETURN SLEEP(4)")
        yield server


@pytest.mark.slow
def test_it_finds_the_cache_keeps_a_safe_timeout_and_puts_the_server_back(arango, tmp_path):
    # Far more than a busy machine can blur.
    arango.script.plain = 0.3
    tuning = ArangoDBOptimizer(arango.address, arango.workload, seconds=0.1).tune(25)
    assert tuning.gain and tuning.keep["cache"] >= 512 and tuning.keep["timeout"] == 30
    assert arango.script.cache == arango.script.first
    sizes = [
        body["maxResultsSize"] >> 20
        for verb, _, _, body in arango.requests
        if verb == "PUT" and len(body) > 1
    ]
    assert len({body.get("maxResults") for verb, _, _, body in arango.requests if verb == "PUT"}) > 5
    assert min(sizes) >= 128 and max(sizes) <= 4096
    assert tuning.trials[0].metrics["memory_mb"] == 296497152 / 2**20
    assert all(each.errors for each in tuning.trials if each.setting["timeout"] < 5 and not each.cut_short)

    decider = tuning.roll_out(tmp_path / "store.db", seed=0)
    for key in range(600):
        decision = decider.choose(key=key)
        decider.reward(decision.id, -0.01 if decision.action["cache"] else -0.06)
    assert decider.status()["stage"] == "full"


def test_where_nothing_helps_it_says_so(arango, proctor_command):
    arango.script.plain, arango.script.cached = 0.01, 0.15
    fixed = ["--start", "threads=4", "--bounds", "threads=4:4", "--bounds", "connections=10:10"]
    fixed += ["--bounds", "cache=512:4096", "--bounds", "timeout=30:30", "--trials", 20, "--seconds", 0.1]
    done = proctor_command("database", "tune", arango.address, "--workload", arango.workload, *fixed)
    assert done.returncode == 1 and "No gain found" in done.stdout


def test_noise_more_errors_or_less_throughput_are_no_gain():
    def trials(p95s, throughput=100, errors=0):
        return [Trial({}, each, throughput, errors, 1, {}) for each in p95s]

    before = trials([1, 1, 1, 1])
    assert is_gain(trials([0.5, 0.6, 0.5, 0.6]), before) and not is_gain(trials([0.5, 1.2, 0.6, 1.1]), before)
    assert not is_gain(trials([0.5] * 4, throughput=90), before)
    assert not is_gain(trials([0.5] * 4, errors=0.01), before)
    assert not is_gain(trials([0.98, 0.981, 0.98, 0.981]), before)


def test_a_dry_run_sends_no_change_and_a_write_is_refused_unrun(arango):
    assert ArangoDBOptimizer(arango.address, arango.workload, seconds=0.1).measure().start["cache"] == 0
    assert "PUT" not in {each[0] for each in arango.requests}
    arango.workload.write_text("FOR p IN products REMOVE p IN products")
    with pytest.raises(InputError, match="line 1: this query writes"):
        ArangoDBOptimizer(arango.address, arango.workload).tune()
    assert not any(
        path.endswith("cursor") and "REMOVE" in body["query"] for _, path, _, body in arango.requests
    )
    with pytest.raises(InputError, match="not authorized") as refusal:
        ArangoDBOptimizer(arango.address.replace("s3cret", "wr0ng"), arango.workload).measure()
    assert "wr0ng" not in str(refusal.value)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_first_settings_come_back_on_ctrl_c_and_after_a_crash(arango, stop):
    contract, optimizer = arango.script, ArangoDBOptimizer(arango.address, arango.workload, seconds=0.1)
    contract.stalls = True
    command = [Path(sys.executable).with_name("proctor"), "database", "tune", arango.address]
    with subprocess.Popen([*command, "--workload", arango.workload, "--seconds", "0.1"]) as process:
        assert contract.changed.wait(120)
        process.send_signal(stop)
    assert (contract.cache == contract.first) == (stop == signal.SIGINT)
    if stop == signal.SIGKILL:
        with pytest.warns(UserWarning, match="put back"), optimizer._runner(dry_run=False):
            assert contract.cache == contract.first
            with pytest.raises(InputError, match="another process"):
                optimizer.measure()


@pytest.mark.skipif(not os.environ.get("ARANGO_URL"), reason="needs a live server at ARANGO_URL")
def test_a_live_server(tmp_path):
    (workload := tmp_path / "queries.aql").write_text("FOR n IN 1..20000 COLLECT odd = n % 2 RETURN odd")
    optimizer = ArangoDBOptimizer(os.environ["ARANGO_URL"], workload, seconds=0.2)
    tuning = optimizer.tune(20)
    assert not any(each.errors for each in tuning.trials) and tuning.trials[0].metrics["memory_mb"] > 0
    assert optimizer.measure().start == tuning.start


def test_the_cache_stays_within_a_quarter_of_the_unused_memory(arango):
    def highest(**options):
        tuning = ArangoDBOptimizer(arango.address, arango.workload, seconds=0.01, **options).measure()
        return tuning.knobs[0].high

    # The recorded server uses 282.8 MB.
    assert highest(memory="512MB") == 57
    arango.script.metrics = arango.script.metrics.replace("33089720320", str(2**31))
    assert highest() == 441


@pytest.mark.parametrize("status", [403, 404])
def test_it_works_where_metrics_are_forbidden_or_off_and_the_cache_may_not_be_set(arango, status):
    arango.script.plain = 0
    arango.script.forbidden = {"/_admin/metrics": status, "PUT /_api/query-cache/properties": 403}
    optimizer = ArangoDBOptimizer(arango.address, arango.workload, seconds=0.01)
    assert optimizer.measure().start["max_results"] == 32
    with optimizer._runner(dry_run=False) as runner:
        assert "cache" not in runner.start and not runner.trial(runner.start).errors


def attribute(*names):
    node = {"type": "reference", "id": 0, "name": "u"}
    for name in names:
        node = {"type": "attribute access", "name": name, "subNodes": [node]}
    return node


@pytest.mark.parametrize(
    ("path", "value", "fields"), [(["home", 'ci"ty'], 7, ['home.ci"ty', "age"]), (["_key"], "7", None)]
)
def test_an_index_is_advised_from_the_plan_unless_there_is_one(arango, path, value, fields):
    condition = {"type": "compare ==", "subNodes": [attribute(*path), {"type": "value", "value": value}]}
    arango.script.nodes = [
        {"type": "SingletonNode"},
        {"type": "EnumerateCollectionNode", "collection": "users", "outVariable": {"id": 0}},
        {"type": "CalculationNode", "expression": condition, "outVariable": {"id": 1}},
        {"type": "FilterNode", "inVariable": {"id": 1}},
        {"type": "CalculationNode", "expression": attribute("age"), "outVariable": {"id": 2}},
        {"type": "SortNode", "elements": [{"inVariable": {"id": 2}, "ascending": False}]},
        {"type": "LimitNode", "offset": 0, "limit": 5},
        {"type": "ReturnNode", "inVariable": {"id": 0}},
    ]
    arango.workload.write_text(
        '// parameters: {"at": 7}\nFOR u IN users FILTER u.x == @at SORT u.age DESC LIMIT 5 RETURN u'
    )
    advice = ArangoDBOptimizer(arango.address, arango.workload).advise_indexes().indexes
    options = json.dumps({"type": "persistent", "fields": fields, "inBackground": True})
    assert advice.statements == ([f'db._collection("users").ensureIndex({options});'] if fields else [])
    assert all(
        body["bindVars"] == {"at": 7} for _, path, _, body in arango.requests if path.endswith("explain")
    )
    assert "PUT" not in {each[0] for each in arango.requests}
