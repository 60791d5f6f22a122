import pytest

from proctor.apps.lp import explain
from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.model.index_ranges import grouped
from proctor.apps.lp.model.model import Edit
from proctor.apps.lp.reports.text_json import iis_lines
from proctor.apps.lp.solvers.elastic import smallest_relaxation
from proctor.apps.lp.solvers.highs import Budget
from proctor.apps.lp.solvers.iis import find_iis
from proctor.apps.lp.solvers.ranging import SlackAnalysis
from proctor.apps.lp.solvers.verdicts import Backend
from tests.apps.lp.conftest import unprotected
from tests.apps.lp.oracle import can_hold, is_irreducible_conflict

solvers = pytest.mark.parametrize("solver", ["highs", "gurobi"])


@solvers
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
def test_conflicts_worked_out_by_hand(lp_file, solver, rows, rest, names, bounds, integer):
    assert explain(lp_file(rows, rest), solver=solver).conflict == {
        "rows": names,
        "bounds": [{"column": column, "side": side} for column, side in bounds],
        "integer": integer,
        "irreducible": True,
    }


@solvers
def test_conflicts_in_generated_problems_are_irreducible(problems, solver):
    for own in problems.values():
        model = own[0].session.model
        assert is_irreducible_conflict(model, Backend(solver).iis(model, Budget.of(60)).members)


@solvers
def test_every_real_infeasible_model_has_a_certified_conflict(data, solver):
    paths = sorted((data / "lp" / "infeasible").iterdir())
    assert len(paths) == 25
    for path in paths:
        model = read_model(path)
        conflict = Backend(solver).iis(model, Budget.of(120))
        assert conflict.members and conflict.irreducible, path.name
        assert not can_hold(model, conflict.members), path.name
        if len(conflict.members) < 100:
            assert is_irreducible_conflict(model, conflict.members), path.name


@solvers
def test_out_of_time_the_conflict_is_still_one_and_is_not_certified(lp, solver):
    model = lp("a: 2 x + 2 y = 3; b: x <= 9", "general; x y")
    conflict = Backend(solver).iis(model, Budget.of(0))
    assert not conflict.irreducible
    assert not can_hold(model, conflict.members)
    assert "not certified" in iis_lines(model, conflict)[0]


def test_a_familys_rows_are_told_by_their_indices(weeks):
    text = str(explain(weeks([100] * 6 + [90] * 5 + [200], capacity=100)))
    assert "demand(t) for t = 1..12:" in text and "hours(t) for t = 1..12:" in text


@pytest.mark.parametrize(
    ("names", "told"),
    [
        ([f"demand({t})" for t in range(7, 13)], "demand(t) for t = 7..12"),
        ([f"cap_{t}" for t in (1, 2, 3, 9)], "cap_t for t = 1..3, 9"),
        ([f"ship[{s},{t}]" for s in "ab" for t in (1, 2)], "ship[i,t] for i = a, b and t = 1, 2"),
        ([f"R{t}" for t in (10, 11, 12)], "R{t} for t = 10..12"),
    ],
)
def test_groups_worked_out_by_hand(lp, names, told):
    model = lp("; ".join(f"{name}: x >= 1" for name in names))
    assert list(map(str, grouped(model, range(model.rows)))) == [told]


def reaches(model):
    conflict = find_iis(model, Budget())
    slack = SlackAnalysis(model, conflict, conflict.members, unprotected(model), {}, Budget())
    return {model.names[member.line]: ends for member, ends in slack.reach.items()}


def test_slack_keeps_only_the_members_that_clear_every_conflict(lp):
    assert reaches(lp("need: x >= 10; first: x <= 4; second: x <= 7")) == {"need": (0, 4)}


def test_the_elastic_relaxation_is_the_least_total_change(lp):
    model = lp("a: 10 x >= 50; b: x <= 2")
    assert smallest_relaxation(model, Budget(), unprotected(model)) == (Edit("upper", 1, 5.0),)
