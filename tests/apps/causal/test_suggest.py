import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

import proctor
from examples import fermenter
from proctor.apps.causal.data.columns import interventions
from proctor.core.errors import InputError
from tests.conftest import ROOT

EXAMPLE = ROOT / "examples" / "fermenter.csv"
FLAGS = ("--target", "yield", "--maximize", "--fixed", "oxygen", "--fixed", "foam")


def suggest(frame, goal="min", **options):
    return proctor.apps.causal.suggest(frame, target="y", goal=goal, **options)


def causes(advice):
    return {name for name, chance in advice.parents.items() if chance > 0.5}


def noted(advice, name):
    return " ".join(note for note in advice.notes if note.startswith(name))


@pytest.fixture
def frame():
    """root → a → y ← b, and y → child."""
    root, b, idle, *noise = np.random.default_rng(0).normal(size=(6, 200))
    a = root + noise[0]
    y = 2 * a - 1.5 * b + noise[1]
    return pd.DataFrame({"root": root, "a": a, "b": b, "idle": idle, "y": y, "child": y + noise[2]})


@pytest.mark.parametrize(
    ("surrogate", "goal", "values"),
    [("shipped", "min", {"a": -1, "b": 2}), ("dag", "max", {"a": 1, "b": -1})],
)
def test_it_sets_the_causes_and_not_the_best_predictor(frame, surrogate, goal, values):
    advice = suggest(
        frame, goal, bounds={"a": (-1, 1), "b": (-1, 2), "root": (-0.1, 0.1)}, surrogate=surrogate
    )
    assert causes(advice) == {"a", "b"} and advice.best.values == values
    assert advice.best.expected == pytest.approx(2 * values["a"] - 1.5 * values["b"], abs=0.6)
    assert advice.best.low < advice.usual.expected < advice.best.high and not advice.confirmed
    assert values.items() <= advice.suggestions[0].values.items()


def test_a_cause_that_cannot_be_set_is_moved_through_its_own_cause(frame):
    advice = suggest(frame, fixed=["a"], bounds={"root": (-2, 2), "b": (-1, 1)}, count=8)
    assert advice.best.values == {"root": -2, "b": 1}
    assert len({str(each.values) for each in advice.suggestions}) == 8
    for each in advice.suggestions:
        assert (
            "a" not in each.values
            and abs(each.values.get("root", 0)) <= 2
            and abs(each.values.get("b", 0)) <= 1
        )
    assert list(
        suggest(frame, fixed=["a"], bounds={"root": (-2, 2), "b": (-1, 1)}, at_most=1).best.values
    ) == ["root"]


def test_what_the_user_knows_is_believed(frame):
    advice = suggest(frame, causes=["idle"], not_causes="b")
    assert (advice.parents["idle"], advice.parents["b"]) == (1, 0) and "b" not in advice.best.values
    known = suggest(frame, causes=["a", "b"]).best
    assert 3.5 < known.high - known.low < 7


def test_rows_outside_the_bounds_are_learned_from(frame):
    advice = suggest(frame, bounds={"a": (10, 11), "b": (0.5, 0.5)}, fixed=["root"], goal="max")
    assert advice.best.values["a"] == 11 and advice.best.expected == pytest.approx(22, abs=1.5)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_an_optimum_inside_the_range_is_found_with_its_interaction(noise):
    rng = np.random.default_rng(1)
    first, second, third = rng.uniform(0, 4, (3, 60))
    y = (first - 1) ** 2 + (second - 2.5) ** 2 + (first - 1) * (second - 2.5) + noise * rng.normal(size=60)
    best = suggest(pd.DataFrame({"p": first, "q": second, "r": third, "y": y})).best
    assert best.values == pytest.approx({"p": 1, "q": 2.5}, abs=0.35)


def test_a_factorial_design_with_words_for_levels():
    grid = pd.MultiIndex.from_product(
        [[150, 190], ["no", "yes"], [1, 2, 3], [0, 1]], names=list("tcnk")
    ).to_frame(False)
    y = 0.1 * grid.t - 3 * (grid.c == "yes") + 1.5 * grid.n + np.random.default_rng(0).normal(0, 0.4, 24)
    advice = suggest(grid.assign(y=y, intervened="t+c+n+k"), count=3)
    assert advice.best.values.items() > {"t": 150, "c": "yes", "n": 1}.items() and "Too little data" in noted(
        advice, "Too"
    )
    assert all(each.values.get("n", 1) in (1, 2, 3) for each in advice.suggestions)


