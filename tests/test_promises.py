"""What was released keeps working. The files in `stored` are never made again: a new format gets new ones."""

import json
import shutil

import pytest

import proctor
from proctor.apps.planning import Plan, schedule
from proctor.apps.planning.plans.feedback import read_feedback
from tests.conftest import ROOT
from tools import surface


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests" / "stored" / "1", tmp_path / "stored")


def expected(stored, name):
    return json.loads((stored / "expected.json").read_text())[name]


def test_the_public_api_only_grows():
    promised, offered = set(surface.LIST.read_text().splitlines()), surface.promises()
    assert not promised - offered, "programs written against a release need these"
    assert not offered - promised, "if these are meant to be public, run python -m tools.surface"


def test_a_stored_run_is_examined_compared_and_resumed(stored):
    run, before = stored / "run", json.loads((stored / "run" / "exam.json").read_text())
    assert proctor.compare([run], stored / "comparison").record()
    assert proctor.examine(run).exam.results["grpo"]["reward"].mean == pytest.approx(
        expected(stored, "reward"), abs=1e-4
    )
    assert json.loads((run / "exam.json").read_text()).keys() >= before.keys()
    proctor.train(run / "recipe.yaml", run, overrides={"grpo.steps": 3}, resume=True)
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [row["step"] for row in rows if row["stage"] == "grpo"] == [0, 1, 2, 3]


def test_a_stored_agent_acts_as_it_did_and_learns_on(stored):
    agent = proctor.load(stored / "agent")
    assert agent.act([1.0, 0.0, 0.5]).tolist() == pytest.approx(expected(stored, "action"), abs=1e-5)
    assert agent.learn(64).steps == 128


def test_a_stored_plan_and_its_feedback_are_read_whole(stored):
    plan = Plan.read(stored / "plan.json")
    assert plan.record() == json.loads((stored / "plan.json").read_text())
    assert schedule(plan).makespan == expected(stored, "makespan")
    assert [(each.plan, each.rating) for each in read_feedback(stored / "feedback.jsonl")] == [(plan, 9)]


def test_a_stored_decider_goes_on_from_its_snapshot_and_its_later_events(stored):
    decider = proctor.Decider(stored / "decisions.db", ["a", "b"], default="a", seed=0)
    status = decider.status()
    assert (status["decisions"], status["rewards"], status["stage"]) == (41, 40, "full")
    assert decider.reward(expected(stored, "waiting"), 1.0)
    chosen = [decider.choose({"size": size, "note": "a few plain words"}) for size in (-1, 1)]
    assert [[each.action, round(each.propensity, 6)] for each in chosen] == expected(stored, "choices")


def test_an_agent_and_a_decider_of_format_2_go_on(tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "stored" / "2", tmp_path / "stored")
    agent = proctor.load(stored / "agent")
    assert agent.act([1.0, 0.0, 0.5]).tolist() == pytest.approx(expected(stored, "action"), abs=1e-5)
    assert agent.learn(64).steps == 192
    decider = proctor.Decider(stored / "decisions.db")
    assert (decider.status()["decisions"], decider.status()["rewards"]) == (43, 42)
    assert decider.reward(expected(stored, "waiting"), 1.0)
    assert [decider.choose({"size": size}).proposed for size in (-1, 1)] == expected(stored, "proposed")


def test_a_decider_of_format_3_still_judges_new_candidates_by_their_features(tmp_path):
    stored = shutil.copytree(ROOT / "tests" / "stored" / "3", tmp_path / "stored")
    with proctor.Decider(stored / "decisions.db", exploration=0) as decider:
        assert (decider.status()["decisions"], decider.status()["rewards"]) == (121, 120)
        assert decider.reward(expected(stored, "waiting"), 1.0)
        items = {"coat": {"warm": 1.0}, "ice": {"warm": 0.0}}
        chosen = [decider.choose({"cold": cold}, candidates=items).action for cold in ("yes", "no")]
    assert chosen == ["coat", "ice"]
