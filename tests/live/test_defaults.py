"""What a Decider does when it is left to its defaults."""

import os
import shutil
import sqlite3
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
import pytest

from proctor import Decider, InputError
from proctor.live.log_reader import read_log
from tests import servers
from tests.live.test_decider import played


def test_opening_a_store_never_changes_its_rollout(tmp_path):
    path = tmp_path / "s.db"
    service = Decider(path, ["a", "b"], default="a", canary=0.3, alpha=0.01, name="shop")
    service.rollback()
    before = service.status()
    Decider(path)
    Decider(path, ["a", "b"], name="shop")
    Decider(path, default="a", rollout="full", canary=0.5)
    assert Decider(path, rollout="off").choose().proposed is None
    assert all(service.status()[key] == before[key] for key in ("stage", "share", "reason"))
    service.rollback()
    assert Decider(path).status()["stage"] == "off"


def test_arguments_that_are_left_out_come_from_the_store(tmp_path):
    def chosen(name, reopen):
        options = {"learner": "squarecb", "default": "b", "seed": 4, "exploration": 0.5, "canary": 0.7}
        decider = Decider(tmp_path / name, ["a", "b"], **options)
        played(decider, 20, np.random.default_rng(0))
        played(Decider(tmp_path / name) if reopen else decider, 40, np.random.default_rng(1))
        return [(each.action, each.propensity) for each in read_log(tmp_path / name)]

    assert chosen("one", reopen=False) == chosen("two", reopen=True)


@pytest.mark.parametrize("function", ["learner", "default"])
def test_a_worker_without_the_services_function_rewards_and_cannot_choose(tmp_path, function):
    service = Decider(tmp_path / "s.db", ["a", "b"], **{"default": "a", function: lambda context: "b"})
    worker = Decider(tmp_path / "s.db")
    assert worker.reward(service.choose().id, 1) and service.status()["rewards"] == 1
    with pytest.raises(InputError, match=f"pass it as {function}="):
        worker.choose()


def test_a_reward_waits_for_the_disk_and_threads_share_the_wait(tmp_path, monkeypatch):
    decider = Decider(tmp_path / "s.db", ["a", "b"])
    ids = [decider.choose().id for _ in range(41)]
    flushed = []

    def flush(descriptor):
        flushed.append(os.fstat(descriptor))
        time.sleep(0.05)

    monkeypatch.setattr(os, "fdatasync", flush, raising=False)
    decider.reward(ids.pop(), 1)
    log = (tmp_path / "s.db-wal").stat()
    assert [(each.st_ino, each.st_size) for each in flushed] == [(log.st_ino, log.st_size)]
    with ThreadPoolExecutor(40) as pool:
        assert all(pool.map(lambda id: decider.reward(id, 1), ids))
    assert len(flushed) < 30


@pytest.mark.parametrize("freak", [1e6, -1e6])
@pytest.mark.parametrize("after", [1, 300])
def test_one_freak_reward_undoes_nothing(tmp_path, freak, after):
    decider = Decider(tmp_path / "s.db", ["a", "b"], seed=0)
    rng = np.random.default_rng(0)
    played(decider, after, rng)
    decider.reward(decider.choose([1.0], allowed=["a" if freak > 0 else "b"]).id, freak)
    assert np.mean(played(decider, 300, rng)[100:]) > 0.85


def test_dates_decimals_and_identifiers_are_ordinary_values(tmp_path):
    def context(x):
        return {
            "at": datetime(2025, 3, 3, 21 if x > 0 else 9),
            "day": date(2025, 3, 3),
            "user": uuid.UUID(int=hash(x) % 2**64),
            "price": Decimal("1.50"),
            "gaps": [pd.NA, pd.NaT, np.datetime64("2025-03-03T10:00:00.000000001"), timedelta(seconds=2)],
        }

    decider = Decider(tmp_path / "s.db", ["a", "b"], default="a", rollout="full", seed=0)
    assert np.mean(played(decider, 300, np.random.default_rng(0), context=context)[-100:]) > 0.85
    assert read_log(tmp_path / "s.db")[0].context["price"] == 1.5
    assert decider.reward(decider.choose(pd.Series({"x": 1})).id, Decimal("0.5"))
    assert decider.status()["fallbacks"] == 0


def test_a_number_past_the_512th_is_read(tmp_path):
    decider = Decider(tmp_path / "s.db", ["a", "b"], seed=0)
    rewards = played(decider, 200, np.random.default_rng(0), context=lambda x: [0] * 700 + [x])
    assert np.mean(rewards[-80:]) > 0.85


