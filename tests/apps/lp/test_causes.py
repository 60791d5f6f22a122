"""Causes, shortages and rays, from the user's side."""

import json

import pyomo.environ as pyo
import pytest

from proctor import InputError
from proctor.apps.lp import explain, repair
from tests.apps.lp.modellers import DEMAND, OPTIMUM, TOOLS, in_gurobipy, in_pyomo


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        ("slip", "data", "610, and should be 61"),
        ("minutes", "data", "minutes and hours"),
        ("sign", "formula", "make(t)"),
    ],
)
@pytest.mark.parametrize("tool", TOOLS)
def test_a_mistake_is_named_alike_from_memory_and_file_and_is_mended_in_place(
    tmp_path, tool, mistake, kind, words
):
    build, write = TOOLS[tool]
    model = build(mistake)
    write(model, str(tmp_path / "plan.lp"))
    held, filed = (repair(each, tmp_path, alternatives=0) for each in (model, tmp_path / "plan.lp"))
    for result in (held, filed):
        assert result.causes[0]["kind"] == kind and words in result.causes[0]["text"]
        assert result.objective == pytest.approx(OPTIMUM)
    assert held.causes[0]["probability"] == pytest.approx(filed.causes[0]["probability"], abs=0.01)
    assert explain(model).status == "infeasible"
    (filed if mistake == "slip" else held).apply(model)
    assert repair(model).objective == pytest.approx(OPTIMUM)
    with pytest.raises(InputError, match="not as it was when it was repaired"):
        held.apply(model)


@pytest.mark.parametrize("mutable", [False, True])
def test_a_pyomo_models_param_and_rule_are_named_and_a_mutable_param_is_set(tmp_path, mutable):
    model = in_pyomo("slip", mutable=mutable)
    result = repair(model, tmp_path, alternatives=0)
    assert result.causes[0]["parameter"] == "demand[3]" and result.causes[0]["rule"].startswith(
        "balance_rule"
    )
    result.apply(model)
    assert pyo.value(model.demand[3]) == (61 if mutable else 610) and explain(model).status == "feasible"


def test_components_are_protected_as_their_names_are(tmp_path):
    pyomo, gurobi = in_pyomo("slip"), in_gurobipy("slip")
    gurobi.update()
    for model, protect in ((pyomo, pyomo.balance), (pyomo, pyomo.demand), (gurobi, gurobi._balance)):
        result = repair(model, tmp_path, protect=protect, alternatives=0)
        assert result.status == "repaired" and "balance[3]" not in [edit["name"] for edit in result.edits]


def reserve_plan(lp_file, peak=1180):
    loads = [610, 640, 700, 790, 860, 930, peak - 180, 940, 850, 720]
    rows = [f"load({t}): coal({t}) + gas({t}) = {load}" for t, load in enumerate(loads)]
    rows += [f"reserve({t}): spare({t}) >= {0.18 * load:g}" for t, load in enumerate(loads)]
    rows += [f"plant({t}): coal({t}) + gas({t}) + spare({t}) <= 1150" for t in range(10)]
    cost = " + ".join(f"20 coal({t}) + 45 gas({t}) + spare({t})" for t in range(10))
    bounds = "; ".join(f"coal({t}) <= 650; gas({t}) <= 500" for t in range(10))
    return lp_file("; ".join(rows), f"bounds; {bounds}", f"min\n cost: {cost}")


def test_a_shortage_is_called_one_with_its_size_and_place(lp_file, tmp_path):
    path = reserve_plan(lp_file)
    first = {"total": 30, "lines": [{"kind": "row", "name": "reserve(6)", "amount": 30}]}
    assert explain(path).shortfall[0] == first and "short by 30 in reserve(6)" in str(explain(path))
    result = repair(path, tmp_path)
    assert result.causes[0]["kind"] == "shortage" and "short by 30 in reserve(6)" in result.causes[0]["text"]
    assert [(edit["name"], edit["new"]) for edit in result.edits] == [("reserve(6)", 150)]


def test_only_what_may_give_is_relaxed_and_the_cheapest_first(lp_file, tmp_path, proctor_command):
    path = reserve_plan(lp_file)
    for relax, name in ((["plant"], "plant(6)"), ({"plant": 9, "load": 2}, "load(6)")):
        assert [edit["name"] for edit in repair(path, tmp_path, relax=relax).edits] == [name]
    result = proctor_command("lp", "repair", path, "--relax", "gas=3", "--json")
    assert (result.returncode, json.loads(result.stdout)["status"]) == (1, "unrepaired")
    for bad, cause in (("plant=dear", "must be a number above zero"), ("plnat", "did you mean 'plant'")):
        with pytest.raises(InputError, match=cause):
            repair(path, tmp_path, relax=bad)


