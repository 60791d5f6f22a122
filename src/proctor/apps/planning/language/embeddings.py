"""This module embeds texts and their words, and caches those of tools and training requests on disk."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from proctor.apps.planning.language.words import word_spans
from proctor.extend import SentenceEncoder

NAME = SentenceEncoder.default_model
WIDTH = 384
FOLDED = 128
"""This is the width of a vector as the call policy's network reads it."""
Vectors = NDArray[np.float32]
Encode = Callable[[Sequence[str]], Vectors]
_MOST_REMEMBERED = 200_000
_remembered: dict[tuple[str, str], bytes] = {}


@cache
def model() -> SentenceEncoder:
    return SentenceEncoder()


def encode(texts: Sequence[str]) -> Vectors:
    """Return a unit vector for each text. Nothing is written to disk."""
    return _stacked(_through_cache(texts, "", _sentence_bytes, keep=False))


def encode_cached(texts: Sequence[str]) -> Vectors:
    """Encode texts through the disk cache, which holds hashes and no text. An unusable cache is skipped."""
    return _stacked(_through_cache(texts, "", _sentence_bytes, keep=True))


def in_context(texts: Sequence[str], *, keep: bool) -> list[Vectors]:
    """Return each text's words as they are meant in that text. Each is [words, WIDTH]."""
    found = _through_cache(texts, " words", _word_bytes, keep=keep)
    return [np.frombuffer(each, np.float16).reshape(-1, WIDTH).astype(np.float32) for each in found]


def folded(vectors: Vectors) -> NDArray[np.float16]:
    """Project unit vectors to FOLDED dimensions of about unit variance, by adding up their thirds."""
    thirds = vectors.reshape(*vectors.shape[:-1], WIDTH // FOLDED, FOLDED)
    return np.asarray(thirds.sum(axis=-2) * FOLDED**0.5, np.float16)


def _sentence_bytes(texts: Sequence[str]) -> list[bytes]:
    return [row.tobytes() for row in model().sentences(texts)]


def _word_bytes(texts: Sequence[str]) -> list[bytes]:
    return [each.astype(np.float16).tobytes() for each in model().words(texts, list(map(word_spans, texts)))]


def _stacked(rows: Sequence[bytes]) -> Vectors:
    return np.frombuffer(b"".join(rows), np.float32).reshape(-1, WIDTH)


def _through_cache(
    texts: Sequence[str], kind: str, compute: Callable[[Sequence[str]], list[bytes]], *, keep: bool
) -> list[bytes]:
    found = {text: row for text in texts if (row := _remembered.get((kind, text))) is not None}
    keys = {
        text: hashlib.blake2b(f"{NAME}{kind}\n{text}".encode(errors="replace"), digest_size=16).digest()
        for text in texts
        if text not in found
    }
    if keys:
        with suppress(OSError, sqlite3.Error), closing(_opened()) as store:
            for text, key in keys.items():
                if row := store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                    found[text] = row[0]
    if missing := [text for text in keys if text not in found]:
        found |= dict(zip(missing, compute(missing), strict=True))
    if missing and keep:
        with suppress(OSError, sqlite3.Error), closing(_opened()) as store, store:
            rows = [(keys[text], found[text]) for text in missing]
            store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    if keep and len(_remembered) < _MOST_REMEMBERED:
        _remembered.update({(kind, text): found[text] for text in keys})
    return [found[text] for text in texts]


def _opened() -> sqlite3.Connection:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "proctor")
    folder.mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(folder / "vectors-1.sqlite", timeout=30)
    store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return store
