"""This module computes the features of each tool that the policy could add next. Row 0 is for stopping."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from proctor.apps.planning.language.clauses import stems, verb_kinds
from proctor.apps.planning.policy.clause_matching import ClauseMatches
from proctor.apps.planning.tools import type_matching
from proctor.apps.planning.tools.tool_index import Floats

WIDTH = 64
SHORTLIST = 32
_SHARPNESS = 30.0
_HOPS = 4


def tool_probabilities(fit: Floats) -> Floats:
    """Turn each row of scores into a probability distribution over tools."""
    odds = np.exp(_SHARPNESS * (fit - fit.max(axis=-1, keepdims=True)))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True), np.float32)


class Shortlist:
    """The shortlist holds the indices of the tools that suit a request best. Only these get features."""

    def __init__(self, matches: ClauseMatches) -> None:
        self.matches = matches
        index = matches.tool_index
        fit = matches.fit
        self.relative_fit = fit - 0.5 * matches.best[:, None]
        self.ranked = np.argsort(-(fit - 0.75 * matches.best[:, None]).max(axis=0), kind="stable")
        self.places = own = self.ranked[:SHORTLIST]
        self.shares = tool_probabilities(fit)
        self.strength = np.exp(8 * (matches.best - matches.best.max()))
        assert index.vectors is not None
        self.vectors = index.vectors[0, own]
        self.name_weights = index.names.weights[own]
        said = index.names.indicators([stems(gist) for gist in matches.gists])
        # Only the stems that both the request and a name have can matter.
        self.columns = np.flatnonzero(said.any(axis=0))
        self.named = (
            self.name_weights[:, self.columns].toarray() / self.name_weights.sum(axis=1).clip(1e-6)[:, None]
        )
        self._match_ports()
        self.fixed = self._fixed()

    def anchor(self, place: int, taken: Sequence[int]) -> int:
        """Return the clause that a tool answers, preferring one that no earlier step has `taken`."""
        used = np.bincount(taken, minlength=len(self.relative_fit)).clip(max=1)
        return int((self.relative_fit[:, place] - 0.04 * used).argmax())

    def rows(self, chosen: Sequence[int], anchors: Sequence[int]) -> Floats:
        """Return the features of stopping and of each shortlisted tool. [1 + shortlist, WIDTH]."""
        own = self.places
        index = self.matches.tool_index
        chosen = list(chosen)
        used = np.bincount(anchors, minlength=len(self.relative_fit)).clip(max=1)
        clause = (self.relative_fit[:, own] - 0.04 * used[:, None]).argmax(axis=0)
        answered = self.shares[:, list(set(chosen))].sum(axis=1)
        open_ = self.strength * (1 - used) * (1 - answered)
        times = (own[:, None] == chosen).sum(axis=1)
        wanted = (self.shares[:, own] * (self.strength * (1 - answered))[:, None]).max(axis=0) * (times == 0)
        assert index.vectors is not None
        alike = self.vectors @ index.vectors[0, chosen].T
        spent = np.isin(self.columns, [each for place in chosen for each in index.name_columns[place]])
        last = anchors[-1] if anchors else -1
        similarity = (self.vectors @ self.vectors.T - np.eye(len(own))).clip(0) ** 2
        moving = [
            used[clause],
            answered[clause],
            times.clip(max=2),
            wanted,
            clause < last,
            clause == last,
            clause == last + 1,
            (open_.cumsum() - open_)[clause].clip(max=2),
            open_[clause],
            alike.max(axis=1, initial=0),
            alike[:, -1] if chosen else 0 * wanted,
            self.named @ ~spent,
            (similarity * wanted).max(axis=1),
            (index.kinds[own] @ index.kinds[chosen].T).max(axis=1, initial=0).clip(max=1),
            *self._supply(times > 0, own == (chosen[-1] if chosen else -1), wanted),
        ]
        count = len(chosen)
        state = [count == 0, count == 1, count == 2, count / 4, open_.max(), min(3, open_.sum()) / 2]
        state += [len(used) / 4, (len(used) - 1 - last) / 4, index.has_schemas]
        rows = np.zeros((1 + len(own), WIDTH), np.float32)
        rows[0, 0] = 1
        rows[:, 1 : 1 + len(state)] = state
        described = np.hstack([self.fixed[clause, np.arange(len(own))], np.array(moving, np.float32).T])
        rows[1:, -described.shape[1] :] = described
        return rows

    def _fixed(self) -> Floats:
        """Return the features that do not depend on the steps so far. [clauses, shortlist, features]."""
        matches = self.matches
        own = self.places
        index = self.matches.tool_index
        fit = matches.fit[:, own]
        count = len(matches.clauses)
        similarities = matches.similarities[:, own]
        tops = matches.similarities.max(axis=1, keepdims=True)
        said = np.array(list(map(verb_kinds, matches.gists)), np.float32)
        leading = np.array([verb_kinds(" ".join(gist.split()[:2])) for gist in matches.gists], np.float32)
        kinds = index.kinds[own]
        at = np.arange(count)[:, None]
        columns = [
            *np.moveaxis(2 * similarities[:-1], -1, 0),
            *np.moveaxis(4 * (similarities - tops)[:-1, :, :4], -1, 0),
            *2 * similarities[-1].T,
            self.shares[:, own],
            6 * (fit - matches.best[:, None]),
            1 / (1 + (fit[:, None] > fit[:, :, None]).sum(axis=2)),
            6 * (matches.overall[own] - matches.overall.max()),
            tool_probabilities(matches.overall)[own],
            2 * matches.best[:, None],
            self.strength[:, None],
            at / count,
            leading.any(axis=1, keepdims=True),
            np.log([[len(gist.split())] for gist in matches.gists]) / 2,
            np.array([[clause.cues[-1]] for clause in matches.clauses]),
            (leading @ kinds.T).clip(max=1),
            (said @ kinds.T).clip(max=1),
            (kinds @ (1 - said.max(axis=0))).clip(max=1),
            kinds[:, 0],
            np.diff(self.name_weights.indptr).clip(max=6) / 3,
        ]
        return np.stack(np.broadcast_arrays(*columns), axis=-1, dtype=np.float32)

    def _match_ports(self) -> None:
        """Set `feeds`, how well each tool supplies each input, and `owns`, whose input each one is."""
        tools = [self.matches.tool_index.tools[place] for place in self.places]
        outputs = [(at, port) for at, tool in enumerate(tools) for port in tool.outputs]
        inputs = [(at, port) for at, tool in enumerate(tools) for port in tool.inputs or ()]
        fits = type_matching.fits(
            *([(tools[at].name, port) for at, port in side] for side in (outputs, inputs))
        )
        self.feeds = np.zeros((len(tools), len(inputs)), np.float32)
        np.maximum.at(self.feeds, np.array([at for at, _ in outputs], np.int64), fits)
        self.owns = np.arange(len(tools))[:, None] == [at for at, _ in inputs]
        self.feeds *= ~self.owns
        self.required = np.array([port.required for _, port in inputs], np.float32)
        self.opaque = self.required * [type_matching.is_opaque(port) for _, port in inputs]

    def _supply(self, chosen: NDArray[np.bool_], last: NDArray[np.bool_], wanted: Floats) -> list[Floats]:
        """Return for each tool what it would be fed, what it would lack, and how much others need it."""

        def most(values: Floats) -> Floats:
            return np.asarray(values.max(axis=1, initial=0))

        met = most(self.feeds[chosen].T)
        awaited = most(self.feeds.T * wanted)
        unmet = (most(self.feeds.T) - met).clip(0)
        needed = direct = most(self.feeds * (unmet * self.opaque * (wanted @ self.owns)))
        for _ in range(_HOPS if direct.any() else 0):
            # What a wanted tool will bring anyway is not needed from another.
            lacking = unmet * self.opaque * (np.maximum(wanted, needed) @ self.owns)
            needed = most(self.feeds * lacking * (1 - awaited + self.feeds * wanted[:, None]).clip(0, 1))
        return [
            most(self.owns * met),
            most(self.owns * most(self.feeds[last].T)),
            most(self.owns * unmet * self.required),
            most(self.owns * unmet * self.opaque),
            most(self.owns * (awaited - met).clip(0)),
            most(self.feeds * (unmet * self.required * (wanted @ self.owns))),
            direct,
            needed,
        ]
