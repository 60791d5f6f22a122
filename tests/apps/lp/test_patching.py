from collections import Counter

import numpy as np
import pytest

from proctor.apps.lp.formats.files import is_model_file, open_file, write_edited
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, Edit
from proctor.apps.lp.solvers.highs import Budget, solve
from tests.apps.lp.oracle import solved

TEXT = """\\ The plan, with a comment.
MAXIMIZE
  profit: 3x + 2 y
SUBJECT TO
  room:  x + y + 5 <= 9   \\ five are taken
  band:  1 <= x - y <= 3
  12 >= 2 x
BOUNDS
  y <= 1.50
END
"""
ROOM, BAND, UNNAMED, X, Y = range(5)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("edit", "old", "new"),
    [
        (Edit("upper", ROOM, 6), "5 <= 9", "5 <= 11"),
        (Edit("sense", ROOM, AT_LEAST), "5 <= 9", "5 >= 9"),
        (Edit("lower", BAND, -1), "1 <= x", "-1 <= x"),
        (Edit("coefficient", BAND, 2.5, 1), "x - y", "x + 2.5 y"),
        (Edit("coefficient", UNNAMED, -1, 1), ">= 2 x", ">= 2 x - 1 y"),
        (Edit("sense", UNNAMED, AT_LEAST), "12 >=", "12 <="),
        (Edit("drop", BAND), "  band:  1 <= x - y <= 3\n", ""),
        (Edit("upper", Y, 2), "1.50", "2"),
        (Edit("upper", X, 4), "1.50\n", "1.50\n 0 <= x <= 4\n"),
        (Edit("type", X, 1), "1.50\n", "1.50\nGeneral\n x\n"),
    ],
)
def test_an_lp_file_changes_only_by_the_edit(tmp_path, newline, edit, old, new):
    (tmp_path / "in.lp").write_bytes(TEXT.replace("\n", newline).encode())
    document = open_file(tmp_path / "in.lp")
    write_edited(document, document.model.edited([edit]), tmp_path / "out.lp")
    assert (tmp_path / "out.lp").read_bytes() == TEXT.replace(old, new).replace("\n", newline).encode()


@pytest.mark.parametrize("width", [1, 4, 12, 13, 14, 23, 30, 37])
def test_an_mps_number_is_replaced_wherever_it_stands_on_its_line(tmp_path, width):
    text = "NAME\nROWS\n N  o\n G  need\nCOLUMNS\n    x  need  1\nRHS\n"
    text += f"    rhs       need      {500:>{width}}\n"
    (tmp_path / "in.mps").write_text(f"{text}ENDATA\n")
    document = open_file(tmp_path / "in.mps")
    write_edited(document, document.model.edited([Edit("lower", 0, 7.25)]), tmp_path / "out.mps")
    assert (tmp_path / "out.mps").read_text().split() == [*text.replace("500", "7.25").split(), "ENDATA"]


def random_edits(model, rng):
    rows, columns = (
        rng.permutation(model.rows).tolist(),
        (model.rows + rng.permutation(model.columns)).tolist(),
    )
    one_sided = [row for row in rows[4:] if model.senses()[row] in (AT_MOST, AT_LEAST)]
    return [
        Edit("drop", rows[0]),
        Edit("both", rows[1], 12.5),
        Edit("coefficient", rows[2], -0.75, next(iter(model.terms(rows[2])), 0)),
        Edit("coefficient", rows[3], 3, int(rng.integers(model.columns))),
        *(Edit("sense", row, -model.senses()[row]) for row in one_sided[:1]),
        Edit("lower", columns[0], -7),
        Edit("upper", columns[1], np.inf),
        Edit("both", columns[2], 2),
        *(Edit("type", model.rows + int(column), 0) for column in model.integer.nonzero()[0][:1]),
    ]


def test_every_real_model_is_kept_to_the_byte_and_takes_every_kind_of_edit(data, tmp_path):
    paths, rng = sorted(filter(is_model_file, (data / "lp").glob("*/*"))), np.random.default_rng(0)
    assert len(paths) > 70
    for path in paths:
        document, copy = open_file(path), tmp_path / path.name
        write_edited(document, document.model, copy)
        assert copy.read_bytes() == path.read_bytes()
        edits = random_edits(document.model, rng)[1:]
        written = write_edited(document, document.model.edited(edits), copy)
        assert sorted(written.model.names) == sorted(document.model.names)
        before, after = (Counter(each.read_text().splitlines()) for each in (path, copy))
        assert max((before - after).total(), (after - before).total()) <= 2 * len(edits), path.name
        write_edited(document, document.model.edited(random_edits(document.model, rng)), copy)


def test_real_models_have_the_optimum_that_highs_reads_in_them_and_in_our_own_mps(data, tmp_path):
    for path in sorted((data / "lp" / "feasible").glob("[no]*"))[::3]:
        model = open_file(path).model
        (tmp_path / "own.mps").write_text(mps_text(model))
        optimum = pytest.approx(solve(model, Budget()).objective, rel=1e-4)
        assert [solved(path), solved(tmp_path / "own.mps")] == [("Optimal", optimum)] * 2, path.name
