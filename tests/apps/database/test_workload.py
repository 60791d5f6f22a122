from collections import Counter
from itertools import product

import numpy as np
import pytest

from proctor import InputError
from proctor.apps.database.knobs import Knob
from proctor.apps.database.query import sample_queries
from proctor.apps.database.statements import AQL
from proctor.apps.database.workload import SQL, read_workload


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


STATEMENTS = [
    "SELECT id,\n  replace(note, 'a', 'b') AS note\nFROM orders",
    "SELECT id,\n  1, replace(note, 'a', 'b'),\n  call,\n  show\nFROM orders",
    "SELECT body\n  #>> '{a,b}'",
    "SELECT * FROM t FOR NO KEY\nUPDATE",
    "SELECT 1 /* a /* nested; */ don't;\nSELECT */ + 2",
    "SELECT E'it\\'s;', 'a\\', $x$;\nSELECT $$ $x$, \"a;b\", '\n# not a remark'",
    "INSERT INTO t (a)\nVALUES (1) ON CONFLICT (a) DO\nUPDATE SET a = 2",
    "INSERT INTO t\nWITH a AS (SELECT 1)\nSELECT * FROM a",
    "WITH a AS (SELECT 1)\nUPDATE t SET b =\nreplace(b, 'x', 'y')\nWHERE c = 1",
    "MERGE INTO t USING s ON t.a = s.a WHEN MATCHED THEN\nDELETE WHEN NOT MATCHED THEN\nINSERT\nVALUES (1)",
    "SELECT * FROM unnest(ARRAY[1])\nWITH ORDINALITY",
    "SELECT a FROM t ORDER BY a FETCH FIRST 2 ROWS\nWITH TIES",
    "SELECT now()::timestamp\nWITH TIME ZONE",
    "SELECT 1 UNION ALL\nSELECT 2 EXCEPT\nSELECT 3",
    "EXPLAIN (ANALYZE, BUFFERS)\nSELECT * FROM t",
    "EXPLAIN ANALYZE SELECT * FROM t",
    "SHOW work_mem",
    "CALL refresh(1)",
    "VALUES (1)",
    "DELETE FROM t",
    "SELECT * FROM t",
]


@pytest.mark.parametrize("between", [";\n", "\n", "\n\n# don't\n2 "])
def test_any_two_statements_are_split_between_them_and_nowhere_else(tmp_path, between):
    wrong = []
    for pair in product(STATEMENTS, repeat=2):
        if [text for text, _ in read(tmp_path, between.join(pair))] != [
            " ".join(each.split()) for each in pair
        ]:
            wrong.append(pair)
    assert wrong == []


def test_sql_that_the_parser_does_not_know_is_left_whole_for_the_server(tmp_path):
    text = "INSERT INTO t\nSELECT a FROM s ORDER BY a USING <"
    assert read(tmp_path, f"{text};") == [(" ".join(text.split()), 1)]


def test_a_number_is_a_weight_only_between_queries(tmp_path):
    assert read(tmp_path, "3;SELECT 1\n2;SELECT a FROM t LIMIT\n5; SELECT 4") == [
        ("SELECT 1", 3),
        ("SELECT a FROM t LIMIT 5", 2),
        ("SELECT 4", 1),
    ]


def test_a_function_at_the_start_of_a_line_does_not_start_an_aql_query(tmp_path):
    aql = "FOR u IN users RETURN\nMERGE(u, {a: u.return})\nRETURN 1"
    assert [text for text, _ in read(tmp_path, aql, AQL)] == [
        "FOR u IN users RETURN MERGE(u, {a: u.return})",
        "RETURN 1",
    ]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_workload_is_read_in_the_encoding_that_it_was_saved_in(tmp_path, encoding):
    (path := tmp_path / "queries").write_text("SELECT * FROM caf\u00e9s;", encoding)
    assert read_workload(path, SQL)[0].text == "SELECT * FROM caf\u00e9s"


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
    sample = sample_queries(read_workload(tmp_path / "queries", SQL), 40)
    assert Counter(each.text for each in sample) == {"SELECT 1": 30, "SELECT 2": 10}


@pytest.mark.parametrize("knob", [Knob("a", 0, 1), Knob("b", 64, 2**17), Knob("c", 3, 3), Knob("d", 0, 8)])
def test_a_knob_covers_its_range_and_never_leaves_it(knob):
    values = [knob.from_unit(place) for place in np.linspace(-1, 2, 601)]
    assert (min(values), max(values)) == (knob.low, knob.high)
    assert all(knob.from_unit(knob.to_unit(value)) == value for value in values)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_weights_and_queries_are_the_same_under_every_line_ending(tmp_path, line_end):
    lines = ["-- weight: 6", "SELECT 1;", "-- weight: 4", "SELECT 2", "SELECT 3"]
    (path := tmp_path / "queries.sql").write_bytes(line_end.join(lines).encode())
    found = [(query.text, query.weight) for query in read_workload(path, SQL)]
    assert found == [("SELECT 1", 6), ("SELECT 2", 4), ("SELECT 3", 1)]


AQL_QUERIES = [
    "INSERT {a: 1} INTO log",
    "FOR u IN users\nFILTER u.a IN [1]\nUPDATE u\nWITH {a: 2} IN users OPTIONS {keepNull: false}",
    "UPSERT {a: 1}\nINSERT {a: 1}\nUPDATE {n: OLD.n + 1} IN counts",
    "FOR u IN users\nREMOVE u IN users\nINSERT u INTO archive",
    "INSERT {u: 1} INTO users\nLET made = NEW\nRETURN made",
    "REMOVE 'a' IN @@users\nRETURN 1",
    "FOR u IN users\nLET a = REPLACE(u, 1) IN [1]\nFOR v IN users\nRETURN v",
]


def test_aql_writes_without_a_return_are_split_between_queries_and_nowhere_else(tmp_path):
    for pair in product(AQL_QUERIES, repeat=2):
        assert [text for text, _ in read(tmp_path, "\n".join(pair), AQL)] == [
            " ".join(each.split()) for each in pair
        ]


def test_parameters_get_the_values_in_a_comment_and_operators_stay_operators(tmp_path):
    text = (
        "-- parameters: 'it''s $2', -4\nSELECT a ? 'b', a % s, '$1', x::int FROM t WHERE a = ? AND b -? > 0"
    )
    assert (
        read(tmp_path, text)[0][0]
        == "SELECT a ? 'b', a % s, '$1', x::int FROM t WHERE a = 'it''s $2' AND b -(-4) > 0"
    )
    with pytest.raises(InputError, match="line 2: give one value for each parameter"):
        read(tmp_path, "-- parameters: 1\nSELECT $1, $2")


def test_a_file_of_queries_is_not_taken_for_a_log(tmp_path):
    assert read(tmp_path, "-- LOG:  statement: mine\nSELECT query,\ncalls FROM t") == [
        ("SELECT query, calls FROM t", 1)
    ]


def test_an_export_of_the_statistics_is_weighted_by_its_calls(tmp_path):
    text = (
        'calls,query\n12,"SELECT a,\n b FROM t WHERE c = $1"\n99,BEGIN\n3,SELECT pg_terminate_backend($1)\n'
    )
    assert read(tmp_path, text) == [("SELECT a, b FROM t WHERE c = $1", 12)]
