"""`proctor live`."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from proctor.core.errors import InputError
from proctor.core.imports import import_named
from proctor.core.lazy import require
from proctor.runs.ui.cli_options import AsJson, Decimal
from proctor.runs.ui.terminal import note, say, say_json

if TYPE_CHECKING:
    from proctor.exam.statistics import Estimate

app = typer.Typer(help="Watch, evaluate and steer a Decider.", no_args_is_help=True, rich_markup_mode=None)

Place = Annotated[
    str, typer.Argument(metavar="STORE", help="A Decider's file, or its postgresql:// address.")
]
Name = Annotated[str | None, typer.Option(help="Which decider, if the store has several.")]
To = Annotated[Literal["off", "shadow", "canary", "full"] | None, typer.Option(help="The stage to go to.")]
Column = Annotated[str | None, typer.Option(metavar="COLUMN", help="In a table.")]
_FEW = 100
_ACTIONS_SHOWN = 10


@app.command()
def status(store: Place, name: Name = None, as_json: AsJson = False) -> None:
    """Show the stage, and how the learner and the control have done in it."""
    _steer(store, name, None, None, as_json)


@app.command()
def promote(store: Place, to: To = None, name: Name = None, as_json: AsJson = False) -> None:
    """Move up a stage. Running services follow at their next decision."""
    _steer(store, name, True, to, as_json)


@app.command()
def rollback(store: Place, to: To = None, name: Name = None, as_json: AsJson = False) -> None:
    """Go back to shadow, and from there to off."""
    _steer(store, name, False, to, as_json)


@app.command()
def evaluate(
    log: Annotated[str, typer.Argument(metavar="STORE", help="A Decider's store, or a CSV or Excel file.")],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            help="uniform, greedy, always:ACTION, column:NAME of actions, or python:MODULE:FUNCTION. "
            "[default: the first three]"
        ),
    ] = None,
    action: Column = None,
    reward: Column = None,
    propensity: Column = None,
    context: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="[default: the others]")] = None,
    decimal: Decimal = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Estimate what other policies would have earned on the logged decisions."""
    import numpy as np

    from proctor.live import log_reader
    from proctor.live.deployment.off_policy_evaluation import Log

    named = [each.removeprefix("column:") for each in policy or () if each.startswith("column:")]
    table = (
        log_reader.open_table(Path(log), reward, decimal, [action, *named])
        if log_reader.is_table(log)
        else None
    )
    if table:
        outcomes = log_reader.from_table(table, action, reward, propensity, context, note)
    else:
        found_in_store = log_reader.read_log(log, name, tell=note, settled=True)
        outcomes = [each for each in found_in_store if each.arm != "log" and not each.estimated]
    data = Log(outcomes)
    constants = [f"always:{each}" for each in data.places] if len(data.places) <= _ACTIONS_SHOWN else []
    policies = {}
    for each in policy or ["uniform", "greedy", *constants]:
        if table and each.startswith("column:"):
            column = log_reader.labels(
                table, log_reader.column_of(table, each.removeprefix("column:"), (), True)
            )
            chosen = dict(zip(table.frame.index, column, strict=True))
            places = {key.casefold(): at for key, at in data.places.items()}
            wanted = [places.get(str(chosen[outcome.number]).casefold(), -1) for outcome in outcomes]
            if -1 in wanted:
                raise InputError(
                    f"{log}, row {outcomes[wanted.index(-1)].number}: {each} is no logged action"
                )
            policies[each] = data.certain(np.array(wanted))
        elif each.startswith("python:"):
            policies[each] = data.of_function(import_named(each.removeprefix("python:"), "the policy"))
        else:
            policies[each] = data.policy(each)
    if not as_json:
        say(f"{len(outcomes):,} decisions with rewards, whose mean is {data.rewards.mean():.4g}\n")
        say(f"{'policy':<22}{'IPS':<32}{'self-normalised':<32}{'doubly robust':<32}effective size")
    for found in (data.evaluate(*pair) for pair in policies.items()):
        if as_json:
            say_json(asdict(found) | {"logged_mean": data.rewards.mean()})
        else:
            cells = "".join(
                f"{_interval(each):<32}" for each in (found.ips, found.snips, found.doubly_robust)
            )
            say(f"{found.policy:<21} {cells}{found.effective_sample_size:,.0f}")
        if found.effective_sample_size < _FEW or not 0.7 < found.coverage < 1.3:
            note(
                f"warning: {found.policy}: the log says little of this policy, so do not trust its intervals"
            )


