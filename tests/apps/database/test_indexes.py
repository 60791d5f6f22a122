"""Index advice on a real server, for schemas and workloads of many kinds."""

import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest

from proctor import InputError
from proctor.apps.database import PostgreSQLOptimizer
from tests import servers

SCHEMA = """
CREATE SCHEMA "Sales Dept"; CREATE SCHEMA app; CREATE SCHEMA tools;
CREATE TABLE app.users AS SELECT id, ('User' || id || '@example.org')::varchar(80) AS email,
    md5(id::text) AS token, id % 500 <> 0 AS active, jsonb_build_object('plan', 'p' || id % 2000) AS profile,
    ARRAY[id % 3000] AS tags, timestamptz '2025-01-01' + id * interval '10 min' AS joined, id % 2 AS half
    FROM generate_series(1, 20000) AS id;
ALTER TABLE app.users ADD PRIMARY KEY (id);
CREATE TABLE "Sales Dept"."Order ""x""; %s" AS SELECT id AS "Id", 1 + id * 7919 % 20000 AS "user",
    id * 31 % 9973 AS "Total $1", CASE WHEN id % 400 = 0 THEN 'open' ELSE 'done' END AS status,
    repeat('x', 40) AS filler FROM generate_series(1, 40000) AS id;
ALTER TABLE "Sales Dept"."Order ""x""; %s" ADD PRIMARY KEY ("Id");
CREATE VIEW app.orders AS SELECT "Id" AS id, "user" AS buyer, "Total $1" AS total, status
    FROM "Sales Dept"."Order ""x""; %s";
CREATE TABLE app.events (day int, device int, at int, note text) PARTITION BY RANGE (day);
CREATE TABLE app.early PARTITION OF app.events FOR VALUES FROM (0) TO (50);
CREATE TABLE app."Late" PARTITION OF app.events DEFAULT;
INSERT INTO app.events SELECT id % 100, 1 + id * 13 % 3001, id * 17 % 30011, 'n'
    FROM generate_series(1, 30000) AS id;
CREATE INDEX ON app.users (token);
ALTER TABLE app.events ADD FOREIGN KEY (device) REFERENCES app.users;
ANALYZE;
GRANT USAGE ON SCHEMA app, "Sales Dept", tools TO "Reader";
GRANT SELECT ON ALL TABLES IN SCHEMA app, "Sales Dept" TO "Reader"
"""
ORDERS = '"Sales Dept"."Order ""x""; %s"'
STATE = "SELECT (SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_extension), sum(id) FROM app.users"


