"""This module defines `proctor plan make`, `augment` and `feedback`."""

import gc
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from proctor import InputError
from proctor.extend import AsJson, check_new, import_named, note, require, say, say_json, write_atomically

ToolList = Annotated[
    Path | None, typer.Option(help="A list of tools: MCP, OpenAI, OpenAPI, or plain YAML or JSON.")
]
Servers = Annotated[Path | None, typer.Option("--mcp", metavar="CONFIG", help="A file of mcpServers.")]
Functions = Annotated[
    str | None, typer.Option(metavar="MODULE:TOOLS", help="A module, or a dict of callables.")
]
LLMAddress = Annotated[
    str | None, typer.Option(help="An OpenAI-compatible server. Its key is OPENAI_API_KEY.")
]
LLMModel = Annotated[str | None, typer.Option(help="[default: the server's only one]")]


def make(
    request: Annotated[str, typer.Argument(help="What is wanted, in English.")],
    tools: ToolList = None,
    policy: Annotated[Path | None, typer.Option(metavar="RUN", help="[default: the general policy]")] = None,
    mcp: Servers = None,
    bind: Functions = None,
    llm_url: LLMAddress = None,
    llm_model: LLMModel = None,
    feedback: Annotated[
        Path | None, typer.Option(exists=True, help="A file of corrections to follow.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A new .json file for the plan.")] = None,
    as_json: AsJson = False,
) -> None:
    """Plan a request with your tools, or with the built-in agents."""
    if out:
        check_new(out, [".json"])
    if llm_model and not llm_url:
        raise InputError("--llm-model needs --llm-url, such as http://localhost:8000/v1")
    from proctor.apps.planning.language.clauses import check_request

    # Bad input is refused before the encoder loads.
    check_request(request)
    with _without_collection():
        listed = _catalogues(tools, mcp, bind)
        from proctor.apps.planning.planner import HTDAGPlanner
        from proctor.apps.planning.plans.drawing import TEXTS
        from proctor.apps.planning.plans.scheduling import schedule

    client = llm_url and llm_client(llm_url)
    plan = HTDAGPlanner(client, policy, listed, llm_model=llm_model, feedback=feedback).plan(request)
    if out:
        plan.write(out)
    times = schedule(plan)
    if as_json:
        figures = {"makespan": times.makespan, "critical_path": times.critical_path}
        say_json(plan.record() | figures | {"parallelism": times.parallelism})
    elif plan.tasks or plan.questions:
        say(f"{TEXTS['tree'](plan, times).rstrip()}\nPlanned by: {plan.planner}")
    if not plan.tasks:
        note("The plan is empty: no tool fits the request, or it asks for nothing to be done.")
    elif plan.questions:
        note("To run it, settle its questions: give --arg for a value, and --confirm for the rest.")
    raise typer.Exit(0 if plan.tasks else 1)


def augment(
    out: Annotated[Path, typer.Option(help="A new .jsonl file, for task.plans in training.")],
    plans: Annotated[
        list[Path] | None, typer.Argument(metavar="[PLANS]...", help="Files of one plan or many.")
    ] = None,
    tools: ToolList = None,
    generate: Annotated[
        int, typer.Option(min=0, max=100_000, help="Also make up this many requests from the tools' types.")
    ] = 0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Write each plan with three to five variants of it, all scored by simulation."""
    from proctor.apps.planning.plans import augmentation
    from proctor.apps.planning.tools.argument_binding import bind_results
    from proctor.apps.planning.tools.catalogue import catalogue
    from proctor.apps.planning.training import synthetic_requests
    from proctor.extend.plans import flaws_of, read_plans, refuse_any

    check_new(out, [".jsonl"])
    listed = catalogue(tools)
    originals = []
    for path in plans or ():
        for number, plan in enumerate(read_plans(path), start=1):
            refuse_any(flaws_of(plan), f"{path}, plan {number}")
            originals.append(plan)
    if len(made := synthetic_requests.generate(listed, generate, seed)) < generate:
        note(f"warning: the tools' inputs and outputs gave only {len(made)} different requests")
    originals += [
        bind_results(skeleton.plan(request, listed, planner="generator"), listed)
        for request, skeleton in made
    ]
    if not originals:
        raise InputError(
            "there is nothing to augment: give plans, or --generate N with tools that have types"
        )
    written = []
    variants = []
    for plan in originals:
        variants += (own := augmentation.variants(plan, listed, seed))
        written += [augmentation.scored(plan, plan, listed, seed, rewrites=[]), *own]
    write_atomically(out, "".join(json.dumps(plan.record(), ensure_ascii=False) + "\n" for plan in written))
    report = augmentation.summary(len(originals), variants)
    if as_json:
        say_json({"out": str(out), **report})
    else:
        say(f"{report['plans']} plans and {report['variants']} variants are in {out}")
        for key, title in (("depths", "By depth"), ("rewrites", "Rewrites applied")):
            say(f"{title}: " + ", ".join(f"{name}: {count}" for name, count in report[key].items()))


def feedback(
    plan: Annotated[Path, typer.Argument(metavar="PLAN", help="The plan as it was made.")],
    correction: Annotated[Path | None, typer.Option(help="The plan as it should have been.")] = None,
    rating: Annotated[float | None, typer.Option(min=0, max=10, help="From 8, the plan is learned.")] = None,
    out: Annotated[Path, typer.Option(help="The file to add it to.")] = Path("feedback.jsonl"),
    as_json: AsJson = False,
) -> None:
    """Record a rating or a correction, for `plan make --feedback` and for training."""
    from proctor.apps.planning.plans.feedback import append, feedback_on
    from proctor.extend.plans import Plan

    entry = feedback_on(Plan.read(plan), Plan.read(correction) if correction else None, rating=rating)
    append(out, entry)
    if as_json:
        say_json({"out": str(out), "quality": entry.quality})
    else:
        say(f"Added to {out}, with quality {entry.quality:.1f} of 10")


@contextmanager
def _without_collection() -> Iterator[None]:
    """Keep the garbage collector off what the imports make, which it would search for a quarter of the
    time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _catalogues(tools: Path | None, mcp: Path | None, bind: str | None) -> list[Any]:
    """Read the tools of each source that is given, or else the built-in agents."""
    import asyncio

    from proctor.apps.planning.tools.catalogue import catalogue

    async def of_servers(config: Path) -> list[Any]:
        from proctor.apps.planning.connections.mcp_servers import mcp_tools

        async with mcp_tools(config) as served:
            return list(catalogue(served, checked=False).values())

    found = asyncio.run(of_servers(mcp)) if mcp else []
    if bind:
        with redirect_stdout(sys.stderr):
            found += catalogue(import_named(bind, "the tools")).values()
    return [*found, *(catalogue(tools).values() if tools or not found else ())]


def llm_client(url: str) -> Any:
    require("planning", "--llm-url", "openai")
    from openai import OpenAI

    return OpenAI(base_url=url, api_key=os.environ.get("OPENAI_API_KEY") or "none", timeout=600)
