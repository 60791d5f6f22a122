"""Ray has no `concurrent.futures` executor of its own, so this is one."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from importlib import import_module
from typing import Any

from proctor import InputError
from proctor.apps.dispatch.executors.remote import RemoteExecutor
from proctor.extend import require


class RayExecutor(RemoteExecutor):
    """It runs each job as a task in the cluster that `ray.init` has joined, with the resources given.

    Its slots are the tasks that fit in the living machines, or in the one with this `node_id`.
    """

    def __init__(
        self,
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
        resources: dict[str, float] | None = None,
        node_id: str | None = None,
    ) -> None:
        super().__init__()
        require("ray", "RayExecutor", "ray")
        self._ray: Any = import_module("ray")
        if not self._ray.is_initialized():
            raise InputError("call ray.init() before making a RayExecutor")
        needs = {"CPU": num_cpus, "GPU": num_gpus, **(resources or {})}
        self._needs = {name: need for name, need in needs.items() if need > 0}
        if not self._needs:
            raise InputError("a RayExecutor's tasks must need some resource, or it has no number of slots")
        self._node_id = node_id
        options: dict[str, Any] = {"num_cpus": num_cpus, "num_gpus": num_gpus, "resources": resources}
        if node_id is not None:
            if node_id not in [node["NodeID"] for node in self._ray.nodes()]:
                raise InputError(f"no machine in ray.nodes() has the NodeID '{node_id}'")
            strategies = self._ray.util.scheduling_strategies
            options["scheduling_strategy"] = strategies.NodeAffinitySchedulingStrategy(node_id, soft=False)
        # The dispatcher does the retrying, so that it counts the attempts and keeps to the rate limits.
        # A lambda travels by value, so the workers need no copy of Proctor.
        self._task = self._ray.remote(max_retries=0, **options)(lambda call: call())

    def slots(self) -> int:
        if not self._is_connected():
            raise ConnectionError("Ray has been shut down")
        living = [
            node for node in self._ray.nodes() if node["Alive"] and self._node_id in (None, node["NodeID"])
        ]
        return sum(
            min(int(node["Resources"].get(name, 0) / need + 1e-6) for name, need in self._needs.items())
            for node in living
        )

    def _send(self, call: Callable[[], Any]) -> tuple[Future[Any], Callable[[], object]]:
        reference = self._task.remote(call)
        return reference.future(), partial(self._ray.cancel, reference)

    def _translate(self, error: BaseException) -> BaseException:
        if isinstance(error, self._ray.exceptions.RayTaskError):
            cause: BaseException = error.cause
            cause.add_note(str(error))
            return cause
        lost = isinstance(error, self._ray.exceptions.RayError)
        return BrokenExecutor(f"Ray lost the job: {error}") if lost else error

    def _is_connected(self) -> bool:
        return bool(self._ray.is_initialized())
