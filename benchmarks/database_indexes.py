"""Index advice on TPC-H and the shop, from PostgreSQL's defaults and primary keys, timed with the indexes
built."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psycopg
from numpy.typing import NDArray

from benchmarks.figures import Figure
from benchmarks.runs import SEEDS, finished
from proctor.apps.database.backends.postgres import Postgres
from proctor.apps.database.indexes.advisor import Advisor, Selector
from proctor.apps.database.indexes.model import Indexes
from proctor.apps.database.indexes.selection import follow, greedy
from proctor.apps.database.indexes.task import as_rule, load_policy, new_policy
from proctor.apps.database.planner.confirmation import timed
from proctor.apps.database.planner.definitions import definition
from proctor.apps.database.planner.session import TIMEOUT, Session
from proctor.apps.database.query import Query
from proctor.apps.database.workload import SQL, read_workload
from proctor.core.nets.device import seeded
from proctor.exam.bootstrap import contrast
from tests import servers

Connection = psycopg.Connection[Any]
SHOP = Path(__file__).parent.parent / "examples" / "shop.sql"
TPCH = Path(__file__).with_name("database_tpch.sql")
_SCALE = 0.05
_ROUNDS = 6
_SHARES = (1.0, 0.25, 0.125)
"""The budgets, as shares of the default one."""
_SHOP = """
CREATE TABLE customers AS SELECT id, id % 20 AS region FROM generate_series(1, 20000) AS id;
CREATE TABLE orders AS SELECT id, 1 + id::bigint * 7919 % 20000 AS customer,
    id::bigint * 104729 % 99991 AS cents, md5(id::text) AS note FROM generate_series(1, 200000) AS id;
ALTER TABLE customers ADD PRIMARY KEY (id);
ALTER TABLE orders ADD PRIMARY KEY (id)"""
_TPCH = {
    "region": "r_regionkey int PRIMARY KEY, r_name char(25), r_comment varchar(152)",
    "nation": "n_nationkey int PRIMARY KEY, n_name char(25), n_regionkey int, n_comment varchar(152)",
    "supplier": """s_suppkey int PRIMARY KEY, s_name char(25), s_address varchar(40), s_nationkey int,
        s_phone char(15), s_acctbal numeric(15, 2), s_comment varchar(101)""",
    "customer": """c_custkey int PRIMARY KEY, c_name varchar(25), c_address varchar(40), c_nationkey int,
        c_phone char(15), c_acctbal numeric(15, 2), c_mktsegment char(10), c_comment varchar(117)""",
    "part": """p_partkey int PRIMARY KEY, p_name varchar(55), p_mfgr char(25), p_brand char(10),
        p_type varchar(25), p_size int, p_container char(10), p_retailprice numeric(15, 2),
        p_comment varchar(23)""",
    "partsupp": """ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost numeric(15, 2),
        ps_comment varchar(199), PRIMARY KEY (ps_partkey, ps_suppkey)""",
    "orders": """o_orderkey int PRIMARY KEY, o_custkey int, o_orderstatus char, o_totalprice numeric(15, 2),
        o_orderdate date, o_orderpriority char(15), o_clerk char(15), o_shippriority int,
        o_comment varchar(79)""",
    "lineitem": """l_orderkey int, l_partkey int, l_suppkey int, l_linenumber int, l_quantity numeric(15, 2),
        l_extendedprice numeric(15, 2), l_discount numeric(15, 2), l_tax numeric(15, 2), l_returnflag char,
        l_linestatus char, l_shipdate date, l_commitdate date, l_receiptdate date, l_shipinstruct char(25),
        l_shipmode char(10), l_comment varchar(44), PRIMARY KEY (l_orderkey, l_linenumber)""",
}


def make_shop(connection: Connection) -> None:
    connection.execute(_SHOP)
    connection.execute("VACUUM ANALYZE")


def make_tpch(connection: Connection) -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(sys.executable).with_name("tpchgen-cli")
        subprocess.run([program, "csv", "-q", "-n1", f"-s{_SCALE}", "-o", folder], check=True)
        for name, columns in _TPCH.items():
            connection.execute(f"CREATE TABLE {name} ({columns})")
            with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write(Path(folder, f"{name}.csv").read_bytes())
    connection.execute("VACUUM ANALYZE")


def _selectors() -> dict[str, list[Selector]]:
    """Each seed's agent, its control with shuffled rewards, and its untrained network."""
    found: dict[str, list[Selector]] = {"agent": [], "shuffled": [], "untrained": []}
    for seed in SEEDS:
        for name in ("agent", "shuffled"):
            overrides = {"seed": seed, "grpo.shuffle_rewards": name == "shuffled"}
            run = finished((Path("runs", "database", f"{name}-{seed}"), "database-indexes", overrides))
            found[name].append(partial(follow, rule=as_rule(load_policy(run))))
        with seeded(seed):
            found["untrained"].append(partial(follow, rule=as_rule(new_policy())))
    return {"greedy": [greedy], **found}


