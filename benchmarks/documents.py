"""PDF conversion: the DQN beside each strategy alone and beside "OCR when there is no text"."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import proctor
from benchmarks.figures import Figure, Measurements, interval
from benchmarks.runs import SEEDS
from proctor.apps.documents import Converter, Page
from proctor.apps.documents.data.survey_file import RecordedPage, read_survey
from proctor.apps.documents.data.synthetic_pages import kind_at, synthetic_page
from proctor.apps.documents.env import PageEnv
from proctor.apps.documents.policy.loading import find_policy
from proctor.apps.documents.policy.page_episode import (
    ACTIONS,
    RULES,
    Attempt,
    Constraint,
    PageEpisode,
    Policy,
)
from proctor.apps.documents.readers import embedded, inspection
from proctor.apps.documents.readers.page_features import text_features
from proctor.apps.documents.readers.strategies import SLOTS
from proctor.apps.documents.readers.text_accuracy import accuracy, normalise
from proctor.exam.bootstrap import Scores, bootstrap, contrast, mean_of

_USUAL = Constraint()


def replay(
    policies: Sequence[Policy], pages: Sequence[RecordedPage], constraint: Constraint = _USUAL
) -> Scores:
    """[accuracy | CPU seconds | success, policies, pages]. Only a learner pays to inspect and choose."""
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


def held_out(data: Path) -> Iterator[Figure]:
    """Three runs of the recipe, on each exam page once.

    OCR is run in English, which wrongs it on the other pages. So the targets must hold without those too.
    """
    with TemporaryDirectory() as folder:
        runs = [
            proctor.train("documents", Path(folder, str(seed)), overrides={"seed": seed}) for seed in SEEDS
        ]
        policies = [find_policy(run.run) for run in runs]
    yield from compare(policies, read_survey().pages["exam"])


def compare(policies: Sequence[Policy], pages: Sequence[RecordedPage]) -> Iterator[Figure]:
    scores = {"dqn": replay(policies, pages)} | {name: replay([rule], pages) for name, rule in RULES.items()}
    best = max(SLOTS, key=lambda slot: scores[slot][0].mean())
    english = np.array([page.language == "english" for page in pages])
    for index, (name, target) in enumerate((("accuracy", "≥ 0.98"), ("time", "≤ 0.5"))):
        ours, theirs = scores["dqn"][index], scores[best][index]
        whole, part = _ratio(ours, theirs), _ratio(ours[:, english], theirs[:, english])
        met = max(whole[0], part[0]) <= 0.5 if index else min(whole[0], part[0]) >= 0.98
        details = {
            "best_single": best,
            "interval": whole,
            "english_pages": part,
            "means": {policy: interval(mean_of(own[index])) for policy, own in scores.items()},
            "minus_rule_cleanup": interval(contrast(ours, scores["rule-cleanup"][index]).difference),
        }
        rule = float(scores["rule"][index].mean() / theirs.mean())
        yield Figure(f"documents_{name}_ratio", whole[0], rule, target, met, details)
    time_limited = Constraint(seconds=1)
    means = {policy: interval(mean_of(own[2])) for policy, own in scores.items()}
    in_a_second = {
        policy: replay(own, pages, time_limited).mean(axis=(1, 2)).tolist()
        for policy, own in {"dqn": policies, **{name: [rule] for name, rule in RULES.items()}}.items()
    }
    ours, theirs = scores["dqn"][2], scores["rule-cleanup"][2]
    details = {"means": means, "accuracy_seconds_success_within_a_second": in_a_second}
    met = bool(ours.mean() > theirs.mean())
    yield Figure("documents_quality_met", ours.mean(), theirs.mean(), "over rule-cleanup", met, details)


def _exam_pages(folder: Path, count: int) -> Iterator[tuple[Path, str]]:
    for index in range(count):
        made, path = synthetic_page(kind_at("exam", index), "exam", index), folder / f"{index}.pdf"
        path.write_bytes(made.pdf)
        yield path, made.text


def choice(data: Path) -> Iterator[Figure]:
    """CPU time, with what a choice has to look at: the page before the first, and a text before the next."""
    policy, first, later, scans = find_policy("shipped"), [], [], []
    with TemporaryDirectory() as folder:
        for path, truth in _exam_pages(Path(folder), 100):
            embedded.count_pages(Page(path, 1))
            start = time.thread_time()
            episode = PageEpisode(inspection.inspect(Page(path, 1)), _USUAL)
            policy(episode)
            middle = time.thread_time()
            episode.add("text", Attempt(text_features(normalise(truth)), 0.003, 30))
            policy(episode)
            first.append(1000 * (middle - start))
            later.append(1000 * (time.thread_time() - middle))
            scans += first[-1:] if episode.clues.pictures > 0.9 else []
    details = {"first": fmean(first), "first_on_a_scan": fmean(scans), "later": fmean(later)}
    mean = fmean(first + later)
    yield Figure("documents_choice_ms", mean, None, "< 14", mean < 14, details)


def end_to_end(data: Path) -> Iterator[Figure]:
    """Nothing replayed: the shipped converter and OCR after clean-up take turns on 50 pages, by the clock."""
    scores = np.zeros((2, 2, 50))
    with TemporaryDirectory() as folder, Converter() as ours, Converter(policy="cleanup") as theirs:
        for column, (path, truth) in enumerate(_exam_pages(Path(folder), 50)):
            for row, converter in enumerate((ours, theirs)):
                start = time.perf_counter()
                text = converter.convert(path).text
                scores[:, row, column] = accuracy(text, truth), time.perf_counter() - start
    accurate, slow = (_ratio(own[:1], own[1:]) for own in scores)
    met = slow[0] <= 0.5 and accurate[0] >= 0.98
    yield Figure("documents_end_to_end", slow[0], 1, "≤ 0.5", met, {"time": slow, "accuracy": accurate})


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
    ("documents_accuracy_ratio", "documents_time_ratio", "documents_quality_met"): held_out,
    ("documents_choice_ms",): choice,
    ("documents_end_to_end",): end_to_end,
    ("documents_real_files",): real_files,
}
