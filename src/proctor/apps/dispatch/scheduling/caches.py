"""The nodes' caches cannot be seen, so each is taken to hold the keys of the jobs that it began last."""

from collections import Counter, OrderedDict, deque
from collections.abc import Hashable

_RECENT_JOBS = 100


class Cache:
    """This holds the `size` keys that were used most recently."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.keys = OrderedDict[Hashable, None]()

    def use(self, key: Hashable) -> bool:
        """Put a key in the cache, and say whether it was missing. A job without a key misses nothing."""
        if key is None:
            return False
        missing = key not in self.keys
        self.keys[key] = None
        self.keys.move_to_end(key)
        if len(self.keys) > self.size:
            self.keys.popitem(last=False)
        return missing

    def next_evicted(self) -> Hashable:
        """Return the key that a new one would push out, or None if there is room."""
        return next(iter(self.keys)) if len(self.keys) >= self.size else None


class Demand:
    """This counts the keys of the latest jobs."""

    def __init__(self) -> None:
        self._recent = deque[Hashable]()
        self._counts = Counter[Hashable]()

    def add(self, key: Hashable) -> None:
        self._recent.append(key)
        self._counts[key] += 1
        if len(self._recent) > _RECENT_JOBS:
            discount(self._counts, self._recent.popleft())

    def share(self, key: Hashable) -> float:
        """Return the share of recent jobs that had this key."""
        return 0.0 if key is None else self._counts[key] / (len(self._recent) + 5)

    @property
    def keyed(self) -> float:
        """Return the share of recent jobs that had any key."""
        return 1 - self._counts[None] / len(self._recent) if self._recent else 0.0


def discount(counts: Counter[Hashable], key: Hashable) -> None:
    """Count a key once less, and forget it at zero."""
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
