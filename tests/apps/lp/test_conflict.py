import pytest

from proctor.apps.lp import explain
from proctor.apps.lp.conflict import find_conflict
from proctor.apps.lp.elastic import smallest_relaxation
from proctor.apps.lp.files import read_model
from proctor.apps.lp.model import Edit
from proctor.apps.lp.slack import check_slack
from proctor.apps.lp.solver import Budget
from proctor.apps.lp.task import RepairTask
from proctor.core.problems import tickets
from tests.apps.lp.oracle import can_hold, is_irreducible_conflict


@pytest.mark.parametrize(
    ("rows", "rest", "names", "bounds", "integer"),
    [
        ("a: x + y >= 5; b: x <= 1; c: z <= 3", "bounds; y <= 2", ["a", "b"], [("y", "upper")], []),
        ("a: x + y <= -1", "", ["a"], [("x", "lower"), ("y", "lower")], []),
        ("a: x + y >= 1", "bounds; 5 <= y <= 4", [], [("y", "lower"), ("y", "upper")], []),
        ("a: 0 x >= 1; b: x >= 1", "", ["a"], [], []),
        ("a: 2 x + 2 y = 3; b: x <= 9", "general; x y", ["a"], [], ["x", "y"]),
        ("a: x + y >= 0", "bounds; 0.2 <= x <= 0.8\ngeneral; x", [], [("x", "lower"), ("x", "upper")], ["x"]),
    ],
)
def test_conflicts_worked_out_by_hand(lp_file, rows, rest, names, bounds, integer):
    assert explain(lp_file(rows, rest)).conflict == {
        "rows": names,
        "bounds": [{"column": column, "side": side} for column, side in bounds],
        "integer": integer,
        "irreducible": True,
    }


def test_conflicts_in_generated_problems_are_irreducible():
    task = RepairTask()
    for ticket in tickets("train", task.levels, 40):
        bench = ticket.draw(task).bench
        assert is_irreducible_conflict(bench.model, bench.version(()).conflict.members)


def test_every_real_infeasible_model_has_a_conflict_and_what_is_certified_is_irreducible(data):
    certified = 0
    for path in sorted((data / "lp" / "infeasible").iterdir()):
        model = read_model(path)
        conflict = find_conflict(model, Budget())
        assert conflict.members
        assert not can_hold(model, conflict.members), path.name
        if conflict.irreducible and len(conflict.members) < 100:
            assert is_irreducible_conflict(model, conflict.members), path.name
        certified += conflict.irreducible
    assert certified >= 23


def test_out_of_time_the_conflict_is_still_one_and_is_not_certified(lp):
    model = lp("a: 2 x + 2 y = 3; b: x <= 9", "general; x y")
    conflict = find_conflict(model, Budget.of(0))
    assert not conflict.irreducible
    assert not can_hold(model, conflict.members)


def reaches(model):
    slack = check_slack(model, find_conflict(model, Budget()), Budget())
    return {model.names[member.line]: ends for member, ends in slack.reach.items()}


def test_slack_keeps_only_the_members_that_clear_every_conflict(lp):
    assert reaches(lp("need: x >= 10; first: x <= 4; second: x <= 7")) == {"need": (0, 4)}


def test_slack_sets_a_separate_conflict_aside(lp):
    assert len(reaches(lp("a: x >= 10; b: x <= 4; c: y >= 10; d: y <= 4"))) == 2


def test_the_elastic_relaxation_is_the_least_total_change(lp):
    assert smallest_relaxation(lp("a: 10 x >= 50; b: x <= 2"), Budget()) == [Edit("upper", 1, 5.0)]
