"""A Decider's Prometheus metrics, in the default registry."""

from functools import cache
from typing import Any

from prometheus_client import Counter, Gauge, Histogram

_FAST = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.05, 0.25, 1, 5)
DECISIONS = Counter("proctor_decisions", "Decisions made", ["decider", "arm"])
FALLBACKS = Counter("proctor_fallbacks", "Decisions that fell back to the default", ["decider", "cause"])
REWARDS = Counter("proctor_rewards", "Rewards given", ["decider", "status"])
LATENCY = Histogram("proctor_choose_seconds", "Time to choose", ["decider"], buckets=_FAST)
STAGE = Gauge("proctor_rollout_stage", "0 off, 1 shadow, 2 canary, 3 full", ["decider"])
MEAN = Gauge("proctor_reward_mean", "Mean reward in this stage", ["decider", "arm"])


@cache
def of(metric: Counter | Histogram, *labels: str) -> Any:
    """Return a metric with these labels. It is cached, as looking labels up costs more than counting does."""
    return metric.labels(*labels)
