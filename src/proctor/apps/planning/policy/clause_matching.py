"""This module scores how well each clause of a request matches each tool of a catalogue."""

import numpy as np

from proctor.apps.planning.language.clauses import clauses
from proctor.apps.planning.tools.tool_index import BLEND, Encode, ToolIndex

_CONTEXT = 0.25


class ClauseMatches:
    """`similarities` has a row for each clause and one for the request. `fit` is [clauses, tools]."""

    def __init__(self, tool_index: ToolIndex, request: str, encode: Encode | None) -> None:
        self.tool_index = tool_index
        self.request = request
        self.clauses = clauses(request, tool_index.verbs)
        self.gists = [clause.gist for clause in self.clauses]
        self.vectors = None
        if encode is not None:
            parts = encode(self.gists)
            whole = np.sqrt([len(gist) for gist in self.gists], dtype=np.float32) @ parts
            self.vectors = np.vstack([parts, whole / np.linalg.norm(whole)])
        self.similarities = tool_index.similarities([*self.gists, " ".join(self.gists)], self.vectors)
        blended = self.similarities @ BLEND
        self.overall = blended[-1]
        # "Then book it" means little without the rest of the request.
        self.fit = (1 - _CONTEXT) * blended[:-1] + _CONTEXT * self.overall
        self.best = self.fit.max(axis=1)
