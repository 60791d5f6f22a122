"""Logging what was on offer at each decision, in little more space than what was new in it.

A process stores a catalogue of the actions or candidates that it has lately offered. A decision then holds
only their places in that catalogue, and whatever the catalogue lacks.
"""

import base64
import json
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from proctor.live.log.store import CATALOGUE_LIFE, Store

_LONGEST_INLINE = 200
_MOST_BYTES = 16 * 2**20
_SMALLEST_CATALOGUE = 4096


def listed(offered: Sequence[str]) -> str:
    return f"[{','.join(offered)}]"


class OfferWriter:
    """Each item on offer is JSON. Make a new writer after a transaction fails, as its catalogue may be
    lost."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._number = 0
        self._places: dict[str, int] = {}
        self._size = 0
        self._recent: dict[str, None] = {}
        """What has been offered since the catalogue was stored."""
        self._recent_size = 0
        self._repeated = 0
        """The bytes that were spent on items which a newer catalogue would have held."""
        self._last = (set[str](), "")

    def write(self, number: int, offered: Sequence[str]) -> str:
        """Return the text that stands for this offer in the row of decision `number`."""
        is_expired = number >= self._number + CATALOGUE_LIFE
        if set(offered) == self._last[0] and not is_expired:
            return self._last[1]
        if sum(map(len, offered)) <= _LONGEST_INLINE:
            return listed(offered)
        missing = [each for each in offered if each not in self._places]
        self._repeated += sum(len(each) for each in missing if each in self._recent)
        self._recent_size += sum(len(each) for each in missing if each not in self._recent)
        self._recent.update(dict.fromkeys(offered))
        # Compression makes a catalogue about a quarter of its size.
        is_outdated = self._repeated > max(self._size + self._recent_size, _SMALLEST_CATALOGUE) / 4
        if not self._number or is_expired or is_outdated:
            self._store_catalogue(number)
            missing = []
        elif self._recent_size > _MOST_BYTES:
            self._recent = {}
            self._recent_size = 0
        places = np.array([0, *sorted(self._places[each] for each in offered if each in self._places)], "<u4")
        packed = (places[1:] - places[:-1]).tobytes() + listed(missing).encode()
        content = base64.b64encode(zlib.compress(packed, 1, wbits=-10)).decode()
        text = f'{{"catalogue":{self._number},"count":{len(places) - 1},"content":"{content}"}}'
        self._last = (set(), "") if missing else (set(offered), text)
        return text

    def _store_catalogue(self, number: int) -> None:
        content = listed(list(self._recent))
        self._store.run("INSERT INTO {0}_catalogues VALUES (?, ?)", number, zlib.compress(content.encode()))
        self._number = number
        self._places = {each: at for at, each in enumerate(self._recent)}
        self._size = len(content)
        self._recent = {}
        self._recent_size = 0
        self._repeated = 0


class OfferReader:
    """Turns what `OfferWriter` wrote back into the items. Their order is not kept."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._catalogue = lru_cache(64)(self._read_catalogue)
        self._items = lru_cache(64)(self._read_items)

    def read(self, offer: Any) -> Any:
        return self._items(**offer) if isinstance(offer, dict) else offer

    def _read_items(self, catalogue: int, count: int, content: str) -> list[Any]:
        packed = zlib.decompress(base64.b64decode(content), wbits=-10)
        items = self._catalogue(catalogue)
        places = np.frombuffer(packed, "<u4", count).cumsum().tolist()
        return [*(items[at] for at in places), *json.loads(packed[4 * count :])]

    def _read_catalogue(self, number: int) -> Any:
        ((content,),) = self._store.run("SELECT content FROM {0}_catalogues WHERE number = ?", number)
        return json.loads(zlib.decompress(content))