def test_noise_has_no_causes():
    advice = suggest(pd.DataFrame(np.random.default_rng(0).normal(size=(100, 6)), columns=list("abcdey")))
    assert not causes(advice) and advice.suggestions[0].values


def test_the_order_of_rows_and_columns_changes_nothing(frame):
    assert suggest(frame.iloc[::-1, ::-1], count=2).record() == suggest(frame, count=2).record()


@pytest.mark.parametrize("unit", [1e-15, 1e12])
def test_units_change_nothing(frame, unit):
    plain, scaled = suggest(frame), suggest(frame * unit)
    assert scaled.parents == pytest.approx(plain.parents, abs=1e-3)
    assert scaled.best.expected / unit == pytest.approx(plain.best.expected, rel=1e-2)


def test_awkward_columns_are_reported_by_name_and_spoil_nothing(frame):
    rng = np.random.default_rng(1)
    messy = frame.assign(
        run_id=np.arange(200) * 3 + 100,
        level=7.0,
        a_doubled=2 * frame.a + 1,
        total=frame.b + frame.idle,
        y_in_grams=1000 * frame.y,
        remark=[f"note {each}" for each in range(200)],
        day=pd.date_range("2026-01-01", periods=200),
        bench=rng.choice(["north", "south", "east"], 200),
        unused=np.nan,
        b=frame.b.astype(object).mask(np.arange(200) < 5).mask(np.arange(200) == 9, "spilled"),
    )
    advice = suggest(messy)
    assert causes(advice) == {"a", "b"} and advice.rows == 200
    reasons = {
        "run_id": "id",
        "level": "constant",
        "a_doubled": "collinear with a",
        "y_in_grams": "collinear",
    }
    reasons |= {"total": "collinear with b, idle", "remark": "text", "day": "dates", "bench": "3 categories"}
    for name, reason in (reasons | {"unused": "empty", "b": "'spilled' in row 9"}).items():
        assert reason in noted(advice, f"{name}:")


def test_every_name_in_a_joint_experiment_is_read():
    columns = ["dose (mg)", "time (h)", "Na+", "K+ (mM)"]
    marks = pd.Series(["dose (mg)+time (h)", "Dose + Na+", "Na++K+ (mM)", "time, dose", None, "none"])
    found = {name: np.flatnonzero(rows).tolist() for name, rows in interventions(marks, columns, "t").items()}
    assert found == {"dose (mg)": [0, 1, 3], "time (h)": [0, 3], "Na+": [1, 2], "K+ (mM)": [2]}


def test_many_gaps_are_filled_in(frame):
    holed = frame.mask((np.random.default_rng(0).random(frame.shape) < 0.12) & (frame.columns != "y"))
    advice = suggest(holed)
    assert causes(advice) == {"a", "b"} and advice.rows == 200 and "filled in" in noted(advice, "a:")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda frame: frame.assign(y=1), {}, "'y' is constant"),
        (lambda frame: frame.assign(y=[f"r{each}" for each in range(200)]), {}, "'y' is text"),
        (lambda frame: frame[["y"]], {}, "no column of varying numbers"),
        (lambda frame: frame.rename(columns={"b": "a"}), {}, "two columns are called 'a'"),
        (lambda frame: frame.assign(intervened="rot"), {}, "row 0, 'intervened'.*did you mean 'root'"),
        (lambda frame: frame, {"fixed": ["chld"]}, "did you mean 'child'"),
        (lambda frame: frame, {"bounds": {"a": (2, 1)}}, "'a' would run from 2 to 1"),
        (lambda frame: frame, {"bounds": {"a": 3}}, "'a' needs a low and a high"),
        (lambda frame: frame, {"bounds": {"y": (0, 1)}}, "is the target"),
        (lambda frame: frame, {"causes": ["a"], "not_causes": ["A"]}, "both as a cause"),
        (lambda frame: frame[["a", "y"]], {"fixed": ["a"]}, "no column is left that can be set"),
        (lambda frame: frame, {"goal": "up"}, "'min' or 'max'"),
    ],
)
def test_bad_input_is_named(frame, change, options, message):
    with pytest.raises(InputError, match=message):
        suggest(change(frame), **options)


