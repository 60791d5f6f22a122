import gzip

import numpy as np
import pytest

from proctor.apps.lp import files
from proctor.apps.lp.files import read_model, write_model
from proctor.apps.lp.model import Edit
from proctor.apps.lp.solver import Budget, solve

MPS = "NAME t\nROWS\n N cost\n G need\nCOLUMNS\n x cost 1 need 1\nRHS\n rhs need 2\nENDATA\n"
LP = "min\n obj: x\nst\n c: x >= 1\nend\n"


def test_every_real_model_is_written_and_read_back_with_its_names(data, tmp_path):
    paths = sorted((data / "lp").glob("*/*"))
    assert len(paths) > 70
    for path in paths:
        model = read_model(path)
        assert sorted(write_model(model, tmp_path / path.name).names) == sorted(model.names)
    spaced = read_model(tmp_path / "netlib_forplan.mps")
    assert "DEDO3 1R" in spaced.names
    assert solve(spaced, Budget()).objective == pytest.approx(-664.218961272205)


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
def test_sense_offset_types_and_bounds_survive_and_a_dropped_row_goes(lp, tmp_path, suffix):
    rest = "bounds; -3 <= y <= 2.5; z free; w <= 7\ngeneral; x w"
    model = lp("coût: x + y <= 4.2; gone: x <= 1; z_cap: z = 1", rest, "max\n obj: x + y + z + 5")
    written = write_model(model.edited([Edit("drop", 1)]), tmp_path / f"out{suffix}")
    assert written.names[: written.rows] == ("coût", "z_cap")
    assert solve(written, Budget()).objective == pytest.approx(10.2)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("windows.lp", b"\xef\xbb\xbf" + LP.replace("\n", "\r\n").encode()),
        ("SHOUTED.LP", LP.replace("min", "MINIMIZE").replace("end", "\n\nEND").encode()),
        ("packed.lp.gz", gzip.compress(LP.encode())),
    ],
)
def test_a_file_as_people_save_it_reads_as_a_clean_one(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    model = read_model(tmp_path / name)
    assert model.names == ("c", "x")
    np.testing.assert_equal(model.lower, [1, 0])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.lp", None, "no such file"),
        ("empty.lp", "", "is empty"),
        ("blank.mps", "\n \n", "is empty"),
        ("cut.lp", LP[:-8], "cut short"),
        ("cut.mps", MPS[:-12], "cut short"),
        ("prose.lp", "this is the end\n", "line 1: expected a section keyword"),
        ("prose.mps", "a,b\n1,2\n", "not an MPS file"),
        ("table.csv", "a,b\n1,2\n", "must end in .lp or .mps"),
        ("picture.lp", b"\x89PNG\r\n", "not UTF-8"),
        ("cut.lp.gz", gzip.compress(LP.encode())[:-9], "not a whole gzip file"),
        ("hollow.lp", "min\nst\nend\n", "no variables"),
        ("constant.lp", LP.replace("x >=", "x + 5 >="), "line 4: a constant on the left-hand side"),
        ("twice.lp", LP.replace("end", " c: x <= 0\nend"), "two rows called 'c'"),
        ("twice.mps", MPS.replace(" G need", " G need\n L need"), "need"),
        ("square.lp", LP.replace("obj: x", "obj: [ x^2 ] / 2"), "quadratic"),
        ("semi.lp", LP.replace("end", "bounds\n x <= 4\nsemi\n x\nend"), "semi-continuous"),
        ("typo.mps", MPS.replace("rhs need", "rhs nede"), "nede"),
        ("typo2.mps", MPS.replace(" x cost 1 need 1", " x cost 1 need 1\n yy nede 1 need 1"), "nede"),
        ("comma.mps", MPS.replace("need 2", "need 2,5"), "2,5"),
    ],
)
@pytest.mark.parametrize("command", ["explain", "repair"])
def test_a_bad_file_exits_2_with_the_cause(proctor_command, tmp_path, command, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    result = proctor_command("lp", command, name)
    assert (result.returncode, result.stdout) == (2, "")
    assert name in result.stderr
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


def test_bracketed_names_are_kept(lp, tmp_path):
    model = lp("need[a,b-2]: x[1][2] + 3 y[é] >= 1", objective="min\n obj: x[1][2]")
    assert write_model(model, tmp_path / "out.lp").names == ("need[a,b-2]", "x[1][2]", "y[é]")


def test_a_small_archive_of_a_huge_file_is_refused(proctor_command, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10**6)
    (tmp_path / "huge.lp.gz").write_bytes(gzip.compress(b" " * 10**7))
    assert "over the limit of 1 MB" in proctor_command("lp", "explain", "huge.lp.gz").stderr
