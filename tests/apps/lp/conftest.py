import numpy as np
import pytest

from proctor.apps.lp.formats.files import read_model
from proctor.apps.lp.task import RepairTask
from proctor.core.splits import sample_problems
from tests.conftest import ROOT


def unprotected(model):
    return np.zeros(len(model.names), bool)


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


@pytest.fixture
def weeks(lp_file):
    """Writes a plan of twelve weeks, given each week's demand."""

    def write(demands, name="weeks.lp", capacity=100):
        rows = [
            f"demand({t}): make({t}){f' + keep({t - 1})' * (t > 1)} - keep({t}) >= {demand}"
            for t, demand in enumerate(demands, start=1)
        ]
        rows += [f"hours({t}): 2 make({t}) <= {2 * capacity}" for t in range(1, 13)]
        cost = " + ".join(f"3 make({t}) + keep({t})" for t in range(1, 13))
        return lp_file("; ".join(rows), objective=f"min\n cost: {cost}", name=name)

    return write


@pytest.fixture(scope="session")
def problems():
    """By level, a few problems of each."""
    task = RepairTask()
    return {
        level: [ref.draw(task) for ref in sample_problems("train", [level], 10, level)]
        for level in task.levels
        if level not in ("easy", "medium", "hard")
    }
