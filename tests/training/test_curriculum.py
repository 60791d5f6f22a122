from collections import Counter

import pytest

import proctor
from proctor.core.splits import sample_problems
from proctor.runs.journal import Journal
from proctor.training.control.curriculum import Curriculum, CurriculumStage
from tests.conftest import ROOT
from tests.toys import results_of

LOCK = ROOT / "examples" / "lock.yaml"


def test_the_curriculum_opens_a_lock_that_the_hard_level_alone_does_not(tmp_path):
    taught = proctor.train(LOCK, tmp_path / "taught")
    alone = proctor.train(LOCK, tmp_path / "alone", overrides={"curriculum": None})
    assert taught.exam.results["grpo"]["success"].low > 0.9 > 0.1 > alone.exam.results["grpo"]["success"].high
    assert [span.ended_by for span in Journal.read(taught.run).curriculum] == ["gate", "schedule", None]
    assert "Start on an easier level" in next(
        each.message for each in alone.alerts if each.name == "flat_groups"
    )


def test_it_survives_a_resume_in_the_middle_of_a_stability_window(tmp_path):
    whole = proctor.train(LOCK, tmp_path / "whole", device="cpu").run
    first = Journal.read(whole).curriculum[0]
    proctor.train(LOCK, tmp_path / "parts", device="cpu", overrides={"grpo.steps": first.last_step - 4})
    parts = proctor.train(LOCK, tmp_path / "parts", device="cpu", resume=True).run
    assert results_of(parts) == results_of(whole) and Journal.read(parts) == Journal.read(whole)


def test_a_gate_needs_its_metric_to_hold_over_the_whole_window():
    gate = {"metric": "error", "at_most": 0.1, "window": 3}
    curriculum = Curriculum([CurriculumStage(levels="a", until=gate), CurriculumStage(levels="b")], [])
    moved = [
        curriculum.review(step, {"error": error})
        for step, error in enumerate([0, 0, 0.2, 0, 0.1, 0], start=1)
    ]
    assert moved == [False] * 5 + [True] and curriculum.stage.levels == {"b": 1}


def test_a_second_epoch_plays_the_first_ones_problems_again():
    curriculum = Curriculum([CurriculumStage(levels="a", steps=4, epochs=2), CurriculumStage(levels="b")], [])
    assert [curriculum.replayed_step(step) for step in (1, 2, 3, 4)] == [1, 2, 1, 2]


def test_each_stage_is_reported_against_its_goals(tmp_path):
    goals = [{"level": "easy", "at_least": 0.9}, {"level": "hard", "metric": "reward", "at_least": 50}]
    stages = [{"levels": "easy", "steps": 16, "goals": goals}, {"levels": "hard"}]
    outcome = proctor.train(LOCK, tmp_path, overrides={"curriculum": stages, "grpo.steps": 17})
    easy, hard = Journal.read(tmp_path).curriculum[0].results
    assert "meets 0.9" in str(easy) and "is short of 50" in str(hard)
    assert str(hard) in outcome.report.read_text()


def test_levels_are_mixed_in_proportion():
    counts = Counter(ticket.level for ticket in sample_problems("train", {"a": 3, "b": 1}, 40, "any"))
    assert counts["b"] == pytest.approx(10, abs=1)


def test_a_solved_stage_is_left_when_its_groups_go_flat(tmp_path):
    stages = [{"levels": "easy", "steps": 500}, {"levels": "hard"}]
    outcome = proctor.train(LOCK, tmp_path, overrides={"curriculum": stages, "grpo.learning_rate": 0.01})
    alert = outcome.alerts[0]
    assert (alert.name, alert.response) == ("flat_groups", "advance") and "solved" in alert.message
    assert Journal.read(tmp_path).curriculum[1].first_step == alert.step + 1


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ([{"levels": "esy"}], "did you mean 'easy'"),
        ([{"levels": "easy"}, {"levels": "hard"}], "stage 1 of the curriculum never ends"),
        ([{"levels": "easy", "until": {"metric": "sucess", "at_least": 1}}], "did you mean 'success'"),
    ],
)
def test_a_bad_curriculum_is_refused(tmp_path, stages, message):
    with pytest.raises(proctor.InputError, match=message):
        proctor.train(LOCK, tmp_path, overrides={"curriculum": stages})
