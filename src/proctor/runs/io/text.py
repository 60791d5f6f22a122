"""A user's text file is read in any encoding that Excel or an editor saves in western languages."""

import bz2
import gzip
import lzma
import re
import zlib
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from proctor.core.errors import InputError

_PACKED: dict[str, tuple[str, Any]] = {
    ".gz": ("gzip", gzip.open),
    ".bz2": ("bzip2", bz2.open),
    ".xz": ("xz", lzma.open),
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Almost any bytes are valid Windows-1252. No western language has such runs of accented letters and signs.
_OTHER_SCRIPT = re.compile(r"(?<!\w)(?!×{3})[À-ÿ]{3}|([¡-ÿ])(?!\1)[¡-ÿ]{3}")


def read_text(path: Path, limit_bytes: int) -> str:
    """Return a file's text. A .gz file is unpacked, and the limit holds for what it unpacks to."""
    return decode(read_bytes(path, limit_bytes), str(path), western_only=True)


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    """Return a file's bytes, unpacked if its name ends in .gz, .bz2 or .xz, and refuse more than the
    limit."""
    too_large = InputError(f"{path}: is over the limit of {limit_bytes // 10**6:,} MB")
    if path.stat().st_size > limit_bytes:
        raise too_large
    kind, opener = _PACKED.get(path.suffix.lower(), ("", None))
    with path.open("rb") as file:
        try:
            content = (opener(file) if opener else file).read(limit_bytes + 1)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            if not opener:
                raise
            raise InputError(f"{path}: is not a whole {kind} file ({error})") from None
    if len(content) > limit_bytes:
        raise too_large
    return content


def decode(content: bytes, source: str, *, western_only: bool = False) -> str:
    """Turn UTF-8, UTF-16 or Windows-1252 bytes into text. `source` names them in an error.

    With `western_only`, another script's code page is refused. Without it, such bytes survive a round trip.
    """
    # A table is mostly digits and symbols, which the library's score for prose would reject or misrank.
    matches = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    best = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if best is None or (western_only and best.encoding == "cp1252" and _OTHER_SCRIPT.search(str(best))):
        raise InputError(f"{source}: is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    return str(best)
