import asyncio
import datetime
import math
from typing import Literal

import numpy as np
import pytest

import proctor
from examples import library
from proctor.apps.planning import HTDAGPlanner, Plan
from proctor.apps.planning.call_training import public_cases
from proctor.apps.planning.call_training.cases import Case, RightCall, scores
from proctor.apps.planning.call_training.task import CallTask
from proctor.apps.planning.calls.builder import Builder
from proctor.apps.planning.calls.decoding import decode
from proctor.apps.planning.calls.expansion import calls_of
from proctor.apps.planning.calls.network import load_call_policy
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.mentions import mentions
from proctor.apps.planning.language.segments import segments
from proctor.apps.planning.tools.catalogue import catalogue
from proctor.apps.planning.tools.tool_index import ToolIndex

TODAY = datetime.date(2027, 1, 4)


@pytest.fixture(scope="module")
def planner():
    return HTDAGPlanner(tools=library, today=TODAY)


def results(planner, request):
    report = asyncio.run(planner.run(planner.plan(request), library, approve=lambda task: True))
    assert report.succeeded
    return [each for each in report.results.values() if isinstance(each, str | list)]


def test_the_encoder_matches_transformers():
    from transformers import AutoModel, AutoTokenizer

    texts = ["Close issue 42", "Close the old issue"]
    batch = AutoTokenizer.from_pretrained(embeddings.NAME)(texts, padding=True, return_tensors="pt")
    states = AutoModel.from_pretrained(embeddings.NAME)(**batch).last_hidden_state.detach()
    theirs = (states * batch["attention_mask"][..., None]).sum(dim=1).numpy()
    np.testing.assert_allclose(
        embeddings.model().sentences(texts), theirs / np.linalg.norm(theirs, axis=1)[:, None], atol=1e-5
    )


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("pay 1,250.50 now", 1250.5),
        ("about 2.5 million", 2_500_000),
        ("at 300K", 300),
        ("twenty-one of them", 21),
        ("due on Friday", datetime.date(2027, 1, 8)),
        ("on 3rd of Feb at 2:30 pm", datetime.datetime(2027, 2, 3, 14, 30)),
        ("say 'it's 02134'", "it's 02134"),
    ],
)
def test_values_are_read_as_people_type_them(text, value):
    assert value in [each.value for each in mentions(text, segments(text), TODAY)]


@pytest.mark.parametrize(
    ("text", "done"),
    [
        ("Renew loan 7 until 5 March 2027", ["Loan 7 is due on 05 March 2027"]),
        ("Cancel loans 7 and 8", ["Loan 7 is cancelled", "Loan 8 is cancelled"]),
        ("Send Ann Lee a message saying ${1} is ready", ["To 31: ${1} is ready"]),
        ("If loan 7 is overdue, cancel it", ["Loan 7 is cancelled"]),
        ("Cancel loan 8 if it is overdue", []),
        (
            "List the loans of member 31 and cancel each of them",
            [library.LOANS, ["Loan 7 is cancelled", "Loan 8 is cancelled"]],
        ),
        (
            "Before you cancel loan 8, renew loan 7 until tomorrow",
            ["Loan 7 is due on 05 January 2027", "Loan 8 is cancelled"],
        ),
    ],
)
def test_plans_run_with_the_requests_values(planner, text, done):
    assert results(planner, text) == done


@pytest.mark.parametrize(
    "text",
    [
        "Don't cancel loan 7",
        "Ought we to cancel loan 7?",
        "Ann wants to cancel loan 7",
        "Cancel loan 7. No, wait",
        "Cancel every loan except 7",
        "If it rains, cancel loan 7",
        "Cancel loan 7 or loan 8",
        "Cancel loan 7, but would the loan be lost?",
        "So long as it rains, cancel loan 7",
        "Bake a lemon cake",
    ],
)
def test_what_is_not_plainly_asked_for_is_never_done(planner, text):
    plan = planner.plan(text)
    assert plan.questions or all(task.tool.startswith(("get", "list", "find")) for task in plan.leaves)


def test_no_tool_gives_an_empty_plan_and_a_missing_value_a_question(planner, proctor_command):
    assert not planner.plan("Translate this poem into Welsh").tasks
    (plan := planner.plan("Renew loan 7")).write("p.json")
    assert "needs 'until'" in plan.questions[0]
    command = ("plan", "run", "p.json", "--bind", "examples.library", "--yes")
    assert "open question" in proctor_command(*command).stderr
    assert "due on 01 May 2027" in proctor_command(*command, "--arg", "until=2027-05-01").stdout


