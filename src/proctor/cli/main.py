"""The `proctor` command. Heavy imports wait inside the commands, so that `--help` is quick."""

import io
import sys
import warnings
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proctor.cli import live
from proctor.core.errors import InputError
from proctor.core.parallel.distributed import WORLD
from proctor.runs.ui.cli_options import AsJson, cores
from proctor.runs.ui.terminal import complain, note, say, say_json

if TYPE_CHECKING:
    from proctor.exam.comparison import Comparison
    from proctor.exam.report.html import RunResult

app = typer.Typer(
    help="Train decision policies against a verifier, and believe only what passes an exam.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Recipe = Annotated[str, typer.Argument(help="A built-in name or a YAML file.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a key, as in grpo.groups=32.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue from the last checkpoint.")]
Debug = Annotated[bool, typer.Option("--debug", help="Go through every stage in seconds.")]
Measure = Annotated[str | None, typer.Option(help="What to compare. [default: success, or else reward]")]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="A running Ray cluster to use: auto, or HOST:PORT.")
]
Shard = Annotated[bool, typer.Option("--shard", help="Split a language model among the ranks, by FSDP.")]
Workers = Annotated[
    int | None,
    typer.Option(
        min=1, max=1024, help="Processes for a task's episodes, or for A3C. [default: the cores, up to 8]"
    ),
]


@app.command()
def recipes(name: Annotated[str | None, typer.Argument()] = None, as_json: AsJson = False) -> None:
    """List the built-in recipes, or print one as YAML."""
    from proctor.runs.recipes import builtin_recipes, find_recipe, read_recipe

    if name is None:
        for builtin, path in builtin_recipes().items():
            summary = path.read_text("utf-8").splitlines()[0].removeprefix("# ")
            if as_json:
                say_json({"name": builtin, "summary": summary})
            else:
                say(f"{builtin:<18}{summary}")
    elif as_json:
        say_json(read_recipe(find_recipe(name)))
    else:
        say(find_recipe(name).read_text("utf-8").rstrip())


