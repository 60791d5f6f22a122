"""A survey records what each strategy did on each page. Training replays it, and needs no Tesseract."""

import gzip
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from proctor import InputError
from proctor.apps.documents.policy.page_episode import Attempt
from proctor.apps.documents.readers.page_features import Findings, PageFeatures
from proctor.apps.documents.tables.features import GridFeatures, TableFeatures
from proctor.extend import Split, read_text, write_atomically

SHIPPED = Path(__file__).parent.with_name("weights") / "survey.json.gz"
SHIPPED_TABLES = SHIPPED.with_name("tables.json.gz")
_MAX_BYTES = 500 * 10**6


class RecordedPage(BaseModel):
    """The results on one page. Its times are CPU seconds, which a busy machine changes least."""

    kind: str
    language: str
    clues: PageFeatures
    inspection_seconds: float
    attempts: dict[str, Attempt]
    accuracies: dict[str, float]
    findings: Findings = Findings()
    document: str = ""
    """This is the name of the real document that the page is from, if it is from one."""


class RecordedTables(BaseModel):
    """Each table finder's result on one labelled page, counted in pairs of neighbouring cells."""

    kind: str
    document: str
    features: GridFeatures
    attempts: dict[str, TableFeatures]
    counts: dict[str, tuple[int, int]]
    """These are the pairs that a finder got right, and all that it found."""
    labelled: int


class _SurveyFile(BaseModel):
    def write(self, path: Path) -> None:
        write_atomically(path, gzip.compress(self.model_dump_json().encode(), mtime=0))


class Survey(_SurveyFile):
    version: Literal[1, 2] = 2
    """Version 1 has no findings and no real documents."""
    pages: dict[Split, list[RecordedPage]]


class TableSurvey(_SurveyFile):
    version: Literal[1] = 1
    pages: dict[Split, list[RecordedTables]]


@cache
def read_survey(path: Path = SHIPPED) -> Survey:
    try:
        return Survey.model_validate_json(read_text(path, _MAX_BYTES))
    except ValidationError:
        raise InputError(f"{path}: is not a survey that `proctor documents survey` wrote") from None


@cache
def read_table_survey(path: Path = SHIPPED_TABLES) -> TableSurvey:
    try:
        return TableSurvey.model_validate_json(read_text(path, _MAX_BYTES))
    except ValidationError:
        raise InputError(f"{path}: is not a survey of table finders") from None
