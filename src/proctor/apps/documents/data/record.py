"""A survey runs every strategy on synthetic pages, and records the accuracy and the cost."""

from pathlib import Path
from tempfile import TemporaryDirectory

from proctor import InputError
from proctor.apps.documents.data.survey_file import RecordedPage, Survey
from proctor.apps.documents.data.synthetic_pages import SyntheticPage, kind_at, synthetic_page
from proctor.apps.documents.policy.page_episode import Attempt
from proctor.apps.documents.readers.page_features import PageFeatures, TextFeatures
from proctor.apps.documents.readers.strategies import SLOTS, Page
from proctor.apps.documents.readers.text_accuracy import accuracy
from proctor.apps.documents.readers.worker_pool import ReaderPool
from proctor.extend import Split, progress


def survey(pool: ReaderPool, total: int) -> Survey:
    if pool.lack:
        raise InputError(pool.lack)
    sizes: dict[Split, int] = {"validation": total // 6, "exam": total // 3}
    sizes = {"train": total - sum(sizes.values()), **sizes}
    pages: dict[Split, list[RecordedPage]] = {split: [] for split in sizes}
    with TemporaryDirectory() as folder, progress("survey", total) as advance:
        for split, count in sizes.items():
            for index in range(count):
                kind = kind_at(split, index)
                path = Path(folder, f"{split}-{index}.pdf")
                made = synthetic_page(kind, split, index)
                path.write_bytes(made.pdf)
                pages[split].append(record_page(pool, Page(path, 1), kind, made))
                path.unlink()
                advance(1, kind)
    return Survey(pages=pages)


def record_page(pool: ReaderPool, page: Page, kind: str, made: SyntheticPage) -> RecordedPage:
    clues, inspection = pool.inspect(page)
    attempts = {}
    accuracies = {}
    for slot in SLOTS:
        text, look, job = pool.read(slot, page)
        look = TextFeatures(*(round(value, 3) for value in look))
        attempts[slot] = Attempt(look, round(job.cpu_seconds, 4), round(job.megabytes), job.error)
        accuracies[slot] = round(accuracy(text, made.text), 4)
    return RecordedPage(
        kind=kind,
        language=made.language,
        clues=PageFeatures(*(round(value, 3) for value in clues)),
        inspection_seconds=round(inspection.cpu_seconds, 4),
        attempts=attempts,
        accuracies=accuracies,
    )