@app.command()
def report(
    store: Place,
    out: Annotated[Path | None, typer.Option(help="A new HTML file. [default: NAME-report.html]")] = None,
    name: Name = None,
    as_json: AsJson = False,
) -> None:
    """Write a page of the reward by arm over time, the stages, the actions' shares and what is unanswered."""
    from proctor.live.log.store import Store
    from proctor.live.report.page import page_of
    from proctor.runs.atomic import check_new, unused_path, write_atomically

    if out:
        check_new(out, (".html", ".htm"))
    with closing(Store(store, name, create=False)) as opened:
        page = page_of(opened)
        out = out or unused_path(Path(), f"{opened.name}-report", ".html")
    write_atomically(out, page)
    if as_json:
        say_json({"report": str(out)})
    else:
        say(f"Wrote {out}")


@app.command()
def serve(
    store: Place,
    host: Annotated[str, typer.Option(help="Any host but loopback needs a key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8001,
    key_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="The environment variable that holds the key.")
    ] = None,
    action: Annotated[list[str] | None, typer.Option(help="An action, for calls with no candidates.")] = None,
    default: Annotated[str | None, typer.Option(help="The control's action or key.")] = None,
    learner: Annotated[str | None, typer.Option(help="[default: the store's, or linucb]")] = None,
    name: Name = None,
) -> None:
    """Serve choose, rank and reward over HTTP. A store that does not exist is made."""
    require("router", "serving a Decider", "fastapi", "uvicorn")
    from proctor.live.decider import Decider
    from proctor.live.http.access import is_loopback, read_key
    from proctor.live.http.decider_api import application
    from proctor.live.http.serving import serve_forever

    key = read_key(key_env)
    if not (is_loopback(host) or key):
        raise InputError(f"serving on {host} needs a key; name its variable with --key-env")
    with Decider(store, action or None, default=default, learner=learner, name=name) as decider:
        serve_forever(application(decider, key), host, port, f"Deciding at http://{host}:{port}/v1")


def _steer(place: str, name: str | None, upwards: bool | None, stage: Any, as_json: bool) -> None:
    from proctor.live.log.store import Store
    from proctor.live.state import read_state

    with closing(Store(place, name, create=False)) as store:
        if upwards is not None:
            with store.writing():
                store.change(None, read_state(store).by_hand(upwards, stage))
            store.wait_for_disk()
        found = read_state(store, joined=True).status(store)
    if as_json:
        say_json(found)
        return
    say(
        f"Stage: {found['stage']} ({found['reason']}). The learner has {found['share']:.0%} of the decisions."
    )
    say(
        "{decisions:,} decisions in all: {rewards:,} rewarded, {unanswered:,} unanswered, "
        "and {fallbacks:,} fell back to the default.".format(**found)
    )
    if found["retry_after"]:
        say(f"The learner gets another canary after decision {found['retry_after']:,}.")
    if found["unanswered"]:
        say(f"A decision with no reward {found['silence']}.")
    say(
        "In this stage" + (f", but for the last {found['waiting']:,} decisions:" if found["waiting"] else ":")
    )
    for arm, own in found["arms"].items():
        mean = (
            "" if own["mean"] is None else f", mean {own['mean']:.4g}, {own['recent_errors']} recent errors"
        )
        say(f"  {arm}: {own['episodes']:,} outcomes{mean}")
    if found["lead"]:
        say("  the learner's lead is from {:.3g} to {:.3g}".format(*found["lead"]))


def _interval(value: "Estimate | None") -> str:
    return "none" if value is None else f"{value.mean:.3g} [{value.low:.3g}, {value.high:.3g}]"
