"""Running a distributed run's ranks by Ray Train."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import ray
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.torch import TorchTrainer
from ray.util.queue import Queue

from proctor.core.errors import InputError

Result = TypeVar("Result")


def on_ranks(work: Callable[[], Result], count: int, device: str, shared: Path) -> Result:
    """Run `work` on each rank, with a GPU if there are any, and return the first rank's result.

    Every node must see the folder `shared`.
    """
    offered = ray.cluster_resources()
    cards = device.startswith("cuda") or (device == "auto" and offered.get("GPU", 0) > 0)
    if offered.get(needed := "GPU" if cards else "CPU", 0) < count:
        raise InputError(
            f"{count} ranks need a {needed} each, and the cluster has {offered.get(needed, 0):g}"
        )
    results = Queue(actor_options={"num_cpus": 0})
    here = Path.cwd()

    def loop() -> None:
        outcome: Any
        try:
            os.chdir(here)
            outcome = work()
        except (InputError, OSError) as error:
            outcome = error
        if not get_context().get_world_rank():
            results.put(outcome)

    shared.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".ray-", dir=shared.resolve()) as scratch:
        scaling = ScalingConfig(num_workers=count, use_gpu=cards)
        TorchTrainer(loop, scaling_config=scaling, run_config=RunConfig(storage_path=scratch)).fit()
    if isinstance(outcome := results.get(), Exception):
        raise outcome
    result: Result = outcome
    return result
