import json
import os
from urllib.parse import urlsplit

import psycopg
import pytest

from proctor import InputError
from proctor.apps.database import PostgreSQLOptimizer
from proctor.apps.database.ablation import ablate
from proctor.apps.database.backends.capacity import safe_work_mem
from tests import servers


@pytest.fixture
def workload(tmp_path):
    def written(text):
        (tmp_path / "queries.sql").write_text(text)
        return tmp_path / "queries.sql"

    return written


def asked(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(sql).fetchone()[0]


def test_it_finds_what_the_workload_needs_and_leaves_the_server_as_it_was(
    postgres, workload, proctor_command
):
    # The wait stands for a cost that a busy machine cannot blur.
    path = workload("SELECT pg_sleep(CASE WHEN current_setting('jit') = 'on' THEN 0.03 ELSE 0.003 END)")
    everything = "SELECT string_agg(name || setting, ',' ORDER BY name) FROM pg_settings"
    before = asked(postgres, everything)
    options = ["--trials", 30, "--seconds", 0.1, "--start", "pool_size=2", "--bounds", "work_mem=1MB:8MB"]
    done = proctor_command("database", "tune", postgres, "--workload", path, *options, "--out", "report.json")
    report = json.loads((path.parent / "report.json").read_text())
    assert done.returncode == 0 and "SET jit = 'off';" in done.stdout
    assert "SET work_mem" not in done.stdout and "SET max_parallel" not in done.stdout
    assert report["ratios"]["p95"]["high"] < 0.7 and len(report["trials"]) < 30
    assert all(1024 <= each["setting"]["work_mem"] <= 8192 for each in report["trials"])
    assert asked(postgres, everything) == before and "s3cret" not in f"{done.stdout}{done.stderr}{report}"


def test_a_timeout_is_a_failure_that_ends_the_trial_at_once(postgres, workload):
    optimizer = PostgreSQLOptimizer(postgres, workload("SELECT pg_sleep(0.02)"), seconds=0.1)
    with optimizer._runner(dry_run=False) as runner:
        hasty = runner.trial({**runner.start, "timeout": 0.002})
        assert hasty.cut_short and hasty.errors == 1 and hasty.p95 == 30 and runner.reward(hasty) < -1
        narrow = runner.interleaved([{**runner.start, "pool_size": 1}], 1)[0][0]
    assert narrow.p95 >= 8 * 0.02 * 0.9, "the wait for a connection counts"


def test_a_slow_setting_is_cut_short_and_its_queries_cancelled(postgres, workload):
    path = workload("SELECT pg_sleep(CASE WHEN current_setting('jit') = 'on' THEN 0.001 ELSE 600 END)")
    with PostgreSQLOptimizer(postgres, path, seconds=0.1)._runner(dry_run=False) as runner:
        trial = runner.trial({**runner.start, "jit": 0})
        assert trial.cut_short and runner.reward(trial) < 0 and not runner.trial(runner.start).errors


def test_nothing_is_written_unless_that_is_allowed(postgres, workload):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE TABLE visits (n int)")
    for text in ("INSERT INTO visits VALUES (1)", "WITH a AS (INSERT INTO visits VALUES (1)) SELECT 1"):
        unlocked = f"SELECT set_config('default_transaction_read_only', 'off', false);\n{text}"
        (note,) = PostgreSQLOptimizer(postgres, workload(unlocked), seconds=0.01).measure().notes
        assert "line 2. Pass --allow-writes" in note
    with pytest.raises(InputError, match="--allow-writes"):
        PostgreSQLOptimizer(postgres, workload(text), allow_writes=True).measure()
    assert asked(postgres, "SELECT count(*) FROM visits") == 0
    with PostgreSQLOptimizer(postgres, workload(text), seconds=0.01, allow_writes=True)._runner(
        dry_run=False
    ):
        assert asked(postgres, "SELECT count(*) FROM visits") >= 160


def test_a_dry_run_measures_the_start_alone(postgres, workload, proctor_command):
    arguments = ["database", "tune", postgres, "--workload", workload("SELECT 1"), "--seconds", 0.05]
    report = json.loads(proctor_command(*arguments, "--dry-run", "--json").stdout)
    assert [each["setting"] for each in report["trials"]] == [report["start"]] * 3
    assert report["start"]["work_mem"] == 4096 and report["before"]["throughput"]["low"] > 0
    assert "p95 latency" in proctor_command(*arguments, "--dry-run").stdout


@pytest.mark.parametrize(
    ("password", "query", "options", "message"),
    [
        ("wr0ng-word", "SELECT 1", [], "password authentication failed"),
        ("wr0ng%zz", "SELECT 1", [], "password authentication failed"),
        ("wr0ng?zz", "SELECT 1", [], "percent-encode"),
        ("s3cret-word", "SELECT 1;\nSELECT * FROM nowhere", [], 'line 2: relation "nowhere" does not exist'),
        ("s3cret-word", "SELECT 1 / (random() * 0)::int", [], "line 1: division by zero"),
        ("s3cret-word", "SELECT 1", ["--start", "fsync=off"], "no knob 'fsync'"),
        ("s3cret-word", "SELECT 1", ["--bounds", "work_mem=1MB:9GB"], "bounds must lie"),
    ],
)
def test_bad_input_is_named_without_the_password(
    postgres, workload, proctor_command, password, query, options, message
):
    url = postgres.replace("s3cret-word", password)
    done = proctor_command("database", "tune", url, "--workload", workload(query), *options)
    assert done.returncode == 2 and message in done.stderr and password[:5] not in done.stderr


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://proctor:wr0ng@tail@127.0.0.1:{port}/postgres",
        "postgresql://proctor:wr0ng/tail@127.0.0.1:{port}/postgres",
        "postgresql://proctor@127.0.0.1:{port}/postgres?password=wr0ng@tail",
        "host=127.0.0.1 port={port} user=proctor password=wr0ng@tail",
        "host=127.0.0.1 port={port} user=proctor password = 'wr0ng tail'",
        "host=127.0.0.1 port={port} user=proctor password=wr0ng tail",
    ],
)
def test_no_part_of_a_password_is_shown(postgres, workload, address):
    with pytest.raises(InputError) as refusal:
        PostgreSQLOptimizer(address.format(port=urlsplit(postgres).port), workload("SELECT 1")).measure()
    assert "wr0ng" not in str(refusal.value) and "tail" not in str(refusal.value)