def _chosen(
    url: str, queries: Sequence[Query], selectors: Mapping[str, Sequence[Selector]]
) -> dict[tuple[str, float], list[Indexes]]:
    with closing(Postgres(url, 1, allow_writes=False)) as server:
        server.prepare(queries)
        with server.planner() as planner:
            advisor = Advisor(planner)
            default = advisor.problem(None).budget
            return {
                (name, share): [select(advisor.problem(share * default)) for select in own]
                for name, own in selectors.items()
                for share in _SHARES
            }


def _seconds(
    connection: Connection, queries: Sequence[Query], sets: set[Indexes]
) -> dict[Indexes, NDArray[np.float64]]:
    """Return each set's times as [rounds, queries]. In a round, sets that lead to one plan share its time."""
    session = Session(connection, "")
    names = {index: f"advised_{number}" for number, index in enumerate(sorted(frozenset().union(*sets)))}
    connection.execute("CREATE EXTENSION pg_trgm")
    for index, name in names.items():
        connection.execute(f"CREATE INDEX {name} {definition(index, index.table)}")
    connection.execute("ANALYZE")
    found = {each: np.zeros((_ROUNDS, len(queries))) for each in sets}
    times: dict[str, float] = {}
    ordered = sorted(sets, key=sorted)
    rng = np.random.default_rng(0)
    for number in range(_ROUNDS):
        # A plan that has run out of time is not run again.
        times = {plan: seconds for plan, seconds in times.items() if seconds == TIMEOUT}
        for at, query in enumerate(queries):
            for indexes in (ordered[each] for each in rng.permutation(len(ordered))):
                with session.transaction(mode="READ WRITE"):
                    for index in names.keys() - indexes:
                        session.rows(f"DROP INDEX {names[index]}")
                    plan = query.text + str(session.explain(query.text, "COSTS OFF"))
                    if plan not in times:
                        times[plan] = min(TIMEOUT, timed(session, query.text, 2)[0])
                found[indexes][number, at] = query.weight * times[plan]
    return found


def _figures(name: str, make: Callable[[Connection], None], workload: Path) -> Iterator[Figure]:
    queries = read_workload(workload, SQL)
    selectors = _selectors()
    with (
        servers.postgres() as url,
        psycopg.connect(url, autocommit=True, prepare_threshold=None) as connection,
    ):
        make(connection)
        estimated = _chosen(url, queries, {"without_hypopg": [greedy]})
        connection.execute("CREATE EXTENSION hypopg")
        chosen = (
            {("none", share): [Indexes()] for share in _SHARES} | estimated | _chosen(url, queries, selectors)
        )
        seconds = _seconds(connection, queries, {each for own in chosen.values() for each in own})
    finishes = seconds[Indexes()][0] < TIMEOUT * np.array([query.weight for query in queries])

    def ratio(ours: str, theirs: str, shares: Sequence[float], among: Any = slice(None)) -> list[float]:
        """Compare [seeds, rounds] of the workload's log time, averaged over the budgets."""
        tables = [
            np.mean(
                [
                    [np.log(seconds[each][:, among].sum(axis=1)) for each in chosen[own, share]]
                    for share in shares
                ],
                axis=0,
            )
            for own in (ours, theirs)
        ]
        lead = contrast(*tables).difference
        return [float(np.exp(each or 0)) for each in (lead.mean, lead.low, lead.high)]

    overall = ratio("greedy", "none", [1.0])
    details = {
        "interval": overall[1:],
        "timed_out_without_indexes": [int(at) + 1 for at in np.flatnonzero(~finishes)],
        "of_queries_that_finish": ratio("greedy", "none", [1.0], finishes),
        "by_budget": {
            own: [ratio(own, "none", [share]) for share in _SHARES] for own in ("without_hypopg", *selectors)
        },
        "indexes": [definition(index, index.table) for index in sorted(chosen["greedy", 1.0][0])],
    }
    yield Figure(f"{name}_time", overall[0], 1, "≤ 0.5", overall[0] <= 0.5, details)
    beside = {
        own: ratio(own, "greedy", _SHARES) for own in ("agent", "shuffled", "untrained", "without_hypopg")
    }
    yield Figure(
        f"{name}_agent_over_greedy", beside["agent"][0], 1, "no worse", beside["agent"][1] <= 1, beside
    )


def tpch(data: Path) -> Iterator[Figure]:
    return _figures("tpch", make_tpch, TPCH)


def shop(data: Path) -> Iterator[Figure]:
    return _figures("shop", make_shop, SHOP)
