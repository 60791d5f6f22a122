"""A model's log, under the names that Stable-Baselines3 gives its figures."""

import sys
from pathlib import Path
from typing import Any

from proctor.runs.ui.terminal import say
from proctor.sb3.envs import has_sb3

NAMES = {
    "policy_loss": "train/policy_gradient_loss",
    "exploration_rate": "rollout/exploration_rate",
    **{
        name: f"train/{name}"
        for name in (
            "value_loss",
            "approx_kl",
            "clip_fraction",
            "explained_variance",
            "loss",
            "actor_loss",
            "critic_loss",
            "ent_coef",
        )
    },
}


def make_logger(verbose: int, tensorboard_log: Any, name: str, *, is_new_run: bool) -> Any:
    """Return Stable-Baselines3's logger if it is installed, since callbacks give that figures and videos
    too."""
    folder = None
    if tensorboard_log is not None:
        tails = [path.name.removeprefix(f"{name}_") for path in Path(tensorboard_log).glob("*")]
        latest = max((int(tail) for tail in tails if tail.isdecimal()), default=0)
        folder = Path(tensorboard_log, f"{name}_{latest + is_new_run}")
    if not has_sb3():
        return ScalarLogger(folder, prints=verbose > 0)
    from stable_baselines3.common import logger

    outputs: list[Any] = [logger.HumanOutputFormat(sys.stdout)] if verbose else []
    outputs += [logger.TensorBoardOutputFormat(str(folder))] if folder else []
    return logger.Logger(str(folder) if folder else None, outputs)


class ScalarLogger:
    """Prints numbers as a table, and writes them for TensorBoard."""

    def __init__(self, folder: Path | None, *, prints: bool) -> None:
        from torch.utils.tensorboard.writer import SummaryWriter

        self.name_to_value: dict[str, float] = {}
        self._prints = prints
        self._writer: Any = folder and SummaryWriter(folder)

    def record(self, key: str, value: float, exclude: Any = None) -> None:
        self.name_to_value[key] = value

    def dump(self, step: int = 0) -> None:
        if self._prints:
            say("".join(f"{key:<32}{value:.6g}\n" for key, value in sorted(self.name_to_value.items())))
        if self._writer:
            for key, value in self.name_to_value.items():
                self._writer.add_scalar(key, value, step)
            self._writer.flush()
        self.name_to_value.clear()
