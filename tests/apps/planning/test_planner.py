import asyncio
import json
import re

import pytest
from prometheus_client import REGISTRY, generate_latest

from proctor import InputError
from proctor.apps.planning import HTDAGPlanner, Plan, run_plan, schedule
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import clauses
from proctor.apps.planning.plans.measures import measures
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.catalogue import catalogue
from proctor.graphs.checking import flaws_of
from tests.conftest import ROOT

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
        asyncio.run(run_plan(HTDAGPlanner(tools=TOOLS).plan("Find the customer"), bound))


def test_the_built_in_agents_fill_in_what_a_goal_needs():
    plan = asyncio.run(
        HTDAGPlanner().decompose_task("Build a to-do app, document it and deploy it", {"goal": "to-do"})
    )
    assert {("specify", "build"), ("build", "test"), ("test", "deploy"), ("build", "document")} <= links(plan)
    assert schedule(plan).parallelism > 1
    assert not flaws_of(plan, {name: tool.signature for name, tool in catalogue(None).items()})


def test_the_heuristic_serves_when_asked_and_never_in_place_of_a_named_policy(monkeypatch, tmp_path):
    wired = {("find_customer", "list_orders"), ("find_customer", "list_tickets")}
    (broken := tmp_path / "policy.safetensors").write_text("no weights")
    with pytest.raises(InputError, match=r"policy\.safetensors: damaged"):
        HTDAGPlanner(rl_model_path=broken, tools=TOOLS)
    monkeypatch.setenv("HTDAG_RL_MODEL_ENABLED", "False")
    plans = [HTDAGPlanner(tools=TOOLS).plan(REQUEST)]
    monkeypatch.setenv("PROCTOR_ENCODER", str(broken))
    monkeypatch.setattr(embeddings, "model", embeddings.model.__wrapped__)
    with pytest.warns(UserWarning, match="cannot load the text encoder"):
        plans.append(HTDAGPlanner(tools=TOOLS).plan(REQUEST))
    assert all(plan.planner == "heuristic" and links(plan) == wired for plan in plans)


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


@pytest.mark.parametrize("key", ["customer_id", "customerId"])
def test_a_value_that_the_caller_gave_is_never_replaced_by_a_look_up(key):
    plan = HTDAGPlanner(tools=TOOLS).plan(REQUEST, {"name": "Acme", key: "02134"})
    assert [task.arguments for task in plan.leaves[1:]] == [{"customer_id": "02134"}] * 2


def test_a_saved_plan_keeps_the_catalogues_marks_and_still_needs_approval(tmp_path):
    tools = [{"name": "get_branch", "description": "Delete a branch", "annotations": {"readOnlyHint": False}}]
    HTDAGPlanner(tools=tools).plan("Delete the branch").confirmed().write(tmp_path / "plan.json")
    with pytest.raises(InputError, match="get_branch may write"):
        asyncio.run(run_plan(Plan.read(tmp_path / "plan.json"), {"get_branch": lambda: 1}))
