import json

import numpy as np
import pandas as pd
import pytest

from examples import coupling
from proctor.apps.causal import suggest
from proctor.apps.causal.acquisition.objective import Goal, pareto_front
from proctor.apps.causal.data.formulas import parse_constraint
from proctor.core.errors import InputError
from tests.conftest import ROOT

CAMPAIGN = ROOT / "examples" / "coupling.yaml"
SQUARE = {"a": (0, 1), "b": (0, 1)}


def runs(advice):
    return pd.DataFrame([each.values for each in advice.suggestions])


def designed(rows, names="ab", seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.random((rows, len(names))), columns=list(names))
    return table.assign(intervened="+".join(names)), rng


def test_a_first_design_keeps_to_every_kind_of_knob_and_spreads_over_them():
    advice = suggest(
        pd.DataFrame(),
        "yield",
        "max",
        bounds={"rate": (1e-5, 0.1), "water": (0, 80), "oil": (10, 100), "salt": (0, 5), "coats": (1, 4)},
        log=["rate"],
        integers=["coats"],
        choices={"solvent": ["DMF", "THF", "none"], "minutes": [5, 10, 30]},
        constraints=["water + oil + salt == 100", "oil >= 2 * salt + 20"],
        count=12,
    )
    design = runs(advice)
    assert (design.water + design.oil + design.salt).tolist() == pytest.approx([100] * 12, abs=1e-6)
    assert (design.oil >= 2 * design.salt + 20 - 1e-6).all() and design.salt.between(0, 5).all()
    assert design.solvent.value_counts().min() >= 3 and set(design.minutes) == {5, 10, 30}
    assert design.coats.dtype.kind == "i" and 3 <= (design.rate < 1e-3).sum() <= 9
    assert json.loads(json.dumps(advice.record(), allow_nan=False))["suggestions"][0]["expected"] is None


def test_a_mixture_of_whole_numbers_adds_up():
    parts = dict.fromkeys("abc", (0, 10))
    design = runs(suggest(None, "y", "max", bounds=parts, integers=parts, constraints="a+b+c = 10", count=10))
    assert (design.sum(axis=1) == 10).all() and not design.duplicated().any()


def test_a_campaign_from_no_rows_finds_a_peak_among_idle_knobs():
    table = pd.DataFrame()
    for _ in range(6):
        advice = suggest(table, "y", "max", bounds=dict.fromkeys("abcd", (0, 1)), count=4)
        new = runs(advice)
        table = pd.concat([table, new.assign(y=np.exp(-8 * ((new.a - 0.71) ** 2 + (new.b - 0.23) ** 2)))])
    assert table.notna().all(axis=None) and table.y.max() > 0.98
    assert set(advice.confirmed) == {"a", "b"}


def test_a_category_and_a_rate_that_spans_decades_are_advised():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"solvent": rng.choice(list("wxyz"), 60), "rate": 10 ** rng.uniform(-6, -1, 60)})
    table["loss"] = (np.log10(table.rate) + 4) ** 2 - 3 * (table.solvent == "x") + rng.normal(0, 0.1, 60)
    best = suggest(table, "loss", "min").best.values
    assert best["solvent"] == "x" and 5e-5 < best["rate"] < 2e-4


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_relations_that_hold_in_every_row_are_kept(gaps):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(100 * rng.dirichlet([2] * 3, 50), columns=list("pqr")).round(1)
    table["celsius"] = rng.uniform(20, 80, 50).round(1)
    table["fahrenheit"] = (1.8 * table.celsius + 32).round()
    outcome = table.p + 0.5 * table.q + 0.3 * table.celsius + rng.normal(size=50)
    table = table.mask(rng.random(table.shape) < gaps).assign(y=outcome, intervened="+".join(table))
    advice = suggest(table, "y", "max", count=3)
    for each in (advice.best, *advice.suggestions):
        assert sum(each.values[name] for name in "pqr") == pytest.approx(100)
        assert each.values["fahrenheit"] == pytest.approx(1.8 * each.values["celsius"] + 32, abs=0.3)


def test_candidates_are_suggested_once_with_their_own_columns(tmp_path):
    pool = pd.MultiIndex.from_product(
        [["c1ccccc1", "C1CCCCC1", "O"], [1, 2, 3, 4]], names=["s", "n"]
    ).to_frame(False)
    pool.insert(0, "id", range(100, 112))
    pool.to_csv(tmp_path / "pool.csv", index=False, sep=";")
    table = pd.DataFrame()
    for expected in (5, 5, 2, 0):
        new = runs(suggest(table, "y", "max", candidates=tmp_path / "pool.csv", count=5))
        assert len(new) == expected
        table = pd.concat([table, new.assign(y=new.n * (new.s == "O"))]) if expected else table
    assert table.sort_values("id")[["id", "s", "n"]].to_numpy().tolist() == pool.to_numpy().tolist()


