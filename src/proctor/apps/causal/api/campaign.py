"""A campaign file holds the arguments of `suggest` as YAML, so that each round needs only its name."""

from pathlib import Path
from typing import Any

from proctor.extend import Settings, check_format, read_document, validate

_Ends = tuple[float | None, float | None]


class Campaign(Settings):
    """The keys are the arguments of `suggest`. Files are named relative to the campaign's own folder."""

    version: int = 1
    data: Path | list[Path] = []  # noqa: RUF012 - pydantic copies a default
    target: str | dict[str, float | str] | None = None
    goal: float | str | None = None
    bounds: dict[str, _Ends] | None = None
    choices: dict[str, list[Any]] | None = None
    log: list[str] | None = None
    integers: list[str] | None = None
    constraints: list[str] | None = None
    candidates: Path | None = None
    limits: dict[str, _Ends] | None = None
    costs: dict[str, float | dict[Any, float]] | None = None
    fixed: list[str] | None = None
    causes: list[str] | None = None
    not_causes: list[str] | None = None
    count: int | None = None
    at_most: int | None = None
    budget: int | None = None
    surrogate: str | None = None
    policy: str | None = None
    seed: int | None = None
    sheet: str | None = None
    decimal: str | None = None


def read_campaign(path: Path) -> dict[str, Any]:
    """Return the arguments that a campaign file gives."""
    campaign = validate(Campaign, read_document(path), str(path))
    check_format(path, campaign.version, 1)
    arguments = campaign.model_dump(exclude_none=True, exclude={"version"})
    tables = [campaign.data] if isinstance(campaign.data, Path) else campaign.data
    arguments["data"] = [path.parent / each for each in tables]
    return arguments | ({"candidates": path.parent / campaign.candidates} if campaign.candidates else {})
