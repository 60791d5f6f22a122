"""This module embeds sentences as unit vectors, and caches those of tools and training requests on disk."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from proctor import InputError
from proctor.extend import require

NAME = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 384
Vectors = NDArray[np.float32]


@cache
def model() -> Any:
    require("planning", "the text encoder", "sentence_transformers")
    from sentence_transformers import SentenceTransformer

    source = os.environ.get("PROCTOR_ENCODER", NAME)
    try:
        return SentenceTransformer(source, device="cpu").eval()
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the text encoder {source}: {str(error).splitlines()[0]}") from None


def encode(texts: Sequence[str]) -> Vectors:
    with torch.inference_mode():
        return np.asarray(model().encode(list(texts), normalize_embeddings=True, show_progress_bar=False))


def encode_cached(texts: Sequence[str]) -> Vectors:
    """Encode texts through the disk cache, which holds hashes and no text. An unusable cache is skipped."""
    keys = {text: hashlib.blake2b(f"{NAME}\n{text}".encode(), digest_size=16).digest() for text in texts}
    found: dict[str, bytes] = {}
    with suppress(OSError, sqlite3.Error), closing(_opened()) as store:
        for text, key in keys.items():
            if row := store.execute("SELECT vector FROM vectors WHERE key = ?", (key,)).fetchone():
                found[text] = row[0]
    if missing := [text for text in keys if text not in found]:
        found |= {text: row.tobytes() for text, row in zip(missing, encode(missing), strict=True)}
        with suppress(OSError, sqlite3.Error), closing(_opened()) as store, store:
            rows = [(keys[text], found[text]) for text in missing]
            store.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    return np.stack([np.frombuffer(found[text], np.float32) for text in texts])


def _opened() -> sqlite3.Connection:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "proctor")
    folder.mkdir(parents=True, exist_ok=True)
    store = sqlite3.connect(folder / "vectors-1.sqlite", timeout=30)
    store.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return store