@pytest.mark.parametrize("rows", [0, 12])
def test_pending_runs_are_not_suggested_again(rows):
    table, _ = designed(rows)
    table["y"] = np.sin(4 * table.a) * table.b
    first = suggest(table, "y", "max", bounds=SQUARE, count=2)
    second = suggest([table, first.sheet()], "y", "max", bounds=SQUARE, count=2)
    gaps = runs(first).to_numpy()[:, None] - runs(second).to_numpy()
    assert (second.rows, second.pending) == (rows, 2) and np.linalg.norm(gaps, axis=2).min() > 0.01


def test_repeats_give_the_noise():
    table, rng = designed(6)
    table = pd.concat([table.assign(mean=10 * rng.normal(size=6))] * 20)
    table["y"] = table.pop("mean") + rng.normal(0, 0.5, 120)
    best = suggest(table, "y", "max").best
    assert 1.6 < best.high - best.low < 3.5


@pytest.mark.parametrize("intervened", ["a+b+c+d", ""])
def test_a_saddle_has_its_causes_and_its_maximum(intervened):
    table, rng = designed(80, "abcd")
    table["y"] = 20 * (table.a - 0.5) * (table.b - 0.5) + rng.normal(0, 0.2, 80)
    advice = suggest(table.assign(intervened=intervened), "y", "max")
    assert {name for name, chance in advice.parents.items() if chance > 0.5} == {"a", "b"}
    assert 20 * (advice.best.values["a"] - 0.5) * (advice.best.values["b"] - 0.5) > 3.5


def test_noise_has_no_sure_cause_in_experiments():
    for seed in range(6):
        table, rng = designed(20, "abcdef", seed)
        advice = suggest(table.assign(y=rng.random(20)), "y", "max")
        assert max(advice.parents.values()) < 0.9 and list(advice.suggestions[0].values) == list("abcdef")


def test_the_best_stays_near_the_data_when_the_bounds_go_far_beyond():
    table, rng = designed(25)
    table["y"] = np.sin(2.5 * table.a) + np.cos(3 * table.b - 1) + rng.normal(0, 0.05, 25)
    best = suggest(table, "y", "max", bounds={"a": (0, 5), "b": (-3, 3)}).best
    truth = np.sin(2.5 * best.values["a"]) + np.cos(3 * best.values["b"] - 1)
    assert truth > 1.9 and best.low < truth < best.high


def test_a_confounded_cause_is_doubted_and_tested_and_then_dropped():
    rng = np.random.default_rng(0)
    season = rng.normal(size=112)
    table = pd.DataFrame({"x": season + rng.normal(0, 0.5, 112), "z": rng.normal(size=112), "intervened": ""})
    table.loc[100:, "intervened"] = "x+z"
    table.loc[100:, ["x", "z"]] = rng.choice([-3.0, 3.0], (12, 2))
    table["y"] = 2 * season + 2 * table.z + rng.normal(0, 0.5, 112)
    before = suggest(table[:100], "y", "min", bounds={"x": (-3, 3)}, fixed=["z"])
    assert 0.5 < before.parents["x"] < 0.9 and not before.confirmed
    assert before.best.low < 0 < before.best.high and "x" in before.suggestions[0].values
    after = suggest(table, "y", "min")
    assert after.confirmed == ["z"] and after.parents["x"] < 0.5


def test_a_mediator_is_a_cause_and_an_effect_of_the_outcome_is_not():
    table, rng = designed(40, "abc")
    table["m"] = table.a + table.b + rng.normal(0, 0.1, 40)
    table["y"] = np.sin(3 * table.m) + rng.normal(0, 0.1, 40)
    table["foam"] = table.y + rng.normal(0, 0.1, 40)
    advice = suggest(table, "y", "max")
    assert advice.parents["m"] > 0.8 and advice.parents["foam"] < 0.1
    assert list(advice.best.values) == list("abc")
    assert np.sin(3 * (advice.best.values["a"] + advice.best.values["b"])) > 0.85


def test_a_target_value_is_reached_and_a_limit_is_kept():
    table, _ = designed(25)
    table = table.assign(y=10 * table.a + table.b, waste=table.a**2)
    best = suggest(table.drop(columns="waste"), "y", 4.0).best.values
    assert 10 * best["a"] + best["b"] == pytest.approx(4, abs=0.1)
    for limit in ({"limits": {"waste": (None, 0.25)}}, {"constraints": ["waste <= 0.25"]}):
        advice = suggest(table, "y", "max", **limit)
        assert 0.45 < advice.best.values["a"] <= 0.505
        assert advice.suggestions[0].outcomes["waste"].expected < 0.27


def test_the_pareto_front_by_hand():
    outcomes = np.array([[1.0, 2, 3, 2, 9], [1, 2, 4, 3, 0], [0, 0, 0, 0, 1]])
    front = pareto_front([Goal(-1), Goal(1), Goal(0, high=0.5)], outcomes)
    assert front.tolist() == [True, True, True, False, False]


def test_several_objectives_spread_the_runs_along_the_front():
    table, _ = designed(20)
    table = table.assign(gain=table.a - (table.b - 0.3) ** 2, loss=table.a**2 + (table.b - 0.3) ** 2)
    advice = suggest(table, {"gain": "max", "loss": "min"}, count=5)
    assert (runs(advice).b - 0.3).abs().max() < 0.15 and np.ptp(runs(advice).a) > 0.4
    assert max(each["gain"] for each in advice.pareto) == pytest.approx(table.gain.max())


