import json
import os

import pytest

from proctor.apps.planning.tools.catalogue import Port, tools_in
from proctor.core.errors import InputError
from tests.conftest import ROOT

TRIP = ROOT / "examples" / "trip.yaml"
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["city"],
}
ABOUT = {"name": "forecast", "description": "The weather"}


@pytest.mark.parametrize(
    "content",
    [
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [ABOUT | {"inputSchema": SCHEMA}]}},
        {"model": "m", "tools": [{"type": "function", "function": ABOUT | {"parameters": SCHEMA}}]},
        [{"type": "function", **ABOUT, "parameters": SCHEMA}],
        [ABOUT | {"input_schema": SCHEMA}],
        {
            "forecast": {
                "Description": "The weather",
                "inputs": {"city": "string", "days": {"type": "integer", "default": 1}},
            }
        },
    ],
    ids=["mcp", "nested", "flat", "snake", "plain"],
)
def test_every_kind_of_tool_list_reads_alike(content):
    (tool,) = tools_in(content, "t").values()
    assert (tool.name, tool.description) == ("forecast", "The weather")
    assert tool.inputs == (Port("city", "string", "", True), Port("days", "integer"))


@pytest.mark.parametrize(
    "content", [[], "words", [{"description": "d"}], [ABOUT, ABOUT | {"description": "other"}]]
)
def test_a_bad_tool_list_is_refused(content):
    with pytest.raises(InputError):
        tools_in(content, "t")


def test_a_bad_plan_stops_no_other(proctor_command, tmp_path):
    (tmp_path / "loop.json").write_text('[{"id": 1, "depends_on": [1]}]')
    result = proctor_command("plan", "schedule", "loop.json", "gone.json", TRIP, "--workers", 2, "--json")
    assert result.returncode == 2 and "1 → 1" in result.stderr and json.loads(result.stdout)["makespan"] == 7
    result = proctor_command("plan", "check", "loop.json", TRIP, "--json")
    assert result.returncode == 1 and [json.loads(line)["valid"] for line in result.stdout.splitlines()] == [
        False,
        True,
    ]


def test_a_run_asks_for_what_is_missing_and_reports_each_task(proctor_command):
    command = ("plan", "run", TRIP, "--bind", "examples.trip", "--json")
    lacking = proctor_command(*command)
    assert lacking.returncode == 2 and "'send' lacks the argument 'to'" in lacking.stderr
    report = json.loads(proctor_command(*command, "--arg", "to=me", "--arg", "trains.city=Oslo").stdout)
    assert report["tasks"][-1]["result"] == "To me: take the 08:25 to Oslo, and bring boots and umbrella."


def test_a_plan_cannot_call_what_the_module_imports(proctor_command, tmp_path):
    (tmp_path / "kit_with_imports.py").write_text("from os import getcwd\ndef own(): ...\n")
    (tmp_path / "p.json").write_text('[{"id": 1, "tool": "getcwd"}]')
    assert (
        "unknown tool 'getcwd'"
        in proctor_command("plan", "run", "p.json", "--bind", "kit_with_imports").stderr
    )


@pytest.mark.parametrize(
    "content",
    [
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32601, "message": "Method not found"}},
        {"error": {"message": "Bad key", "description": "It has expired"}},
        {"message": "Not Found"},
        {"openapi": "3.0.0", "info": {"description": "An API"}},
        {"dependencies": {"react": "18"}},
        {"result": {"content": [{"type": "text", "text": "No"}], "isError": True}},
        [{"name": "Ada", "age": 36}],
        [{"type": "error"}],
        [1, 2],
    ],
)
def test_unknown_json_is_not_a_list_of_tools(content):
    with pytest.raises(InputError):
        tools_in(content, "t")


@pytest.mark.parametrize(
    ("entry", "effect"),
    [
        ({"annotations": {"readOnlyHint": True}}, "read_only"),
        ({"annotations": {"readOnlyHint": False, "idempotentHint": True}}, "idempotent"),
        ({"annotations": {"destructiveHint": True}}, "writes"),
        ({"annotations": {"destructiveHint": False}}, None),
        ({"writes": True}, "writes"),
        ({"description": "Takes the next job and removes it from the queue"}, "writes"),
        ({"description": "Gets the next job"}, None),
    ],
)
def test_a_tools_marks_are_read(entry, effect):
    assert tools_in([{"name": "get_job", **entry}], "t")["get_job"].effect == effect


@pytest.fixture
def made_plan(tmp_path):
    (tmp_path / "branch_kit.py").write_text("def find(): return 'main'\ndef drop(name): return [name]\n")
    drop = {"id": 2, "tool": "drop", "depends_on": 1, "arguments": {"name": "${1}"}}
    plan = {"planner": "policy", "tasks": [{"id": 1, "tool": "find"}, drop]}
    (tmp_path / "p.json").write_text(json.dumps(plan))
    return ("plan", "run", "p.json", "--bind", "branch_kit")


def test_a_made_plan_needs_yes_and_takes_the_callers_value_as_typed(proctor_command, made_plan):
    refused = proctor_command(*made_plan)
    assert refused.returncode == 2 and "--yes" in refused.stderr and not refused.stdout
    assert "2: ['1.10']" in proctor_command(*made_plan, "--yes", "--arg", "name=1.10").stdout


@pytest.mark.parametrize(("typed", "code"), [(b"y\n", 0), (b"\n", 1)])
def test_a_person_at_a_terminal_is_asked(proctor_command, made_plan, monkeypatch, typed, code):
    keyboard, terminal = os.openpty()
    with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        keys.write(typed)
        result = proctor_command(*made_plan)
    assert result.returncode == code and "drop(name='main')" in result.stderr
