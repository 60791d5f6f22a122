import json

import pytest

from proctor.apps.planning.catalogue import Port, tools_in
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