def run(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@pytest.fixture(scope="module")
def server(postgres):
    """The database `plain` has no HypoPG, and `hypo` has it outside the search path."""
    with servers.postgres(settings=["shared_preload_libraries=pg_stat_statements", "fsync=off"]) as url:

        def address(database, role="proctor"):
            return f"{url.removesuffix('postgres')}{database}".replace("//proctor:", f"//{role}:")

        run(url, "CREATE ROLE \"Reader\" LOGIN PASSWORD 's3cret-word' CONNECTION LIMIT 2")
        run(url, "CREATE DATABASE plain")
        run(address("plain"), SCHEMA)
        run(url, "CREATE DATABASE hypo TEMPLATE plain")
        run(
            address("hypo"),
            "CREATE EXTENSION hypopg SCHEMA tools; CREATE EXTENSION pg_stat_statements SCHEMA tools",
        )
        run(url, "ALTER DATABASE plain SET search_path = app; ALTER DATABASE hypo SET search_path = app")
        yield address


@pytest.fixture
def advise(tmp_path):
    def advised(url, text, **options):
        (tmp_path / "queries.sql").write_text(text)
        return PostgreSQLOptimizer(url, tmp_path / "queries.sql", **options).advise_indexes()

    return advised


def leading(result):
    return sorted(index.columns[0] for index in result.indexes.indexes)


@pytest.mark.parametrize("database", ["plain", "hypo"])
@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("SELECT * FROM users WHERE email = 'User7@example.org'", ["email"]),
        ("SELECT * FROM users u WHERE 'user7@example.org' = lower(u.email)", ["lower((email)::text)"]),
        ("SELECT * FROM users WHERE email LIKE 'User777%'", ["email"]),
        ("SELECT * FROM users WHERE token ILIKE '%abcd%'", ["token"]),
        ("SELECT * FROM users WHERE profile ->> 'plan' = 'p7'", ["profile ->> 'plan'::text"]),
        ("""SELECT * FROM users WHERE profile @> '{"plan": "p7"}'""", ["profile"]),
        ("SELECT * FROM users WHERE tags && ARRAY[7]", ["tags"]),
        ("SELECT * FROM users WHERE NOT active", ["active"]),
        ("SELECT * FROM users WHERE id = 5 OR email = 'User7@example.org'", ["email"]),
        ("SELECT * FROM users ORDER BY joined DESC LIMIT 10", ["joined"]),
        ("SELECT max(joined) FROM users", ["joined"]),
        ("SELECT * FROM orders WHERE total IN (5, 6) OR buyer = 9", ['"Total $1"', '"user"']),
        ("SELECT * FROM orders WHERE buyer = 7 ORDER BY id DESC LIMIT 5", ['"user"']),
        ("SELECT * FROM users JOIN orders ON buyer = users.id WHERE token = md5('7')", ['"user"']),
        ("SELECT (SELECT sum(total) FROM orders WHERE buyer = u.id) FROM users u WHERE id < 5", ['"user"']),
        ("SELECT * FROM events WHERE device = 7", ["device"]),
        ("SELECT * FROM events e ORDER BY at DESC, device LIMIT 3", ["at"]),
        ("SELECT * FROM orders WHERE status = $1 AND total >= 0 LIMIT $2", ["status"]),
        ("SELECT * FROM orders WHERE status = 'open' LIMIT 12", ["status"]),
        ("SELECT count($1) FROM users WHERE joined BETWEEN $2 AND timestamptz $3", ["joined"]),
        ("SELECT * FROM events WHERE note = %s AND device = ANY(%s)", ["device"]),
        ("-- parameters: 'open'\nSELECT * FROM orders WHERE status = :status", ["status"]),
        ("SELECT extract($1 FROM joined) FROM users WHERE profile ->> $2 = $3 AND email = $4", ["email"]),
        ("DELETE FROM users WHERE id = $1", ["device"]),
        (
            """SET search_path TO 'Sales Dept';\nSELECT * FROM "Order ""x""; %s" WHERE "user" = 1""",
            ['"user"'],
        ),
        ("SELECT * FROM users WHERE token = md5('7');\nSELECT * FROM users WHERE id = 7", []),
        ("SELECT sum(length(email)) FROM users WHERE half = 1 AND active", []),
        ("SELECT * FROM users WHERE joined::date = '2025-01-05'", []),
    ],
)
def test_the_index_that_a_query_lacks_is_advised_to_a_role_that_only_reads(
    server, advise, database, query, keys
):
    result = advise(server(database, "Reader"), query)
    assert leading(result) == keys
    assert (result.indexes.costed_by == "HypoPG") == (database == "hypo")
    if database == "plain":
        run(
            server(database),
            f"BEGIN; {''.join(result.indexes.statements).replace(' CONCURRENTLY', '')} ROLLBACK",
        )


def test_the_printed_statements_run_as_they_are_and_leave_nothing_more_to_advise(server, advise):
    run(server("postgres"), "CREATE DATABASE copy TEMPLATE plain")
    url = f"{server('copy')}?options=-csearch_path%3Dapp"
    workload = "SELECT * FROM events WHERE device = 7; SELECT * FROM orders WHERE buyer = 7;"
    workload += "SELECT * FROM users WHERE lower(email) = 'user7@example.org'"
    statements = advise(url, workload).indexes.statements
    assert f'CREATE INDEX CONCURRENTLY ON {ORDERS} ("user");' in statements
    for statement in statements:
        run(url, statement)
    assert run(url, "SELECT count(*) FROM pg_indexes WHERE tablename IN ('events', 'early', 'Late')") == [
        (3,)
    ]
    assert leading(advise(url, workload)) == []


@pytest.mark.parametrize("role", ["proctor", "Reader"])
def test_an_index_that_costs_the_writes_more_than_it_saves_is_not_advised(server, advise, role):
    read = "SELECT * FROM users WHERE email = 'User7@example.org';\n"
    for write in ("INSERT INTO users (id) VALUES ($1)", "UPDATE Users SET EMAIL = 'a' WHERE id = 7"):
        assert leading(advise(server("hypo", role), f"{read}5 {write}")) == ["email"]
        assert leading(advise(server("hypo", role), f"{read}5000 {write}")) == []


def test_a_write_that_scans_is_given_an_index_and_never_run_with_chosen_values(server, tmp_path):
    before = run(server("plain"), STATE)
    (tmp_path / "queries.sql").write_text("UPDATE users SET id = -id WHERE email = $1")
    result = PostgreSQLOptimizer(server("plain"), tmp_path / "queries.sql", allow_writes=True).tune()
    assert leading(result) == ["email"] and not result.trials and run(server("plain"), STATE) == before


@pytest.mark.parametrize("selector", ["greedy", "agent"])
def test_the_budget_goes_to_the_index_that_saves_most(server, advise, selector):
    workload = "20 SELECT * FROM orders WHERE buyer = 7; 3 SELECT * FROM orders WHERE total = 7"
    assert len(leading(advise(server("hypo"), workload, selector=selector))) == 2
    advice = advise(server("hypo"), workload, budget="1MB", selector=selector).indexes
    assert [index.columns for index in advice.indexes] == [['"user"']] and "Over the budget" in str(advice)


