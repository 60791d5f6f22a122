"""Writing files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from proctor.core.errors import InputError

PARTIAL = ".partial-"


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write to, with the same suffix, and remove what is left of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}{path.suffix}")
    try:
        yield draft
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        discard(draft)


def discard(draft: Path) -> None:
    if draft.is_dir():
        shutil.rmtree(draft)
    draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write a file so that, after a crash or a full disk, it holds either its old content or all of the
    new."""
    with drafting(path) as draft:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def check_new(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse a file to write that exists, or that is not of one of these kinds."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the name must end in one of {', '.join(suffixes)}")
    if os.path.lexists(path):
        raise InputError(f"{path}: exists already; choose another name")


def unused_path(folder: Path, stem: str, suffix: str = "") -> Path:
    """Return the first of STEM, STEM-2, STEM-3, ... that does not exist."""
    paths = (folder / f"{stem}{'' if number == 1 else f'-{number}'}{suffix}" for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))
