"""Candidate indexes are made from the predicates, joins and orders in a query's plan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from proctor.apps.database.indexes.model import Access, Index, Indexes, Key, Predicate

_MOST_KEYS = 3
_MOST_INCLUDED = 4


def candidates(access: Access) -> Iterator[Indexes]:
    """Yield sets of indexes. Each has one index, except that the arms of an OR only help together."""
    for predicate in access.predicates:
        yield frozenset([_alone(access, predicate)])
    for arms in access.alternatives:
        yield frozenset(_alone(access, predicate) for predicate in arms)
    for keys in _key_lists(access):
        index = Index(access.table, _distinct(keys))
        yield frozenset([index])
        rest = tuple(column for column in access.needed if column not in index.columns)
        if 0 < len(rest) <= _MOST_INCLUDED and not any(key.is_expression for key in index.keys):
            yield frozenset([replace(index, included=rest)])


def merged(found: Sequence[Indexes]) -> Iterator[Indexes]:
    """Yield, for two indexes that differ only in what they include, the one that serves for both."""
    covering = sorted(index for each in found for index in each if index.included)
    for first, second in combinations(covering, 2):
        included = tuple(dict.fromkeys([*first.included, *second.included]))
        is_wider = max(len(first.included), len(second.included)) < len(included) <= _MOST_INCLUDED + 1
        if (first.table, first.keys) == (second.table, second.keys) and is_wider:
            yield frozenset([replace(first, included=included)])


def _alone(access: Access, predicate: Predicate) -> Index:
    return Index(access.table, (predicate.key,), method=predicate.method)


def _key_lists(access: Access) -> Iterator[list[Key]]:
    """Equalities come first, the most selective in front. One range, or the order, may follow them."""
    ranked = sorted(access.predicates, key=lambda each: (each.selectivity, each.key))
    usable = [each for each in ranked if each.method == "btree"]
    equal = [each.key for each in usable if each.comparison == "equal"][:_MOST_KEYS]
    ranges = [each.key for each in usable if each.comparison != "equal"][:2]
    for count in range(len(equal) + 1):
        for tail in ([], *([key] for key in ranges), list(access.order)):
            if count or tail:
                yield equal[:count] + tail
    if len(equal) > 1:
        yield [equal[1], equal[0]]


def _distinct(keys: Sequence[Key]) -> tuple[Key, ...]:
    first: dict[str, Key] = {}
    for key in keys:
        first.setdefault(key.text, key)
    return tuple(first.values())
