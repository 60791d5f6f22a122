"""The commands `proctor router serve` and `proctor router starter` are defined here."""

from pathlib import Path
from typing import Annotated

import typer

from proctor.extend import database_address, require, say

app = typer.Typer(help="Route LLM requests among providers.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def starter() -> None:
    """Print a config to start from."""
    say(Path(__file__).with_name("starter.yaml").read_text("utf-8").rstrip())


@app.command()
def serve(
    config: Annotated[Path, typer.Argument(help="A YAML file, such as `proctor router starter` prints.")],
    host: Annotated[str | None, typer.Option(help="[default: the config's]")] = None,
    port: Annotated[int | None, typer.Option(help="[default: the config's]")] = None,
) -> None:
    """Serve an OpenAI-compatible endpoint that learns which provider should answer."""
    require("router", "the router", "fastapi", "httpx", "uvicorn")
    from proctor.apps.router.config import read_config
    from proctor.apps.router.server import application
    from proctor.extend import serve_forever

    settings = read_config(config, host=host, port=port)
    store = "PostgreSQL" if database_address(settings.store) else settings.store
    greeting = f"Routing at http://{settings.host}:{settings.port}/v1, with decisions in {store}"
    serve_forever(application(settings), settings.host, settings.port, greeting, settings.max_concurrent)
