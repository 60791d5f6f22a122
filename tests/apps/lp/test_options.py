"""`--protect`, `--reference`, `--alternatives`, `--report` and `--solver`."""

import json

import pytest

from proctor import InputError
from proctor.apps.lp import explain, repair
from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.model.names import protected_lines
from tests.apps.lp.oracle import solved

USUAL = [62, 71, 80, 55, 68, 74, 66, 59, 83, 77, 64, 70]


def edited(result):
    return [edit["name"] for edit in result.edits]


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("need", ["need(1)", "need(12)"]),
        ("need(1)", ["need(1)"]),
        ("need[1]", ["need(1)"]),
        ("NEED(1?)", ["need(12)"]),
        ("c_l_need(12)_", ["need(12)"]),
        ("ship[a, b]", ["ship(a_b)"]),
        ("*e*", ["need(1)", "need(12)"]),
    ],
)
def test_names_are_matched_as_the_user_wrote_them(lp, pattern, names):
    model = lp("c_l_need(1)_: x + ship(a_b) >= 1; c_l_need(12)_: x >= 1")
    assert [model.names[line] for line in protected_lines(model, [pattern], "it").nonzero()[0]] == names


@pytest.mark.parametrize("policy", ["shipped", "grpo", "heuristic", "elastic"])
def test_what_is_protected_is_in_no_edit_and_no_suspect(bakery, tmp_path, policy):
    result = repair(bakery, tmp_path, protect=["orders(*)", "keep"], policy=policy)
    touched = [*result.edits, *result.suspects, *(e for each in result.alternatives for e in each["edits"])]
    assert result.status == "repaired" and solved(result.output)[0] == "Optimal"
    assert not [each for each in touched if f"{each['name']}{each.get('column')}".count("keep(")]
    assert not [each for each in touched if each["name"].startswith("orders")]


def test_protecting_everything_or_nothing_that_exists_is_said(bakery, tmp_path):
    result = repair(bakery, tmp_path, protect="*")
    assert result.status == "unrepaired" and "protected" in str(result)
    with pytest.raises(InputError, match="did you mean 'orders'"):
        repair(bakery, tmp_path, protect="ordres")


def test_one_step_corrects_a_unit_slip_across_a_family(weeks, tmp_path):
    result = repair(weeks([1000 * each for each in USUAL]), tmp_path, protect=["hours"])
    assert result.method == "policy" and "demand(t) for t = 1..12" in str(result)
    assert [edit["new"] for edit in result.edits] == USUAL


def test_one_step_corrects_the_part_of_a_family_that_is_in_another_unit(weeks, tmp_path):
    result = repair(weeks(USUAL[:6] + [1000 * each for each in USUAL[6:]]), tmp_path)
    assert "demand(t) for t = 7..12" in str(result) and result.suspects[0]["name"] in edited(result)
    assert [edit["new"] for edit in result.edits] == pytest.approx(USUAL[6:], rel=0.1)


def test_of_many_differences_from_the_reference_only_those_to_blame_are_undone(weeks, tmp_path):
    now = [each + 1 for each in USUAL]
    now[3], now[8] = 450, 9000
    result = repair(weeks(now, capacity=101), tmp_path, reference=weeks(USUAL, "good.lp"))
    assert result.method == "reference" and "Differences from the reference: 24" in str(result)
    assert [(edit["name"], edit["new"]) for edit in result.edits] == [("demand(4)", 55), ("demand(9)", 83)]


def test_a_reference_in_another_order_finds_an_added_row(lp_file, tmp_path):
    good = lp_file("x + y >= 4; x <= 3; y <= 3", name="good.lp")
    result = repair(lp_file("y <= 3; x + 2 y <= 1; x <= 3; y + x >= 4"), tmp_path, reference=good)
    assert [(edit["name"], edit["change"]) for edit in result.edits] == [("line5", "drop")]


def test_a_reference_that_never_worked_is_refused(bakery, tmp_path):
    with pytest.raises(InputError, match="is infeasible too"):
        repair(bakery, tmp_path, reference=bakery)


def test_peoples_faults_are_traced_to_differences_from_their_twins(data, tmp_path):
    for path in sorted((data / "lp" / "infeasible").glob("optichat_[adsm]*")):
        twin = data / "lp" / "feasible" / path.name.replace("_inf_1", "")
        result = repair(path, tmp_path, reference=twin, alternatives=0)
        assert result.method == "reference" and solved(result.output)[0] == "Optimal"


def test_alternatives_change_other_lines_and_state_their_objectives(bakery, tmp_path, proctor_command):
    result = repair(bakery, tmp_path, alternatives=2)
    lines = [frozenset(edit["name"] for edit in each["edits"]) for each in result.alternatives]
    assert len({frozenset(edited(result)), *lines}) == 3
    assert all(f"objective {each['objective']:.10g}" in str(result) for each in result.alternatives)
    alone = proctor_command("lp", "repair", bakery, "--alternatives", 0, "--json")
    assert json.loads(alone.stdout)["alternatives"] == []


def test_gurobi_verifies_the_same_repair(bakery, tmp_path):
    ours, theirs = (repair(bakery, tmp_path, solver=solver) for solver in ("highs", "Gurobi"))
    assert theirs.edits == ours.edits and theirs.objective == pytest.approx(ours.objective)
    with pytest.raises(InputError, match="did you mean 'gurobi'"):
        explain(bakery, solver="gurbi")


def test_in_a_browser_the_report_draws_the_conflict_and_keeps_names_as_text(tmp_path, browser_page):
    name = "<img/src=x>"
    rows = f"ROWS\n N o\n G {name}\n L cap\nCOLUMNS\n x o 1 {name} 1\n x cap -2\n x2 cap 1\n"
    (tmp_path / "a.mps").write_text(f"NAME\n{rows}RHS\n b {name} 500\nBOUNDS\n UP b x 5\nENDATA\n")
    result = repair(tmp_path / "a.mps", tmp_path, report=True)
    assert read_model(result.output).names[0] == name
    page, requests = browser_page((tmp_path / "a.report.html").as_uri())
    assert page.locator("svg text").all_text_contents() == [f"{name}: x >= 500", "x <= 5"]
    assert page.locator("svg path").count() == 1 and page.locator("svg .suspect").count() >= 1
    assert page.get_by_text("Solved: optimal").first.is_visible() and not page.locator("img").count()
    assert page.evaluate("document.documentElement.scrollWidth") <= 420 and len(requests) == 1
    assert explain(tmp_path / "a.mps", tmp_path, report=True).report == str(tmp_path / "a.report-2.html")
