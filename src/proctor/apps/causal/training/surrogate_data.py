"""What the surrogate learns from: simulated tables, labelled by the true graph or by the expert."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from proctor.apps.causal.baselines.expert import Expert
from proctor.apps.causal.discovery.surrogate import Surrogate
from proctor.apps.causal.scm.problems import Problem
from proctor.apps.causal.scm.random_scm import Kind, pick, random_world
from proctor.apps.causal.scm.sampling import any_target, row_counts, varied_style, varied_table

Lesson = Mapping[str, Any]
"""Tables of one shape, stacked. `edges` is [tables, effects, causes], and NaN where nothing is taught."""
TABLES = 6
_EARLIER_ROUNDS = 0.5


def lessons(
    kinds: Sequence[Kind], expert: Expert | None, problem: Problem, rng: np.random.Generator
) -> list[Lesson]:
    """New worlds of the problem's size. The expert labels only the target, and its failures are left out."""
    size = len(problem.world.nodes)
    counts = row_counts(rng)
    tables = []
    for _ in range(TABLES):
        world = random_world(size, style := varied_style(pick(kinds, rng), rng), rng)
        target = any_target(world, style, rng)
        edges = world.edges().T.astype(np.float16)
        about = {}
        if expert:
            study = expert.study(world, target, rng)
            if study.accuracy < expert.accuracy:
                continue
            edges[:] = np.nan
            edges[target] = study.parents
            about = {"accuracy": study.accuracy, "attempts": study.attempts, "rows": expert.budget(size)}
        records = varied_table(world, target, *counts, rng)
        values = records.values.astype(np.float32)
        tables.append(
            {"values": values, "was_set": records.was_set, "target": target, "edges": edges, **about}
        )
    return [{key: np.array([table[key] for table in tables]) for key in tables[0]}] if tables else []


def loss(surrogate: Surrogate, batch: Sequence[Lesson]) -> Tensor:
    """The negative log-likelihood of a variable's parent set, at the last round and less so at the others.

    The expert's sets run large, so cloning adds BIC's price of a parent, log(n) / 2, for each of n rows.
    """
    losses = []
    for lesson in batch:
        values, was_set, target, edges = (
            torch.from_numpy(lesson[key]).to(surrogate.opening.weight.device)
            for key in ("values", "was_set", "target", "edges")
        )
        taught = ~edges[..., 0].isnan()
        rows = values.shape[1]
        logits = surrogate(values, was_set, target)[:, taught]
        costs = functional.binary_cross_entropy_with_logits(
            logits, edges[taught].float().expand_as(logits), reduction="none"
        )
        if "accuracy" in lesson:
            costs = costs + logits.sigmoid() * math.log(rows) / (2 * rows)
        by_round = costs.sum(dim=2).mean(dim=1)
        losses.append((by_round[-1] + _EARLIER_ROUNDS * by_round[:-1].mean()) / (1 + _EARLIER_ROUNDS))
    return torch.stack(losses).mean()
