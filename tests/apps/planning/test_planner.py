import asyncio
import json
import re

import openai
import pytest
from prometheus_client import REGISTRY, generate_latest

from proctor import InputError
from proctor.apps.planning import HTDAGPlanner, Plan, run_plan, schedule
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import clauses
from proctor.apps.planning.plans.skeleton import Skeleton, measures
from proctor.apps.planning.tools.catalogue import catalogue
from proctor.graphs.checking import flaws_of
from tests import servers
from tests.conftest import ROOT
from tests.servers import completion

TOOLS = ROOT / "examples" / "shop-tools.yaml"
REQUEST = "Find the customer 'Acme', list their orders and get their open tickets"


def links(plan):
    return Skeleton.of_plan(plan).links


def test_requests_are_cut_at_verbs_and_not_inside_lists_or_quotes():
    found = clauses(
        "Please find and book rooms in Rome, Oslo and Bern at 9 a.m. today, then send 'come, and see' to me."
    )
    assert [each.gist for each in found] == [
        "find and book rooms in Rome, Oslo and Bern at a.m. today",
        "send to me",
    ]
    for request, message in ((" 12 ", "no words"), ("a " * 20_000, "limit")):
        with pytest.raises(InputError, match=message):
            clauses(request)


def test_scores_worked_out_by_hand():
    tools, truth = catalogue(list("abcd")), Skeleton.of("abc", [[], [0], [0]])
    assert measures(truth, truth, tools) == {
        "quality": 1,
        "node_f1": 1,
        "link_f1": 1,
        "sound": 1,
        "parallelism": 1.5,
    }
    assert measures(Skeleton.chain("abc"), truth, tools) == {
        "quality": 0.75,
        "node_f1": 1,
        "link_f1": 0.5,
        "sound": 1,
        "parallelism": 1,
    }
    # Neither a broken dependency nor work that nobody asked for earns parallelism.
    assert measures(Skeleton.of("abc", [[], [], []]), truth, tools)["parallelism"] == 1
    assert measures(Skeleton.of("abcd", [[], [0], [0], []]), truth, tools)["parallelism"] == 1.5


def test_the_shipped_policy_branches_on_a_new_catalogue_and_its_plan_runs():
    plan = HTDAGPlanner(tools=TOOLS).plan(REQUEST, {"name": "${Acme}"})
    assert plan.planner == "policy" and all(0 < task.confidence <= 1 for task in plan.leaves)
    assert links(plan) == {("find_customer", "list_orders"), ("find_customer", "list_tickets")}
    bound = {
        "find_customer": lambda name: {"customer_id": name},
        "list_orders": lambda customer_id: [customer_id],
        "list_tickets": lambda customer_id: [],
    }
    assert ["${Acme}"] in asyncio.run(run_plan(plan, bound)).results.values()
    with pytest.raises(InputError, match="lacks the argument 'name'"):
        asyncio.run(run_plan(HTDAGPlanner(tools=TOOLS).plan(REQUEST), bound))


def test_the_built_in_agents_fill_in_what_a_goal_needs():
    plan = asyncio.run(
        HTDAGPlanner().decompose_task("Build a to-do app, document it and deploy it", {"goal": "to-do"})
    )
    assert {("specify", "build"), ("build", "test"), ("test", "deploy"), ("build", "document")} <= links(plan)
    assert schedule(plan).parallelism > 1
    assert not flaws_of(plan, {name: tool.signature for name, tool in catalogue(None).items()})


def test_the_heuristic_serves_when_asked_and_never_in_place_of_a_named_policy(monkeypatch, tmp_path):
    chain = {("find_customer", "list_orders"), ("list_orders", "list_tickets")}
    (broken := tmp_path / "policy.safetensors").write_text("no weights")
    with pytest.raises(InputError, match=r"policy\.safetensors: damaged"):
        HTDAGPlanner(rl_model_path=broken, tools=TOOLS)
    monkeypatch.setenv("HTDAG_RL_MODEL_ENABLED", "False")
    plans = [HTDAGPlanner(tools=TOOLS).plan(REQUEST)]
    monkeypatch.setenv("PROCTOR_ENCODER", str(broken))
    monkeypatch.setattr(embeddings, "model", embeddings.model.__wrapped__)
    with pytest.warns(UserWarning, match="cannot load the text encoder"):
        plans.append(HTDAGPlanner(tools=TOOLS).plan(REQUEST))
    assert all(plan.planner == "heuristic" and links(plan) == chain for plan in plans)


def test_the_quality_gauge_is_absent_until_there_is_feedback_and_the_dashboard_names_real_metrics(tmp_path):
    def quality():
        return REGISTRY.get_sample_value("htdag_rl_decomposition_quality_score", {"planner": "mine"})

    planner = HTDAGPlanner(tools=TOOLS, feedback=tmp_path / "feedback.jsonl")
    planner.plan(REQUEST)
    plan = Plan.of({"planner": "mine", "tasks": [{"id": 1, "tool": "good"}, {"id": 2, "tool": "bad"}]})
    assert quality() is None
    asyncio.run(planner.run(plan, {"good": lambda: 1, "bad": lambda: 1 / 0}, approve=lambda task: True))
    assert quality() == 5
    HTDAGPlanner(tools=TOOLS, feedback=tmp_path / "feedback.jsonl").feedback(plan, rating=9)
    assert quality() == 7
    panels = json.loads((ROOT / "examples" / "planner-dashboard.json").read_text())["panels"]
    named = {re.search(r"htdag_\w+", panel["targets"][0]["expr"])[0] for panel in panels}
    assert len(named) == 5 and all(f"\n{name}{{" in generate_latest().decode() for name in named)


