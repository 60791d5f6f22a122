import json
import shutil
import sys
import time
import venv
from pathlib import Path

import psutil
import pypdfium2 as pdfium
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfgen.canvas import Canvas

from examples.minutes import AGAINST, FOR, LETTER, NOTICE
from proctor.apps.documents import Converter, Page
from proctor.apps.documents.policy.page_episode import Attempt, Constraint, PageEpisode
from proctor.apps.documents.readers import ocr
from proctor.apps.documents.readers.inspection import inspect
from proctor.apps.documents.readers.page_features import Findings, PageFeatures, TextFeatures
from proctor.apps.documents.readers.text_accuracy import accuracy
from proctor.core.errors import InputError
from tests.apps.documents.drawing import PROSE, picture_of, saved, scan_of, write
from tests.conftest import ROOT

MINUTES = ROOT / "examples" / "minutes.pdf"
PLUGS = "tests.apps.documents.plugs"


def one_line(path, size=(595, 842), **options):
    path.parent.mkdir(exist_ok=True)
    canvas = Canvas(str(path), size, **options)
    canvas.drawString(60, 700, f"The quay of {path.parent.name} will be closed for repairs until the summer.")
    canvas.save()
    return path


def records(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def converter():
    with Converter() as opened:
        yield opened


def test_each_page_gets_the_strategy_that_it_needs(converter):
    pages = converter.convert(MINUTES).pages
    assert pages[0].strategy in ("text", "layout")
    assert pages[1].strategy == "layout"
    assert pages[2].strategy in ("ocr", "cleanup")
    for page, truth in zip(pages, [NOTICE, f"{FOR} {AGAINST}", LETTER], strict=True):
        assert accuracy(page.text, truth) >= 0.97


def test_an_upside_down_scan_is_turned(converter, tmp_path):
    document = pdfium.PdfDocument(MINUTES)
    document[2].set_rotation(180)
    document.save(tmp_path / "turned.pdf")
    assert accuracy(converter.convert(tmp_path / "turned.pdf", "3").text, LETTER) >= 0.95


def test_real_files_convert_with_words_joined_across_lines(converter, data):
    for name, phrase in [
        ("minimal-document", "no sea takimata sanctus"),
        ("google-doc-document", "Flat is better than nested."),
        ("multicolumn", "Austria 8.9 83,879 Vienna German"),
    ]:
        result = converter.convert(data / "live" / "pdf" / f"{name}.pdf")
        assert result.complete
        assert phrase in result.text


def test_a_file_that_changes_is_read_afresh(converter, tmp_path):
    shutil.copy(MINUTES, path := tmp_path / "a.pdf")
    assert "committee" in converter.convert(path, "1").text
    assert "closed for repairs" in converter.convert(one_line(path)).text


def test_bad_files_are_named_and_the_batch_goes_on(proctor_command, tmp_path):
    (tmp_path / "cut.pdf").write_bytes(MINUTES.read_bytes()[:300])
    one_line(tmp_path / "locked.pdf", encrypt="sesame")
    one_line(tmp_path / "a" / "same.pdf", encrypt=StandardEncryption("", "owner", canCopy=0))
    one_line(tmp_path / "b" / "same.pdf")
    files = ["cut.pdf", "locked.pdf", "gone.pdf", "a/same.pdf", "b/same.pdf"]
    result = proctor_command("documents", "convert", *files, "--out", "out", "--json")
    assert result.returncode == 2
    assert [each["status"] for each in records(result)] == ["failed"] * 3 + ["converted"] * 2
    for message in ("cut.pdf: is damaged", "locked.pdf: is encrypted", "gone.pdf: no such file"):
        assert message in result.stderr
    written = {path.name: path.read_text()[:13] for path in (tmp_path / "out").iterdir()}
    assert written == {"same.txt": "The quay of a", "same-2.txt": "The quay of b"}


def test_a_password_opens_a_file(tmp_path):
    path = one_line(tmp_path / "locked.pdf", encrypt="sesame")
    with Converter(policy="layout") as converter:
        assert "closed for repairs" in converter.convert(path, password="sesame").text
        with pytest.raises(InputError, match="password is wrong"):
            converter.convert(path, password="barley")


def test_a_deadline_kills_a_strategy_and_its_children_and_the_next_page_is_read(tmp_path):
    shutil.copy(MINUTES, path := tmp_path / "a.pdf")
    with Converter(policy="text", plugs={"text": f"{PLUGS}:hang_on_the_first_page"}, deadline=1) as converter:
        first, second = converter.convert(path, "1-2").pages
        assert (first.tried[0].error, first.strategy) == ("was stopped after 1 s", "layout")
        assert second.text == "awake"
        child = int(path.with_suffix(".pid").read_text())
        time.sleep(0.1)
        assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_a_strategy_that_crashes_or_gives_no_text_costs_one_attempt():
    with Converter(policy="text", plugs={"text": f"{PLUGS}:unruly"}) as converter:
        pages = converter.convert(MINUTES).pages
    errors = ["crashed", "gave NoneType, not text", "failed (ZeroDivisionError: division by zero)"]
    assert [page.tried[0].error for page in pages] == errors
    assert pages[0].text.split() == NOTICE.split()


def test_a_plugged_strategy_gets_the_page_and_its_doubt_is_passed_on(proctor_command, tmp_path):
    options = ["--policy", "ocr", "--plug", f"ocr={PLUGS}:NAMED", "--language", "EN-gb", "--pages", "2-"]
    result = proctor_command("documents", "convert", MINUTES, *options)
    assert (tmp_path / "minutes.txt").read_text() == "page 2 in eng\n\fpage 3 in eng\n"
    assert "2 by mine" in result.stdout
    assert "pages 2, 3: OCR is unsure" in result.stderr


def test_a_scan_that_does_not_fit_in_the_time_is_reported(proctor_command):
    result = proctor_command("documents", "convert", MINUTES, "--seconds", 0.05, "--json")
    assert result.returncode == 1
    assert [bool(page["unread"]) for page in records(result)[0]["pages"]] == [False, False, True]


def test_without_tesseract_digital_pages_convert_and_scans_name_the_cure(
    proctor_command, tmp_path, monkeypatch
):
    monkeypatch.setenv("PATH", str(tmp_path))
    result = proctor_command("documents", "convert", MINUTES)
    assert result.returncode == 1
    assert "page 3: needs OCR, and Tesseract is not installed" in result.stderr
    assert "harbour committee" in (tmp_path / "minutes.txt").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--pages", "3", "--language", "klingon"], "apt install tesseract-ocr-klingon"),
        (["--pages", "9"], "ends at page 3"),
        (["--pages", "3-1"], "not a range"),
        (["--language", "-c x"], "not a language code"),
        (["--quality", "95"], "between 0 and 1"),
        (["--seconds", "nan"], "more than 0"),
        (["--policy", "shiped"], "did you mean 'shipped'"),
        (["--plug", "clean=ocr"], "did you mean 'cleanup'"),
        (["--plug", "ocr=nowhere:read"], "cannot import"),
        (["--plug", "ocr=marker@nowhere"], "neither a Python interpreter"),
        (["--format", "markdwn"], "did you mean 'markdown'"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(proctor_command, tmp_path, options, message):
    result = proctor_command("documents", "convert", MINUTES, *options)
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


@pytest.mark.parametrize("size", [(14_400, 14_400), (200_000, 750)])
def test_a_huge_page_is_rendered_within_bounds(tmp_path, size):
    page = Page(one_line(tmp_path / "poster.pdf", size), 1)
    pixels, _, _ = ocr.picture(page, 250)
    assert pixels.size < 25.1e6
    assert max(pixels.shape) < 2**15
    assert inspect(page).features.characters > 0


def test_a_hidden_layer_is_kept_only_if_ocr_confirms_it(converter, tmp_path):
    def layered(lines):
        return lambda canvas: (scan_of(lambda own: write(own, PROSE))(canvas), write(canvas, lines, mode=3))

    plausible = [PROSE[0], "rejected the budgets for the summer season. It refused", *PROSE[2:]]
    good, bad = converter.convert(saved(tmp_path, layered(PROSE), layered(plausible))).pages
    assert (good.strategy in ("text", "layout"), bad.strategy in ("ocr", "cleanup")) == (True, True)
    assert good.text.split() == bad.text.split() == " ".join(PROSE).split()


def test_a_strict_quality_does_not_trust_a_sample_of_a_layer():
    findings = Findings(has_layer=True, agreement=1.0)
    attempts = {"text": Attempt(TextFeatures(length=1), 0, 0)}
    for quality, is_allowed in ((0.95, True), (0.99, False)):
        episode = PageEpisode(PageFeatures(), Constraint(quality), attempts=attempts, findings=findings)
        assert ("keep text" in episode.allowed()) == is_allowed


def test_a_pasted_sentence_is_read_or_the_page_is_reported(converter, tmp_path):
    def draw(canvas):
        write(canvas, PROSE)
        picture = picture_of(
            lambda own: own.drawString(4, 6, "The ferry will not sail on Sunday."), (200, 20)
        )
        canvas.drawImage(picture, 36, 100, 200, 20)

    path = saved(tmp_path, draw)
    assert "will not sail on Sunday" in converter.convert(path).text
    with Converter(policy="text") as without_ocr:
        assert "needs OCR" in without_ocr.convert(path).pages[0].unread


def test_a_german_scan_read_as_english_gives_a_warning(converter, tmp_path):
    german = ["Der Ausschuss hat die Rechnung für das Jahr geprüft", "und wird sie mit dem Hafen besprechen."]
    (page,) = converter.convert(saved(tmp_path, scan_of(lambda canvas: write(canvas, german)))).pages
    assert "--language deu" in page.doubt


def test_the_formats_write_their_own_files(proctor_command, tmp_path):
    for form in ("markdown", "JSON"):
        options = ["--format", form, "--pages", "1", "--policy", "layout"]
        assert proctor_command("documents", "convert", MINUTES, *options).returncode == 0
    assert (tmp_path / "minutes.md").read_text() == f"{NOTICE}\n"
    stored = json.loads((tmp_path / "minutes.json").read_text())
    (page,) = stored["pages"]
    assert (stored["version"], page["width"], page["height"]) == (1, 595, 842)
    assert [(block["type"], block["text"]) for block in page["blocks"]] == [("paragraph", NOTICE)]
    assert page["blocks"][0]["box"][:2] == pytest.approx([60, 62.4], abs=1)


def test_a_strategy_in_another_interpreter_is_stopped_gently_and_its_server_does_not_outlive_it(
    tmp_path, monkeypatch
):
    venv.create(tmp_path / "bare")
    shutil.copy(Path(__file__).with_name("foreign.py"), tmp_path / "elsewhere.py")
    shutil.copy(MINUTES, path := tmp_path / "a.pdf")
    monkeypatch.chdir(tmp_path)
    with Converter(policy="text", plugs={"text": "elsewhere:read@bare"}, deadline=1.5) as converter:
        first, second = converter.convert(path, "1-2").pages
    assert first.text == "page 1 without Proctor"
    assert second.tried[0].error == "was stopped after 1.5 s"
    assert (tmp_path / "tidied").exists()
    server = int((tmp_path / "server.pid").read_text())
    assert not psutil.pid_exists(server) or psutil.Process(server).status() == psutil.STATUS_ZOMBIE


def test_marker_is_handed_the_one_page_and_its_markdown_loses_its_dead_links(tmp_path, monkeypatch):
    """This is against a stand-in with Marker's documented calls, since its weights are large and
    restricted."""
    modules = {
        "converters/pdf": "import pypdfium2\n"
        "def PdfConverter(artifact_dict, config):\n"
        "    return lambda path: [p.get_textpage().get_text_range() for p in pypdfium2.PdfDocument(path)]",
        "models": "create_model_dict = dict",
        "output": "def text_from_rendered(pages):\n"
        "    text = '## Minutes\\n\\n![](_page_0_Picture_1.jpeg)\\n\\n|a|b|\\n|-|-|\\n||2|\\n\\n'\n"
        "    return text + ' '.join(pages), 'md', {}",
    }
    (tmp_path / "marker" / "converters").mkdir(parents=True)
    for name, source in modules.items():
        (tmp_path / "marker" / f"{name}.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    with Converter(policy="cleanup", plugs={"cleanup": f"marker@{sys.executable}"}) as converter:
        result = converter.convert(MINUTES, "1")
    assert result.markdown == f"## Minutes\n\n| a | b |\n| --- | --- |\n|  | 2 |\n\n{NOTICE}\n"
    assert result.text == f"Minutes\n\na b\n2\n\n{NOTICE}\n"
