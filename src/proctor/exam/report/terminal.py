"""An exam in words and rounded numbers, for the terminal and the report."""

import math

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proctor.exam.results import Exam
from proctor.exam.statistics import Estimate
from proctor.runs.ui.terminal import printable, say


def cell(value: Estimate | None, *, share: bool, signed: bool = False) -> tuple[str, str]:
    """Return the mean and the interval as text. A share is in percent, and a signed share in points."""
    if value is None:
        return "–", ""
    size = max(abs(value.mean), abs(value.high or 0))
    size = max(size, 1e-6) if size else 1.0
    digits = 1 if share else max(0, 2 - math.floor(math.log10(size)))
    spec = f"{'+' if signed else ''}.{digits}f"
    scale = 100 if share else 1
    unit = (" points" if signed else "%") if share else ""
    mean = f"{value.mean * scale:{spec}}{unit}"
    if value.low is None or value.high is None:
        return mean, ""
    return mean, f"[{value.low * scale:{spec}}, {value.high * scale:{spec}}]"


def rows(exam: Exam) -> dict[str, list[tuple[str, str]]]:
    """Return a row for each measure, with a cell for each policy."""
    return {
        exam.label(name): [
            cell(result.get(name), share=exam.is_share(name)) for result in exam.results.values()
        ]
        for name in exam.measures
    }


def level_rows(exam: Exam) -> dict[str, list[tuple[str, str]]]:
    """Return the headline measure at each level, if there are several."""
    share = exam.is_share(exam.headline)
    return {
        f"{level} ({len(part.levels)})": [
            cell(own.get(exam.headline), share=share) for own in part.results.values()
        ]
        for level, part in (exam.by_level.items() if len(exam.by_level) > 1 else ())
    }


def verdicts(exam: Exam) -> list[str]:
    """Return a sentence on each other policy. A win or a loss needs an interval that is clear of zero."""
    sentences = []
    for policy, leads in exam.differences.items():
        lead = leads.get(exam.headline)
        if lead is not None and lead.low is not None and lead.low > 0:
            verb = "beats"
        elif lead is not None and lead.high is not None and lead.high < 0:
            verb = "loses to"
        else:
            verb = "is not shown to differ from"
        figure = " ".join(cell(lead, share=exam.is_share(exam.headline), signed=True))
        sentences.append(f"{exam.candidate} {verb} {policy} on {exam.label(exam.headline)}: {figure}")
    return sentences


def print_exam(exam: Exam) -> None:
    say(f"\nExam: {exam.task}, {len(exam.levels)} unseen problems, with 95% intervals")
    console = Console()
    policies = list(exam.scores)
    cells = rows(exam)
    if not console.is_terminal:
        console.width = 120
    # Policies that do not fit beside the others get a table of their own.
    widest = 3 + max(
        map(len, [*policies, *(text for row in cells.values() for pair in row for text in pair)])
    )
    across = max(1, (console.width - max(map(len, cells)) - 2) // widest)
    across = math.ceil(len(policies) / math.ceil(len(policies) / across))
    for first in range(0, len(policies), across):
        table = Table("", box=box.SIMPLE_HEAD, pad_edge=False)
        for policy in policies[first : first + across]:
            table.add_column(Text(printable(policy)), justify="right")
        for label, row in cells.items():
            texts = [Text.assemble(mean, "\n", (span, "dim")) for mean, span in row[first : first + across]]
            table.add_row(Text(printable(label)), *texts)
        console.print(table)
    for sentence in verdicts(exam):
        say(sentence)
