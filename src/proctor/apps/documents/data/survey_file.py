"""A survey records what each strategy did on each page. Training replays it, and needs no Tesseract."""

import gzip
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from proctor import InputError
from proctor.apps.documents.policy.page_episode import Attempt
from proctor.apps.documents.readers.page_features import PageFeatures
from proctor.extend import Split, read_text, write_atomically

SHIPPED = Path(__file__).parent.with_name("weights") / "survey.json.gz"
_MAX_BYTES = 500 * 10**6


class RecordedPage(BaseModel):
    """The results on one page. Its times are CPU seconds, which a busy machine changes least."""

    kind: str
    language: str
    clues: PageFeatures
    inspection_seconds: float
    attempts: dict[str, Attempt]
    accuracies: dict[str, float]


class Survey(BaseModel):
    version: Literal[1] = 1
    pages: dict[Split, list[RecordedPage]]

    def write(self, path: Path) -> None:
        write_atomically(path, gzip.compress(self.model_dump_json().encode(), mtime=0))


@cache
def read_survey(path: Path = SHIPPED) -> Survey:
    try:
        return Survey.model_validate_json(read_text(path, _MAX_BYTES))
    except ValidationError:
        raise InputError(f"{path}: is not a survey that `proctor documents survey` wrote") from None
