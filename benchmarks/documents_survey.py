"""Record the two surveys that ship with the PDF converter: `python -m benchmarks.documents_survey`.

The labelled documents are split by their numbers. Those divisible by three are the exam, and no rule or
weight was fitted to them.
"""

import argparse
import gzip
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

from benchmarks.documents_generated import table_page
from proctor.apps.documents import Page
from proctor.apps.documents.data.record import pages_of, record_real, record_synthetic
from proctor.apps.documents.data.survey_file import (
    SHIPPED,
    SHIPPED_TABLES,
    RecordedPage,
    RecordedTables,
    Survey,
    TableSurvey,
)
from proctor.apps.documents.data.synthetic_pages import kind_at
from proctor.apps.documents.page.content import PageContent
from proctor.apps.documents.policy.table_episode import FINDERS
from proctor.apps.documents.readers import embedded
from proctor.apps.documents.readers.worker_pool import ReaderPool
from proctor.apps.documents.structure.arrangement import arrange
from proctor.apps.documents.tables.features import GridFeatures, TableFeatures, grid_features
from proctor.apps.documents.tables.table import Cell, Table, relations
from proctor.extend import Split

SPLITS: tuple[Split, ...] = ("train", "validation", "exam")
_SYNTHETIC = {"train": 150, "validation": 40, "exam": 40}
_BROKEN_FONTS = {"train": 15, "validation": 0, "exam": 12}
"""A broken font is rare and takes many forms, so there are more such pages than the mix has."""
_GENERATED_TABLES = {"train": 96, "validation": 24, "exam": 0}
_ONE_PAGE_IN = {"train": 3, "validation": 2, "exam": 1}
"""OCR is slow, so outside the exam only some of the real pages are scanned and surveyed."""


def documents(data: Path, split: Split) -> list[Path]:
    def split_of(path: Path) -> Split:
        number = int(path.stem[3:6])
        return "exam" if number % 3 == 0 else "validation" if number % 6 == 2 else "train"

    return [path for path in sorted((data / "live" / "tables").glob("*.pdf")) if split_of(path) == split]


def labelled_tables(path: Path) -> dict[int, list[Table]]:
    """Return the competition's tables in a document, by page."""
    tables: dict[int, list[Table]] = {}
    root = ElementTree.fromstring(gzip.decompress(path.with_name(f"{path.stem}-str.xml.gz").read_bytes()))
    for region in root.iter("region"):
        cells = []
        for cell in region.iter("cell"):
            row = int(cell.attrib["start-row"])
            column = int(cell.attrib["start-col"])
            rows = int(cell.get("end-row", row)) - row + 1
            columns = int(cell.get("end-col", column)) - column + 1
            cells.append(Cell(row, column, cell.findtext("content") or "", rows, columns))
        tables.setdefault(int(region.attrib["page"]), []).append(Table(tuple(cells)))
    return tables


def record_tables(content: PageContent, labels: Sequence[Table], kind: str, document: str) -> RecordedTables:
    truth = relations(labels)
    attempts = {}
    counts = {}
    for finder in FINDERS:
        blocks, features = arrange((content, finder))
        found = relations(block.table for block in blocks if block.table)
        attempts[finder] = TableFeatures(*(round(value, 3) for value in features))
        counts[finder] = ((found & truth).total(), found.total())
    page = GridFeatures(*(round(value, 3) for value in grid_features(content)))
    return RecordedTables(
        kind=kind, document=document, features=page, attempts=attempts, counts=counts, labelled=truth.total()
    )


def _kept(path: Path, measure: Callable[[], Any]) -> Any:
    """Return what an earlier start of this script measured, or measure it now."""
    if not path.exists():
        path.write_bytes(pickle.dumps(measure()))
    return pickle.loads(path.read_bytes())


def _real(pool: ReaderPool, page: Page, folder: Path) -> tuple[list[RecordedPage], PageContent | None]:
    results = list(record_real(pool, page, folder))
    return [recorded for recorded, _ in results], results[1][1]["cleanup"].content if results else None


def _records(
    pool: ReaderPool, data: Path, split: Split, folder: Path
) -> Iterator[RecordedPage | RecordedTables]:
    kinds = [kind_at(split, index) for index in range(_SYNTHETIC[split])] + ["broken_font"] * _BROKEN_FONTS[
        split
    ]
    for index, kind in enumerate(kinds):
        yield _kept(
            folder / f"{split}-{kind}-{index}", partial(record_synthetic, pool, kind, split, index, folder)
        )
    for position, page in enumerate(page for path in documents(data, split) for page in pages_of(pool, path)):
        name = page.path.stem
        labels = labelled_tables(page.path).get(page.number, [])
        content = _kept(folder / f"{name}-{page.number}-words", partial(embedded.layout, page)).content
        yield record_tables(content, labels, "real", name)
        if position % _ONE_PAGE_IN[split] == 0:
            recorded, scanned = _kept(folder / f"{name}-{page.number}", partial(_real, pool, page, folder))
            yield from recorded
            yield from [record_tables(scanned, labels, "real_scan", name)] if scanned else []
    for index in range(_GENERATED_TABLES[split]):
        pdf, table = table_page(split, index)
        path = folder / f"{split}-generated-{index}.pdf"
        path.write_bytes(pdf)
        content = _kept(path.with_suffix(""), partial(embedded.layout, Page(path, 1))).content
        yield record_tables(content, [table], "generated", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of public data")
    parser.add_argument("--cache", type=Path, help="a folder of your own, from which a second start goes on")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, closing(ReaderPool({})) as pool:
        folder = options.cache or Path(scratch)
        records = {split: list(_records(pool, options.data, split, folder)) for split in SPLITS}
    for survey, kind, path in (
        (Survey, RecordedPage, SHIPPED),
        (TableSurvey, RecordedTables, SHIPPED_TABLES),
    ):
        pages = {split: [each for each in own if isinstance(each, kind)] for split, own in records.items()}
        survey.model_validate({"pages": pages}).write(path)


if __name__ == "__main__":
    main()
