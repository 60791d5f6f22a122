"""The surrogate learns from simulated tables, which are labelled by the true graph or by the expert."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from proctor.apps.causal.baselines.expert import Expert
from proctor.apps.causal.discovery.surrogate import Surrogate
from proctor.apps.causal.scm.laboratory import laboratory_table
from proctor.apps.causal.scm.problems import Problem
from proctor.apps.causal.scm.random_scm import Kind, pick, random_scm
from proctor.apps.causal.scm.sampling import any_target, row_counts, varied_style, varied_table

TableBatch = Mapping[str, Any]
"""A batch stacks tables of one shape. `edges` is [tables, effects, causes], and NaN where unlabelled."""
TABLES = 6
_EARLIER_ROUNDS = 0.5


def labelled_tables(
    kinds: Sequence[Kind],
    laboratories: float,
    expert: Expert | None,
    problem: Problem,
    rng: np.random.Generator,
) -> list[TableBatch]:
    """Simulate tables of the problem's size, of which the share `laboratories` are a laboratory's.

    The expert labels only the target, and may fail to.
    """
    size = len(problem.scm.nodes)
    counts = row_counts(rng)
    tables = []
    for _ in range(TABLES):
        dataset = None
        if laboratories and rng.random() < laboratories:
            scm, dataset = laboratory_table(size, *counts, rng)
            target = dataset.target
        else:
            scm = random_scm(size, style := varied_style(pick(kinds, rng), rng), rng)
            target = any_target(scm, style, rng)
        edges = scm.edges().T.astype(np.float16)
        about = {}
        if expert:
            result = expert.find_parents(scm, target, rng)
            if result.accuracy < expert.accuracy:
                continue
            edges[:] = np.nan
            edges[target] = result.parents
            about = {"accuracy": result.accuracy, "attempts": result.attempts, "rows": expert.budget(size)}
        dataset = dataset or varied_table(scm, target, *counts, rng)
        values = dataset.values.astype(np.float32)
        tables.append(
            {"values": values, "was_set": dataset.was_set, "target": target, "edges": edges, **about}
        )
    return [{key: np.array([table[key] for table in tables]) for key in tables[0]}] if tables else []


def loss(surrogate: Surrogate, batch: Sequence[TableBatch]) -> Tensor:
    """Return the negative log-likelihood of the parent sets, weighted towards the last round.

    The expert's sets run large, so cloning adds BIC's price of a parent, log(n) / 2, for each of n rows.
    """
    losses = []
    for tables in batch:
        values, was_set, target, edges = (
            torch.from_numpy(tables[key]).to(surrogate.opening.weight.device)
            for key in ("values", "was_set", "target", "edges")
        )
        taught = ~edges[..., 0].isnan()
        rows = values.shape[1]
        logits = surrogate(values, was_set, target)[:, taught]
        labels = edges[taught].float().expand_as(logits)
        costs = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        if "accuracy" in tables:
            costs = costs + logits.sigmoid() * math.log(rows) / (2 * rows)
        by_round = costs.sum(dim=2).mean(dim=1)
        losses.append((by_round[-1] + _EARLIER_ROUNDS * by_round[:-1].mean()) / (1 + _EARLIER_ROUNDS))
    return torch.stack(losses).mean()
