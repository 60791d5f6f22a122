"""PDF conversion: the words on real pages and their scans, and the tables in real documents."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import documents_tables
from benchmarks.documents_training import agents
from benchmarks.figures import Figure, Measurements, interval, main
from proctor.apps.documents import Converter
from proctor.apps.documents.data.survey_file import RecordedPage, read_survey
from proctor.apps.documents.env import PageEnv
from proctor.apps.documents.policy.loading import greedy
from proctor.apps.documents.policy.page_episode import ACTIONS, RULES, Constraint, PageEpisode, Policy
from proctor.apps.documents.readers.strategies import SLOTS
from proctor.exam.bootstrap import Scores, bootstrap, contrast, mean_of

_USUAL = Constraint()


def replay(
    policies: Sequence[Policy], pages: Sequence[RecordedPage], constraint: Constraint = _USUAL
) -> Scores:
    """Return [accuracy | CPU seconds | success, policies, pages]. The package's rules inspect for free."""
    env, scores = PageEnv(), np.zeros((3, len(policies), len(pages)))
    for row, policy in enumerate(policies):
        for column, page in enumerate(pages):
            env.reset(options={"page": page, "constraint": constraint})
            start, done = time.thread_time(), False
            while not done:
                _, _, done, _, info = env.step(ACTIONS.index(policy(env.episode)))
            own = 0 if policy in RULES.values() else page.inspection_seconds + time.thread_time() - start
            metrics = info["metrics"]
            scores[:, row, column] = metrics["accuracy"], metrics["seconds"] + own, info["success"]
    return scores


def _ratio(ours: Scores, theirs: Scores) -> list[Any]:
    return interval(bootstrap(lambda first, second: float(first.mean() / second.mean()), ours, theirs)[0])


def by_the_checks(episode: PageEpisode) -> str:
    """Keep `layout`, or else `ocr`, or else `cleanup`: the first that the checks on a learner allow."""
    allowed = episode.allowed()
    wanted = (f"{verb} {slot}" for slot in ("layout", "ocr", "cleanup") for verb in ("keep", "try"))
    return next((action for action in wanted if action in allowed), allowed[0])


def held_out(data: Path) -> Iterator[Figure]:
    """Replay each exam page once. Real pages are resampled by document, and generated ones singly."""
    policies: dict[str, Sequence[Policy]] = {
        name: [greedy(agent) for agent in own] for name, own in agents("documents").items()
    }
    policies |= {name: [rule] for name, rule in (RULES | {"checks": by_the_checks}).items()}
    exam = read_survey().pages["exam"]
    real = [page for page in exam if page.document]
    names = sorted({page.document for page in real})
    # A document counts for as many pages as it has.
    weights = np.array([[page.document == name for name in names] for page in real]) * len(names) / len(real)
    by_page = {name: replay(own, real) for name, own in policies.items()}
    scores = {name: own @ weights for name, own in by_page.items()}
    best = max(SLOTS, key=lambda slot: scores[slot][0].mean())
    is_scan = np.array([page.kind == "real_scan" for page in real])
    for index, (name, target) in enumerate((("accuracy", "≥ 0.98"), ("time", "≤ 0.5"))):
        ratios = {policy: _ratio(own[index], scores[best][index]) for policy, own in scores.items()}
        value = ratios["dqn"][0]
        details: dict[str, Any] = {
            "best_single": best,
            "ratios": ratios,
            "digital_and_scanned": {
                policy: [own[index][:, ~is_scan].mean(), own[index][:, is_scan].mean()]
                for policy, own in by_page.items()
            },
        }
        met = value <= 0.5 if index else value >= 0.98
        yield Figure(f"documents_{name}_ratio", value, ratios["checks"][0], target, met, details)
    for name, is_broken in (
        ("documents_generated_accuracy", False),
        ("documents_broken_font_accuracy", True),
    ):
        pages = [page for page in exam if not page.document and (page.kind == "broken_font") == is_broken]
        generated = {policy: replay(own, pages) for policy, own in policies.items()}
        ours = generated["dqn"][0]
        theirs = generated["checks"][0]
        details = {
            "pages": len(pages),
            "accuracy": {policy: interval(mean_of(own[0])) for policy, own in generated.items()},
            "minus_checks": interval(contrast(ours, theirs).difference),
        }
        yield Figure(name, ours.mean(), theirs.mean(), "≥ 0.95", bool(ours.mean() >= 0.95), details)


def real_files(data: Path) -> Iterator[Figure]:
    folder = data / "live" / "pdf"
    with Converter() as converter:
        results = {path.stem: converter.convert(path) for path in sorted(folder.glob("*.pdf"))}
    found = Counter(results["GeoTopo-komprimiert"].text.split())
    known = Counter((folder / "GeoTopo-book.txt").read_text("utf-8").split())
    details = {
        "kept": Counter(page.strategy for result in results.values() for page in result.pages),
        "tried": Counter(
            step.strategy for each in results.values() for page in each.pages for step in page.tried
        ),
        "seconds": sum(result.seconds for result in results.values()),
        "book_words_in_any_order": 2 * (found & known).total() / (found.total() + known.total()),
    }
    done = sum(result.complete for result in results.values())
    yield Figure("documents_real_files", done, None, f"all {len(results)}", done == len(results), details)


MEASUREMENTS: Measurements = {
    ("documents_tables_f1", "documents_tables_seconds"): documents_tables.converted,
    ("documents_tables_dqn", "documents_tables_dqn_on_scans"): documents_tables.chosen,
    (
        "documents_accuracy_ratio",
        "documents_time_ratio",
        "documents_generated_accuracy",
        "documents_broken_font_accuracy",
    ): held_out,
    ("documents_real_files",): real_files,
}

if __name__ == "__main__":
    main(__doc__, MEASUREMENTS)
