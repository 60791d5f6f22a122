"""This cost model says what indexes would save and what they add to writes, without the server's help.

Its unit is that of PostgreSQL's planner: the cost of reading one page in sequence.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

from proctor.apps.database.indexes.model import Access, Index, PlannedQuery, Predicate, Write

ROW_COST = 0.0125
_DESCENT_COST = 0.3
_MATCH_COST = 0.02
_PAGE_COST = 1.5
_ENTRY_COST = {"gin": 20.0, "gist": 8.0}
_BTREE_ENTRY_COST = 2.0
_LEAST_SHARE = 1e-4


def read_cost(planned: PlannedQuery, indexes: Collection[Index]) -> float:
    """Return the query's cost if each of its scans used the best of the indexes."""
    savings = defaultdict[int, float](float)
    for access in planned.accesses:
        own = [index for index in indexes if index.table == access.table]
        costs = [_probe_cost(access, index) for index in own]
        costs += [_union_cost(access, arms, own) for arms in access.alternatives]
        savings[access.scan] = max(savings[access.scan], access.cost - min(costs, default=math.inf))
    return max(planned.cost - sum(savings.values()), _LEAST_SHARE * planned.cost)


def write_cost(write: Write, index: Index, existing: int) -> float:
    """Return what an index adds to a write, on a table that has `existing` indexes."""
    if write.table != index.table:
        return 0.0
    if write.operation == "insert":
        entries = 1.0
    elif write.operation == "delete":
        entries = 0.5
    elif write.columns is None or write.columns & index.columns:
        # The row can no longer be updated in its page alone, so every other index gets an entry too.
        entries = 1.5 + existing
    else:
        entries = 0.25
    return write.rows * entries * _ENTRY_COST.get(index.method, _BTREE_ENTRY_COST)


def matched(access: Access, index: Index) -> tuple[float, bool]:
    """Return the share of the rows that the index leads to, and whether they come in the wanted order."""
    share = 1.0
    fixed = 0
    for key in index.keys:
        usable = [each for each in access.predicates if _serves(index, key.text, key.operator_class, each)]
        if not usable:
            break
        best = min(usable, key=lambda each: (each.comparison != "equal", each.selectivity))
        share *= best.selectivity
        if best.comparison != "equal":
            break
        fixed += 1
    constant = {key.text for key in index.keys[:fixed]}
    order = tuple(key for key in access.order if key.text not in constant)
    return share, bool(order) and index.method == "btree" and index.keys[fixed : fixed + len(order)] == order


def fetch_cost(access: Access, share: float) -> float:
    """Return the cost of fetching a share of the rows in every loop. A page is paid for only once."""
    found = access.loops * max(1.0, share * access.rows)
    pages = access.pages * -math.expm1(-found / access.pages)
    return access.loops * _DESCENT_COST + found * _MATCH_COST + pages * _PAGE_COST


def _serves(index: Index, text: str, operator_class: str, predicate: Predicate) -> bool:
    key = predicate.key
    return (text, operator_class, index.method) == (key.text, key.operator_class, predicate.method)


def _probe_cost(access: Access, index: Index) -> float:
    share, ordered = matched(access, index)
    if access.order:
        return fetch_cost(access, share * access.wanted) if ordered else math.inf
    # The planner prices pages otherwise, so an index must be clearly more selective than the one in use.
    return fetch_cost(access, share * access.wanted) if share < access.read / 2 else math.inf


def _union_cost(access: Access, arms: Sequence[Predicate], indexes: Collection[Index]) -> float:
    def is_served(arm: Predicate) -> bool:
        return any(_serves(each, each.keys[0].text, each.keys[0].operator_class, arm) for each in indexes)

    share = sum(arm.selectivity for arm in arms)
    usable = not access.order and share < access.read / 2 and all(map(is_served, arms))
    return fetch_cost(access, share) if usable else math.inf
