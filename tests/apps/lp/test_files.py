import gzip

import numpy as np
import pytest

from proctor.apps.lp.formats import files, source_text
from proctor.apps.lp.formats.files import open_file, read_model, write_edited

MPS = "NAME t\nROWS\n N cost\n G need\nCOLUMNS\n x cost 1 need 1\nRHS\n rhs need 2\nENDATA\n"
LP = "min\n obj: x\nst\n c: x >= 1\nend\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("windows.lp", b"\xef\xbb\xbf" + LP.replace("\n", "\r\n").encode()),
        ("SHOUTED.LP", LP.replace("min", "MINIMIZE").replace("end", "\n\nEND").encode()),
        ("packed.lp.gz", gzip.compress(LP.encode(), mtime=0)),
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
        ("prose.lp", "this is the end\n", "line 1: expected 'Minimize' or 'Maximize'"),
        ("prose.mps", "a,b\n1,2\n", "not an MPS file"),
        ("table.csv", "a,b\n1,2\n", "must end in .lp or .mps"),
        ("picture.lp", b"\x89PNG\r\n", "is not an LP file"),
        ("cut.lp.gz", gzip.compress(LP.encode(), mtime=0)[:-9], "not a whole gzip file"),
        ("hollow.lp", "min\nst\nend\n", "no variables"),
        ("sides.lp", LP.replace(">= 1", ">= 2 y"), "line 4: expected the end of the line"),
        ("product.lp", LP.replace("c: x", "c: x + [ x * y ]"), "quadratic"),
        ("sos.mps", MPS.replace("ENDATA", "SOS\n S1 s\n y 1\nENDATA"), "SOS"),
        ("twice.mps", MPS.replace(" G need", " G need\n L need"), "need"),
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


def test_a_small_archive_of_a_huge_file_is_refused(proctor_command, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10**6)
    (tmp_path / "huge.lp.gz").write_bytes(gzip.compress(b" " * 10**7))
    assert "over the limit of 1 MB" in proctor_command("lp", "explain", "huge.lp.gz").stderr


@pytest.mark.parametrize(("name", "content"), [("a.lp", LP), ("a.mps", MPS)])
def test_a_model_past_the_limit_of_rows_is_refused(proctor_command, tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(source_text, "MAX_ROWS", 0)
    (tmp_path / name).write_text(content)
    assert "has 1 rows, over the limit of 0" in proctor_command("lp", "repair", name).stderr


@pytest.mark.parametrize("suffix", [".lp", ".mps"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "cp1252"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")],
)
def test_a_model_is_written_back_in_the_bytes_that_it_came_in(tmp_path, suffix, mark, encoding):
    text = LP.replace(" c:", " café:") if suffix == ".lp" else MPS.replace("need", "café")
    (path := tmp_path / f"model{suffix}").write_bytes((mark + text).encode(encoding))
    source_text = open_file(path)
    write_edited(source_text, source_text.model, copy := tmp_path / f"copy{suffix}")
    assert source_text.model.names[0] == "café" and copy.read_bytes() == path.read_bytes()
