"""A placement's marginal cost is the job's own time, plus an estimate of the time that it takes from later
jobs.

What a placement does to later jobs is small beside the luck of their arrivals, so a learner would need
millions of steps to find it in completion times. The weights here were fitted to completion times on
generated pipelines.
"""

from math import expm1, tanh

from proctor.apps.dispatch.heuristics import warm_first
from proctor.apps.dispatch.scheduling.node_stats import FEATURES
from proctor.apps.dispatch.simulation.simulator import Simulation

_WAIT = 1.3
"""A wait lasts longer than its forecast, because more urgent jobs overtake."""
_LOADING = 3.0
"""Loading a key also holds up the jobs behind."""
_EVICTION = 1.0
_REUSE = 0.19
_MOST_DEMAND = 4.0
_LIMIT = 4.0
_COLUMNS = [FEATURES.index(name) for name in ("eviction", "spare_copy", "reuse", "lateness")]


def marginal_reward(simulation: Simulation, row: int) -> float:
    """Return the marginal cost that this row saves against `warm-first`, in the scenario's usual job times.

    It is squashed, so that one straggler does not outweigh hundreds of other placements.
    """
    usual_row = warm_first(simulation.features)
    if row == usual_row:
        return 0.0
    scenario = simulation.scenario
    slots = sum(machine.slots for machine in scenario.machines)
    usual = slots * (scenario.jobs[-1].time or 1.0) / len(scenario.jobs)
    return _LIMIT * tanh((_cost(simulation, usual_row) - _cost(simulation, row)) / (usual * _LIMIT))


def _cost(simulation: Simulation, row: int) -> float:
    wait, service, loading = simulation.forecast(row)
    eviction, spare_copy, reuse, lateness = map(float, simulation.features[row, _COLUMNS])
    caches = _EVICTION * expm1(eviction) * (1 - spare_copy / 2) - _REUSE * min(expm1(reuse), _MOST_DEMAND)
    return (_WAIT * wait + service + (_LOADING + caches) * loading) * (1 + min(lateness, 1.0) / 2)