def test_following_the_advice_reaches_the_optimum_and_the_intervals_hold():
    rng, inside = np.random.default_rng(5), []
    rows = [fermenter.run(rng) for _ in range(20)]
    for _ in range(10):
        advice = proctor.apps.causal.suggest(pd.DataFrame(rows), "yield", "max", fixed=["oxygen", "foam"])
        rows.append(fermenter.run(rng, advice.suggestions[0].values))
        inside.append(advice.suggestions[0].low <= rows[-1]["yield (%)"] <= advice.suggestions[0].high)
    assert np.mean([fermenter.run(rng, advice.best.values)["yield (%)"] for _ in range(200)]) > 65
    assert np.mean(inside) >= 0.8


@pytest.mark.parametrize("name", ["next.csv", "next.xlsx"])
def test_the_sheet_is_filled_in_and_read_beside_the_table(proctor_command, tmp_path, name):
    arguments = ("causal", "suggest", EXAMPLE, *FLAGS, "--count", 3, "--out", name, "--json")
    advice = json.loads(proctor_command(*arguments, "--plot", "p.svg").stdout)
    sheet = pd.read_excel(name) if name.endswith("xlsx") else pd.read_csv(name, sep=None, engine="python")
    assert list(sheet) == list(pd.read_csv(EXAMPLE)) and (tmp_path / "p.svg").stat().st_size
    assert [row.dropna().drop("intervened").to_dict() for _, row in sheet.iterrows()] == [
        each["values"] for each in advice["suggestions"]
    ]
    again = proctor_command(*arguments)
    assert again.returncode == 2 and "exists already" in again.stderr
    sheet.assign(**{"yield (%)": [66, 64, 61]}).to_csv("done.csv", index=False)
    later = json.loads(proctor_command("causal", "suggest", EXAMPLE, "done.csv", *FLAGS, "--json").stdout)
    assert (later["rows"], later["experiments"]) == (63, 7)


def test_a_sheet_pasted_under_a_table_that_has_no_intervened_column(frame, tmp_path):
    frame.to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    suggest(tmp_path / "a.csv").write_sheet(tmp_path / "next.csv")
    header, row = (tmp_path / "next.csv").read_text().splitlines()
    assert header.endswith(";intervened") and "." not in row
    with (tmp_path / "a.csv").open("a") as file:
        file.write(f"{header}\n0,5;-3;2;0;-9;-9;a+b\n")
    assert suggest(tmp_path / "a.csv").experiments == 1


def test_names_stay_text_in_sheets_and_plots(frame, tmp_path):
    advice = suggest(frame.rename(columns={"a": "=1+1", "b": r"$\oops$"}))
    for name in ("n.csv", "n.xlsx"):
        advice.write_sheet(tmp_path / name)
    advice.plot(tmp_path / "p.png")
    assert ",'=1+1," in (tmp_path / "n.csv").read_text()
    assert openpyxl.load_workbook(tmp_path / "n.xlsx").active["B1"].data_type == "s"
    advice.sheet().assign(y=-9).to_csv(tmp_path / "done.csv", index=False)
    assert (
        suggest([frame.rename(columns={"a": "=1+1", "b": r"$\oops$"}), tmp_path / "done.csv"]).experiments
        == 1
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "yield"], "one of --minimize and --maximize"),
        (["--target", "yeild", "--maximize"], "did you mean"),
        ([*FLAGS, "--bounds", "pH=4-6"], "X=LOW:HIGH"),
        ([*FLAGS, "--plot", "p.gif"], ".png"),
        ([*FLAGS, "--policy", "nowhere"], "not a run folder"),
    ],
)
def test_the_command_refuses_in_one_line(proctor_command, flags, message):
    result = proctor_command("causal", "suggest", EXAMPLE, *flags)
    assert result.returncode == 2 and message in result.stderr and not result.stdout


def test_a_frames_total_is_skipped_and_a_stale_one_refused(frame):
    frame = frame.abs().assign(site="North")
    table = pd.concat([frame, pd.DataFrame([{**frame.sum(numeric_only=True), "site": "Total"}])])
    assert suggest(table).rows == 200
    with pytest.raises(InputError, match="row 195: looks like a total"):
        suggest(table[5:])


def test_doses_in_two_units_are_converted_or_else_the_row_is_named(frame):
    frame["a"] = (1000 + 100 * frame.a).round()
    mixed = frame.assign(a=[f"{each / 1000:g} g" if each > 1200 else f"{each:g}" for each in frame.a])
    named = [suggest(each.rename(columns={"a": "a (mg)"})) for each in (frame, mixed)]
    assert named[0].best == named[1].best
    with pytest.raises(InputError, match=r"row \d+: '1\.\d+ g' is not in the unit"):
        suggest(mixed)
