import json

import psycopg
import pytest

from proctor import InputError
from proctor.apps.database import PostgreSQLOptimizer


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
    assert report["ratios"]["p95"]["high"] < 0.7 and len(report["trials"]) < 30
    assert all(1024 <= each["setting"]["work_mem"] <= 8192 for each in report["trials"])
    assert asked(postgres, everything) == before and "s3cret" not in f"{done.stdout}{done.stderr}{report}"


def test_a_timeout_is_a_failure_that_ends_the_trial_at_once(postgres, workload):
    optimizer = PostgreSQLOptimizer(postgres, workload("SELECT pg_sleep(0.02)"), seconds=0.1)
    with optimizer._bench(dry_run=False) as bench:
        hasty = bench.trial({**bench.start, "timeout": 0.002})
        assert hasty.cut_short and hasty.errors == 1 and hasty.p95 == 30 and bench.reward(hasty) < -1
        narrow = bench.interleaved([{**bench.start, "pool_size": 1}], 1)[0][0]
    assert narrow.p95 >= 8 * 0.02 * 0.9, "the wait for a connection counts"


def test_a_slow_setting_is_cut_short_and_its_queries_cancelled(postgres, workload):
    path = workload("SELECT pg_sleep(CASE WHEN current_setting('jit') = 'on' THEN 0.001 ELSE 600 END)")
    with PostgreSQLOptimizer(postgres, path, seconds=0.1)._bench(dry_run=False) as bench:
        trial = bench.trial({**bench.start, "jit": 0})
        assert trial.cut_short and bench.reward(trial) < 0 and not bench.trial(bench.start).errors


def test_nothing_is_written_unless_that_is_allowed(postgres, workload):
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute("CREATE TABLE visits (n int)")
    for text in ("INSERT INTO visits VALUES (1)", "WITH a AS (INSERT INTO visits VALUES (1)) SELECT 1"):
        unlocked = f"SELECT set_config('default_transaction_read_only', 'off', false);\n{text}"
        with pytest.raises(InputError, match=r"line 2.*--allow-writes"):
            PostgreSQLOptimizer(postgres, workload(unlocked), seconds=0.01).tune()
    with pytest.raises(InputError, match="--allow-writes"):
        PostgreSQLOptimizer(postgres, workload(text), allow_writes=True).measure()
    assert asked(postgres, "SELECT count(*) FROM visits") == 0
    with PostgreSQLOptimizer(postgres, workload(text), seconds=0.01, allow_writes=True)._bench(dry_run=False):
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
        ("wr0ng%zz", "SELECT 1", [], "percent-encode"),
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