def test_a_report_on_a_keyword_address_holds_no_password(postgres, workload):
    address = psycopg.conninfo.make_conninfo(**psycopg.conninfo.conninfo_to_dict(postgres))
    tuning = PostgreSQLOptimizer(address, workload("SELECT 1"), seconds=0.01).measure()
    assert "s3cret" not in f"{tuning}{tuning.record()}"


@pytest.mark.skipif(not servers.pgbouncer_program(), reason="needs PgBouncer")
@pytest.mark.parametrize("allow_writes", [False, True])
def test_behind_a_pooler_settings_reach_every_query_and_no_other_client(postgres, workload, allow_writes):
    state = "SELECT string_agg(name || setting, ',' ORDER BY name) FROM pg_settings"
    path = workload("SELECT 1 / (current_setting('work_mem') = '64kB')::int")
    start = {"work_mem": "64kB", "timeout": "1s", "jit": "off", "parallel_workers": 0}
    with servers.pgbouncer(postgres) as pooled:
        before = asked(pooled, state)
        optimizer = PostgreSQLOptimizer(pooled, path, seconds=0.05, start=start, allow_writes=allow_writes)
        with optimizer._runner(dry_run=False) as runner:
            assert (
                runner.reference.errors == 0 and runner.trial({**runner.start, "work_mem": 128}).errors == 1
            )
            assert asked(pooled, state) == before
            advice = runner.server.advice({"jit": 0})[0]
            assert advice == """ALTER ROLE "proctor" IN DATABASE "postgres" SET jit = 'off';"""
        assert asked(pooled, state) == before
        assert asked(pooled, "SELECT count(*) FROM pg_prepared_statements") == 0


@pytest.mark.parametrize(("limit", "pool_size"), [(5, 4), (1, 1)])
def test_a_role_with_a_connection_limit_is_kept_within_it(postgres, workload, limit, pool_size):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE ROLE reader{limit} LOGIN PASSWORD 's3cret-word' CONNECTION LIMIT {limit}")
    url = postgres.replace("//proctor:", f"//reader{limit}:")
    tuning = PostgreSQLOptimizer(url, workload("SELECT 1"), seconds=0.01).measure()
    assert tuning.start["pool_size"] == pool_size and not any(each.errors for each in tuning.trials)
    assert tuning.knobs[0].high == 4096, "this role cannot see the memory, so work_mem is not raised"


def test_work_mem_stays_within_what_the_memory_bears_at_every_connection(postgres, workload):
    settings = {"shared_buffers": 16384, "block_size": 8192, "hash_mem_multiplier": 2}
    settings |= {"max_connections": 100, "max_parallel_workers": 8}
    # 1 GB less 128 MB, for 108 processes with two hash tables of twice work_mem.
    assert safe_work_mem(settings, 2**20) == 2123

    def highest(**options):
        tuning = PostgreSQLOptimizer(postgres, workload("SELECT 1"), seconds=0.01, **options).measure()
        return tuning.knobs[0].high

    assert highest(memory="1GB") == highest(memory="1GB", bounds={"work_mem": ("1MB", "128MB")}) == 2123
    assert 1024 * 400 * highest() <= os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with pytest.raises(InputError, match="not known to bear more than 2123kB"):
        highest(memory="1GB", bounds={"work_mem": ("64MB", "128MB")})


@pytest.mark.slow
def test_a_change_that_gains_nothing_is_dropped_from_beside_one_that_does(postgres, workload):
    # The waits are long enough that a busy machine's delays stay under the least gain that counts.
    path = workload("SELECT pg_sleep(CASE WHEN current_setting('jit') = 'on' THEN 0.9 ELSE 0.3 END)")
    with PostgreSQLOptimizer(postgres, path, seconds=0.1)._runner(dry_run=False) as runner:
        assert ablate(runner, {"work_mem": 8192, "jit": 0, "parallel_workers": 4}, 12) == {"jit": 0}