def test_a_correction_holds_at_once_for_paraphrases_and_after_a_restart_and_not_for_a_negation(tmp_path):
    options = {"tools": library, "feedback": tmp_path / "feedback.jsonl"}
    planner = HTDAGPlanner(**options)
    tasks = [{"id": 1, "tool": "notify_member", "arguments": {"member_id": 1, "message": "Cancelled"}}]
    tasks += [{"id": 2, "tool": "cancel_loan", "depends_on": 1, "arguments": {"loan_id": 7}}]
    planner.feedback(planner.plan("Cancel loan 7"), correction=Plan.of(tasks))
    for each in (planner, HTDAGPlanner(**options)):
        assert results(each, "Cancel loan 7") == ["To 1: Cancelled", "Loan 7 is cancelled"]
        assert results(each, "Could you please cancel the loan 8?") == [
            "To 1: Cancelled",
            "Loan 8 is cancelled",
        ]
    assert all(
        planner.plan(text).planner == "policy"
        for text in ("Don't cancel loan 7", "Renew loan 7", "Get loan 7")
    )


def test_a_result_is_wired_through_refs_into_a_nested_argument():
    def record(**properties):
        return {"type": "object", "properties": properties, "required": list(properties)}

    text = {"type": "string"}
    nested = record(query={"$ref": "#/$defs/Key"}) | {"$defs": {"Key": record(customer_id=text)}}
    finder = {
        "name": "find_customer",
        "description": "Find a customer by name",
        "inputSchema": record(name=text),
    }
    lister = {"name": "list_orders", "description": "List a customer's orders", "inputSchema": nested}
    plan = HTDAGPlanner(tools=[finder | {"outputSchema": nested}, lister]).plan(
        "Find the customer Acme and list their orders"
    )
    assert [task.arguments for task in plan.leaves] == [
        {"name": "Acme"},
        {"query": {"customer_id": "${1.query.customer_id}"}},
    ]


def test_scores_of_calls_worked_out_by_hand():
    right = [RightCall("a", {"x": [1], "y": [None, "New York"]}), RightCall("a", {"x": [2], "y": [3]})]
    assert scores([("a", {"x": 2, "y": 4}), ("a", {"x": 1, "y": "new york"})], right) == {
        "calls": 0.5,
        "tools": 1,
        "arguments": 0.75,
    }


def test_observations_do_not_depend_on_the_right_calls():
    task = CallTask(generated=24)
    case = task.listed("generated", "train")[0]
    first, second = (task.env(each).reset()[0] for each in (case, Case(case.request, case.tools, [])))
    assert all(np.array_equal(first[key], second[key]) for key in first)


def test_no_exam_function_of_bfcl_is_in_training_or_validation(data):
    found = public_cases.read(data / "planning")
    examined = {
        call.tool for level in public_cases.BFCL for case in found[level]["exam"] for call in case.calls
    }
    seen = [case for splits in found.values() for split in ("train", "validation") for case in splits[split]]
    assert len(examined) > 150 and not examined & {call.tool for case in seen for call in case.calls}


def test_a_run_of_the_call_policy_plans(tmp_path):
    run = proctor.train("planning-calls", tmp_path / "run", debug=True, device="cpu").run
    assert HTDAGPlanner(rl_model_path=run, tools=library).plan("Cancel loan 7").planner == "policy"


def test_the_search_finds_other_drafts_whose_probabilities_add_up_to_at_most_one():

    def greatest_divisor(left: int, right: int) -> int:
        """Find the greatest common divisor of two numbers."""

    request = "Find the greatest common divisor of the pairs (45, 60) and (81, 27)"
    index = ToolIndex(catalogue([greatest_divisor]), embeddings.encode_cached)
    reading = Reading(
        index, "Find the greatest common divisor for 7, 45, 60, 12 or 81", datetime.date(2026, 1, 1)
    )
    drafts = decode(Builder(reading), load_call_policy(None))
    calls = [repr([calls_of(reading, step) for step in each.draft.steps]) for each in drafts]
    assert len(set(calls)) == len(calls) > 1
    assert 0.5 < sum(math.exp(each.tools + each.values) for each in drafts) <= 1 + 1e-6
    plan = HTDAGPlanner(tools=[greatest_divisor]).plan(request)
    assert [task.arguments for task in plan.leaves] == [{"left": 45, "right": 60}, {"left": 81, "right": 27}]


def test_an_item_of_a_list_is_never_dropped_without_a_question():
    def set_light(room: str, state: Literal["on", "off"]) -> None:
        """Turn a light on or off."""

    plan = HTDAGPlanner(tools=[set_light]).plan("Turn on the lights in the bedroom and the hall")
    assert plan.questions or [task.arguments["room"] for task in plan.leaves] == ["bedroom", "hall"]
