import gzip

import numpy as np
import pandas as pd
import pytest

from proctor.core.errors import InputError
from proctor.runs.io import table_reader
from proctor.runs.io.table_cells import find_name, numbers
from proctor.runs.io.table_reader import read_table

CLEAN = {"dose": [1.5, -2.0, 1200.25], "y": [3.0, 4.5, 6.0]}


def read(tmp_path, content, **options):
    (path := tmp_path / "t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return values_of(read_table(path, "y", **options))


def values_of(table):
    return {
        name.lower(): numbers(column, table.decimal).values.tolist() for name, column in table.frame.items()
    }


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffdose,y\r\n1.5,3\r\n-2,4.5\r\n1200.25,6",
        "sep=;\ndose;y\n1,5;3\n-2;4,5\n1.200,25;6\n",
        'Trial of y, March\n\n"Dose", Y\n1.5, 3\n\n−2, 4.5\n,\n"1,200.25", 6\nTotal,13.5\n',
        "dose\ty\t\n1.5 mg\t3\t\n-2 mg\t4.5\t\ndose\ty\t\n1 200.25 mg\t6e0\t\n",
    ],
    ids=["windows", "german", "typed", "pasted"],
)
def test_a_table_is_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == CLEAN


def test_the_sheet_with_the_column_is_found_under_its_title(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["a trial"]}).to_excel(book, sheet_name="notes", index=False)
        pd.DataFrame(CLEAN).to_excel(book, sheet_name="data", index=False, startrow=3, startcol=1)
    assert values_of(read_table(tmp_path / "t.xlsx", "y")) == CLEAN


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dose;y\n1.200;3\n2.500;4\n", "'1.200' could be a decimal or thousands"),
        ("dose,y\n1,2\n1,5,3\n", "row 3: has more cells"),
        ("dose,y\n1,2\n1,5,3,4,5,6\n", "row 3: has more cells"),
        ("dose,why\n1,2\n", "has no column 'y'"),
        (b"\x81\x8d,y\n1,2\n", "is not text in UTF-8, UTF-16 or Windows-1252"),
        ("", "holds no table"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_doubtful_mark_can_be_given(tmp_path):
    assert read(tmp_path, "dose;y\n1.200;3\n", decimal=",")["dose"] == [1200]


def test_a_cell_in_another_unit_is_not_read():
    found = numbers(pd.Series(["5 mg", "7mg", "2 ml", "n/a", "<1"]))
    assert np.array_equal(found.values, [5, 7, np.nan, np.nan, np.nan], equal_nan=True)
    assert (found.unit, found.unread.tolist()) == ("mg", [2, 4])


def test_a_name_is_matched_loosely_only_where_that_is_unambiguous():
    names = ["T", "t", "Dose (mg)", "flow (in)", "flow (out)"]
    assert [find_name(each, names) for each in ("t", "dose", "flow", "dose (g)")] == [
        "t",
        "Dose (mg)",
        None,
        None,
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["°C", "½ µg ±", "Größe", "été à Ø"])
def test_excels_encodings_are_read(tmp_path, encoding, name):
    assert read(tmp_path, f"{name}\ty\r\n1\t2\r\n".encode(encoding)) == {name.lower(): [1], "y": [2]}


def test_the_size_limit_holds_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(table_reader, "MAX_BYTES", 10**6)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 10**6))
    with pytest.raises(InputError, match="over the limit of 1 MB"):
        read_table(tmp_path / "t.csv.gz", "y")


RUNS = "run,heat,y\na,60,1.5\nb,70,2.25\nc,85,4\nd,65,3\n"


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        (RUNS + "All runs,280,10.75\n", "row 6, as a total"),
        (RUNS + ",280,10.75\n", "row 6, as a total"),
        (RUNS + "Yhteensä,280,10.8\n", "row 6, as a total"),
        (RUNS + "Overall,70,10.75\n", "row 6, as a total"),
        (RUNS + "Total for March,,10.75\n", "row 6, as a total"),
        (RUNS + "Average,70,2.69\n", "row 6, as a mean"),
        (RUNS.replace("y\n", "y\nEverything,280,10.75\n"), "row 2, as a total"),
        ("heat,y\n60,1.5\n70,2.25\n85,4\n65,3\n280,10.75\n", "row 6, as a total"),
        ("heat,y\n60,1.5\n70,2.25\n85,4\n65,3\nmax,4\n", "row 6, as a summary"),
        (
            "run,heat,y\na,60,1.5\nb,70,2.25\n,130,3.75\nc,85,4\nd,65,3\n,150,7\nBoth,280,10.75\n",
            "rows 4 and 7-8, as a total",
        ),
    ],
)
def test_a_summary_row_is_known_by_its_arithmetic_and_named(tmp_path, text, skipped):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv", "y")
    assert values_of(table)["y"] == [1.5, 2.25, 4, 3]
    assert [skipped in note for note in table.notes] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "plan,y,chance\nbasic,1,0.5\npro,0,0.25\nmax,1,0.25\nmax,1,0.25\n",
        "plan,y,chance\nbasic,1,0.5\npro,0,0.5\nbasic,0,0.5\npro,1,0.5\nmax,1,0.5\n",
        "method,y\nknn,0.7\nforest,0.8\nzero,0.3\nmean,0.5\n",
        "job,arrival,y\nj0,0,5\nj1,1,5\nj2,2,5\nj3,3,5\nj4,6,5\n",
        "x,y\n1,1\n2,2\n3,3\n4,4\n",
    ],
)
def test_a_real_row_is_kept_whatever_it_is_called(tmp_path, text):
    assert len(read(tmp_path, text)["y"]) == text.count("\n") - 1


