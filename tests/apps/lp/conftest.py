import pytest

from proctor.apps.lp.files import read_model
from tests.conftest import ROOT


@pytest.fixture
def bakery():
    return ROOT / "examples" / "bakery.lp"


@pytest.fixture
def lp_file(tmp_path):
    """Writes an LP file from its constraints, which are separated by semicolons."""

    def write(rows, rest="", objective="min\n obj: x", name="model.lp"):
        path = tmp_path / name
        path.write_text(f"{objective}\nst\n {rows}\n{rest}\nend\n".replace("; ", "\n "), "utf-8")
        return path

    return write


@pytest.fixture
def lp(lp_file):
    return lambda *arguments, **options: read_model(lp_file(*arguments, **options))
