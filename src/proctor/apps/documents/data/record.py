"""A survey runs every strategy on pages whose text is known, and records the accuracy and the cost."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from proctor import InputError
from proctor.apps.documents.data.real_pages import scan_of
from proctor.apps.documents.data.survey_file import RecordedPage, Survey
from proctor.apps.documents.data.synthetic_pages import kind_at, synthetic_page
from proctor.apps.documents.policy.page_episode import Attempt
from proctor.apps.documents.readers import embedded
from proctor.apps.documents.readers.inspection import inspect
from proctor.apps.documents.readers.page_features import PageFeatures, TextFeatures
from proctor.apps.documents.readers.strategies import SLOTS, Page, Reading
from proctor.apps.documents.readers.text_accuracy import accuracy, accuracy_in_any_order, normalise
from proctor.apps.documents.readers.worker_pool import ReaderPool, text_of
from proctor.extend import Split, progress, split_of


def survey(pool: ReaderPool, total: int, documents: Sequence[Path] = ()) -> Survey:
    """Survey `total` synthetic pages, and each page of these digital PDFs with its scan."""
    if pool.lack:
        raise InputError(pool.lack)
    real = [page for path in documents for page in pages_of(pool, path)]
    sizes: dict[Split, int] = {"validation": total // 6, "exam": total // 3}
    sizes = {"train": total - sum(sizes.values()), **sizes}
    pages: dict[Split, list[RecordedPage]] = {split: [] for split in sizes}
    with TemporaryDirectory() as folder, progress("survey", total + len(real)) as advance:
        for split, count in sizes.items():
            for index in range(count):
                pages[split].append(record_synthetic(pool, kind_at(split, index), split, index, Path(folder)))
                advance(1, "")
        for page in real:
            pages[split_of(page.path.stem)] += [each for each, _ in record_real(pool, page, Path(folder))]
            advance(1, page.path.name)
    return Survey(pages=pages)


def pages_of(pool: ReaderPool, path: Path) -> list[Page]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if (counted := pool.count_pages(Page(path.resolve(), 1))).error:
        raise InputError(f"{path}: {counted.error}")
    return [Page(path.resolve(), number + 1) for number in range(counted.value)]


def record_synthetic(pool: ReaderPool, kind: str, split: Split, index: int, folder: Path) -> RecordedPage:
    made = synthetic_page(kind, split, index)
    path = folder / f"{split}-{index}.pdf"
    path.write_bytes(made.pdf)
    recorded, _ = _record(pool, Page(path, 1), lambda text: accuracy(text, made.text))
    path.unlink()
    return recorded.model_copy(update={"kind": kind, "language": made.language})


def record_real(
    pool: ReaderPool, page: Page, folder: Path
) -> Iterator[tuple[RecordedPage, dict[str, Reading]]]:
    """Yield the results on a real page and on its scan. Its own visible, embedded text is taken as true."""
    findings = inspect(page).findings
    if findings.is_scan or findings.has_layer:
        return
    truth = normalise(embedded.text(page).text)
    scan = folder / f"{page.path.stem}-{page.number}.pdf"
    scan.write_bytes(scan_of(page))
    for kind, own in (("real", page), ("real_scan", Page(scan, 1))):
        recorded, readings = _record(pool, own, lambda text: accuracy_in_any_order(text, truth))
        yield recorded.model_copy(update={"kind": kind, "document": page.path.stem}), readings
    scan.unlink()


def _record(
    pool: ReaderPool, page: Page, score: Callable[[str], float]
) -> tuple[RecordedPage, dict[str, Reading]]:
    inspection, inspection_seconds = pool.inspect(page, check_layer=True)
    attempts = {}
    readings = {}
    for slot in SLOTS:
        readings[slot], look, job = pool.read(slot, page)
        look = TextFeatures(*(round(value, 3) for value in look))
        attempts[slot] = Attempt(look, round(job.cpu_seconds, 4), round(job.megabytes), job.error)
    recorded = RecordedPage(
        kind="",
        language="",
        clues=PageFeatures(*(round(value, 3) for value in inspection.features)),
        findings=inspection.findings,
        inspection_seconds=round(inspection_seconds, 4),
        attempts=attempts,
        accuracies={slot: round(score(text_of(reading)), 4) for slot, reading in readings.items()},
    )
    return recorded, readings
