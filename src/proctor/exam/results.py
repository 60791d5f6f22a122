"""The result of an exam: every policy's scores on the same problems, with means and paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from proctor.exam.statistics import Estimate, estimate, is_binary, paired_difference

FORMAT = 1


@dataclass(frozen=True)
class Exam:
    """Holds `scores[policy][problem][measure]`. The first policy is the candidate, which the others are set
    against.
    """

    task: str
    scores: Mapping[str, Sequence[Mapping[str, float]]]
    levels: Sequence[str]
    """Each problem's level."""
    success_name: str = "success"

    @property
    def candidate(self) -> str:
        return next(iter(self.scores))

    @cached_property
    def measures(self) -> list[str]:
        names = dict.fromkeys(name for rows in self.scores.values() for row in rows for name in row)
        return sorted(names, key=lambda name: (name != "success", name != "reward"))

    @property
    def headline(self) -> str:
        """The measure that is reported first: success where the task gives a verdict, and otherwise
        reward."""
        return self.measures[0]

    @cached_property
    def results(self) -> dict[str, dict[str, Estimate]]:
        """Each policy's mean of each measure, over the problems on which it was measured."""
        return {
            policy: {
                name: estimate(values) for name in self.measures if (values := self._values(policy, name))
            }
            for policy in self.scores
        }

    @cached_property
    def differences(self) -> dict[str, dict[str, Estimate]]:
        """The candidate's paired lead over each other policy, in each measure."""
        leads: dict[str, dict[str, Estimate]] = {policy: {} for policy in list(self.scores)[1:]}
        for policy, lead in leads.items():
            rows = list(zip(self.scores[self.candidate], self.scores[policy], strict=True))
            for name in self.measures:
                if pairs := [
                    (ours[name], theirs[name]) for ours, theirs in rows if name in ours and name in theirs
                ]:
                    lead[name] = paired_difference(*zip(*pairs, strict=True))
        return leads

    @cached_property
    def by_level(self) -> dict[str, "Exam"]:
        def part(level: str) -> Exam:
            kept = [index for index, own in enumerate(self.levels) if own == level]
            scores = {policy: [rows[index] for index in kept] for policy, rows in self.scores.items()}
            return Exam(self.task, scores, [level] * len(kept), self.success_name)

        return {level: part(level) for level in dict.fromkeys(self.levels)}

    def is_share(self, measure: str) -> bool:
        return measure != "reward" and all(is_binary(self._values(policy, measure)) for policy in self.scores)

    def label(self, measure: str) -> str:
        return self.success_name if measure == "success" else measure.replace("_", " ")

    def summary(self) -> dict[str, Any]:
        """Return everything but the scores of single problems, as JSON."""
        return {
            "format": FORMAT,
            "task": self.task,
            "problems": len(self.levels),
            "candidate": self.candidate,
            "success_name": self.success_name,
            "results": _plain(self.results),
            "differences": _plain(self.differences),
            "by_level": {level: _plain(part.results) for level, part in self.by_level.items()},
        }

    def record(self) -> dict[str, Any]:
        """Return the content of `exam.json`."""
        return {**self.summary(), "levels": list(self.levels), "scores": self.scores}

    def _values(self, policy: str, measure: str) -> list[float]:
        return [row[measure] for row in self.scores[policy] if measure in row]


def _plain(table: Mapping[str, Mapping[str, Estimate]]) -> dict[str, Any]:
    return {policy: {name: asdict(value) for name, value in row.items()} for policy, row in table.items()}
