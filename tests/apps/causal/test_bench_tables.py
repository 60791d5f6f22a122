"""Tables as they are kept at the bench."""

import unicodedata

import numpy as np
import pandas as pd
import pytest

from proctor.apps.causal import suggest
from proctor.core.errors import InputError

BOUNDS = {"heat": (20, 100), "ph": (4, 9)}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"heat": rng.uniform(20, 100, 18).round(1), "ph": rng.uniform(4, 9, 18).round(2)})
    return table.assign(y=(table.heat / 10 + table.ph + rng.normal(0, 0.1, 18)).round(2))


@pytest.fixture
def library():
    rng = np.random.default_rng(0)
    names = [f"L{each:02}" for each in range(40)]
    return pd.DataFrame({"id": names, "size": rng.uniform(1, 9, 40).round(2), "kind": ["P", "N"] * 20})


@pytest.mark.parametrize("word", ["NA", "nan", "None", "Éther"])
def test_a_listed_choice_is_read_from_a_file_whatever_its_spelling(table, word, tmp_path):
    table["base"] = [unicodedata.normalize("NFD", word), "KOH"] * 9
    table["y"] += [20, 0] * 9
    table.to_csv(tmp_path / "runs.csv", index=False)
    advice = suggest(tmp_path / "runs.csv", "y", "max", bounds=BOUNDS, choices={"base": ["KOH", word]})
    assert advice.best.values["base"] == word and "base" in advice.confirmed
    assert not any(note.startswith("base") for note in advice.notes)


def test_a_reading_beside_knobs_that_have_bounds_is_not_set(table):
    table["colour"] = table.y + np.random.default_rng(1).normal(0, 0.5, 18)
    advice = suggest(table, "y", "max", bounds=BOUNDS, count=4)
    assert all(each.values.keys() == BOUNDS.keys() for each in advice.suggestions)
    assert advice.experiments == 18 and advice.best.low > table.y.quantile(0.75)


def test_bounds_on_a_few_of_many_columns_do_not_make_observations_experiments(table):
    advice = suggest(table, "y", "max", bounds={"heat": (20, 100)})
    assert advice.experiments == 0 and not advice.confirmed and "ph" in advice.best.values


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Date", 46090 + 2 * np.arange(18)),
        ("runDate", 20260301 + np.arange(18)),
        ("timestamp", 1.77e9 + 4000.5 * np.arange(18)),
        ("Replicate", [1, 2, 3] * 6),
        ("rep no.", [1, 2] * 9),
    ],
)
def test_bookkeeping_in_numbers_is_no_knob(table, name, values):
    advice = suggest(table.assign(**{name: values}), "y", "max")
    assert advice.parents == suggest(table, "y", "max").parents


def test_a_result_past_the_limit_of_detection_counts_as_that_limit(table):
    floored = table.assign(y=table.y.clip(lower=10))
    typed = floored.assign(y=[y if y > 10 else "< 10" for y in floored.y])
    advice = suggest(typed, "y", "min", bounds=BOUNDS)
    assert advice.pending == 0 and advice.best == suggest(floored, "y", "min", bounds=BOUNDS).best
    assert "'< 10' in row" in advice.notes[0]


def test_a_slipped_decimal_point_is_named(table):
    assert not any("far from" in note for note in suggest(table, "y", "max", bounds=BOUNDS).notes)
    table.loc[3, "y"] = 125
    assert any("125 is far from" in note for note in suggest(table, "y", "max", bounds=BOUNDS).notes)


def test_results_may_name_candidates_by_their_id_alone(library):
    full = library[:12].assign(y=library["size"] + 3 * (library.kind == "P"))
    partly = pd.concat([full[:8][["id", "y"]], full[8:]])
    expected = suggest(full, "y", "max", candidates=library, count=2).suggestions
    for results in (full[["id", "y"]], partly):
        assert suggest(results, "y", "max", candidates=library, count=2).suggestions == expected
    with pytest.raises(InputError, match="'L00' is not among the candidates"):
        suggest(full[["id", "y"]], "y", "max", candidates=library[1:])


def test_a_new_knob_is_told_to_bring_its_column(table):
    with pytest.raises(InputError, match="a new knob needs a column"):
        suggest(table, "y", "max", bounds={**BOUNDS, "salt": (0, 1)})
