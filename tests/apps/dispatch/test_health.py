import random
from collections import Counter

import pytest

from proctor.apps.dispatch.scheduling.health import Health


def jobs_by_node(seed, rates, jobs=500):
    """Trusted nodes take turns. The jobs come too quickly for an avoided node to be due a probe."""
    rng = random.Random(seed)
    health = Health(len(rates))
    counts = Counter()
    for number in range(jobs):
        trusted = health.trusted(range(len(rates)), "kind")
        node = trusted[number % len(trusted)]
        counts[node] += 1
        health.record(node, "kind", 0, failed=rng.random() < rates[node])
    return [counts[node] for node in range(len(rates))]


@pytest.mark.parametrize("rate", [0.2, 0.4])
def test_jobs_that_fail_alike_everywhere_seldom_starve_a_node(rate):
    assert sum(min(jobs_by_node(seed, [rate] * 4)) < 500 / 8 for seed in range(100)) <= 15


@pytest.mark.parametrize(("rate", "most"), [(0, 5), (0.2, 15)])
def test_a_node_that_fails_every_job_soon_gets_none(rate, most):
    assert max(jobs_by_node(seed, [1, rate, rate, rate])[0] for seed in range(100)) <= most
