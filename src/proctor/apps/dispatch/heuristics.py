"""The heuristics place a job without learning. Each maps features, [nodes, FEATURES], to a row."""

from collections.abc import Callable, Mapping

import numpy as np

from proctor.apps.dispatch.scheduling.node_stats import COLD, DELAY, IDLENESS, LOAD, SERVICE, Features

Policy = Callable[[Features], int]
PATIENCE = 1.6


def shortest_expected_delay(features: Features) -> int:
    """Choose the node where this job should end soonest, given its size, the queue and the caches."""
    return _least(features[:, DELAY], features[:, COLD], -features[:, IDLENESS])


def warm_first(features: Features, patience: float = PATIENCE) -> int:
    """Choose the best node that has the job's key, unless the job would take `patience` times as long
    there."""
    delays = features[:, DELAY] + np.log(patience) * features[:, COLD]
    return _least(delays, -features[:, IDLENESS])


def least_loaded(features: Features) -> int:
    """Choose the node with the fewest jobs for each slot. Equal nodes take turns."""
    return _least(features[:, LOAD], -features[:, IDLENESS])


def least_loaded_quickest(features: Features) -> int:
    """Choose the node with the fewest jobs for each slot, and the quickest of equal ones."""
    return _least(features[:, LOAD], features[:, SERVICE])


def _least(*columns: Features) -> int:
    """Return the row that is least by the first column, and then by the next."""
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    return rows.index(min(rows))


RULES: Mapping[str, Policy] = {
    "shortest-delay": shortest_expected_delay,
    "warm-first": warm_first,
    "least-loaded": least_loaded,
    "least-loaded-quickest": least_loaded_quickest,
}
