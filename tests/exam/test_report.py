import base64
import re
from xml.etree import ElementTree

import proctor
from proctor.exam.report.html import write_report
from proctor.exam.results import Exam
from proctor.runs.folder import RunFolder
from tests.toys import small_recipe


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    run = RunFolder(proctor.train(small_recipe(), tmp_path).run)
    name = r"<script>alert(1)</script> $\nonsense{$"
    page = write_report(run, Exam(name, {name: [{"reward": 1.0}, {"reward": 3.0}]}, ["a", "a"])).read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) == 3
    figures = [base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")) for source in sources]
    assert all(ElementTree.fromstring(figure).tag.endswith("svg") for figure in figures)
    assert all(title in figures[1] for title in (b"guesser: loss", b"cloning: loss", b"grpo: reward"))
