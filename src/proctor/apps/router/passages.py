"""Passages of a folder's text files are retrieved by BM25."""

import re
import sqlite3
import textwrap
from collections.abc import Iterator
from pathlib import Path

from proctor import InputError
from proctor.extend import read_text

SUFFIXES = (".txt", ".md", ".rst")
MAX_BYTES = 500 * 2**20
_LENGTH = 1000
_TERMS = 24


class Passages:
    def __init__(self, folder: Path) -> None:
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
        self.index = sqlite3.connect(":memory:", check_same_thread=False)
        self.index.execute(
            "CREATE VIRTUAL TABLE passages USING fts5(source UNINDEXED, text, tokenize = porter)"
        )
        for path in files:
            rows = [(str(path.relative_to(folder)), text) for text in _cut(read_text(path, MAX_BYTES))]
            self.index.executemany("INSERT INTO passages VALUES (?, ?)", rows)

    def find(self, question: str, count: int) -> list[tuple[str, str]]:
        """Return the best passages first, each with its file. The query is the longest words."""
        terms = sorted(
            set(re.findall(r"\w{2,40}", question[-4000:].lower())), key=lambda word: (-len(word), word)
        )
        query = " OR ".join(f'"{term}"' for term in terms[:_TERMS])
        sql = "SELECT source, text FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT ?"
        return self.index.execute(sql, (query, count)).fetchall() if query and count else []


def _cut(text: str) -> Iterator[str]:
    """Yield a text's paragraphs, with headings and other short ones joined to the next."""
    held = ""
    for paragraph in re.split(r"\n\s*\n", text):
        held = f"{held} {' '.join(paragraph.split())}".strip()
        if len(held) > _LENGTH // 5:
            yield from textwrap.wrap(held, _LENGTH)
            held = ""
    yield from filter(None, [held])
