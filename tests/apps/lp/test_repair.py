import json
from functools import partial

import numpy as np
import pytest

import proctor
from benchmarks.lp_large import MODELS
from benchmarks.lp_real import calibration_error
from proctor.apps.lp import repair
from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.policies.loading import find_repairer
from proctor.apps.lp.solvers.highs import is_large
from proctor.apps.lp.task import RepairTask, follow
from proctor.core.rollouts.collect import collect_rollouts
from proctor.core.splits import sample_problems
from tests.apps.lp.oracle import solved


def test_the_bundled_example_is_put_right(proctor_command, bakery, tmp_path):
    before = bakery.read_bytes()
    result = proctor_command("lp", "repair", bakery, "--out", "out", "--json")
    record = json.loads(result.stdout)
    assert (result.returncode, record["status"], record["method"]) == (0, "repaired", "policy")
    # The file does not show what the number was, only that its siblings run from 280 to 420.
    edit = {"kind": "row", "name": "orders(wed)", "change": "rhs", "old": 3000}
    assert record["edits"] == [edit | {"new": pytest.approx(350, abs=70)}]
    assert record["suspects"][0]["name"] == "orders(wed)"
    assert record["suspects"][0]["probability"] > 0.8 > 0.2 > record["suspects"][1]["probability"]
    assert record["output"] == "out/bakery.repaired.lp"
    assert solved(tmp_path / record["output"]) == ("Optimal", pytest.approx(record["objective"]))
    assert bakery.read_bytes() == before


def test_an_earlier_output_is_kept(bakery, tmp_path):
    (tmp_path / "bakery.repaired.lp").write_text("mine")
    assert repair(bakery, tmp_path).output == str(tmp_path / "bakery.repaired-2.lp")
    assert (tmp_path / "bakery.repaired.lp").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2


def test_the_order_of_rows_and_columns_does_not_change_the_answer(bakery, tmp_path):
    model, rng = read_model(bakery), np.random.default_rng(0)
    mixed = model.select(rng.permutation(model.rows), rng.permutation(model.columns))
    (tmp_path / "mixed.mps").write_text(mps_text(mixed))
    assert repair(tmp_path / "mixed.mps", tmp_path).edits == repair(bakery, tmp_path).edits


@pytest.mark.parametrize(
    "name", ["netlibinf_forest6.mps", "optichat_diet_inf_1.lp", "highs_infeasible-mip0.mps"]
)
def test_a_real_infeasible_model_is_written_back_solvable(data, tmp_path, name):
    result = repair(data / "lp" / "infeasible" / name, tmp_path)
    assert solved(result.output) == ("Optimal", pytest.approx(result.objective, rel=1e-4))


def test_when_the_policy_fails_the_elastic_relaxation_is_used_and_labelled(lp_file, tmp_path):
    # Seven faults with no family in common are more than a policy's five steps can mend.
    rows = "; ".join(f"least{name}: {name} >= 5; most{name}: 2 {name} <= 4" for name in "ABCDEFG")
    result = repair(lp_file(rows), tmp_path, policy="supervised")
    assert (result.status, result.method) == ("repaired", "elastic")
    assert [(edit["name"], edit["new"]) for edit in result.edits] == [
        (f"least{name}", 2) for name in "ABCDEFG"
    ]
    assert "smallest elastic relaxation" in str(result)


def test_nothing_is_called_repaired_that_does_not_solve(lp_file, proctor_command, tmp_path):
    path = lp_file("a: y <= -1; b: x - z >= 0", objective="max\n obj: x")
    result = proctor_command("lp", "repair", path, "--out", "out", "--json")
    assert (result.returncode, json.loads(result.stdout)["status"]) == (1, "unrepaired")
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("command", ["explain", "repair"])
def test_each_model_gets_its_own_verdict_and_a_bad_one_stops_nothing(proctor_command, lp_file, command):
    feasible = lp_file("a: x >= 1", name="fine.lp")
    unbounded = lp_file("a: x >= 1", objective="max\n obj: x", name="endless.lp")
    whole = lp_file("a: x >= 1", "general; x", objective="max\n obj: x", name="whole.lp")
    result = proctor_command("lp", command, feasible, "absent.lp", unbounded, whole, "--json")
    statuses = [json.loads(line)["status"] for line in result.stdout.splitlines()]
    assert (result.returncode, statuses) == (2, ["feasible", "unbounded", "unbounded"])
    assert proctor_command("lp", command, feasible, unbounded).returncode == 0


@pytest.mark.slow
def test_a_runs_own_weights_make_the_repair(proctor_command, bakery):
    run = proctor.train("lp-repair", "run", debug=True).run
    own, shipped = (
        json.loads(proctor_command("lp", "repair", bakery, "--json", "--policy", each).stdout)
        for each in (run, "shipped")
    )
    assert own["status"] == "repaired"
    assert own["suspects"] != shipped["suspects"]
    assert (
        "did you mean 'heuristic'" in proctor_command("lp", "repair", bakery, "--policy", "huristic").stderr
    )
    assert "not a run folder" in proctor_command("lp", "repair", bakery, "--policy", ".").stderr


def test_the_shipped_weights_beat_the_heuristic_and_random_weights_do_not(monkeypatch):
    task, chosen = RepairTask(), sample_problems("exam", ["unfamiliar", "medium"], 200, "tests")
    problems = [ref.draw(task) for ref in chosen]

    def recovery(name, count=None):
        groups = collect_rollouts(
            task, partial(follow, find_repairer(name).strategy), chosen[:count], problems[:count]
        )
        return np.mean([group.episodes[0].success for group in groups])

    scripted = recovery("heuristic")
    assert min(recovery("shipped"), recovery("grpo")) > max(scripted, recovery("cloning")) + 0.04
    monkeypatch.setattr("proctor.runs.weights.set_weights", lambda network, weights, path: None)
    assert max(recovery("shipped", 60), recovery("grpo", 60)) < recovery("heuristic", 60) - 0.1


@pytest.mark.slow
def test_the_shipped_probabilities_are_calibrated():
    task, rank = RepairTask(), find_repairer("shipped").rank
    problems = (ref.draw(task) for ref in sample_problems("exam", ["easy", "family", "medium"], 300, "tests"))
    forecasts = [(chance, line in each.lines) for each in problems for line, chance in rank(each.session)[:3]]
    assert calibration_error(forecasts) <= 0.05
    assert calibration_error([(0.9, True), (0.9, False), (0.2, False)]) == pytest.approx((0.8 + 0.2) / 3)


@pytest.mark.parametrize("name", MODELS)
def test_in_a_large_model_the_part_around_the_conflict_is_enough(tmp_path, name):
    text, fault = MODELS[name](12_000 if name == "dispatch" else 8000)
    (tmp_path / "large.lp").write_text(text)
    assert is_large(read_model(tmp_path / "large.lp"))
    result = repair(tmp_path / "large.lp", tmp_path, alternatives=0)
    assert result.method == "policy" and [edit["name"] for edit in result.edits] == [fault]


def test_a_name_cannot_drive_the_terminal(proctor_command, tmp_path):
    (tmp_path / "a.mps").write_text(
        "NAME\nROWS\n N o\n L r\x1b[2J\nCOLUMNS\n x r\x1b[2J 1\nRHS\n b r\x1b[2J -1\nENDATA\n"
    )
    assert r"r\x1b[2J: x <= -1" in proctor_command("lp", "explain", "a.mps").stdout
