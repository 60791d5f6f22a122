"""One infeasible model, as each tool holds or writes it."""

import gurobipy
import highspy
import pulp
import pyomo.environ as pyo
import pytest

from proctor import InputError
from proctor.apps.lp import explain, repair
from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.solvers.highs import Budget, solve

NEEDS = {1: 4, 2: 500, 3: 6, 4: 5}
# Each maximises 3 x + 2 y − z + 10 with 2 ≤ x + y ≤ 7, x − z ≤ 3, x whole and at most 5, and z free.
SAMPLES = {
    "typed": "max\n 3x + 2y - z + 10\nst\n 2 <= x + y <= 7\n é: x - z + 5 <= 8\n"
    "bounds\n x <= 5; z free\ngen\n x\nend",
    "cplex": "\\ENCODING=ISO-8859-1\n\\Problem name: p\n\nMaximize\n obj1: 3 x + 2 y - z + 10\nSubject To\n"
    " coût: x + y - Rgcoût  = 2\n c2: x - z <= 3\nBounds\n 0 <= x <= 5\n      z Free\n 0 <= Rgcoût <= 5\n"
    "Generals\n x \nEnd\n",
    "jump": "maximize\nobj: 10 + 3 x + 2 y - 1 z\nsubject to\nc_1_: 2 <= 1 x + 1 y <= 7\nc2: 1 x - 1 z <= 3\n"
    "Bounds\n0 <= x <= 5\ny >= 0\nz free\nGeneral\nx\nEnd\n",
    "linopy": "max\n\nobj:\n\n+3.0 x0\n+2.0 x1\n-1.0 x2\n+10.0 x3\n\ns.t.\n\nc0:\n+1.0 x0\n+1.0 x1\n"
    "<= +7.0\n\nc1:\n+1.0 x0\n-1.0 x2\n<= +3.0\n\nbounds\n\n+0.0 <= x0 <= +5.0\n+0.0 <= x1 <= +inf\n"
    "-inf <= x2 <= +inf\n+1.0 <= x3 <= +1.0\n\ngeneral\n\nx0\nend\n",
    "glpk": "\\* Problem: p *\\\n\nMaximize\n obj: + 3 x + 2 y - z + 10 one\n\nSubject To\n"
    " r(1): + x + y - ~r_1 = 2\n c2: + x - z <= 3\n\nBounds\n 0 <= ~r_1 <= 5\n 0 <= x <= 5\n z free\n"
    " one = 1\n\nGenerals\n x\n\nEnd\n",
}


@pytest.mark.parametrize("tool", SAMPLES)
def test_each_dialect_reads_as_the_same_model(tmp_path, tool):
    path = tmp_path / "model.lp"
    path.write_text(SAMPLES[tool].replace("; ", "\n "), "latin-1" if tool == "cplex" else "utf-8")
    assert solve(read_model(path), Budget()).objective == pytest.approx(27)


def in_pyomo():
    model = pyo.ConcreteModel()
    model.make = pyo.Var(list(NEEDS), bounds=(0, None))
    model.need = pyo.Constraint(list(NEEDS), rule=lambda model, t: model.make[t] >= NEEDS[t])
    model.room = pyo.Constraint(list(NEEDS), rule=lambda model, t: (1, model.make[t] + 1, 10))
    model.cost = pyo.Objective(expr=sum(model.make.values()) + 100)
    return model


def in_pulp():
    model = pulp.LpProblem("plan", pulp.LpMinimize)
    make = model.add_variable_dicts("make", NEEDS, 0)
    model += pulp.lpSum(make.values()) + 100
    for t, need in NEEDS.items():
        model += make[t] >= need, f"need_{t}"
        model += make[t] + 1 <= 10, f"room_{t}"
    return model


def in_highs():
    highs = highspy.Highs()
    highs.silent()
    for t, need in NEEDS.items():
        make = highs.addVariable(obj=1, name=f"make[{t}]")
        highs.addConstr(make >= need, name=f"need[{t}]")
        highs.addConstr(make <= 9, name=f"room[{t}]")
    highs.changeObjectiveOffset(100)
    return highs


def by_gurobi(path):
    with gurobipy.Env(params={"OutputFlag": 0}) as environment, gurobipy.Model(env=environment) as model:
        make = model.addVars(NEEDS, obj=1, name="make")
        model.addConstrs((make[t] >= NEEDS[t] for t in NEEDS), name="need")
        for t in NEEDS:
            model.addRange(make[t], 0, 9, name=f"room[{t}]")
        model.ObjCon = 100
        model.write(path)


WRITERS = {
    "gurobi": (by_gurobi, "need[2]", 100),
    "pyomo": (
        lambda path: in_pyomo().write(path, io_options={"symbolic_solver_labels": True}),
        "need(2)",
        100,
    ),
    # PuLP leaves the objective's constant out of its files.
    "pulp": (
        lambda path: (in_pulp().writeLP if path.endswith("lp") else in_pulp().writeMPS)(path),
        "need_2",
        0,
    ),
}


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize("tool", WRITERS)
def test_a_tools_own_file_is_repaired_in_the_users_names_and_one_line_changes(tmp_path, tool, suffix):
    (write, name, constant), path = WRITERS[tool], tmp_path / f"plan{suffix}"
    write(str(path))
    result = repair(path, tmp_path, protect=["room"])
    assert name in result.conflict["rows"] and "c_l_" not in str(result)
    ((edit),) = result.edits
    assert (edit["name"], edit["old"]) == (name, 500)
    assert result.objective == pytest.approx(constant + 15 + edit["new"])
    lines = (each.read_text().splitlines() for each in (path, tmp_path / f"plan.repaired{suffix}"))
    assert sum(old != new for old, new in zip(*lines, strict=True)) == 1


@pytest.mark.parametrize(
    ("build", "name"), [(in_pyomo, "need[2]"), (in_pulp, "need_2"), (in_highs, "need[2]")]
)
def test_a_model_in_memory_is_repaired_and_left_as_it_was(tmp_path, build, name):
    model = build()
    result = repair(model, tmp_path)
    assert [(edit["name"], edit["old"]) for edit in result.edits] == [(name, 500)]
    assert result.objective == pytest.approx(115 + result.edits[0]["new"])
    assert explain(result.output).status == "feasible" and explain(model).status == "infeasible"


def test_what_is_not_a_linear_model_is_refused_by_name():
    model = in_pyomo()
    model.curve = pyo.Constraint(expr=model.make[1] ** 2 <= 4)
    with pytest.raises(InputError, match="quadratic or nonlinear terms in 'curve'"):
        explain(model)
    with pytest.raises(InputError, match=r"not a path, a highspy\.Highs"):
        explain(42)
