import numpy as np
import pandas as pd
import pytest

from proctor.core.errors import InputError
from proctor.runs.cells import find_name, numbers
from proctor.runs.tables import read_table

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
        ("°C,y\n1,2\n".encode("cp1252"), "not UTF-8"),
        ("", "holds no table"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_doubtful_mark_can_be_given(tmp_path):
    assert read(tmp_path, "dose;y\n1.200;3\n", decimal=",")["dose"] == [1200]


def test_a_cell_in_another_unit_is_not_read():
    found = numbers(pd.Series(["5 mg", "7mg", "2 g", "n/a", "<1"]))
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