@app.command()
def train(
    recipe: Recipe,
    env: Annotated[str | None, typer.Option(help="For an agent: a Gymnasium id, or module:factory.")] = None,
    steps: Annotated[
        int | None, typer.Option(help="An agent's environment steps, or rounds of GRPO.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="The run's seed.")] = None,
    device: Device = "auto",
    workers: Workers = None,
    settings: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="The run folder. [default: a new one under runs/]")] = None,
    resume: Resume = False,
    new_code: Annotated[
        bool, typer.Option("--new-code", help="Resume although the verifier's code has changed.")
    ] = False,
    only: Annotated[
        str | None,
        typer.Option(metavar="STAGE", help="Run one stage, after those that the run has finished."),
    ] = None,
    debug: Debug = False,
    ray: Ray = None,
    ranks: Annotated[
        int | None, typer.Option(min=1, help="With --ray: learn in this many processes, by Ray Train.")
    ] = None,
    shard: Shard = False,
    profile: Annotated[bool, typer.Option("--profile", help="Show each stage's time and memory.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train a policy from a recipe, and examine it."""
    from proctor.runs.recipes import find_recipe, parse_overrides, read_recipe

    agent = read_recipe(find_recipe(recipe)).get("agent")
    if env is not None and agent is None:
        raise InputError(f"--env is for an agent's recipe, such as ppo; {recipe} names a task")
    flags = {"env": env, "steps" if agent else "grpo.steps": steps, "seed": seed}
    flags |= {"n_workers": workers} if agent == "a3c" else {}
    overrides = parse_overrides(settings or []) | {
        key: value for key, value in flags.items() if value is not None
    }

    from proctor.pipeline import api

    count = workers or (1 if debug else cores())
    try:
        outcome = api.train(
            recipe,
            out,
            overrides=overrides,
            resume=resume,
            new_code=new_code,
            only=only,
            debug=debug,
            device=device,
            workers=count,
            ray=ray,
            ranks=ranks,
            shard=shard,
            profile=profile,
        )
    except KeyboardInterrupt as interrupt:
        note("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
        raise typer.Exit(130) from None
    _report(outcome, as_json)
    if any(alert.response == "stop" for alert in outcome.alerts):
        raise typer.Exit(1)


@app.command()
def exam(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    episodes: Annotated[
        int | None, typer.Option(min=1, help="Unseen problems. [default: the recipe's]")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Set an argument of the task, as in task.size=20."),
    ] = None,
    device: Device = "auto",
    workers: Workers = None,
    ray: Ray = None,
    shard: Shard = False,
    as_json: AsJson = False,
) -> None:
    """Evaluate a run's policy and its baselines on the same unseen problems."""
    from proctor.pipeline import api
    from proctor.runs.recipes import parse_overrides

    _report(
        api.examine(
            run,
            episodes,
            overrides=parse_overrides(settings or []),
            device=device,
            workers=workers or cores(),
            ray=ray,
            shard=shard,
        ),
        as_json,
    )


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or folders of them.")],
    measure: Measure = None,
    out: Annotated[Path | None, typer.Option(help="For tables and figures. [default: under runs/]")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare runs that had the same exam. Those that differ only by seed are pooled."""
    from proctor.exam.report.comparison_files import compare as compare_runs

    _present(compare_runs(runs, out, measure=measure), as_json)


@app.command()
def ablate(
    recipe: Recipe,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Seeds for each variant.")] = 3,
    measure: Measure = None,
    device: Device = "auto",
    workers: Workers = None,
    settings: Overrides = None,
    out: Annotated[Path | None, typer.Option(help="For its runs and results. [default: under runs/]")] = None,
    resume: Resume = False,
    debug: Debug = False,
    ray: Ray = None,
    as_json: AsJson = False,
) -> None:
    """Train a ladder of variants, each added to the last, and compare them."""
    from proctor.pipeline.ablation import ablate as climb
    from proctor.runs.recipes import parse_overrides

    overrides = parse_overrides(settings or [])
    count = workers or (1 if debug else cores())
    options: dict[str, Any] = {
        "resume": resume,
        "debug": debug,
        "device": device,
        "workers": count,
        "ray": ray,
    }
    try:
        comparison = climb(recipe, out, seeds=seeds, overrides=overrides, measure=measure, **options)
    except KeyboardInterrupt:
        note("Interrupted. To continue, run the same command with --resume.")
        raise typer.Exit(130) from None
    _present(comparison, as_json)


@app.command()
def validate(device: Device = "auto", as_json: AsJson = False) -> None:
    """Check this installation's maths, agents and device."""
    from proctor.agents.self_check import run_checks

    failed = []
    for check in run_checks(device):
        failed += [] if check.passed else [check.name]
        if as_json:
            say_json(vars(check))
        else:
            say(f"{'ok' if check.passed else 'FAILED':<8}{check.name:<16}{check.detail}")
    if failed:
        note(f"Failed: {', '.join(failed)}")
        raise typer.Exit(1)


def _report(outcome: "RunResult", as_json: bool) -> None:
    from proctor.exam.report.terminal import print_exam

    if as_json:
        summary = outcome.exam.summary() if outcome.exam else {}
        alerts = [alert.model_dump() for alert in outcome.alerts]
        paths = {"run": str(outcome.run), "report": outcome.report and str(outcome.report)}
        say_json({**paths, **summary, "alerts": alerts})
        return
    if outcome.exam and not WORLD.rank:
        print_exam(outcome.exam)
    for alert in outcome.alerts:
        say(str(alert))
    say(f"\nRun: {outcome.run}" + (f"\nReport: {outcome.report}" if outcome.report else ""))


def _present(comparison: "Comparison", as_json: bool) -> None:
    from proctor.exam.report.comparison_files import print_comparison

    if as_json:
        say_json(comparison.record())
    else:
        print_comparison(comparison)


def _add_plugins() -> None:
    """Add the commands that packages register. One that fails to load fails only when it is used."""
    for point in entry_points(group="proctor.commands"):
        try:
            app.add_typer(point.load(), name=point.name)
        except Exception as error:
            _add_broken(point.name, f"the plug-in {point.value} does not load ({error!r})")


def _add_broken(name: str, cause: str) -> None:
    @app.command(
        name,
        help="This plug-in does not load.",
        context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    )
    def broken() -> None:
        raise InputError(cause)


app.add_typer(live.app, name="live")
_add_plugins()


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *details, **more: note(f"warning: {message}")
    try:
        app()
    except (InputError, OSError) as error:
        complain(error)
        sys.exit(2)
