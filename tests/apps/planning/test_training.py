import json
from itertools import product

import numpy as np
import pytest

import proctor
from proctor.apps.planning import HTDAGPlanner, Plan
from proctor.apps.planning.plans.feedback import read_feedback
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.catalogue import catalogue
from proctor.apps.planning.training.env import Request
from proctor.apps.planning.training.public_task import PublicPlanning
from proctor.apps.planning.training.task import TeamPlanning
from proctor.apps.planning.training.user_data import split_requests
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import drop_repeats, sample_problems
from proctor.runs.metrics import read_metrics
from tests.conftest import ROOT
from tests.lm.conftest import tiny  # noqa: F401

TOOLS = ROOT / "examples" / "shop-tools.yaml"
SHOP = catalogue(TOOLS)
REQUESTS = [
    f"{verb} order {number}"
    for verb, number in product(["Refund", "Please refund", "Give a refund for"], range(20))
]
HABIT = Skeleton.chain(["track_parcel", "refund_order"])
"""No description says that this team looks for the parcel first."""


def tracks_first(plan):
    return [task.tool for task in plan.leaves] == list(HABIT.tools)


def trained(tmp_path, **overrides):
    settings = {"task.tools": TOOLS, "grpo.groups": 8, "grpo.validate_every": 10, **overrides}
    return proctor.train("planning", tmp_path / "run", overrides=settings, device="cpu")


