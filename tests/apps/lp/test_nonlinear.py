"""Quadratic objectives, indicators, SOS and semi-continuous variables, and where solvers' readers differ."""

import bz2

import gurobipy
import pulp
import pytest

from proctor import InputError
from proctor.apps.lp import explain, repair
from proctor.apps.lp.formats.files import open_file

QUIET = {"OutputFlag": 0}


def plant(part, most):
    """Five orders, one of them ten times too large. Without the logical part the model would be feasible."""
    model = gurobipy.Model(env=gurobipy.Env(params=QUIET))
    orders = dict(enumerate([44, 52, 480, 61, 57], start=1))
    own = model.addVars(orders, ub=70, obj=2, name="own")
    hired = model.addVars(orders, ub=most, obj=5, name="hired")
    model.addConstrs((own[t] + hired[t] == orders[t] for t in orders), name="order")
    for t in orders:
        if part == "indicator":
            is_open = model.addVar(vtype="B", lb=1, name=f"open[{t}]")
            model.addConstr((is_open == 1) >> (hired[t] <= 20), name=f"agency[{t}]")
        elif part == "sos":
            other = model.addVar(lb=1, ub=5, name=f"other[{t}]")
            model.addSOS(1, [hired[t], other])
        elif part == "semi":
            hired[t].VType, hired[t].LB = "S", 600
        else:
            hired[t].UB = 20
    if part == "quadratic":
        model.setObjective(
            2 * own.sum()
            + 5 * hired.sum()
            + sum(0.1 * own[t] * own[t] for t in orders)
            + 0.05 * own[1] * own[2]
        )
    model.update()
    return model


@pytest.mark.parametrize(
    ("part", "most"),
    [("quadratic", 900), ("indicator", 900), ("sos", 900), ("semi", 900), ("indicator", float("inf"))],
)
@pytest.mark.parametrize("form", ["memory", ".lp", ".mps"])
def test_a_nonlinear_part_is_kept_and_gurobi_agrees_with_the_repair(tmp_path, part, most, form):
    model = source = plant(part, most)
    if form != "memory":
        model.write(source := str(tmp_path / f"plant{form}"))
    assert "order[3]" in explain(source).conflict["rows"]
    result = repair(source, tmp_path, alternatives=0)
    assert [edit["name"] for edit in result.edits] == ["order[3]"]
    result.apply(model)
    for solved in (model, gurobipy.read(result.output, gurobipy.Env(params=QUIET))):
        solved.optimize()
        assert solved.ObjVal == pytest.approx(result.objective, rel=1e-5)
        assert (
            solved.NumGenConstrs + solved.NumSOS + solved.NumQNZs
            == model.NumGenConstrs + model.NumSOS + model.NumQNZs
        )


MPS = (
    "NAME t\nROWS\n N cost\n G need\nCOLUMNS\n x cost 1 need 1\nRHS\n rhs need 2\nBOUNDS\n UP b x 9\nENDATA\n"
)
FIXED = (
    "NAME          T\nROWS\n N  cost\n G  ne d\nCOLUMNS\n    x         cost      1              ne d      1\n"
    "RHS\n    RHS       ne d      3.0D+03\nENDATA\n"
)


@pytest.mark.parametrize(
    ("text", "limits", "maximise", "note"),
    [
        (FIXED, [(3000, float("inf")), (0, float("inf"))], False, "3.0D+03"),
        (MPS.replace("ROWS", "OBJSENSE MAXIMIZE\nROWS"), [(2, float("inf")), (0, 9)], True, None),
        (MPS.replace("x 9", "x -5"), [(2, float("inf")), (-float("inf"), -5)], False, "negative upper bound"),
        (MPS.replace(" UP b x 9", " LO b x 0\n UP b x -5"), [(2, float("inf")), (0, -5)], False, None),
        (MPS.replace("need 2", "need 2\n rhs need 7"), [(2, float("inf")), (0, 9)], False, "given twice"),
        (MPS.replace(" G need", "LAZYCONS\n G need"), [(2, float("inf")), (0, 9)], False, None),
    ],
)
def test_mps_dialects_are_read_with_a_note_where_solvers_differ(tmp_path, text, limits, maximise, note):
    (path := tmp_path / "model.mps.bz2").write_bytes(bz2.compress(text.encode()))
    document = open_file(path)
    assert [document.model.limits(line) for line in (0, 1)] == limits and document.model.maximise == maximise
    assert [note in each for each in document.notes] == [True] * bool(note)


def test_repeated_names_are_numbered_and_the_right_row_is_edited(lp_file, tmp_path):
    rows = "need: a >= 40; need: b >= 500; need: c >= 60; need: d >= 45"
    path = lp_file(rows, "bounds; a <= 90; b <= 90; c <= 90; d <= 90", "min\n a + b + c + d", "model.ilp")
    result = repair(path, tmp_path)
    assert [edit["name"] for edit in result.edits] == ["need#2"] and "is repeated" in str(result)
    assert "need: a >= 40\n need: b >= 50\n" in (tmp_path / "model.repaired.lp").read_text()


def test_a_time_may_stand_in_a_name_and_a_bracketed_sum_is_refused(lp_file):
    name = "(2030-01-0100:00:00,gas)#0"
    path = lp_file(f"limit{name}:\n+1.0 out{name}\n<= -1", objective=f"min\nobj:\n+40.0 out{name}")
    assert explain(path).conflict["rows"] == [f"limit{name}"]
    with pytest.raises(InputError, match="multiply it out"):
        explain(lp_file("need: 2 (x + y) >= 100"))


def test_pulps_placeholder_is_never_edited(tmp_path):
    model = pulp.LpProblem("week")
    make = model.add_variable_dicts("make", range(4), 0, 90)
    for day in make:
        model += pulp.lpSum([make[day]] * (day != 2)) >= 40 + day, f"need_{day}"
    model += pulp.lpSum(make.values())
    model.writeLP(tmp_path / "week.lp")
    result = repair(tmp_path / "week.lp", tmp_path)
    assert [edit["name"] for edit in result.edits] == ["need_2"] and result.objective == 166


def test_a_badly_scaled_feasible_model_is_not_called_infeasible(lp_file):
    rows = (
        "8192 b + 2048 c - 0.001953125 d = 525055.9765625; -0.0078125 x - 0.0078125 c = -0.2529296875; "
        "-0.03125 x + 65536 b - 2 d = 4194279; -1 x = -32; -128 x + 4 c - 65536 d >= -790526.5"
    )
    assert explain(lp_file(rows, "bounds; x <= 64; b <= 128; c <= 0.75; d <= 24")).status == "feasible"
