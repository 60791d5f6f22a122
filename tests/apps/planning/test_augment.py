import json

import networkx as nx
import numpy as np
import pytest

from proctor.apps.planning import Plan, schedule
from proctor.apps.planning.plans.augmentation import scored, variants
from proctor.apps.planning.plans.rewrites import REWRITES, Rewrite, depth, ordered
from proctor.apps.planning.plans.simulator import simulate
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.argument_binding import bind_results
from proctor.apps.planning.tools.catalogue import catalogue
from proctor.apps.planning.training.synthetic_requests import generate
from proctor.graphs.checking import flaws_of
from proctor.graphs.order import among_leaves
from tests.conftest import ROOT

AGENTS, SHOP = catalogue(None), catalogue(ROOT / "examples" / "shop-tools.yaml")
CHAIN = bind_results(
    Skeleton.chain(["find_customer", "list_orders", "list_tickets"]).plan("Look", SHOP), SHOP
)


def score(plan, original=CHAIN, tools=SHOP):
    return scored(plan, original, tools, 0).score


def test_parallelising_cuts_only_what_carries_no_data_and_scores_higher():
    freer = REWRITES["parallelise"](CHAIN, SHOP)
    assert [task.depends_on for task in freer.tasks] == [(), ("1",), ("1",)] and score(freer) > score(CHAIN)
    assert REWRITES["parallelise"](CHAIN, catalogue(list(SHOP))) is None, (
        "without schemas, nothing is known to be free"
    )


def test_depth_changes_neither_the_order_nor_the_score():
    plan = CHAIN
    while deeper := REWRITES["deepen"](plan, SHOP):
        plan = deeper
    assert depth(plan) == 5 and ordered(plan) == ordered(CHAIN) and score(plan) == score(CHAIN)


def test_an_abler_agent_is_assigned_and_the_other_becomes_the_fallback():
    tools = catalogue(
        {
            "intern": {"description": "Translate text", "reliability": 0.5, "outputs": ["text"]},
            "expert": {"description": "Translate text", "outputs": ["text"]},
            "cook": "Cook",
        }
    )
    plan = Plan.of([{"id": 1, "title": "Translate the text", "tool": "intern", "seconds": 10}])
    abler = REWRITES["reassign"](plan, tools)
    guarded = REWRITES["guard"](abler, tools).tasks[0]
    assert abler.tasks[0].tool == "expert" and score(abler, plan, tools) > 1.5 * score(plan, plan, tools)
    assert (guarded.retries, guarded.timeout, guarded.fallbacks) == (2, 40, ("intern",))


def test_a_repeated_task_is_dropped_unless_its_result_is_cited():
    tasks = [{"id": name, "tool": "research"} for name in "ab"] + [
        {"id": "c", "tool": "write", "depends_on": ["b"]}
    ]
    assert [(task.id, task.depends_on) for task in REWRITES["deduplicate"](Plan.of(tasks), AGENTS).tasks] == [
        ("a", ()),
        ("c", ("a",)),
    ]
    tasks[2]["arguments"] = {"findings": "${b}"}
    assert REWRITES["deduplicate"](Plan.of(tasks), AGENTS) is None


@pytest.mark.parametrize("name", REWRITES)
def test_each_invariant_refuses_a_change_that_breaks_a_dependency(name):
    loose = Plan.of([task.record() | {"depends_on": [], "arguments": {}} for task in CHAIN.tasks])
    assert Rewrite(lambda plan, tools: loose, REWRITES[name].invariant)(CHAIN, SHOP) is None


def test_the_simulator_against_arithmetic():
    tools = catalogue({"flip": {"reliability": 0.5}})
    plan = Plan.of([{"id": name, "tool": "flip", "seconds": 10, "retries": 1} for name in "ab"])
    found = simulate(plan, plan, tools, np.random.default_rng(0))
    assert found.success == pytest.approx(0.75**2, abs=0.06) and found.work == pytest.approx(30, rel=0.05)


def test_generated_problems_branch_and_every_link_carries_data():
    for _, skeleton in (made := generate(SHOP, 30)):
        plan = bind_results(skeleton.plan("", SHOP), SHOP)
        assert schedule(plan).parallelism > 1 and not nx.is_empty(among_leaves(plan))
        assert all(f"${{{each}." in str(task.arguments) for task in plan.leaves for each in task.depends_on)
    assert len(made) == 30 and not generate(catalogue(["a", "b"]), 5)


def test_even_a_single_task_gets_three_variants():
    assert len(variants(Plan.of([{"id": 1}]), AGENTS)) >= 3


def test_a_hundred_plans_give_three_to_five_sound_variants_each_and_the_same_twice(proctor_command, tmp_path):
    report = json.loads(
        proctor_command("plan", "augment", "--generate", 100, "--out", "a.jsonl", "--json").stdout
    )
    assert (
        300 <= report["variants"] == sum(report["depths"].values()) <= 500
        and report["rewrites"]["guard"] >= 100
    )
    proctor_command("plan", "augment", "--generate", 10, "--out", "b.jsonl")
    assert (tmp_path / "a.jsonl").read_text().startswith(few := (tmp_path / "b.jsonl").read_text())
    assert not any(flaws_of(Plan.of(json.loads(line))) for line in few.splitlines())
    assert "exists already" in proctor_command("plan", "augment", "--generate", 1, "--out", "a.jsonl").stderr