@pytest.mark.parametrize("kind", [openai.OpenAI, openai.AsyncOpenAI])
def test_a_draft_is_retried_split_again_and_refined(kind):
    first = [
        {"id": "a", "title": "Find the customer"},
        {"id": "b", "title": "Gather", "depends_on": [], "split": True},
    ]
    inner = [
        {"title": "List the orders", "tool": "made_up"},
        *[{"title": "Get tickets", "tool": "list_tickets", "depends_on": []}] * 2,
    ]
    replies = iter(
        [
            json.dumps([{"id": 1, "title": "Loop", "depends_on": [1]}]),
            f"Sure!\n```json\n{json.dumps({'subtasks': first})}\n```",
            json.dumps(inner),
            json.dumps({"1": {"name": "Acme", "admin": True}}),
        ]
    )
    with servers.scripted(lambda request: completion(next(replies))) as server:
        plan = HTDAGPlanner(kind(base_url=server.url, api_key="k"), tools=TOOLS, llm_model="m").plan(REQUEST)
    assert "cycle" in server.requests[1][3]["messages"][-1]["content"] and plan.planner == "llm+policy"
    assert [(task.id, task.parent, task.tool, task.depends_on, task.arguments) for task in plan.leaves] == [
        ("1", None, "find_customer", (), {"name": "Acme"}),
        ("2.1", "2", "list_orders", ("1",), {"customer_id": "${1.customer_id}"}),
        ("2.2", "2", "list_tickets", ("1",), {"customer_id": "${1.customer_id}"}),
    ]


@pytest.mark.parametrize(
    ("reply", "calls", "cause"),
    [
        (completion("I cannot"), 3, "malformed"),
        ({}, 3, "malformed"),
        ((401, {"error": "sk-secret"}, {}), 1, "AuthenticationError 401$"),
    ],
)
def test_a_model_that_fails_is_an_error(reply, calls, cause):
    with servers.scripted(lambda request: reply) as server, pytest.raises(InputError, match=cause):
        HTDAGPlanner(openai.OpenAI(base_url=server.url, api_key="k"), tools=TOOLS, llm_model="m").plan(
            REQUEST
        )
    assert len(server.requests) == calls


@pytest.mark.parametrize(("value", "used"), [("A-42", "A-42"), ("7", "${1.order_id}")])
def test_a_value_that_the_request_states_is_used_and_one_that_a_model_made_up_is_not(value, used):
    draft = [{"title": "List", "tool": "list_orders"}, {"title": "Refund", "tool": "refund_order"}]
    replies = iter([json.dumps(draft), json.dumps({"2": {"order_id": value}})])
    with servers.scripted(lambda request: completion(next(replies))) as server:
        planner = HTDAGPlanner(openai.OpenAI(base_url=server.url, api_key="k"), tools=TOOLS, llm_model="m")
        plan = planner.plan("Refund order A-42", {"customer_id": "9"})
    assert plan.by_id["2"].arguments == {"order_id": used}


@pytest.mark.parametrize("key", ["customer_id", "customerId"])
def test_a_value_that_the_caller_gave_is_never_replaced_by_a_look_up(key):
    plan = HTDAGPlanner(tools=TOOLS).plan(REQUEST, {"name": "Acme", key: "02134"})
    assert [task.arguments for task in plan.leaves[1:]] == [{"customer_id": "02134"}] * 2


def test_a_saved_plan_keeps_the_catalogues_marks_and_still_needs_approval(tmp_path):
    tools = [{"name": "get_branch", "description": "Delete a branch", "annotations": {"readOnlyHint": False}}]
    HTDAGPlanner(tools=tools).plan("Do not delete the branch").write(tmp_path / "plan.json")
    with pytest.raises(InputError, match="get_branch may write"):
        asyncio.run(run_plan(Plan.read(tmp_path / "plan.json"), {"get_branch": lambda: 1}))


@pytest.mark.slow
def test_a_real_model_gives_a_sound_plan_or_an_error_that_names_it(model_server, monkeypatch):
    monkeypatch.setattr("proctor.apps.planning.llm_decomposer._MAX_TOKENS", 60)
    client = openai.OpenAI(base_url=model_server, api_key="none")
    try:
        plan = HTDAGPlanner(client, tools=TOOLS, llm_model=servers.MODEL).plan(REQUEST, {"name": "Acme"})
    except InputError as error:
        assert "replies of the language model were malformed" in str(error)
        return
    assert plan.planner == "llm+policy"
    assert (
        plan.leaves and not flaws_of(plan) and {task.tool for task in plan.leaves} <= catalogue(TOOLS).keys()
    )
