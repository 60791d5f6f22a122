"""This module reads an MPS file with HiGHS, once what HiGHS would misread or does not know is taken out."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

import highspy

from proctor.apps.lp.formats.highs_models import HighsModel
from proctor.apps.lp.formats.source_text import Parsed, Unreadable, check_rows, unsupported
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.nonlinear import Nonlinear, OrderedSet

# HiGHS's other warnings mean that it has dropped or guessed something.
_HARMLESS = re.compile(
    r"with spaces|appears more than once in|at/below tolerance|inconsistent bounds|treated as [+-]?Inf"
    r"|has duplicate|section: ignored (0 undefined|\d+ duplicate)",
    re.IGNORECASE,
)
_FIXED_CARD = re.compile(r"\S.*|\s*| .{0,2}| .. .{0,8}| .. .{8}  .{0,8}| .. .{8}  .{8}  .*")
_UNSUPPORTED = {
    r"\n(?:QCMATRIX|CSECTION)\s": "quadratic constraints",
    r"\nSETS\s*\n|'SOSORG'": "SOS constraints that are not in an SOS section",
    r"\n(?:GENCONS|PWLOBJ|SCENARIOS)\s*\n": "general constraints, piecewise-linear terms or scenarios",
}
_OWN_SECTION = re.compile(r"(?m)^(SOS|INDICATORS)[ \t]*\n((?:[ \t*].*\n|\n)*)")
_FORTRAN_NUMBER = re.compile(r"(?<=[ \t])([-+]?\d*\.\d*)[dD](?=[-+]?\d+(?!\S))")


def read_mps(text: str) -> Parsed:
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if (start := text.find("\nROWS")) >= 0 and (end := text.find("\nCOLUMNS", start)) >= 0:
        check_rows(len(re.findall(r"\n[ \t]*[LGE][ \t]", text[start:end])))
    for pattern, content in _UNSUPPORTED.items():
        if found := re.search(pattern, text):
            raise unsupported(content, text.count("\n", 0, found.start() + 1) + 1)
    notes = []
    # Each substitution keeps the number of lines, so that HiGHS's errors name the right one.
    plain, count = _FORTRAN_NUMBER.subn(r"\1E", text)
    if count:
        notes.append("Exponents written with D, as in 3.0D+03, are read as with E. Some solvers drop them.")
    plain = re.sub(r"(?m)^(?:LAZYCONS|USERCUTS)[ \t]*$|^OBJSENSE[ \t]+\w+", "*", plain)
    plain = _OWN_SECTION.sub(lambda section: "\n" * section[0].count("\n"), plain)
    highs, messages = _read_by_highs(plain)
    if any("has duplicate" in message for message in messages):
        notes.append("An entry is given twice. The first counts, as in Gurobi and HiGHS.")
    model, nonlinear, _ = HighsModel(highs).parsed
    # PuLP states the sense in a comment alone.
    if text.startswith("*SENSE:Maximize") or re.search(r"(?mi)^OBJSENSE[ \t]+MAX", text):
        model = replace(model, maximise=True)
    if unlimited := _negative_without_lower_bound(model, text):
        model.lower[unlimited] = -float("inf")
        notes.append(
            f"'{model.names[unlimited[0]]}' has a negative upper bound and no lower one. It is read as "
            "unbounded below, as in Gurobi and CPLEX; HiGHS would keep 0."
        )
    return Parsed(model, _with_logical_parts(nonlinear, model, text), tuple(notes))


def _read_by_highs(text: str) -> tuple[highspy.Highs, list[str]]:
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
    lp = highs.getLp()
    if len(lp.row_names_) != lp.num_row_ or len(lp.col_names_) != lp.num_col_:
        raise Unreadable("repeats a row or column name; give each its own")
    return highs, messages


def _negative_without_lower_bound(model: Model, text: str) -> list[int]:
    crossed = [
        line for line in ((model.lower == 0) & (model.upper < 0)).nonzero()[0].tolist() if line >= model.rows
    ]
    cards = re.findall(r"(?m)^[ \t]+(?:LO|LI)[ \t](.*)", text[text.find("\nBOUNDS") :]) if crossed else []
    stated = {name for card in cards for name in (card.split()[-2], card[10:18].strip())}
    return [line for line in crossed if model.names[line] not in stated]


def _with_logical_parts(nonlinear: Nonlinear, model: Model, text: str) -> Nonlinear:
    """Add the sections SOS and INDICATORS, which HiGHS does not read."""
    sections = _OWN_SECTION.findall(text)
    if not sections:
        return nonlinear
    rows = {name: row for row, name in enumerate(model.names[: model.rows])}
    columns = {name: column for column, name in enumerate(model.names[model.rows :])}
    indicators = {}
    sets: list[tuple[str, int, dict[int, float]]] = []
    for section, cards in sections:
        for words in (card.replace(":", " ").split() for card in cards.splitlines() if card[:1] != "*"):
            try:
                if words and section == "INDICATORS":
                    indicators[rows[words[1]]] = columns[words[2]], int(words[3])
                elif words and words[0] in ("S1", "S2") and (len(words) != 2 or words[0] not in columns):
                    names = [word for word in words[1:] if word != "SOS"]
                    sets.append((names[0] if names else f"s{len(sets)}", int(words[0][1]), {}))
                elif words:
                    sets[-1][2][columns[words[-2]]] = float(words[-1])
            except (KeyError, IndexError, ValueError):
                raise Unreadable(
                    f"has a line in {section} that cannot be read: {' '.join(words)[:60]}"
                ) from None
    ordered = (OrderedSet(name, order, tuple(sorted(own, key=own.__getitem__))) for name, order, own in sets)
    return replace(nonlinear, indicators=indicators, sets=tuple(ordered))


def _highs_error(message: str) -> Unreadable:
    """Turn a message from HiGHS into a one-line error, with its line number and its advice."""
    cause = re.sub(r"^\w+:\s*", "", message.splitlines()[0]).strip()[:200]
    cause = cause.replace("is ignored", "would be lost").replace(": ignored", ", which would be lost")
    place = re.search(r"--> .*:(\d+):\d+", message)
    advice = re.search(r"= help: (.*)", message)
    return Unreadable(f"{cause}; {advice[1]}" if advice else cause, int(place[1]) if place else None)
