import asyncio
import json
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from proctor import InputError
from proctor.graphs.effects import NoEffect
from proctor.graphs.execution import run_plan
from proctor.graphs.plan import Plan
from proctor.graphs.result_paths import part_at

PEOPLE = {"total": 2, "users": [{"id": 1, "name": "Ann Lee"}, {"id": 2, "name": "Ann Leeson"}]}


class Issue(BaseModel):
    number: int
    state: str


@dataclass
class Row:
    number: int


def run(result, second, tool=lambda value=None: value, **options):
    tasks = [{"id": "a", "tool": "get"}, {"id": "b", "tool": "send", "depends_on": "a", **second}]
    return asyncio.run(run_plan(Plan.of(tasks), {"get": lambda: result, "send": tool}, **options))


@pytest.mark.parametrize("result", [{"number": 4}, Issue(number=4, state=""), Row(4), '{"number": 4}'])
def test_a_result_may_be_a_dict_a_model_a_dataclass_or_json_text(result):
    assert run(result, {"arguments": {"value": "no. ${a.number}"}}).results["b"] == "no. 4"


@pytest.mark.parametrize(
    ("result", "path", "found"),
    [
        (PEOPLE, ["users", "*", "id"], [1, 2]),
        (PEOPLE, ["['ann lee']", "~user_id"], 1),
        (PEOPLE, ["1", "id"], 2),
        ({"id": 5, "author": {"id": 6}}, ["~author_id"], 6),
        ({"id": 5, "author": {"id": 6}}, ["~issue_id"], 5),
        ({"id": 900, "number": 5}, ["~issue_number"], 5),
        ({"data": {"userId": "u"}}, ["~user_id"], "u"),
    ],
)
def test_a_path_picks_by_text_and_by_meaning(result, path, found):
    assert part_at(result, path) == found


@pytest.mark.parametrize(
    "text",
    ["${a.users.[].id}", "${a.~user_id}", "${a.['Bo'].id}", "${a.nothing}", "is ${a.none}", "${a.__class__}"],
)
def test_a_reference_that_is_ambiguous_or_leads_nowhere_fails_before_the_call(text):
    sent = []
    report = run(PEOPLE | {"none": None}, {"arguments": {"value": text}}, lambda value: sent.append(value))
    assert report.tasks["b"].status == "failed" and not sent


def test_an_unclosed_reference_is_refused():
    with pytest.raises(InputError, match="closing brace"):
        run({}, {"arguments": {"value": "see ${a.url"}})


@pytest.mark.parametrize(
    ("when", "status"),
    [
        ({"value": "${a.state}", "equals": "Open"}, "done"),
        ({"value": "${a.state}", "not_equals": "open"}, "unneeded"),
        ([{"value": "${a.labels}", "contains": "bug"}, {"value": "${a.labels}", "above": 1}], "unneeded"),
        ({"value": "${a.labels}", "empty": False}, "done"),
        ("${a.merged}", "unneeded"),
        ("${a.state}", "failed"),
        ({"value": "${a.state}", "above": 1}, "failed"),
    ],
)
def test_a_condition_decides_and_one_that_cannot_be_decided_fails(when, status):
    report = run({"state": "open", "labels": ["bug"], "merged": "false"}, {"when": when})
    assert report.tasks["b"].status == status and report.succeeded == (status != "failed")


@pytest.mark.parametrize(
    "own", [{"when": "a is open"}, {"when": {"value": "${a}", "is": 1}}, {"for_each": [1]}]
)
def test_a_condition_or_a_loop_in_another_form_never_runs(own):
    with pytest.raises(InputError, match="task 'b' has a"):
        run(1, own)


def test_what_uses_an_unneeded_result_is_unneeded_and_what_only_waits_for_it_runs():
    tasks = [{"id": 1, "tool": "echo", "when": False}, {"id": 2, "tool": "echo", "depends_on": 1}]
    tasks += [{"id": 3, "tool": "echo", "depends_on": 1, "arguments": {"value": "${1}"}}]
    report = asyncio.run(run_plan(plan := Plan.of(tasks), {"echo": lambda value=0: value}))
    assert [each.status for each in report.tasks.values()] == ["unneeded", "done", "unneeded"]
    assert (
        plan.record()["version"] == 2 and Plan.of(json.loads(json.dumps(plan.record()))).tasks == plan.tasks
    )


def test_each_item_is_approved_and_a_resumed_loop_repeats_no_write(tmp_path):
    sent = []
    asked = []
    refused = {3}

    def send(value):
        if value in refused:
            raise NoEffect("busy")
        sent.append(value)

    loop = {"for_each": "${a}", "when": {"value": "${item}", "below": 9}, "arguments": {"value": "${item}"}}
    options = {
        "journal": tmp_path / "journal",
        "approve": lambda task: not asked.append(task.arguments["value"]),
    }
    assert "item 3 of 4" in run([1, 1, 9, 3, 4], loop, send, **options).tasks["b"].error
    refused.clear()
    assert run([1, 1, 9, 3, 4], loop, send, **options).succeeded
    assert sent == [1, 1, 3, 4] and asked == [1, 1, 3, 3, 4]


def test_arguments_are_held_to_the_schema_before_the_run_and_before_the_call():
    value = {"anyOf": [{"$ref": "#/$defs/Count"}, {"type": "null"}]}
    schemas = {
        "send": {"properties": {"value": value}, "$defs": {"Count": {"type": "integer", "maximum": 9}}}
    }
    assert run("7", {"arguments": {"value": "${a}"}}, schemas=schemas).results["b"] == 7
    assert (
        "'value' is not valid" in run(10, {"arguments": {"value": "${a}"}}, schemas=schemas).tasks["b"].error
    )
    with pytest.raises(InputError, match="'value' is not valid"):
        run(1, {"arguments": {"value": "many"}}, schemas=schemas)


def test_a_plan_with_a_question_does_not_run_until_it_is_confirmed():
    plan = Plan.of({"questions": ["Which?"], "tasks": [{"id": 1, "tool": "get"}]})
    with pytest.raises(InputError, match="Which"):
        asyncio.run(run_plan(plan, {"get": lambda: 1}))
    assert asyncio.run(run_plan(plan.confirmed(), {"get": lambda: 1})).succeeded