def roster(*, is_wrong):
    model, people, days = pyo.ConcreteModel(), ["ana", "ben", "cho", "dee"], range(1, 8)
    model.works = pyo.Var(people, days, ["day", "night"], within=pyo.Binary)

    def once(model, name, day):
        shifts = sum(model.works[name, day, :])
        return shifts == 1 if is_wrong else shifts <= 1

    model.one_shift = pyo.Constraint(people, days, rule=once)
    model.cover = pyo.Constraint(days, ["day", "night"], rule=lambda m, d, s: sum(m.works[:, d, s]) >= 1)
    model.week_max = pyo.Constraint(people, rule=lambda model, name: sum(model.works[name, :, :]) <= 5)
    model.cost = pyo.Objective(expr=sum(model.works.values()))
    return model


@pytest.mark.parametrize("has_reference", [False, True])
def test_a_wrong_sense_is_one_cause_and_is_undone_in_every_row(tmp_path, has_reference):
    reference = roster(is_wrong=False) if has_reference else None
    result = repair(roster(is_wrong=True), tmp_path, reference=reference, alternatives=0)
    assert result.causes[0]["kind"] == "formula" and len(result.causes[0]["names"]) == 28
    assert {(edit["old"], edit["new"]) for edit in result.edits} == {("=", "<=")}
    assert (len(result.edits), result.objective) == (28, 14)


def test_a_reference_lists_what_has_vanished(lp_file, tmp_path):
    good = lp_file("need: x + y >= 4; cap: x <= 3; spare: y <= 3", name="good.lp")
    result = repair(lp_file("need: x >= 4; cap: x <= 3"), tmp_path, reference=good)
    assert [cause["names"] for cause in result.causes[-2:]] == [["spare"], ["y"]]


def test_two_mistakes_are_both_mended(weeks, tmp_path):
    usual = [*DEMAND.values(), 57, 63, 49, 60]
    result = repair(weeks([*usual[:2], 6100, *usual[3:9], 6300, *usual[10:]]), tmp_path, alternatives=0)
    assert [(edit["name"], edit["new"]) for edit in result.edits] == [("demand(3)", 61), ("demand(10)", 63)]


@pytest.mark.parametrize(
    ("rows", "bounds", "missing"),
    [
        ("", "sell(1) <= 9; sell(2) <= 8", "sell(3) has no upper bound"),
        ("; market(1): sell(1) <= 9; market(2): sell(2) <= 8", "", "sell(3) is in no row of market"),
    ],
)
def test_an_unbounded_model_gets_its_ray_and_what_is_missing(lp_file, rows, bounds, missing):
    flows = "; ".join(f"flow({t}): make({t}) - 2 sell({t}) = 0" for t in (1, 2, 3))
    result = explain(lp_file(flows + rows, f"bounds; {bounds}", "max\n obj: sell(1) + sell(2) + sell(3)"))
    assert result.ray["columns"] == [{"name": "sell(3)", "rate": 0.5}, {"name": "make(3)", "rate": 1}]
    assert result.ray["missing"][0].startswith(missing) and missing in str(result)


def test_the_shortest_conflict_is_preferred(lp_file):
    chain = [f"step({t}): x({t + 1}) - x({t}) >= 10" for t in range(60)]
    path = lp_file(
        "; ".join([*chain, "last: x(60) <= 5", "a: y + z >= 4", "b: y - w <= 1", "c: z + w <= 2.9"])
    )
    assert len(explain(path).conflict["rows"]) <= 3


def test_a_line_that_should_run_both_ways_is_not_taken_for_a_missing_generator(lp_file, tmp_path):
    north = [80, 95, 130, 150, 140, 90]
    rows = [f"north({t}): gen(n,{t}) - flow({t}) = {load}" for t, load in enumerate(north)]
    rows += [f"south({t}): gen(s,{t}) + flow({t}) = {63 + 3 * t}" for t in range(6)]
    bounds = "; ".join(f"gen(n,{t}) <= 100; gen(s,{t}) <= 300; flow({t}) <= 100" for t in range(6))
    cost = " + ".join(f"50 gen(n,{t}) + 20 gen(s,{t})" for t in range(6))
    result = repair(lp_file("; ".join(rows), f"bounds; {bounds}", f"min\n cost: {cost}"), tmp_path)
    assert "lacks" not in result.causes[0]["text"] and any(
        "both ways" in each["text"] for each in result.causes
    )


def test_a_reference_restores_a_blank_cell_wherever_it_is_used(lp_file, tmp_path):
    rows = "least: 9 x + {0} y >= 30; most: 9 x + {0} y <= 90; total: x + y = 2"
    result = repair(lp_file(rows.format(0)), tmp_path, reference=lp_file(rows.format(44), name="good.lp"))
    assert result.causes[0]["kind"] == "data" and [edit["new"] for edit in result.edits] == [44, 44]
