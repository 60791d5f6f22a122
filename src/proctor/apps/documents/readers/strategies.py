"""A strategy is one way to read a page. This module finds the built-in ones and users' plug-ins."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from proctor import InputError
from proctor.apps.documents.page.content import PageContent
from proctor.extend import did_you_mean, import_named, require

SLOTS = ("text", "layout", "ocr", "cleanup")
"""The policy chooses among these slots. A plug-in takes that of the strategy that it is most like."""
LOW_CONFIDENCE = 0.7
_READERS = "proctor.apps.documents.readers"
_TWO_LETTERS = {
    "ar": "ara", "cs": "ces", "de": "deu", "en": "eng", "es": "spa", "fr": "fra", "hi": "hin", "it": "ita",
    "ja": "jpn", "ko": "kor", "nl": "nld", "pl": "pol", "pt": "por", "ru": "rus", "sv": "swe", "tr": "tur",
    "uk": "ukr", "zh": "chi_sim",
}  # fmt: skip


@dataclass(frozen=True)
class Page:
    """A strategy is asked to read one page of a file. `number` starts at 1."""

    path: Path
    number: int
    language: str = "eng"
    password: str = ""


@dataclass(frozen=True)
class Reading:
    """A strategy may return this in place of plain text, if it has a confidence between 0 and 1."""

    text: str
    confidence: float | None = None
    markdown: bool = False
    """This is true if the text is Markdown, whose headings, lists and tables are then kept."""
    content: PageContent | None = None
    """The built-in strategies also say where each word is."""


@dataclass(frozen=True)
class Strategy:
    """`read` is the `module:function` that is given a `Page`. It is stopped after `deadline` seconds.

    `python` is the interpreter of another environment to run it in, where Proctor need not be installed.
    """

    name: str
    read: str
    deadline: float = 120.0
    python: str | None = None


BUILT_IN = {
    "text": Strategy("text", f"{_READERS}.embedded:text", 20),
    "layout": Strategy("layout", f"{_READERS}.embedded:layout", 30),
    "ocr": Strategy("ocr", f"{_READERS}.ocr:ocr", 120),
    "cleanup": Strategy("cleanup", f"{_READERS}.ocr:cleanup", 180),
    "marker": Strategy("marker", f"{Path(__file__).parent / 'standalone' / 'with_marker.py'}:read", 900),
}


def find_strategy(given: str | Strategy) -> Strategy:
    """Find a built-in strategy, one in the entry point group `proctor.strategies`, or a `module:name`.

    `marker` or a `module:function` may be followed by `@PYTHON`, the interpreter that is to run it.
    """
    if isinstance(given, str) and "@" in given:
        name, _, python = given.partition("@")
        if name != "marker" and ":" not in name:
            raise InputError(
                f"only 'marker' or a module:function can run in another interpreter, not '{name}'"
            )
        given = replace(BUILT_IN.get(name) or Strategy(name, name), python=python)
    if isinstance(given, Strategy):
        if given.python is not None:
            return replace(given, python=_interpreter(given.python))
        import_named(given.read, "strategy")
        return given
    if given == "marker" and not find_spec("marker"):
        raise InputError(
            "install marker-pdf in an environment of its own, and give it as marker@ITS/bin/python"
        )
    if given in BUILT_IN:
        return BUILT_IN[given]
    registered = {point.name: point.value for point in entry_points(group="proctor.strategies")}
    if given not in registered and ":" not in given:
        raise InputError(f"there is no strategy '{given}'; {did_you_mean(given, [*BUILT_IN, *registered])}")
    found = import_named(home := registered.get(given, given), "strategy")
    if not isinstance(found, Strategy) and not callable(found):
        raise InputError(f"strategy '{given}' is neither a function nor a Strategy")
    return found if isinstance(found, Strategy) else Strategy(given, home)


def _interpreter(given: str) -> str:
    path = Path(given).expanduser()
    if not (found := shutil.which(path / "bin" / "python" if path.is_dir() else path)):
        raise InputError(f"{given}: is neither a Python interpreter nor a virtual environment")
    # Following the link would leave the virtual environment.
    return str(Path(found).absolute())


def is_built_in(strategy: Strategy) -> bool:
    return strategy.read.startswith(_READERS)


def needs_tesseract(strategy: Strategy) -> bool:
    return strategy.read.startswith(f"{_READERS}.ocr:")


def tesseract_language(code: str) -> str:
    """Return Tesseract's name for languages such as `de`, `en-GB` or `deu+eng`."""
    parts = [part for part in re.split(r"[+,\s]+", code) if part]
    if not parts or not all(re.fullmatch(r"[A-Za-z][\w/-]*", part) for part in parts):
        raise InputError(f"'{code}' is not a language code; write one as in eng, de or deu+eng")
    return "+".join(
        part if "/" in part else _TWO_LETTERS.get(part.lower().partition("-")[0], part.lower())
        for part in parts
    )


def missing_for_ocr(language: str) -> str | None:
    """Say what has to be installed before Tesseract can read this language, or return None."""
    if not shutil.which("tesseract"):
        return "Tesseract is not installed (on Debian: apt install tesseract-ocr)"
    listed = subprocess.run(["tesseract", "--list-langs"], capture_output=True, check=False, timeout=60)
    installed = os.fsdecode(listed.stdout).splitlines()[1:]
    for name in language.split("+"):
        if name not in installed:
            return (
                f"Tesseract has no language '{name}', only {', '.join(installed) or 'none'} "
                f"(on Debian: apt install tesseract-ocr-{name.replace('_', '-')})"
            )
    return None


def require_extra(*more: str) -> None:
    require("documents", "converting PDFs", "pypdfium2", "spellchecker", *more)
