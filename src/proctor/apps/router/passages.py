"""Passages of a folder's text files are retrieved by BM25, and by the sentence encoder beside it."""

import re
import sqlite3
import textwrap
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from proctor import InputError
from proctor.extend import read_text, words_of

SUFFIXES = (".txt", ".md", ".rst")
MAX_BYTES = 500 * 2**20
_LENGTH = 1000
_TERMS = 24
_MOST_ENCODED = 50_000
_POOL = 30
_FUSION_OFFSET = 5


class Passages:
    def __init__(self, folder: Path, *, with_encoder: bool = False) -> None:
        files = sorted(
            path
            for path in folder.rglob("*")
            if path.suffix.lower() in SUFFIXES
            and path.is_file()
            and "/." not in f"/{path.relative_to(folder).as_posix()}"
        )
        if not files or sum(path.stat().st_size for path in files) > MAX_BYTES:
            raise InputError(
                f"{folder}: should hold some {', '.join(SUFFIXES)} files, up to {MAX_BYTES >> 20} MB"
            )
        self.passages = [
            (str(path.relative_to(folder)), text)
            for path in files
            for text in _cut(read_text(path, MAX_BYTES))
        ]
        self._lock = threading.Lock()
        self._index = sqlite3.connect(":memory:", check_same_thread=False)
        self._index.execute("CREATE VIRTUAL TABLE passages USING fts5(text, content = '', tokenize = porter)")
        rows = ((at, " ".join(words_of(text))) for at, (_, text) in enumerate(self.passages))
        self._index.executemany("INSERT INTO passages (rowid, text) VALUES (?, ?)", rows)
        self._encoder = None
        if with_encoder and self.passages:
            from proctor.extend import SentenceEncoder

            if len(self.passages) > _MOST_ENCODED:
                raise InputError(f"{folder}: has over {_MOST_ENCODED:,} passages, too many for the encoder")
            self._encoder = SentenceEncoder(extra="router")
            self._vectors = self._encoder.sentences([text for _, text in self.passages])

    def find(self, question: str, count: int) -> list[tuple[str, str]]:
        """Return the best passages first, each with its file. Two rankings are fused by reciprocal rank."""
        with self._lock:
            rankings = [self._by_words(question[-4000:])]
            if self._encoder and question.strip():
                similarities = self._vectors @ self._encoder.sentences([question[-_LENGTH:]])[0]
                rankings.append((-similarities).argsort()[:_POOL].tolist())
        scores = defaultdict[int, float](float)
        for ranking in rankings:
            for rank, at in enumerate(ranking):
                scores[at] += 1 / (_FUSION_OFFSET + rank)
        return [self.passages[at] for at in sorted(scores, key=lambda at: -scores[at])[:count]]

    def _by_words(self, question: str) -> list[int]:
        """Rank the passages by BM25, for the question's longest words."""
        words = {word[:40] for word in words_of(question) if len(word) > 1 or not word.isascii()}
        terms = sorted(words, key=lambda word: (-len(word), word))[:_TERMS]
        query = " OR ".join(f'"{term}"' for term in terms)
        sql = "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?"
        return [at for (at,) in self._index.execute(sql, (query, _POOL))] if query else []


def _cut(text: str) -> Iterator[str]:
    """Yield a text's paragraphs, with headings and other short ones joined to the next."""
    held = ""
    for paragraph in re.split(r"\n\s*\n", text):
        held = f"{held} {' '.join(paragraph.split())}".strip()
        if len(held) > _LENGTH // 5:
            yield from textwrap.wrap(held, _LENGTH)
            held = ""
    yield from filter(None, [held])
