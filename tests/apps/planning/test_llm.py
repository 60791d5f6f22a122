import asyncio
import json
import os
from contextlib import contextmanager

import openai
import pytest

from examples import library
from proctor import InputError
from proctor.apps.planning import HTDAGPlanner
from tests import llama_server, servers
from tests.servers import completion


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


@contextmanager
def drafting(*replies, kind=openai.OpenAI, tools=library):
    """A planner whose model gives these replies in turn, and then the last one for ever."""

    def answer(request):
        reply = replies[min(len(server.requests), len(replies)) - 1]
        return completion(json.dumps({"calls": reply})) if isinstance(reply, list) else reply

    with servers.scripted(answer) as server:
        yield (
            HTDAGPlanner(kind(base_url=server.url, api_key="k"), tools=tools, llm_model="m"),
            server.requests,
        )


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_faults_are_sent_back_and_look_ups_are_parallelised(kind):
    find = call("find_member", name="Ann")
    right = [find, call("get_loan", loan_id=7), call("list_loans", member_id="${1.member_id}")]
    thought = completion(f'<think>{{"calls": []}}</think>```json\n{json.dumps({"calls": right})}\n```')
    with drafting([find, call("list_loans", member_id="${1.key}")], thought, kind=kind) as (
        planner,
        requests,
    ):
        plan = planner.plan("Get loan 7 and list the loans of Ann")
    body = requests[1][3]
    assert "whose result has member_id, name" in body["messages"][-1]["content"]
    assert {"response_format", "max_completion_tokens"} <= body.keys() and not {
        "temperature",
        "max_tokens",
    } & body.keys()
    assert [task.depends_on for task in plan.leaves] == [(), (), ("1",)] and plan.planner == "llm+policy"


@pytest.mark.parametrize(
    ("text", "draft", "question"),
    [
        ("Cancel the loan", [call("cancel_loan", loan_id=12)], "needs 'loan_id'"),
        ("Cancel loans 7 and 8", [call("cancel_loan", loan_id=7)], "no call has '7 and 8'"),
        ("Renew loan 7", [call("cancel_loan", loan_id=7)], "does not seem to ask for"),
        ("Don't cancel loan 7", [call("cancel_loan", loan_id=7)], "does not ask"),
        ("If loan 7 is overdue, cancel it", [call("cancel_loan", loan_id=7)], "no 'when'"),
    ],
)
def test_a_model_that_insists_on_an_invented_id_or_an_unasked_write_gives_a_question(text, draft, question):
    with drafting(draft) as (planner, _):
        assert question in planner.plan(text).questions[0]


def test_a_model_may_decline_and_a_server_may_refuse_the_schema():
    with drafting((400, {}, {}), []) as (planner, requests):
        assert not planner.plan("Bake a cake").tasks
    assert ["response_format" in each[3] for each in requests] == [True, False]


@pytest.mark.parametrize(
    ("reply", "calls", "cause"),
    [
        (completion("I cannot"), 3, "malformed"),
        ([call("notify_member", member_id=3, message="{{1.name}}")], 3, "sent as it is"),
        ((401, {"error": "sk-secret"}, {}), 1, "AuthenticationError 401$"),
    ],
)
def test_a_model_that_fails_is_an_error(reply, calls, cause):
    with drafting(reply) as (planner, requests), pytest.raises(InputError, match=cause):
        planner.plan("Notify member 3")
    assert len(requests) == calls


def test_a_failure_is_replanned():
    with drafting([call("get_loan", loan_id=9)], [call("get_loan", loan_id=8)]) as (planner, requests):
        report = asyncio.run(planner.run(planner.plan("Get loan 9, which may be number 8"), library))
    assert report.replans == 1 and report.results == {"2": library.LOANS[1]}
    assert "failed: KeyError" in requests[1][3]["messages"][1]["content"]


def test_a_part_is_split_again_for_agents():
    outer = [{"title": "Make it", "split": True}, call("document")]
    with drafting(outer, [call("specify", goal="a shop"), call("build")], tools=None) as (planner, _):
        plan = planner.plan("Build a shop and document it")
    assert [(task.id, task.parent) for task in plan.leaves] == [("1.1", "1"), ("1.2", "1"), ("2", None)]
    assert plan.by_id["2"].arguments == {"code": "${1.2.code}"}


@pytest.mark.slow
def test_a_real_model_on_llama_cpp_is_held_to_the_schema():
    if not llama_server.program():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs llama-server on PATH")
    with llama_server.llama_server() as url:
        planner = HTDAGPlanner(openai.OpenAI(base_url=url, api_key="none"), tools=[library.get_loan])
        plan = planner.plan("Get the details of loan 7")
    assert [(task.tool, task.arguments) for task in plan.leaves] == [("get_loan", {"loan_id": 7})]
