"""Parameters that come without values are given some, from the columns that they are compared with."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from proctor.apps.database import sql_text
from proctor.apps.database.planner.accesses import Scan, scans
from proctor.apps.database.planner.catalog import Catalog
from proctor.apps.database.planner.expressions import Condition, conditions, split, unqualified
from proctor.apps.database.planner.session import SERIAL, Node, Refused, Session

VARIATIONS = 3
_RANGE_SHARE = 0.01
_MOST_REPAIRS = 50
_PREPARE = "PREPARE proctor_generic AS "
_GENERIC = (*SERIAL, "plan_cache_mode = force_generic_plan", "enable_partition_pruning = off")
_TYPES = "SELECT parameter_types::text[] FROM pg_prepared_statements WHERE name = 'proctor_generic'"
# The statistics put a parameter in the place of every constant, even where SQL allows none. A guess that
# could become part of an index's key is made a subquery, which no key can hold.
_REWRITES = [
    (r"\b(interval|date|time(?:stamp)?(?:tz| with(?:out)? time zone)?|uuid|jsonb?)\s+(\$\d+)", r"(\2::\1)"),
    (r"(\(\$\d+::interval\))\s+(?:year|month|day|hour|minute|second)\b", r"\1"),
    (r"\bextract\s*\(\s*\$\d+\s+from\b", "pg_catalog.extract((SELECT 'year'),"),
    (r"\b(date_(?:trunc|part)\s*\(\s*)\$\d+", r"\1(SELECT 'day')"),
    (r"\b(at time zone\s+)\$\d+", r"\1(SELECT 'UTC')"),
    (r"\b(limit\s+|fetch (?:first|next)\s+)\$\d+", r"\g<1>20"),
    (r"\b(offset\s+)\$\d+", r"\g<1>0"),
]
# A cast to the bare names would cut a value to one character.
_UNSIZED = {"character": "bpchar", "character[]": "bpchar[]", "bit": "varbit"}
_NEUTRAL = [
    (r".*\[\]|jsonb?", "'{}'"),
    (r"timestamp.*|date|time .*", "'now'"),
    (r"interval", "'1 day'"),
    (r"uuid", "'00000000-0000-0000-0000-000000000000'"),
    (r"regconfig", "'english'"),
    (r"smallint|integer|bigint|numeric|real|double precision|boolean|varbit", "'1'"),
    (r"text|character.*|bpchar|bytea|tsquery", "'1'"),
]


class Guess(NamedTuple):
    """These are a query's `texts` with values. It `hides_a_key` if it filters by an expression of them."""

    texts: list[str]
    hides_a_key: bool


class _Use(NamedTuple):
    condition: Condition
    numbers: Sequence[int]


def with_values(text: str, session: Session, catalog: Catalog) -> Guess:
    """Return the query with a rare, a middling and a common row's values. A range covers 1% of the rows."""
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    text, types, plan = _generic_plan(text, session)
    values = [{number: _neutral(kind) for number, kind in enumerate(types, 1)} for _ in range(VARIATIONS)]
    in_keys = set[int]()
    for scan in sorted(scans(plan, catalog), key=lambda each: each.relation.rows):
        found = [each for atom in _atoms(scan.conditions()) for each in conditions(atom, scan.aliases)]
        in_keys.update(*(_numbers(each.subject, len(types)) for each in found))
        plain = (each for each in found if not sql_text.parameters(each.subject))
        uses = [_Use(each, numbers) for each in plain if (numbers := _numbers(each.operand, len(types)))]
        for own, chosen in zip(values, _sampled(scan, uses, types, session) if uses else (), strict=False):
            own.update(chosen)
    # The casts keep the types that the server inferred, which a bare literal might not get.
    forms = {number: "(SELECT {}::{})" if number in in_keys else "({}::{})" for number in values[0]}
    typed = [
        {number: forms[number].format(value, types[number - 1]) for number, value in own.items()}
        for own in values
    ]
    return Guess([sql_text.filled(text, own) for own in typed], bool(in_keys))


def _generic_plan(text: str, session: Session) -> tuple[str, list[str], Node]:
    """Plan with the parameters left open. One whose type the server cannot infer was most likely a number."""
    for repairs in range(_MOST_REPAIRS, -1, -1):
        places = sql_text.parameters(text)
        text = sql_text.filled(text, {old: f"${new}" for new, old in enumerate(sorted(places), 1)})
        try:
            with session.transaction(_GENERIC, undo="DEALLOCATE proctor_generic"):
                session.rows(_PREPARE + text)
                types = [_UNSIZED.get(each, each) for each in session.rows(_TYPES)[0][0]]
                nulls = f"({', '.join(['NULL'] * len(types))})" if types else ""
                return text, types, session.explain(f"EXECUTE proctor_generic{nulls}")["Plan"]
        except Refused as error:
            if not repairs or (number := _untyped(text, error)) is None:
                raise
            text = sql_text.filled(text, {number: "1"})
    raise AssertionError


