from collections import Counter

import numpy as np
import pytest

from proctor import InputError
from proctor.apps.database.knobs import Knob
from proctor.apps.database.workload import AQL, SQL, dealt, read_workload


def read(tmp_path, text, dialect=SQL):
    (path := tmp_path / "queries").write_bytes(text.encode())
    return [(" ".join(each.text.split()), each.weight) for each in read_workload(path, dialect)]


@pytest.mark.parametrize(
    "text",
    [
        "-- weight: 3\nSELECT a FROM t;\nSELECT ';' UNION SELECT $$;$$;",
        "\ufeff# mine\r\n\r\nSELECT a\r\nFROM t -- Weight = 3\r\n\r\nSELECT ';' UNION\r\nSELECT $$;$$\r\n",
        "3\tSELECT a FROM t\n1\tSELECT ';' UNION SELECT $$;$$\n0 SELECT never",
        "SELECT a FROM t; /* weight: 3.0 */\n;;SELECT ';' UNION SELECT $$;$$ -- don't",
    ],
)
def test_a_workload_as_people_type_it(tmp_path, text):
    assert read(tmp_path, text) == [("SELECT a FROM t", 3), ("SELECT ';' UNION SELECT $$;$$", 1)]


def test_a_query_goes_on_until_it_is_whole(tmp_path):
    sql = "WITH a AS (\nSELECT 1\n)\nSELECT * FROM a\nLIMIT\n5\nINSERT INTO t\nSELECT 1"
    assert [text for text, _ in read(tmp_path, sql)] == [
        "WITH a AS ( SELECT 1 ) SELECT * FROM a LIMIT 5",
        "INSERT INTO t SELECT 1",
    ]
    aql = 'FOR u IN users\nFOR o IN orders\nLET n = "it\\"s"\nRETURN n\n// weight: 2\nRETURN 1'
    assert [weight for _, weight in read(tmp_path, aql, AQL)] == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT 1\0 FROM t", "holds NUL characters"),
        ("-- nothing\n", "has 0 queries"),
        ("SELECT 1;\nSET fsync = off;", "line 2: 'set' does not start a query"),
        ("SELECT 1;\n\nSELECT 'a", "line 3: a quotation is not closed"),
        ("-- weight: 1,000\nSELECT 1", "'1,000' is not a plain number"),
        ("-- weight: -2\nSELECT 1", "'-2' is not a plain number"),
    ],
)
def test_a_bad_workload_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_hand_follows_the_weights(tmp_path):
    read(tmp_path, "3 SELECT 1\nSELECT 2")
    hand = dealt(read_workload(tmp_path / "queries", SQL), 40)
    assert Counter(each.text for each in hand) == {"SELECT 1": 30, "SELECT 2": 10}


@pytest.mark.parametrize("knob", [Knob("a", 0, 1), Knob("b", 64, 2**17), Knob("c", 3, 3), Knob("d", 0, 8)])
def test_a_knob_covers_its_range_and_never_leaves_it(knob):
    values = [knob.value(place) for place in np.linspace(-1, 2, 601)]
    assert (min(values), max(values)) == (knob.low, knob.high)
    assert all(knob.value(knob.place(value)) == value for value in values)