def test_an_index_is_built_only_if_allowed_and_is_rolled_back(server, advise):
    before = run(server("plain"), STATE)
    workload = "SELECT * FROM users WHERE token LIKE '%abcd%'; SELECT * FROM events WHERE device = 7"
    assert advise(server("plain"), workload).indexes.measured_time_ratio is None
    advice = advise(server("plain"), workload, allow_builds=True).indexes
    assert [index.measured_speedup > 1 for index in advice.indexes] == [True, True]
    refused = advise(server("plain", "Reader"), workload, allow_builds=True).indexes
    assert len(refused.indexes) == 2 and "not confirmed" in str(refused)
    assert run(server("plain"), STATE) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_index_is_left_by_a_run_that_is_stopped(server, tmp_path, stop):
    url = server("plain")
    before = run(url, STATE)
    # The query is slow only once the index is there.
    built = "(SELECT count(*) FROM pg_index WHERE indrelid = 'users'::regclass) - 2"
    (tmp_path / "queries.sql").write_text(
        f"SELECT pg_sleep({built}) FROM users WHERE email = 'User7@example.org'"
    )
    command = [Path(sys.executable).with_name("proctor"), "database", "tune", url, "--allow-builds"]
    locked = "SELECT 1 FROM pg_locks WHERE relation = 'users'::regclass AND mode = 'ShareLock'"
    with subprocess.Popen([*command, "--workload", tmp_path / "queries.sql"]) as process:
        while not run(url, locked):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(stop)
    run(url, "BEGIN; LOCK users; ROLLBACK")
    assert run(url, STATE) == before


@pytest.mark.skipif(not servers.pgbouncer_program(), reason="needs PgBouncer")
def test_nothing_hypothetical_reaches_a_poolers_other_clients(server, advise):
    with servers.pgbouncer(server("hypo")) as pooled:
        assert leading(advise(pooled, "SELECT * FROM users WHERE email = $1")) == ["email"]
        assert run(pooled, "SELECT 1 FROM tools.hypopg() UNION SELECT 1 FROM pg_prepared_statements") == []


def test_the_command_takes_its_workload_from_the_statistics(server, proctor_command):
    url = server("hypo")
    run(url, "SELECT tools.pg_stat_statements_reset()")
    with psycopg.connect(url, autocommit=True) as connection:
        for number in range(10):
            connection.execute(
                f"SELECT 1 FROM users WHERE lower(email) = 'u{number}' AND joined < now() - interval '1 day'"
            )
            connection.execute("SELECT * FROM orders WHERE status = %s LIMIT 500", ["open"])
            connection.execute(f"UPDATE users SET half = half + 0 WHERE id = {number}")
        connection.execute(
            "CREATE TEMP TABLE gone AS SELECT 1; SELECT * FROM gone; SELECT pg_advisory_lock(1)"
        )
    done = proctor_command(
        "database", "tune", url, "--workload", "pg_stat_statements", "--dry-run", "--seconds", 0.05, "--json"
    )
    report = json.loads(done.stdout)
    assert sorted(each["columns"][0] for each in report["index_advice"]["indexes"]) == [
        "lower((email)::text)",
        "status",
    ]
    assert report["before"]["errors"] == 0 and 'relation "gone" does not exist' in report["notes"][0]


def test_a_query_that_fails_is_named_with_its_cause(server, advise):
    with pytest.raises(InputError, match=r'line 2: column "mail" does not exist, in: SELECT mail FROM users'):
        advise(server("plain"), "SELECT 1;\nSELECT mail FROM users WHERE id = $1")
    with pytest.raises(InputError, match="pg_stat_statements is not installed"):
        PostgreSQLOptimizer(server("plain"), "pg_stat_statements").advise_indexes()


def test_fixed_width_text_one_long_value_and_missing_statistics_mislead_no_advice(server, advise):
    run(server("postgres"), "CREATE DATABASE odd")
    run(
        url := server("odd"),
        """CREATE TABLE people WITH (autovacuum_enabled = off) AS
        SELECT (ARRAY['DE', 'FR'])[1 + id % 2]::char(2) AS country, md5(id::text) AS name,
        md5(id::text) AS note FROM generate_series(1, 40000) AS id""",
    )
    run(
        url,
        "INSERT INTO people SELECT 'DE', 'x', string_agg(md5(n::text), '') FROM generate_series(1, 300) n",
    )
    assert any("Run ANALYZE" in each for each in advise(url, "TABLE people LIMIT 1").indexes.notes)
    run(url, "ANALYZE")
    assert leading(advise(url, "SELECT * FROM people WHERE country = $1 AND name = $2")) == ["name"]
    assert leading(advise(url, "SELECT * FROM people WHERE country = $1")) == []
    (statement,) = advise(url, "SELECT * FROM people WHERE note = md5('7')").indexes.statements
    assert "USING hash" in statement
    run(url, statement)
