"""This module is the baseline for the step policy: a chain of the best tool for each clause."""

import numpy as np

from proctor.apps.planning.language.clauses import title_of
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy.clause_matching import ClauseMatches

_WEAKEST = 0.6


def heuristic(matches: ClauseMatches) -> Skeleton:
    """Chain the best tool for each clause, in the request's order. A clause that fits poorly gets none."""
    asking = np.flatnonzero(matches.best > _WEAKEST * matches.best.max()).tolist()
    firsts: dict[int, int] = {}
    for clause in asking:
        firsts.setdefault(int(matches.fit[clause].argmax()), clause)
    names = [matches.tool_index.tools[place].name for place in firsts]
    return Skeleton.chain(names).titled(
        [title_of(matches.clauses[clause].text) for clause in firsts.values()]
    )
