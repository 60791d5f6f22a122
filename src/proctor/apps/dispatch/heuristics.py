"""The simple ways to place a job. Each maps features, [nodes, FEATURES], to a row."""

from collections.abc import Callable, Mapping

import numpy as np

from proctor.apps.dispatch.node_stats import DELAY, LOAD, NEGLECT, SERVICE, Features

Rule = Callable[[Features], int]


def shortest_expected_delay(features: Features) -> int:
    """Where this job should end soonest, given its size and kind, and what is ahead of it."""
    return int(np.lexsort((-features[:, NEGLECT], features[:, DELAY]))[0])


def least_loaded(features: Features) -> int:
    """The fewest jobs for each slot. Equals take turns."""
    return int(np.lexsort((-features[:, NEGLECT], features[:, LOAD]))[0])


def least_loaded_quickest(features: Features) -> int:
    """The same, with ties going to the quickest."""
    return int(np.lexsort((features[:, SERVICE], features[:, LOAD]))[0])


RULES: Mapping[str, Rule] = {
    "shortest-delay": shortest_expected_delay,
    "least-loaded": least_loaded,
    "least-loaded-quickest": least_loaded_quickest,
}
