"""Tables in the exam's documents: the F1 of neighbouring cells, beside pdfplumber's."""

import os
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.documents_survey import documents, labelled_tables
from benchmarks.documents_training import agents
from benchmarks.figures import Figure, interval
from proctor.apps.documents import Converter
from proctor.apps.documents.data.survey_file import RecordedTables, read_table_survey
from proctor.apps.documents.policy.loading import greedy
from proctor.apps.documents.policy.table_episode import TABLE_ACTIONS, TABLE_RULES, TableEpisode, TablePolicy
from proctor.apps.documents.tables.table import Cell, Table, f1, relations
from proctor.exam.bootstrap import Scores, contrast, mean_of

_STRATEGIES = (
    ("lines", "lines"),
    ("lines_strict", "lines_strict"),
    ("text", "text"),
    ("text", "lines"),
    ("lines", "text"),
)
_TOLERANCES = (3, 6, 10)


def replay(policies: Sequence[TablePolicy], pages: Sequence[RecordedTables]) -> Scores:
    """Return each document's F1, as [policies, documents]."""
    names = sorted({page.document for page in pages})
    counts = np.zeros((len(policies), len(names), 3))
    for (row, policy), page in product(enumerate(policies), pages):
        episode = TableEpisode(page.features)
        while (action := policy(episode).split())[0] == "try":
            episode.attempts[action[1]] = page.attempts[action[1]]
        counts[row, names.index(page.document)] += (*page.counts.get(action[1], (0, 0)), page.labelled)
    return np.array([[f1(*document) for document in own] for own in counts])


def _f1(found: dict[int, list[Table]], path: Path) -> float:
    """Score a document. Tables that are found on pages without any count against it."""
    labels = labelled_tables(path)
    pairs = [(relations(found.get(page, [])), relations(labels.get(page, []))) for page in {*found, *labels}]
    return f1(*np.sum([((ours & true).total(), ours.total(), true.total()) for ours, true in pairs], axis=0))


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


def _peer_table(table: Any) -> Table:
    """Give pdfplumber's cells the spans that their boxes show."""
    lefts = sorted({box[0] for box in table.cells})
    tops = sorted({box[1] for box in table.cells})
    cells = []
    for down, (row, texts) in enumerate(zip(table.rows, table.extract(), strict=True)):
        for across, (box, text) in enumerate(zip(row.cells, texts, strict=True)):
            if text:
                high = sum(box[1] <= top < box[3] for top in tops)
                wide = sum(box[0] <= left < box[2] for left in lefts)
                cells.append(Cell(down, across, text, high, wide))
    return Table(tuple(cells))


def peer(paths: Sequence[Path]) -> tuple[Scores, dict[str, Any]]:
    """Return pdfplumber's F1 by document, under whichever of its settings is best on these very documents."""
    import pdfplumber

    settings = [
        {"vertical_strategy": down, "horizontal_strategy": across}
        | dict.fromkeys(("snap_tolerance", "join_tolerance", "intersection_tolerance"), tolerance)
        for (down, across), tolerance in product(_STRATEGIES, _TOLERANCES)
    ]
    scores = np.zeros((len(settings), len(paths)))
    for column, path in enumerate(paths):
        with pdfplumber.open(path) as pdf:
            for row, own in enumerate(settings):
                found = {page.page_number: map(_peer_table, page.find_tables(own)) for page in pdf.pages}
                # A frame around a paragraph or a chart is no table, as any user of it would tell.
                kept = {
                    page: [each for each in tables if each.full_rows > 1] for page, tables in found.items()
                }
                scores[row, column] = _f1(kept, path)
    best = int(scores.mean(axis=1).argmax())
    return scores[best : best + 1], {
        "settings": settings[best],
        "best_for_each_document": scores.max(axis=0).mean(),
    }


def converted(data: Path) -> Iterator[Figure]:
    """Nothing is replayed: the converter reads the exam's documents with its default settings."""
    paths = documents(data, "exam")
    converter = Converter()
    start = _cpu_seconds()
    with converter:
        results = [converter.convert(path) for path in paths]
    seconds = (_cpu_seconds() - start) / sum(len(result.pages) for result in results)
    found = [
        {page.number: [block.table for block in page.blocks if block.table] for page in result.pages}
        for result in results
    ]
    ours = np.array([[_f1(tables, path) for tables, path in zip(found, paths, strict=True)]])
    theirs, details = peer(paths)
    lead = contrast(ours, theirs).difference
    details |= {
        "interval": interval(mean_of(ours)),
        "peer": interval(mean_of(theirs)),
        "lead": interval(lead),
    }
    met = bool(ours.mean() >= 0.85 and lead.mean > 0)
    yield Figure("documents_tables_f1", ours.mean(), theirs.mean(), "≥ 0.85, over pdfplumber", met, details)
    kept = [page.strategy for result in results for page in result.pages]
    shares = {name: kept.count(name) for name in set(kept)}
    yield Figure("documents_tables_seconds", seconds, None, "< 0.3", seconds < 0.3, {"kept": shares})


def chosen(data: Path) -> Iterator[Figure]:
    """The DQN that picks a finder, beside its controls and each finder alone, on the pages and their
    scans."""
    policies: dict[str, Sequence[TablePolicy]] = {
        name: [greedy(agent, TABLE_ACTIONS) for agent in own]
        for name, own in agents("documents-tables").items()
    }
    policies |= {name: [rule] for name, rule in TABLE_RULES.items()}
    for kind, name in (("real", "documents_tables_dqn"), ("real_scan", "documents_tables_dqn_on_scans")):
        pages = [page for page in read_table_survey().pages["exam"] if page.kind == kind]
        scores = {policy: replay(own, pages) for policy, own in policies.items()}
        details = {policy: interval(mean_of(own)) for policy, own in scores.items()}
        details["dqn_minus_both"] = interval(contrast(scores["dqn"], scores["both"]).difference)
        value = scores["dqn"].mean()
        yield Figure(name, value, scores["both"].mean(), "≥ 0.85", bool(value >= 0.85), details)