def test_random_logs_and_experiments_lose_no_row(tmp_path):
    rng = np.random.default_rng(0)
    for trial in range(150):
        size = int(rng.integers(6, 40))
        columns = {
            "y": rng.integers(0, [2, 6, 100][trial % 3], size),
            "plan": rng.choice(["min", "max", "mean", "sum"], size),
            "dose": rng.normal(5, 2, size).round(1),
            "level": rng.integers(1, 4, size),
        }
        frame = pd.DataFrame(columns).iloc[:, : 3 + trial % 2]
        assert len(read(tmp_path, frame.to_csv(index=False))["y"]) == size, frame


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.5k", "900", "2M"], [1500, 900, 2e6]),
        (["$1.5M", "$900K", "$20"], [1.5e6, 9e5, 20]),
        (["1.2 million", "3k€"], [1.2e6, 3000]),
        (["300 K", "310K"], [300, 310]),
        (["1.5M", "900"], [np.nan, 900]),
        (["50%", "0.25"], [np.nan, 0.25]),
    ],
)
def test_a_multiple_is_applied_or_else_not_read(cells, values):
    assert np.array_equal(numbers(pd.Series(cells)).values, values, equal_nan=True)


def test_labels_stay_as_typed(tmp_path):
    (tmp_path / "t.csv").write_text("Version,y\n1.1,1\n1.10,2\n007,5\nNA,4\n")
    table = read_table(tmp_path / "t.csv", "y", labels=["version"])
    assert table.frame["Version"].tolist() == ["1.1", "1.10", "007", "NA"]


def batches():
    rng = np.random.default_rng(0)
    columns = {
        "site": np.repeat(["North", "South"], 12),
        "heat": rng.uniform(20, 40, 24),
        "y": rng.gamma(9, size=24),
    }
    return pd.DataFrame(columns).round(1)


def summary(label, rows, statistic="sum"):
    return pd.DataFrame([{"site": label, **rows[["heat", "y"]].agg(statistic).round(1)}])


@pytest.mark.parametrize(
    ("parts", "row"),
    [
        (lambda rows: [rows[1:], summary("Total", rows)], 25),
        (lambda rows: [rows, summary("Total", rows[:18])], 26),
        (lambda rows: [rows, summary("Total", rows[:4])], 26),
        (lambda rows: [rows[:6], summary("Gesamt", rows)], 8),
        (lambda rows: [rows[1:], summary(None, rows)], 25),
        (lambda rows: [summary("Total", rows), rows[1:]], 2),
        (lambda rows: [rows[1:12], summary("North total", rows[:12]), rows[12:]], 13),
        (lambda rows: [rows[1:], summary("Average", rows, "mean")], 25),
    ],
)
def test_a_summary_that_is_out_of_date_is_refused_by_its_row(tmp_path, parts, row):
    with pytest.raises(InputError, match=f"row {row}: looks like a total"):
        read(tmp_path, pd.concat(parts(batches())).to_csv(index=False))


def test_an_ordinary_row_called_total_is_data(tmp_path):
    rows = batches()
    assert len(read(tmp_path, pd.concat([rows, summary("Total", rows[:1])]).to_csv(index=False))["y"]) == 25


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("dose (mg)", ["900", "1.495 g", "20 µg"], [900, 1495, 0.02]),
        ("dose [g]", ["900 mg", "800 mg"], [0.9, 0.8]),
        ("dose", ["900 mg", "800mg", "1.2 Grams"], [900, 800, 1200]),
        ("wait (min)", ["45", "1.5 hrs", "30 s"], [45, 90, 0.5]),
        ("salt (g/L)", ["2", "500 mg/l"], [2, 0.5]),
        ("salt (mM)", ["2", "500 µM", "3 mm"], [2, 0.5, np.nan]),
        ("heat (°C)", ["20", "70 °F"], [20, np.nan]),
        ("dose", ["900", "1.495 g"], [900, np.nan]),
        ("dose", ["900 mg", "800"], [900, 800]),
    ],
)
def test_units_are_converted_to_the_columns_or_else_not_read(name, cells, values):
    found = numbers(pd.Series(cells, name=name))
    assert np.array_equal(found.values, values, equal_nan=True)
    assert list(found.unconverted) == np.flatnonzero(np.isnan(values)).tolist()


@pytest.mark.parametrize(
    ("name", "encoding"), [("темп", "cp1251"), ("вес", "koi8_r"), ("πίεση", "cp1253"), ("温度", "gbk")]
)
def test_another_scripts_encoding_is_refused(tmp_path, name, encoding):
    with pytest.raises(InputError, match="save it as UTF-8"):
        read(tmp_path, f"{name},y\n1,2\n".encode(encoding))


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx"])
def test_a_column_with_a_leading_zero_stays_as_typed(tmp_path, name):
    frame = pd.DataFrame({"zip": ["10001"] * 400 + ["02134"], "y": 0.05})
    (frame.to_csv if name == "t.csv" else frame.to_excel)(tmp_path / name, index=False)
    table = read_table(tmp_path / name, "y")
    assert table.frame.iloc[-2:].to_numpy().tolist() == [["10001", 0.05], ["02134", 0.05]]
    assert numbers(table.frame["zip"]).values[-1] == 2134