def test_corrections_teach_a_habit(proctor_command, tmp_path):
    for number, request in enumerate(REQUESTS):
        Skeleton.chain(["refund_order"]).plan(request, SHOP).write(f"{number}.json")
        HABIT.plan("", SHOP).write(f"{number}-meant.json")
        assert (
            proctor_command(
                "plan", "feedback", f"{number}.json", "--correction", f"{number}-meant.json"
            ).returncode
            == 0
        )
    assert not tracks_first(HTDAGPlanner(tools=TOOLS).plan("Refund order 99"))
    outcome = trained(
        tmp_path, **{"task.feedback": "feedback.jsonl", "grpo.steps": 2, "cloning.batch_size": 8}
    )
    assert (
        outcome.exam.results["grpo"]["success"].mean == 1 > outcome.exam.results["heuristic"]["quality"].mean
    )
    made = proctor_command(
        "plan", "make", "Refund order 99", "--tools", TOOLS, "--policy", outcome.run, "--json"
    )
    assert tracks_first(Plan.of(json.loads(made.stdout)))


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.slow
def test_a_check_alone_teaches_it_by_reinforcement_and_shuffled_rewards_do_not(
    tmp_path, monkeypatch, shuffled
):
    # A policy that has lost its way builds the longest plans, which are slow to play.
    monkeypatch.setattr(TeamPlanning, "max_turns", 14)
    (tmp_path / "requests.json").write_text(json.dumps(REQUESTS))
    task = {"task.plans": tmp_path / "requests.json", "task.check": f"{__name__}:tracks_first"}
    exploring = {
        "grpo.temperature": 4,
        "grpo.group_size": 32,
        "grpo.learning_rate": 0.003,
        "grpo.shuffle_rewards": shuffled,
    }
    outcome = trained(
        tmp_path, demonstrations=False, cloning=False, **task, **exploring, **{"grpo.passes": 4}
    )
    assert outcome.exam.results["untrained"]["success"].mean == 0
    assert (outcome.exam.results["grpo"]["success"].mean > 0.8) != shuffled
    size = len(TeamPlanning(TOOLS, task["task.plans"], check=task["task.check"]).listed("own", "train"))
    assert max(row.step for row in read_metrics(outcome.run)) == -(-4 * size // 8)


def test_the_simulator_pays_a_branching_plan_more_than_its_chain():
    task = TeamPlanning(TOOLS, generated=20, simulate=True)
    problems = drop_repeats(task, sample_problems("train", task.levels, 8, 0))
    right, chained = (
        [group.episodes[0] for group in collect_rollouts(task, rule, problems)]
        for rule in (task.expert(), task.baselines()["heuristic"])
    )
    assert all(each.success for each in right)
    assert np.mean([each.rewards["simulated"] for each in right]) > np.mean(
        [each.rewards["simulated"] for each in chained]
    )


def test_observations_do_not_depend_on_the_reference():
    task = TeamPlanning(TOOLS, generated=20)
    first, second = (task.env(Request(REQUESTS[0], "own", truth)).reset()[0] for truth in (HABIT, None))
    assert all(np.array_equal(first[key], second[key]) for key in first)


def test_listed_problems_are_dealt_once_a_pass_and_the_splits_share_none(data):
    task = PublicPlanning(data / "planning", ("ultratool",))
    size = len(task.listed("ultratool", "train"))
    dealt = [
        each.draw(task)
        for step in range(size // 16)
        for each in sample_problems("train", task.levels, 16, 0, step, offset=16 * step)
    ]
    exam = [each.draw(task) for each in drop_repeats(task, sample_problems("exam", task.levels, 2000, 0))]
    assert len(set(map(id, dealt))) == len(dealt) and len(set(map(id, exam))) == len(exam) == 500
    assert not {each.text for each in exam} & {each.text for each in dealt}


def test_a_language_model_trains_on_the_same_game_and_can_be_loaded(tmp_path, tiny):  # noqa: F811
    overrides = {"model": {"name": tiny(), "max_new_tokens": 4}, "task.tools": TOOLS, "task.generated": 24}
    outcome = proctor.train("planning-7b", tmp_path / "run", overrides=overrides, debug=True, device="cpu")
    assert outcome.exam.results["nearest"]["quality"].mean > 0, (
        "the baselines' moves survive being put into words"
    )
    with pytest.warns(UserWarning, match="made no plan"):
        assert HTDAGPlanner(rl_model_path=outcome.run, tools=TOOLS).plan(REQUESTS[0]).planner == "heuristic"


def test_bad_lessons_are_named(proctor_command, tmp_path):
    for content, message in (
        (["Refund it"], "has no tasks"),
        (
            {"request": "Refund it", "tasks": [{"id": 1, "tool": "refund_ordr"}]},
            "did you mean 'refund_order'",
        ),
        (HABIT.plan("Refund it", SHOP).record(), "at least 3"),
    ):
        (tmp_path / "plans.json").write_text(json.dumps(content))
        done = proctor_command(
            "train", "planning", "--set", f"task.tools={TOOLS}", "--set", "task.plans=plans.json"
        )
        assert done.returncode == 2 and message in done.stderr


def test_feedback_survives_a_torn_line_and_spares_other_files(proctor_command, tmp_path):
    HABIT.plan("Refund it", SHOP).write("plan.json")
    (tmp_path / "feedback.jsonl").write_text('{"feedback": 1, "rat')
    assert proctor_command("plan", "feedback", "plan.json", "--rating", 9).returncode == 0
    with pytest.warns(UserWarning, match="line 1: is cut short"):
        assert [each.quality for each in read_feedback(tmp_path / "feedback.jsonl")] == [9]
    assert (
        "not a file of feedback"
        in proctor_command("plan", "feedback", "plan.json", "--rating", 9, "--out", "plan.json").stderr
    )
    assert "needs a rating" in proctor_command("plan", "feedback", "plan.json").stderr


def test_no_request_is_moved_to_fill_a_split_and_a_correction_takes_its_twin_out_of_the_exam():
    given = dict.fromkeys(REQUESTS, HABIT)
    splits = split_requests("own", given)
    with pytest.raises(proctor.InputError, match="falls in the validation split"):
        split_requests("own", {each.text: HABIT for each in splits["train"]})
    examined = splits["exam"][0].text
    assert examined not in [
        each.text for each in split_requests("own", given, {examined.upper(): HABIT})["exam"]
    ]