def test_costs_steer_to_the_cheaper_of_equal_choices():
    table, rng = designed(16, "a")
    table = table.assign(
        metal=["Pd", "Ni"] * 8, y=np.sin(9 * table.a) + rng.normal(0, 0.2, 16), intervened="a+metal"
    )
    for cheap, dear in (("Ni", "Pd"), ("Pd", "Ni")):
        advice = suggest(table, "y", "max", costs={"metal": {cheap: 1, dear: 50}}, count=2)
        assert set(runs(advice).metal) == {cheap}


def test_constraints_are_read_with_names_as_people_write_them():
    columns = ["P3HT content (%)", "Na+", "oil"]
    low, high = parse_constraint("10 ≤ p3ht content + 2 Na+ - (oil - 4) / 2 <= 50", columns)
    assert high.weights == {"P3HT content (%)": 1, "Na+": 2, "oil": -0.5}
    assert (high.high, low.high, low.weights["Na+"]) == (48, -8, -2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"constraints": ["a * b <= 1"]}, "not linear"),
        ({"constraints": ["a + c <= 1"]}, "no column 'c'"),
        ({"constraints": ["a + b"]}, "no comparison"),
        ({"constraints": ["a + b >= 3"]}, "no setting within the bounds"),
        ({"log": ["a"]}, "above zero"),
        ({"choices": {"s": "DMF"}}, "needs a list"),
        ({"choices": {"s": ["x", "y"]}, "constraints": ["a + s <= 1"]}, "must hold numbers"),
        ({"bounds": {"a": (0, None)}}, "both of its bounds"),
        ({"bounds": {}}, "give bounds or choices"),
        ({"costs": {"a": -1}}, "price of 0 or more"),
        ({"costs": {"c": 1}}, "no column 'c'"),
    ],
)
def test_a_bad_search_space_is_named(options, message):
    with pytest.raises(InputError, match=message):
        suggest(None, "y", "max", **{"bounds": SQUARE, **options})


def test_a_campaign_file_gives_advice_and_a_report_that_stands_alone(proctor_command, tmp_path):
    flags = ("--count", 2, "--choices", "solvent=<b>,THF", "--report", "r.html", "--json")
    advice = json.loads(proctor_command("causal", "suggest", "--campaign", CAMPAIGN, *flags).stdout)
    best = coupling.run(np.random.default_rng(0), advice["best"]["values"])
    assert len(advice["suggestions"]) == 2 and best["yield"] > 60 and best["impurity"] < 4.3
    page = (tmp_path / "r.html").read_text()
    assert page.count("data:image/svg") == 3 and "<b>" not in page and "http" not in page
    (tmp_path / "bad.yaml").write_text("target: y\nbound: {a: [0, 1]}\n")
    assert "did you mean 'bounds'" in proctor_command("causal", "suggest", "--campaign", "bad.yaml").stderr


def test_the_flags_describe_a_first_design_whose_sheet_is_read_back(proctor_command):
    flags = ["--target", "y=max", "--target", "size=50", "--bounds", "t=1:9", "--integer", "t", "--count", 6]
    flags += ["--choices", "s=A,B", "--cost", "s=A:1,B:2", "--limit", "waste=:3", "--json"]
    assert (
        proctor_command("causal", "suggest", *flags, "--out", "first.csv", "--plot", "p.svg").returncode == 0
    )
    sheet = pd.read_csv("first.csv")
    sheet.assign(y=sheet.t, size=10 * sheet.t, waste=sheet.t / 2).to_csv("done.csv", index=False)
    advice = json.loads(proctor_command("causal", "suggest", "done.csv", *flags).stdout)
    assert advice["goals"] == {"y": "max", "size": 50} and advice["experiments"] == 6 and advice["pareto"]


def test_once_a_hill_is_known_the_runs_look_elsewhere():
    table, rng = designed(100)
    table[["a", "b"]] *= 0.4
    table["y"] = rng.normal(0, 0.004, 100) - (table.a - 0.2) ** 2 - (table.b - 0.2) ** 2
    advice = suggest(table, "y", "max", bounds=SQUARE, count=6)
    assert advice.best.values == pytest.approx({"a": 0.2, "b": 0.2}, abs=0.03)
    assert (runs(advice).max(axis=1) > 0.6).sum() >= 2


def test_a_limit_that_nothing_keeps_is_named():
    table, _ = designed(10)
    advice = suggest(table.assign(y=table.a, waste=5 + table.b), "y", "max", limits={"waste": (None, 4)})
    assert any(note.startswith("waste: no setting") for note in advice.notes)


def test_a_space_that_has_been_run_whole_repeats_its_best():
    table = pd.DataFrame({"s": list("xyxyxy"), "n": [1, 1, 2, 2, 3, 3], "y": [1, 2, 3, 4, 5, 7]})
    advice = suggest(table, "y", "max", choices={"s": ["x", "y"], "n": [1, 2, 3]})
    assert advice.suggestions[0].values == {"s": "y", "n": 3}
