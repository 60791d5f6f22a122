"""The version that each stored file carries."""

from pathlib import Path

from proctor.core.errors import InputError


def check_format(path: Path, found: object, known: int) -> None:
    """Refuse a file whose format is newer than the one that this release writes."""
    if not isinstance(found, int) or found > known:
        raise InputError(f"{path}: has format {found}, and this Proctor reads up to {known}; upgrade it")
