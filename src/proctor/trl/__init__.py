"""TRL's `GRPOConfig` and `GRPOTrainer`, as a layer over Proctor's own trainer. TRL need not be installed."""

from proctor.core.lazy import require

require("lm", "proctor.trl", "transformers", "peft")

from proctor.trl.config import GRPOConfig  # noqa: E402
from proctor.trl.trainer import GRPOTrainer  # noqa: E402

__all__ = ["GRPOConfig", "GRPOTrainer"]