def test_a_warm_start_reads_every_column_or_names_it_and_keeps_actions_apart(tmp_path, caplog):
    rows = [
        f"{at},{1.7e9 + at},{load},{action},{int((action == '1.1') == (load > 0))}"
        for at, (load, action) in enumerate([(-1, "1.1"), (1, "1.1"), (-1, "1.10"), (1, "1.10")] * 20)
    ]
    (log := tmp_path / "log.csv").write_text("\n".join(["id,timestamp,load_time,action,reward", *rows]))
    decider = Decider(tmp_path / "s.db", ["1.1", "1.10"], exploration=0)
    assert decider.warm_start(log) == 80
    assert [decider.choose({"load_time": load}).action for load in (1, -1)] == ["1.1", "1.10"]
    assert "ids or timestamps: id, timestamp" in caplog.text


def test_status_counts_fallbacks_and_unanswered_decisions(tmp_path, proctor_command):
    decider = Decider(tmp_path / "s.db", ["a", "b"], learner=lambda x: "ab"[1 // x], default="a")
    decider.reward(decider.choose(1).id, 0)
    assert decider.choose(0).fallback and decider.choose(object()).fallback
    assert (decider.status()["fallbacks"], decider.status()["unanswered"]) == (2, 1)
    assert "1 unanswered, and 2 fell back" in proctor_command("live", "status", "s.db").stdout


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:p@ss-hunter2@127.0.0.1:{port}/db",
        "host=127.0.0.1 port={port} user=me password=hunter2",
        "postgresql:/me:hunter2@127.0.0.1:{port}/db",
        "me:hunter2@127.0.0.1:{port}/db",
    ],
)
def test_an_address_shows_no_password_and_names_no_file(tmp_path, monkeypatch, address):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((OSError, InputError)) as refusal:
        Decider(address.format(port=servers.free_port()), ["a"])
    assert "hunter2" not in str(refusal.value) and not list(tmp_path.iterdir())


def test_behind_a_pooler_nothing_is_left_for_other_clients(postgres):
    if not servers.pgbouncer_program():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs pgbouncer")
    with servers.pgbouncer(postgres) as pooled, psycopg.connect(pooled, autocommit=True) as other:
        query = "SELECT name, setting FROM pg_settings UNION SELECT name, '' FROM pg_prepared_statements"
        before = set(other.execute(query))
        with Decider(pooled, ["a", "b"], name="pooled") as decider:
            played(decider, 20, np.random.default_rng(0))
        assert set(other.execute(query)) == before


def test_a_store_of_format_1_is_read_as_it_is_and_migrated_by_a_decider(tmp_path, proctor_command):
    def stored_format():
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("SELECT format FROM proctor_decider_snapshot").fetchone()[0]

    path = shutil.copy(Path(__file__).parents[1] / "stored" / "1" / "decisions.db", tmp_path)
    before = read_log(path)
    assert proctor_command("live", "status", path).returncode == 0 and stored_format() == 1
    decider = Decider(path)
    assert stored_format() == 3 and read_log(path) == before
    learned = decider._replica.learner.bandit.learned
    for value in (0, 1):
        decider.reward(decider.choose().id, value)
    assert learned == len(before) == decider._replica.learner.bandit.learned - 2


@pytest.mark.parametrize(
    ("header", "cells", "live"),
    [
        ("zip", ["02134", "90210"], ["02134", "90210"]),
        ("store", ["1", "9"], ["1", "9"]),
        ("Device", ["Phone", "Desktop"], ["phone", "desktop"]),
        ("discount", ["10%", "90%"], [0.1, 0.9]),
    ],
)
def test_a_warm_start_matches_live_contexts_and_learns_a_grown_export_once(tmp_path, header, cells, live):
    rows = [f"{header},action,reward"]
    rows += [f"{cells[at % 2]},{'ab'[at // 2 % 2]},{int(at % 2 == at // 2 % 2)}" for at in range(104)]
    decider = Decider(tmp_path / "s.db", ["a", "b"], exploration=0)
    for count, new in ((101, 100), (105, 4)):
        (tmp_path / "log.csv").write_text("\n".join(rows[:count]))
        assert decider.warm_start(tmp_path / "log.csv") == new
    assert [decider.choose({header.lower(): value}).action for value in live] == ["a", "b"]
