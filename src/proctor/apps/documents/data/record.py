"""Running every strategy on generated pages."""

from pathlib import Path
from tempfile import TemporaryDirectory

from proctor import InputError
from proctor.apps.documents.data.recorded_results import Survey, Surveyed
from proctor.apps.documents.data.synthetic_pages import Specimen, kind_at, specimen
from proctor.apps.documents.policy.page_episode import Attempt
from proctor.apps.documents.readers.page_features import Clues, Look
from proctor.apps.documents.readers.strategies import SEATS, Page
from proctor.apps.documents.readers.text_accuracy import accuracy
from proctor.apps.documents.readers.worker_pool import Crew
from proctor.extend import Split, progress


def survey(crew: Crew, total: int) -> Survey:
    if crew.lack:
        raise InputError(crew.lack)
    sizes: dict[Split, int] = {"validation": total // 6, "exam": total // 3}
    sizes = {"train": total - sum(sizes.values()), **sizes}
    pages: dict[Split, list[Surveyed]] = {split: [] for split in sizes}
    with TemporaryDirectory() as folder, progress("survey", total) as advance:
        for split, count in sizes.items():
            for index in range(count):
                kind = kind_at(split, index)
                path = Path(folder, f"{split}-{index}.pdf")
                made = specimen(kind, split, index)
                path.write_bytes(made.pdf)
                pages[split].append(surveyed(crew, Page(path, 1), kind, made))
                path.unlink()
                advance(1, kind)
    return Survey(pages=pages)


def surveyed(crew: Crew, page: Page, kind: str, made: Specimen) -> Surveyed:
    clues, inspection = crew.inspect(page)
    attempts = {}
    accuracies = {}
    for seat in SEATS:
        text, look, job = crew.read(seat, page)
        look = Look(*(round(value, 3) for value in look))
        attempts[seat] = Attempt(look, round(job.cpu_seconds, 4), round(job.megabytes), job.error)
        accuracies[seat] = round(accuracy(text, made.text), 4)
    return Surveyed(
        kind=kind,
        language=made.language,
        clues=Clues(*(round(value, 3) for value in clues)),
        inspection_seconds=round(inspection.cpu_seconds, 4),
        attempts=attempts,
        accuracies=accuracies,
    )
