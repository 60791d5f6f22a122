"""`replay` simulates each policy on a user's trace."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from statistics import fmean

from proctor import InputError
from proctor.apps.dispatch.placement import LEARNED, find_policy
from proctor.apps.dispatch.simulation.scenarios import Machine, Scenario
from proctor.apps.dispatch.simulation.simulator import completion_times
from proctor.apps.dispatch.simulation.traces import read_trace


def replay(
    trace: str | Path,
    speeds: Mapping[str, float | Mapping[str, float]],
    *,
    slots: Mapping[str, int] | None = None,
    policies: Iterable[str | Path] = (LEARNED, "shortest-delay", "least-loaded", "least-loaded-quickest"),
    decimal: str | None = None,
) -> dict[str, float]:
    """Return each policy's mean completion time. A speed is size a second for each slot, or that by kind."""
    jobs = read_trace(Path(trace), decimal)
    slots = slots or {}
    if not speeds or slots.keys() - speeds.keys() or min(slots.values(), default=1) < 1:
        raise InputError("give a speed for each node, and slots, of at least 1, for those nodes only")
    kinds = {job.kind for job in jobs}
    machines = [Machine(slots.get(name, 1), _by_kind(name, speed, kinds)) for name, speed in speeds.items()]
    scenario = Scenario(jobs, [job.size for job in jobs], machines)
    return {str(policy): fmean(completion_times(scenario, find_policy(policy))) for policy in policies}


def _by_kind(name: str, speed: float | Mapping[str, float], kinds: set[str]) -> dict[str, float]:
    given = speed if isinstance(speed, Mapping) else dict.fromkeys(kinds, speed)
    speeds = {" ".join(kind.casefold().split()): value for kind, value in given.items()}
    if lacking := sorted(kind for kind in kinds if not speeds.get(kind, 0) > 0):
        raise InputError(f"the node '{name}' needs a speed above zero for the kind '{lacking[0]}'")
    return speeds
