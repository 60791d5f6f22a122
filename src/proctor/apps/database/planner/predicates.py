"""The conditions of a scan become predicates, each with the kind of index that serves it."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache

from proctor.apps.database.indexes.model import Key, Predicate
from proctor.apps.database.planner.catalog import Catalog, Relation
from proctor.apps.database.planner.expressions import Condition, conditions, references, split, unqualified
from proctor.apps.database.planner.session import Session

TRIGRAMS = "gin_trgm_ops"
_TEXT = ("text", "character varying")
_VARIABLE = re.compile(r"\$\d|SubPlan|InitPlan")
_USUAL_SHARE = {"equal": 0.005, "range": 1 / 3}
_USELESS_SHARE = 0.6
_USELESS_EQUAL_SHARE = 0.9
_GIST = """
SELECT EXISTS (SELECT FROM pg_type WHERE oid = %s::regtype AND (typtype IN ('r', 'm') OR oid IN (
    SELECT opcintype FROM pg_opclass JOIN pg_am ON pg_am.oid = opcmethod
    WHERE amname = 'gist' AND opcdefault)))"""


class PredicateReader:
    def __init__(self, session: Session, catalog: Catalog) -> None:
        self._session = session
        self._catalog = catalog
        self._distinct = cache(self._count_distinct)
        self._has_gist = cache(lambda name: session.attempt(_GIST, name) == [(True,)])
        self._has_trigrams = bool(
            session.rows("SELECT 1 FROM pg_available_extensions WHERE name = 'pg_trgm'")
        )

    def read(
        self, relation: Relation, aliases: Collection[str], texts: Sequence[str]
    ) -> tuple[Predicate, ...]:
        """Read conditions that all hold. The two ends of a range make one predicate."""
        grouped = defaultdict[tuple[Key, str], list[Condition]](list)
        for condition in (each for text in texts for each in conditions(text, aliases)):
            if key := self._catalog.key(relation, condition.subject):
                grouped[key, condition.comparison].append(condition)
        return tuple(
            predicate
            for (key, _), alike in grouped.items()
            for predicate in self._served(relation, key, alike)
        )

    def alternatives(
        self, relation: Relation, aliases: Collection[str], texts: Sequence[str]
    ) -> Iterator[tuple[Predicate, ...]]:
        """For each OR whose arms all have a predicate, yield the best of each arm that has no index yet."""
        indexed = {index.keys[0].text for index in self._catalog.existing(relation.root)}
        for text in texts:
            arms = [self.read(relation, aliases, split(arm, "AND")) for arm in _arms(text)]
            if all(arms):
                best = (min(arm, key=lambda each: each.selectivity) for arm in arms)
                if wanting := tuple(each for each in best if each.key.text not in indexed):
                    yield wanting

    def _served(self, relation: Relation, key: Key, alike: Sequence[Condition]) -> Iterator[Predicate]:
        if not (facts := self._catalog.facts(relation.root, key)):
            return
        first = alike[0]
        predicate = Predicate(key, first.comparison, self._selectivity(relation, key, alike))
        kind = facts.type_name
        if predicate.selectivity > (_USELESS_EQUAL_SHARE if first.comparison == "equal" else _USELESS_SHARE):
            return
        if first.comparison == "prefix" and kind in (*_TEXT, "character"):
            operator_class = "text_pattern_ops" if kind in _TEXT else "bpchar_pattern_ops"
            yield replace(predicate, key=replace(key, operator_class=operator_class))
        elif first.comparison == "substring":
            # A pattern without three letters in a row has no trigram to look up.
            if (
                kind in _TEXT
                and self._has_trigrams
                and re.search(r"[^\W_]{3}", first.operand.partition("::")[0])
            ):
                yield replace(predicate, key=replace(key, operator_class=TRIGRAMS), method="gin")
        elif first.comparison == "contains":
            if kind.endswith("[]") or (kind in ("jsonb", "tsvector") and first.operator != "<@"):
                yield replace(predicate, method="gin")
            elif kind != "tsvector" and self._has_gist(kind):
                yield replace(predicate, method="gist")
        elif first.comparison in ("equal", "range"):
            yield predicate
            if first.operator == "=" and facts.longest > 1000:
                yield replace(predicate, method="hash")

    def _selectivity(self, relation: Relation, key: Key, alike: Sequence[Condition]) -> float:
        known = [
            each for each in alike if not _VARIABLE.search(each.operand) and not any(references(each.operand))
        ]
        condition = " AND ".join(f"({unqualified(each.text)})" for each in known)
        share = self._catalog.share_passing(relation.name, relation.sample, condition) if known else None
        if share is None and alike[0].comparison == "equal":
            share = self._distinct(relation.name, key.text)
        usual = _USUAL_SHARE.get(alike[0].comparison, 0.01) ** len(alike)
        return usual if share is None else share

    def _count_distinct(self, name: str, key: str) -> float | None:
        values = self._session.estimated_rows(f"SELECT DISTINCT {key} FROM {name}")
        return 1 / values if values else None


def _arms(text: str) -> list[str]:
    arms = split(text, "OR")
    return arms if len(arms) > 1 else []
