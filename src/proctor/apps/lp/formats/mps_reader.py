"""This module reads an MPS file with HiGHS, and refuses anything that HiGHS would drop or guess at."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import highspy

from proctor.apps.lp.formats.in_memory import from_highs
from proctor.apps.lp.formats.source_text import Unreadable, check_rows, unsupported
from proctor.apps.lp.model.model import Model

# HiGHS's other warnings mean that it has dropped or guessed something.
_HARMLESS = re.compile(
    r"with spaces|appears more than once in|at/below tolerance|inconsistent bounds|treated as [+-]?Inf",
    re.IGNORECASE,
)
_FIXED_CARD = re.compile(r"\S.*|\s*| .{0,2}| .. .{0,8}| .. .{8}  .{0,8}| .. .{8}  .{8}  .*")
_UNSUPPORTED = {
    r"\n(?:QUADOBJ|QMATRIX|QSECTION|QCMATRIX|CSECTION)\s": "quadratic terms",
    r"\n(?:SOS|SETS)\s*\n|'SOSORG'": "SOS constraints",
    r"\nINDICATORS\s*\n": "an indicator constraint",
    r"\n(?:GENCONS|PWLOBJ|SCENARIOS)\s*\n": "general constraints, piecewise-linear terms or scenarios",
    r"\n(?:LAZYCONS|USERCUTS)\s*\n": "a section of lazy constraints or cuts",
}


def read_mps(text: str) -> Model:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if (start := text.find("\nROWS")) >= 0 and (end := text.find("\nCOLUMNS", start)) >= 0:
        check_rows(len(re.findall(r"\n[ \t]*[LGE][ \t]", text[start:end])))
    for pattern, content in _UNSUPPORTED.items():
        if found := re.search(pattern, text):
            raise unsupported(content, text.count("\n", 0, found.start() + 1) + 1)
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    messages: list[str] = []
    highs.setOptionValue("log_to_console", False)
    highs.cbLogging.subscribe(lambda event: messages.append(event.message))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model.mps")
        copy.write_text(text, "utf-8")
        status = highs.readModel(str(copy))
    # HiGHS takes a surplus or unknown word for part of a name with a space, and then reads by column.
    guessed = any("fixed format" in message for message in messages)
    guessed = guessed and not all(_FIXED_CARD.fullmatch(line.rstrip()) for line in text.split("\n"))
    for message in messages:
        if message.startswith("ERROR") or (
            message.startswith("WARNING") and (guessed or not _HARMLESS.search(message))
        ):
            raise _highs_error(message.replace(str(copy), "the file"))
    if status == highspy.HighsStatus.kError:
        raise Unreadable("is not a valid MPS file")
    if (
        len(highs.getLp().row_names_) != highs.getNumRow()
        or len(highs.getLp().col_names_) != highs.getNumCol()
    ):
        raise Unreadable("repeats a row or column name; give each its own")
    model = from_highs(highs)
    # PuLP states the sense in a comment alone.
    return replace(model, maximise=True) if text.startswith("*SENSE:Maximize") else model


def _highs_error(message: str) -> Unreadable:
    """Turn a message from HiGHS into a one-line error, with its line number and its advice."""
    cause = re.sub(r"^\w+:\s*", "", message.splitlines()[0]).strip()[:200]
    cause = cause.replace("is ignored", "would be lost").replace(": ignored", ", which would be lost")
    place = re.search(r"--> .*:(\d+):\d+", message)
    advice = re.search(r"= help: (.*)", message)
    return Unreadable(f"{cause}; {advice[1]}" if advice else cause, int(place[1]) if place else None)
