"""Terminal output. Results go to standard output, and progress and warnings to standard error."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from proctor.core.errors import InputError
from proctor.core.parallel.distributed import WORLD

Input = TypeVar("Input")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Return the text with control characters spelled out, so that a name cannot drive the terminal."""
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", text)


def inert(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would take for a formula."""
    return f"'{text}" if re.match(r"\s*[-+=@]", text) else text


def say(text: str) -> None:
    """Print a result to standard output, with any control characters escaped."""
    if not WORLD.rank:
        print(printable(text), flush=True)


def say_json(record: Any) -> None:
    """Print a result to standard output as one line of JSON."""
    say(json.dumps(record, allow_nan=False))


def note(text: str) -> None:
    """Print progress or a warning to standard error."""
    if not WORLD.rank:
        print(printable(text), file=sys.stderr, flush=True)


def complain(error: InputError | OSError) -> None:
    """Report bad input, or a file that could not be read or written, without a traceback."""
    if isinstance(error, OSError) and error.strerror:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        cause = str(error)
    # Any rank may be the only one that meets it.
    for line in (f"error: {cause}", *getattr(error, "__notes__", ())):
        print(printable(line), file=sys.stderr, flush=True)


def each_input(inputs: Iterable[Input], work: Callable[[Input], bool]) -> int:
    """Do some work that says yes or no to each input, and return the exit code. A bad input does not stop the
    rest.
    """
    code = 0
    for each in inputs:
        try:
            code = max(code, int(not work(each)))
        except (InputError, OSError) as error:
            complain(error)
            code = 2
    return code


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int, str], None]]:
    """Show a bar, which `advance(steps, status)` moves. Off a terminal, a line is printed now and then."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    console = Console(stderr=True, quiet=bool(WORLD.rank))
    columns = (
        TextColumn("{task.description:<26}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task(printable(title), total=total, completed=done, status="")
        last_line = time.monotonic()

        def advance(steps: int, status: str) -> None:
            nonlocal last_line
            bar.update(task, advance=steps, status=status)
            if not console.is_terminal and time.monotonic() - last_line > 30:
                last_line = time.monotonic()
                note(f"{title}: {bar.tasks[0].completed:.0f}/{total} {status}")

        yield advance
