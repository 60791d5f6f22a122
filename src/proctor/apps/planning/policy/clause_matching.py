"""A request beside a catalogue: which tool each clause asks for."""

import numpy as np

from proctor.apps.planning.language.clauses import clauses
from proctor.apps.planning.plans.skeleton import Outline
from proctor.apps.planning.tools.tool_index import Encode, Toolbox

_BLEND = np.array([0.3, 0.4, 0.15, 0.1, 0.05], np.float32)
_CONTEXT = 0.25
_WEAKEST = 0.6


class Reading:
    """`signals` has a row for each clause, and a last for the whole request. `fit` is [clauses, tools]."""

    def __init__(self, toolbox: Toolbox, request: str, encode: Encode | None) -> None:
        self.toolbox = toolbox
        self.request = request
        self.clauses = clauses(request, toolbox.verbs)
        self.gists = [clause.gist for clause in self.clauses]
        self.vectors = None
        if encode is not None:
            parts = encode(self.gists)
            whole = np.sqrt([len(gist) for gist in self.gists], dtype=np.float32) @ parts
            self.vectors = np.vstack([parts, whole / np.linalg.norm(whole)])
        self.signals = toolbox.signals([*self.gists, " ".join(self.gists)], self.vectors)
        blended = self.signals @ _BLEND
        self.overall = blended[-1]
        # "Then book it" means little without the rest of the request.
        self.fit = (1 - _CONTEXT) * blended[:-1] + _CONTEXT * self.overall
        self.best = self.fit.max(axis=1)


def heuristic(reading: Reading) -> Outline:
    """The best tool for each clause, chained in the request's order. Clauses that fit poorly get none."""
    asking = np.flatnonzero(reading.best > _WEAKEST * reading.best.max()).tolist()
    firsts: dict[int, int] = {}
    for clause in asking:
        firsts.setdefault(int(reading.fit[clause].argmax()), clause)
    names = [reading.toolbox.tools[place].name for place in firsts]
    return Outline.chain(names).titled([reading.clauses[clause].title for clause in firsts.values()])
