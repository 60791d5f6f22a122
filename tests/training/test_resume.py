import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import proctor
from tests.conftest import ROOT
from tests.toys import results_of, small_recipe

RECIPE = small_recipe("tests.toys:Mortal") | {"imports": str(ROOT)}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return results_of(proctor.train(RECIPE, tmp_path_factory.mktemp("unbroken"), device="cpu").run)


def interrupted(folder, signal_after, workers=1):
    (folder / "recipe.yaml").write_text(yaml.safe_dump(RECIPE))
    command = [Path(sys.executable).with_name("proctor"), "train", "recipe.yaml", "--out", "run", "--resume"]
    process = subprocess.Popen(
        [*command, "--device", "cpu", "--workers", str(workers)],
        cwd=folder,
        env=os.environ | {"SIGNAL_AFTER": signal_after},
        start_new_session=True,
        # A shell makes its background jobs ignore Ctrl-C, and their children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        stderr=subprocess.PIPE,
        text=True,
    )
    # Standard error closes only when the workers, which share it, have gone too.
    return process, process.communicate(timeout=120)[1]


def test_results_do_not_depend_on_the_number_of_workers(tmp_path, unbroken):
    assert results_of(proctor.train(RECIPE, tmp_path, device="cpu", workers=2).run) == unbroken


def test_a_run_killed_twice_and_interrupted_once_ends_where_an_unbroken_one_does(tmp_path, unbroken):
    process, _ = interrupted(tmp_path, "SIGKILL:70", workers=2)
    assert process.returncode == -9
    process, _ = interrupted(tmp_path, "SIGKILL:60")
    assert process.returncode == -9
    process, errors = interrupted(tmp_path, "SIGINT:40")
    assert process.returncode == 130
    assert "--resume" in errors
    assert "Traceback" not in errors
    assert not (tmp_path / "run" / "exam.json").exists()
    assert results_of(proctor.train(RECIPE, tmp_path / "run", resume=True, device="cpu").run) == unbroken


def test_a_disk_that_fills_at_every_write_in_turn_loses_nothing(tmp_path, unbroken, monkeypatch):
    fsync, room = os.fsync, [0]

    def filling(descriptor):
        room[0] -= 1
        if room[0] < 0:
            os.ftruncate(
                descriptor, os.fstat(descriptor).st_size - 3 if os.fstat(descriptor).st_size > 3 else 0
            )
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", filling)
    failures = 0
    for allowed in [1, 2, 4, *[5, 6, 7, 8, 9] * 20]:
        room[0] = allowed
        try:
            proctor.train(RECIPE, tmp_path, resume=True, device="cpu")
            break
        except OSError:
            failures += 1
    assert failures > 10
    assert results_of(tmp_path) == unbroken
    assert not list(tmp_path.rglob(".partial*"))


def test_a_finished_run_can_be_given_more_steps(tmp_path, unbroken):
    proctor.train(RECIPE, tmp_path, overrides={"grpo.steps": 4}, device="cpu")
    assert results_of(proctor.train(RECIPE, tmp_path, resume=True, device="cpu").run) == unbroken


def test_a_run_is_neither_overwritten_nor_resumed_with_another_recipe(tmp_path):
    before = results_of(proctor.train(RECIPE, tmp_path).run)
    with pytest.raises(proctor.InputError, match="already holds a run"):
        proctor.train(RECIPE, tmp_path)
    with pytest.raises(proctor.InputError, match="seed was 0, not 1"):
        proctor.train(RECIPE, tmp_path, resume=True, overrides={"seed": 1})
    assert results_of(tmp_path) == before


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "recipe.yaml").write_text("mine")
    with pytest.raises(proctor.InputError, match="is not empty"):
        proctor.train(RECIPE, tmp_path, resume=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
