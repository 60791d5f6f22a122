"""A plan is walked for the scans that an index could replace, and for what that would save."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from proctor.apps.database.indexes.model import Access, Index, Key, Predicate
from proctor.apps.database.planner.catalog import Catalog, Relation
from proctor.apps.database.planner.expressions import bare, qualified, references, sort_key, split
from proctor.apps.database.planner.predicates import PredicateReader
from proctor.apps.database.planner.session import Node, nodes

_JOIN_CONDITIONS = ("Hash Cond", "Merge Cond", "Join Filter")
_INDEX_CONDITIONS = ("Index Cond", "Recheck Cond")
_BLOCKING = ("Sort", "Hash", "Aggregate", "SetOp")
# An outer join must give every row of the side that it preserves, so that side is never the one probed.
_PRESERVED = {"Left": "Outer", "Anti": "Outer", "Right": "Inner", "Right Anti": "Inner"}


class Scan(NamedTuple):
    """A scan's `path` leads from the plan's root to it, and its cost counts `times` in the plan's."""

    path: tuple[Node, ...]
    relation: Relation
    aliases: frozenset[str]
    times: float

    def conditions(self, *names: str) -> list[str]:
        return _conjuncts(self.path[-1], names or (*_INDEX_CONDITIONS, "Filter"))


def scans(plan: Node, catalog: Catalog) -> list[Scan]:
    """Return the scans of users' tables. Above an Append, a partition goes by its table's alias."""
    found = [
        (path, relation, times)
        for path, times in _paths((plan,), 1.0, 1.0)
        if path[-1]["Node Type"].endswith("Scan") and (relation := catalog.relation(path[-1]))
    ]
    taken = {node["Alias"] for node in nodes(plan) if "Alias" in node and node["Node Type"] != "ModifyTable"}
    unscanned = {alias for text in _texts(plan) for alias, _ in references(text)} - taken
    result = []
    for path, relation, times in found:
        alias = path[-1]["Alias"]
        is_child = (
            any(node.get("Parent Relationship") == "Member" for node in path)
            or relation.root != relation.name
        )
        parents = {each for each in unscanned if is_child and _stem(each) == _stem(alias)}
        result.append(Scan(path, relation, frozenset({alias, *parents}), times))
    return result


def accesses(plan: Node, catalog: Catalog, reader: PredicateReader) -> Iterator[Access]:
    found = scans(plan, catalog)
    # In the plan of a query on one table, the outputs do not name it.
    for node in nodes(plan) if len(found) == 1 else ():
        alias = found[0].path[-1]["Alias"]
        node["Output"] = [qualified(text, alias, found[0].relation.types) for text in node.get("Output", ())]
    mentioned = [reference for text in _texts(plan) for reference in references(text)]
    for number, scan in enumerate(found):
        relation = scan.relation
        texts = scan.conditions()
        indexed = reader.read(relation, scan.aliases, scan.conditions(*_INDEX_CONDITIONS))
        needed = {column for alias, column in mentioned if alias in scan.aliases}
        is_rescanned = scan.times > 1
        plain = Access(
            relation.root,
            number,
            relation.rows,
            relation.pages,
            scan.times * scan.path[-1]["Total Cost"],
            reader.read(relation, scan.aliases, texts),
            tuple(reader.alternatives(relation, scan.aliases, texts)),
            _share_read(scan, indexed, catalog.existing(relation.root)),
            scan.times if is_rescanned else 1.0,
            wanted=min(1.0, scan.times),
            needed=tuple(column for column in relation.types if column in needed),
        )
        yield plain
        yield from _joined(scan, plain, reader)
        yield from _ordered(scan, plain, catalog)


def _share_read(scan: Scan, indexed: Sequence[Predicate], existing: Sequence[Index]) -> float:
    """A condition on a later key narrows an index scan only if the keys before it have conditions too."""
    node = scan.path[-1]
    if bitmaps := [each for each in _inputs(node) if each["Node Type"] == "BitmapOr"]:
        return float(bitmaps[0]["Plan Rows"] / scan.relation.rows)
    conditioned = {each.key.text for each in indexed}
    lists = [[key.text for key in index.keys] for index in existing]
    reached = {text for keys in lists for text in takewhile(conditioned.__contains__, keys)}
    unreached = {text for keys in lists for text in keys} - reached
    return math.prod(each.selectivity for each in indexed if each.key.text not in unreached)


def _joined(scan: Scan, plain: Access, reader: PredicateReader) -> Iterator[Access]:
    """In place of a join, the table could be probed once for each row of the other side."""
    for join, side in zip(scan.path, scan.path[1:], strict=False):
        others = [each for each in _inputs(join) if each is not side]
        if "Join Type" in join and len(others) == 1:
            predicates = reader.read(scan.relation, scan.aliases, _conjuncts(join, _JOIN_CONDITIONS))
            preserved = (
                join["Join Type"] == "Full"
                or _PRESERVED.get(join["Join Type"]) == side["Parent Relationship"]
            )
            if predicates:
                yield replace(
                    plain,
                    cost=0.0 if preserved else plain.cost,
                    predicates=(*predicates, *plain.predicates),
                    alternatives=(),
                    loops=plain.loops * max(1, others[0]["Plan Rows"]),
                    wanted=1.0,
                )


