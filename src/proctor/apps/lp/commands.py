"""This module defines the `proctor lp` commands."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from proctor.extend import AsJson, cores, each_input, note, say, say_json, unused_path, write_atomically

app = typer.Typer(
    help="Explain and repair infeasible LP and MPS models.", no_args_is_help=True, rich_markup_mode=None
)

Models = Annotated[list[str], typer.Argument(metavar="MODEL...", help=".lp or .mps files, packed or not.")]
Out = Annotated[Path, typer.Option(help="The folder to write into.")]
Policy = Annotated[
    str, typer.Option(help="shipped, grpo, cloning, supervised, heuristic, elastic, or a run.")
]
Report = Annotated[bool, typer.Option("--report", help="Write NAME.report.html, with the IIS drawn.")]
Solver = Annotated[str, typer.Option(help="highs or gurobi.")]
TimeLimit = Annotated[float, typer.Option(min=0.001, help="Seconds of solving for each model.")]
Levels = Annotated[
    list[str] | None, typer.Option("--level", help="Such as D-medium, D, medium or expert. All by default.")
]
Problems = Annotated[int, typer.Option(min=1, max=100_000, help="Problems of each level.")]
Seed = Annotated[int, typer.Option(min=0)]


@app.command()
def explain(
    models: Models,
    out: Out = Path(),
    report: Report = False,
    solver: Solver = "highs",
    time_limit: TimeLimit = 120,
    as_json: AsJson = False,
) -> None:
    """Print an infeasible model's IIS and shortfall, or an unbounded model's ray."""
    from proctor.apps.lp.api import explain as explanation

    one = partial(explanation.explain, out=out, report=report, solver=solver, time_limit=time_limit)
    _each(models, one, ("unknown",), as_json)


@app.command()
def repair(
    models: Models,
    out: Out = Path(),
    protect: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Rows and columns to leave untouched.")
    ] = None,
    relax: Annotated[
        list[str] | None, typer.Option(metavar="FAMILY[=PRICE]", help="Relax only these, at the least cost.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="GOOD", help="The last model that worked. Blame its differences.")
    ] = None,
    policy: Policy = "shipped",
    alternatives: Annotated[int, typer.Option(min=0, max=5, help="The most other repairs to show.")] = 2,
    report: Report = False,
    solver: Solver = "highs",
    time_limit: TimeLimit = 120,
    as_json: AsJson = False,
) -> None:
    """Rank the causes, correct the likeliest, and write NAME.repaired.lp or .mps, which solves."""
    from proctor.apps.lp.api import repair as repairing

    one = partial(
        repairing.repair,
        out=out,
        policy=policy,
        protect=protect or (),
        relax=relax or (),
        reference=reference,
        alternatives=alternatives,
        report=report,
        solver=solver,
        time_limit=time_limit,
    )
    _each(models, one, ("unrepaired",), as_json)


@app.command()
def generate(
    out: Out = Path("lp-benchmark"),
    levels: Levels = None,
    problems: Problems = 200,
    seed: Seed = 0,
    split: Annotated[
        Literal["exam", "validation", "train"], typer.Option(help="They share no model.")
    ] = "exam",
    as_json: AsJson = False,
) -> None:
    """Write the benchmark's problems as MPS files, with their originals and their faults."""
    from proctor.apps.lp.bench.evaluate import generate, problems_of

    refs = problems_of(levels or (), problems, seed, split)
    generate(refs, out)
    index = out / "problems.jsonl"
    if as_json:
        say_json({"problems": len(refs), "index": str(index)})
    else:
        say(f"Wrote {len(refs):,} problems, listed in {index}")


@app.command()
def bench(
    policy: Annotated[str, typer.Option(help="shipped, or a run.")] = "shipped",
    levels: Levels = None,
    problems: Problems = 200,
    seed: Seed = 0,
    out: Annotated[Path | None, typer.Option(help="A folder for the RR@k and TR@k curves.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes.")] = cores(),
    as_json: AsJson = False,
) -> None:
    """Evaluate the trained policies and the baselines on the benchmark's problems."""
    from proctor.apps.lp.bench import results
    from proctor.apps.lp.bench.evaluate import evaluate_policies, problems_of

    refs = problems_of(levels or (), problems, seed)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    exam = evaluate_policies(policy, refs, workers)
    if as_json:
        for record in results.records(exam):
            say_json(record)
    else:
        say("\n".join(results.table(exam)))
    if out:
        for measure, name in (("optimal", "recovery"), ("success", "true-recovery")):
            write_atomically(path := unused_path(out, name, ".png"), results.curves(exam, measure))
            note(f"Curves: {path}")


def _each(models: Sequence[str], work: Callable[[str], Any], failures: Sequence[str], as_json: bool) -> None:
    gaps = chain([""], repeat("\n"))

    def one(model: str) -> bool:
        result = work(model)
        if as_json:
            say_json(result.record())
        else:
            say(f"{next(gaps)}{result}")
        return result.status not in failures

    raise typer.Exit(each_input(models, one))