def _untyped(text: str, error: Refused) -> int | None:
    if error.state == "42P18" and (named := re.search(r"\$(\d+)", str(error))):
        return int(named[1])
    at = error.position - len(f"{sql_text.TAG} {_PREPARE}") - 1
    places = sql_text.parameters(text)
    is_about_types = error.state in ("42725", "42883", "42804") and error.position
    return min(places, key=lambda number: abs(places[number] - at), default=None) if is_about_types else None


def _neutral(kind: str) -> str:
    return next((value for pattern, value in _NEUTRAL if re.fullmatch(pattern, kind)), "NULL")


def _numbers(text: str, count: int) -> list[int]:
    """Before version 17, the results of subqueries are numbered like parameters, but from zero."""
    return [each for each in sql_text.parameters(text) if 0 < each <= count]


def _atoms(texts: Sequence[str]) -> Iterator[str]:
    for text in texts:
        parts = [part for arm in split(text, "OR") for part in split(arm, "AND")]
        yield from _atoms(parts) if len(parts) > 1 else parts


def _sampled(
    scan: Scan, uses: Sequence[_Use], types: Sequence[str], session: Session
) -> Iterator[dict[int, str]]:
    subjects = [unqualified(use.condition.subject) for use in uses]
    listed = ", ".join(f"({subject})::text" for subject in subjects)
    rows = session.attempt(f"SELECT {listed} FROM {scan.relation.sample}") or []
    rows = [row for row in rows if None not in row] or rows
    counts = [Counter(column) for column in zip(*rows, strict=True)]
    equal = [at for at, use in enumerate(uses) if use.condition.comparison == "equal"]
    distinct = {tuple(row[at] for at in equal) if equal else row: row for row in rows}
    ranked = sorted(distinct.values(), key=lambda row: sum(counts[at][row[at]] for at in equal))
    ranges = defaultdict[str, list[_Use]](list)
    for subject, use in zip(subjects, uses, strict=True):
        if use.condition.comparison == "range":
            ranges[subject].append(use)
    bounds = {number: value for each in ranges.items() for number, value in _bounds(scan, *each, session)}
    for variation in range(VARIATIONS if ranked else 0):
        first = variation * (len(ranked) - 1) // (VARIATIONS - 1)
        chosen = dict(bounds)
        for at, use in enumerate(uses):
            for offset, number in enumerate(use.numbers):
                value = ranked[(first + offset) % len(ranked)][at]
                if value is not None and (own := _operand(use.condition, value, types[number - 1])):
                    chosen[number] = sql_text.literal(own)
        yield chosen


def _is_direct(condition: Condition) -> bool:
    """Say whether the operand is a parameter, or a list of them, perhaps cast or put in another case."""
    return not re.search(r"\) [-+*/] |\d [-+*/] | [-+*/] [($]", condition.operand)


def _operand(condition: Condition, value: str, kind: str) -> str | None:
    """Return a parameter's value under which a row that has this value would pass."""
    if condition.comparison == "range" or kind == "regconfig" or not _is_direct(condition):
        return None
    if condition.operator == "@@":
        word = max(re.findall(r"'(\w+)'", value), key=len, default=None)
        return str(word) if word else None
    if condition.comparison in ("prefix", "substring"):
        part = max(re.findall(r"[^\W_]+", value), key=len, default="abc")[:8]
        return f"%{part}%" if condition.operator.startswith("~~") else part
    if kind.endswith("[]") and condition.comparison == "equal" and condition.operand.startswith("ANY"):
        return '{"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"}'
    return value


def _bounds(scan: Scan, subject: str, uses: Sequence[_Use], session: Session) -> Iterator[tuple[int, str]]:
    """A range with two ends lies in the middle of the values, and one with one end at their edge."""
    lower = [use.condition.operator.startswith(">") for use in uses]
    centre = 0.5 if len(set(lower)) == 2 else float(lower[0])
    half = _RANGE_SHARE / 2 if centre == 0.5 else _RANGE_SHARE
    for use, is_lower in zip(uses, lower, strict=True):
        share = centre - half if is_lower else centre + half
        found = session.attempt(
            f"SELECT (percentile_disc({share}) WITHIN GROUP (ORDER BY {subject}))::text "
            f"FROM {scan.relation.sample}"
        )
        if found and found[0][0] is not None and _is_direct(use.condition):
            yield use.numbers[0], sql_text.literal(found[0][0])
