import re
import shlex
import shutil

import pytest
import yaml

from benchmarks import headlines
from proctor.pipeline.recipe import resolve
from tests.conftest import ROOT
from tests.lm.conftest import tiny  # noqa: F401
from tools import reference

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def case(page):
    slow = page.stem in ("agents", "comparing", "runs", "scale", "training")
    return pytest.param(page, id=page.name, marks=[pytest.mark.slow] * slow)


@pytest.mark.parametrize("page", list(map(case, PAGES)))
def test_a_pages_commands_and_code_run_and_its_links_lead_somewhere(page, proctor_command, tmp_path, tiny):  # noqa: F811
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    names = {"__name__": "docs"}
    for language, text in blocks(page):
        if language == "python":
            # The page's own model is too slow for a test.
            text = text.replace(MODEL, tiny()) if MODEL in text else text
            exec(text, names)
        for line in text.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program.endswith("proctor"):
                assert proctor_command(*arguments).returncode == 0, line
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists()


def test_the_readme_shows_what_the_command_prints(proctor_command, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    command, shown = dict(blocks(ROOT / "README.md"))["console"].split("\n", 1)
    assert proctor_command(*command.split()[2:]).stdout == shown


def test_the_recipe_reference_follows_the_schemas():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "run python -m tools.reference"


def test_the_shown_recipe_is_valid():
    shown = yaml.safe_load(dict(blocks(ROOT / "docs" / "runs.md"))["yaml"])
    assert resolve(shown, {}, "shown", ROOT / "examples").recipe.grpo.objective.dynamic_sampling


def test_the_readme_and_the_benchmarks_page_show_the_stored_results():
    assert headlines.table() in headlines.README.read_text("utf-8"), (
        "run python -m benchmarks.headlines --readme"
    )
    sections = (ROOT / "docs" / "benchmarks.md").read_text("utf-8").split("\n## ")
    for row in headlines.HEADLINES:
        (section,) = (each for each in sections if each.startswith(row.section))
        for number in row.numbers:
            assert re.search(rf"(?<![\d.]){re.escape(number.rstrip('%'))}(?!\.?\d)", section), (
                row.measure,
                number,
            )