def _ordered(scan: Scan, plain: Access, catalog: Catalog) -> Iterator[Access]:
    """An index could give the rows in the order of a sort, a grouping, or a lone min or max."""
    for depth, node in enumerate(scan.path[:-1]):
        below = scan.path[depth + 1]
        streams = not any(each["Node Type"] in _BLOCKING for each in scan.path[depth + 1 :])
        rows = max(1.0, below["Plan Rows"])
        limit = next(
            (each for each in reversed(scan.path[:depth]) if each["Node Type"] not in ("Result", "LockRows")),
            {},
        )
        wanted = (
            limit["Plan Rows"] / rows if "Sort Key" in node and limit.get("Node Type") == "Limit" else 1.0
        )
        for texts in [node.get("Sort Key") or node.get("Group Key") or [], *_extremes(node)]:
            order = _order(scan, texts, catalog)
            share = 1 / rows if node.get("Strategy") == "Plain" else wanted
            saves = streams and len(order) == len(texts) and share < 1
            # The sort's cost is shared among the scans below it, such as those of partitions.
            sorting = (node["Total Cost"] - below["Total Cost"]) / sum(
                "Relation Name" in each for each in nodes(node)
            )
            if order:
                cost = plain.cost + plain.loops * sorting if saves else 0.0
                yield replace(plain, cost=cost, alternatives=(), order=order, wanted=min(1.0, share))


def _extremes(node: Node) -> list[list[str]]:
    found = [re.fullmatch(r"(?:min|max)\((.*)\)", bare(text)) for text in node.get("Output", ())]
    is_plain = node.get("Strategy") == "Plain" and all(found)
    return [[each[1]] for each in found if each] if is_plain else []


def _order(scan: Scan, texts: Sequence[str], catalog: Catalog) -> tuple[Key, ...]:
    """An index can be read backwards, so the directions are given as if the first key ascended."""
    keys = []
    backwards = bool(texts) and sort_key(texts[0])[1]
    for expression, descends, unusual_nulls in map(sort_key, texts):
        is_own = {alias for alias, _ in references(expression)} <= scan.aliases
        key = catalog.key(scan.relation, expression) if is_own else None
        if key is None or not catalog.facts(scan.relation.root, key):
            break
        words = ["DESC"] if descends != backwards else []
        nulls = ["NULLS LAST" if words else "NULLS FIRST"] if unusual_nulls else []
        keys.append(replace(key, direction=" ".join(words + nulls)))
    return tuple(keys)


def _paths(path: tuple[Node, ...], loops: float, fraction: float) -> Iterator[tuple[tuple[Node, ...], float]]:
    """Yield the path to every node, with how many times its cost counts. A limit runs only a fraction."""
    node = path[-1]
    yield path, loops * fraction
    kind = node["Node Type"]
    inputs = _inputs(node)
    children = node.get("Plans", ())
    repeated = sum(each["Total Cost"] for each in children if each["Parent Relationship"] == "SubPlan")
    spare = node["Total Cost"] - sum(each["Total Cost"] for each in inputs)
    for child in children:
        own_loops = loops
        own_fraction = 1.0 if kind in _BLOCKING else fraction
        if child["Parent Relationship"] == "SubPlan":
            is_hashed = f"hashed {child['Subplan Name']}" in str({**node, "Plans": ()})
            own_loops *= 1 if is_hashed else max(1.0, spare / max(repeated, 1e-9))
        elif child["Parent Relationship"] == "InitPlan":
            own_fraction = 1.0
        elif kind == "Limit":
            own_fraction *= min(1.0, node["Total Cost"] / max(child["Total Cost"], 1e-9))
        elif kind == "Nested Loop" and child is inputs[-1] and child["Node Type"] != "Materialize":
            # Caching and early exits make this fewer than the outer rows, which the costs show.
            paid = 1 + spare / max(child["Total Cost"], 1e-9)
            own_loops *= max(1.0, min(inputs[0]["Plan Rows"], paid))
        yield from _paths((*path, child), own_loops, own_fraction)


def _inputs(node: Node) -> list[Node]:
    return [
        each for each in node.get("Plans", ()) if each["Parent Relationship"] not in ("SubPlan", "InitPlan")
    ]


def _conjuncts(node: Node, names: Sequence[str]) -> list[str]:
    return [part for name in names if name in node for part in split(node[name], "AND")]


def _texts(plan: Node) -> Iterator[str]:
    """Yield the plan's expressions. A scan below the root may list every column, needed or not."""
    for node in nodes(plan):
        for name, value in node.items():
            is_padded = name == "Output" and node is not plan and "Relation Name" in node
            if name.endswith(("Cond", "Filter", "Key", "Output")) and not is_padded:
                yield from map(str, value if isinstance(value, list) else [value])


def _stem(alias: str) -> str:
    return re.sub(r"_\d+$", "", alias)
