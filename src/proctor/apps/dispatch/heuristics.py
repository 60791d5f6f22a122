"""The heuristics place a job without learning. Each maps features, [nodes, FEATURES], to a row."""

from collections.abc import Callable, Mapping

import numpy as np

from proctor.apps.dispatch.node_stats import DELAY, IDLENESS, LOAD, SERVICE, Features

Policy = Callable[[Features], int]


def shortest_expected_delay(features: Features) -> int:
    """Choose the node where this job should end soonest, given its size, its kind and the queue."""
    return int(np.lexsort((-features[:, IDLENESS], features[:, DELAY]))[0])


def least_loaded(features: Features) -> int:
    """Choose the node with the fewest jobs for each slot. Equal nodes take turns."""
    return int(np.lexsort((-features[:, IDLENESS], features[:, LOAD]))[0])


def least_loaded_quickest(features: Features) -> int:
    """Choose the node with the fewest jobs for each slot, and the quickest of equal ones."""
    return int(np.lexsort((features[:, SERVICE], features[:, LOAD]))[0])


RULES: Mapping[str, Policy] = {
    "shortest-delay": shortest_expected_delay,
    "least-loaded": least_loaded,
    "least-loaded-quickest": least_loaded_quickest,
}
