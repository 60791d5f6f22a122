import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The public data sets, which are not part of the project."""
    folder = Path(os.environ.get("PROCTOR_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no data at {folder}; set PROCTOR_DATA")
    return folder


@pytest.fixture
def proctor_command(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder."""
    from proctor.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["proctor", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return run
