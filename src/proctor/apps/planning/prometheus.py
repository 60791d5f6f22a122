"""These are the planner's Prometheus metrics, in the default registry. Each appears with its first value."""

from prometheus_client import Gauge, Histogram

_LABELS = ["planner"]
QUALITY = Gauge(
    "htdag_rl_decomposition_quality_score", "Mean of the last 100 run outcomes and ratings, 0 to 10", _LABELS
)
PARALLELISM = Gauge("htdag_rl_parallelism_ratio", "Work over makespan, of the last plan", _LABELS)
LOAD = Gauge("htdag_rl_model_load_latency", "Seconds to load the weights, the encoder or the tools", ["part"])
INFERENCE = Histogram("htdag_rl_model_inference_latency", "Seconds to make a plan", _LABELS)
