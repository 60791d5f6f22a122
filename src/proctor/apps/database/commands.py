"""The command `proctor database tune` is defined here."""

import json
import re
import signal
from pathlib import Path
from typing import Annotated

import typer

from proctor import InputError
from proctor.extend import AsJson, check_new, database_address, pairs, say, say_json, write_atomically

app = typer.Typer(help="Tune a database for a workload.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def tune(
    url: Annotated[str, typer.Argument(help="postgresql://..., or ArangoDB's http://HOST:8529/DATABASE.")],
    workload: Annotated[
        Path, typer.Option(metavar="FILE", help="Queries, a server log, or pg_stat_statements.")
    ],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Measure, and change nothing.")] = False,
    trials: Annotated[int, typer.Option(help="The most to run in all.")] = 100,
    clients: Annotated[int, typer.Option(help="Callers at a time, as in your application.")] = 8,
    seconds: Annotated[float, typer.Option(help="About how long a trial takes.")] = 2.0,
    start: Annotated[
        list[str] | None, typer.Option(metavar="KNOB=VALUE", help="A present value, as in pool_size=20.")
    ] = None,
    bounds: Annotated[
        list[str] | None, typer.Option(metavar="KNOB=LOW:HIGH", help="As in work_mem=1MB:32MB.")
    ] = None,
    memory: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="The server's, as in 16GB. It caps work_mem, or the cache."),
    ] = None,
    allow_writes: Annotated[bool, typer.Option("--allow-writes", help="Run queries that write.")] = False,
    indexes: Annotated[bool, typer.Option(help="Advise indexes.")] = True,
    settings: Annotated[bool, typer.Option(help="Run trials of the settings.")] = True,
    budget: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The room for new indexes, as in 2GB.")
    ] = None,
    selector: Annotated[str, typer.Option(help="What chooses indexes: greedy, agent or a run.")] = "greedy",
    allow_builds: Annotated[
        bool,
        typer.Option("--allow-builds", help="Build indexes to confirm them, then roll back. Writers wait."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    out: Annotated[Path | None, typer.Option(help="A new .json file for the report and every trial.")] = None,
    as_json: AsJson = False,
) -> None:
    """Find indexes and settings under which the workload runs faster. Exit 1 means no gain."""
    from proctor.apps.database.optimizer import ArangoDBOptimizer, Optimizer, PostgreSQLOptimizer

    kind: type[Optimizer]
    if url.startswith(("http://", "https://", "arangodb://")):
        kind = ArangoDBOptimizer
    elif database_address(url) and re.match(r"postgres(ql)?://|\s*\w+\s*=", url):
        kind = PostgreSQLOptimizer
    else:
        raise InputError("the address should start with postgresql://, or with http:// for ArangoDB")
    if dry_run and (allow_writes or allow_builds):
        flag = "--allow-writes" if allow_writes else "--allow-builds"
        raise InputError(f"--dry-run changes nothing, so it cannot go with {flag}")
    if not (indexes or settings):
        raise InputError("--no-indexes with --no-settings leaves nothing to do")
    if out:
        check_new(out, [".json"])
    spans = {name: text.partition(":") for name, text in pairs("--bounds", bounds, "KNOB=LOW:HIGH").items()}
    optimizer = kind(
        url,
        workload,
        clients=clients,
        seconds=seconds,
        start=pairs("--start", start, "KNOB=VALUE"),
        bounds={name: (low, high or low) for name, (low, _, high) in spans.items()},
        memory=memory,
        allow_writes=allow_writes,
        seed=seed,
        indexes=indexes,
        budget=budget,
        selector=selector,
        allow_builds=allow_builds,
    )
    # So that a plain `kill` puts the first settings back, as Ctrl-C does.
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # The trials take minutes, so the indexes are shown before them.
        show = None if as_json else lambda advice: say(f"{advice}\n")
        if not settings:
            tuning = optimizer.advise_indexes()
        else:
            tuning = (
                optimizer.measure(on_indexes=show) if dry_run else optimizer.tune(trials, on_indexes=show)
            )
    finally:
        signal.signal(signal.SIGTERM, usual)
    if as_json:
        say_json(tuning.record())
    else:
        say(tuning.settings_report() if settings else str(tuning))
    if out:
        write_atomically(out, json.dumps(tuning.record(), indent=1))
    raise typer.Exit(0 if dry_run or tuning.gain or (tuning.indexes and tuning.indexes.indexes) else 1)
