import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import servers

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def data():
    """The public data sets, which are not part of the project."""
    folder = Path(os.environ.get("PROCTOR_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no data at {folder}; set PROCTOR_DATA")
    return folder


@pytest.fixture(scope="session")
def model_server():
    with servers.language_model() as url:
        yield url


@pytest.fixture(scope="session")
def postgres():
    if not servers.postgres_programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs PostgreSQL's initdb")
    with servers.postgres() as url:
        yield url


@pytest.fixture
def browser_page():
    """Opens an address in Chromium at the width of a phone. Gives the page, and what it has asked for."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")

    def visit(address):
        page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        return page, requests

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield visit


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
