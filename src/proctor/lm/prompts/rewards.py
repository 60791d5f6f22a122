"""Calling reward functions on whole batches, as TRL does, and refusing whatever is not a score."""

import copy
import inspect
import math
import numbers
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from proctor.core.errors import InputError
from proctor.core.rollouts.deadline import Overdue
from proctor.core.secrets import redacted
from proctor.lm.prompts.calling import begin, call_within, finish, is_async, label

Scores = list[float | None]


@dataclass(frozen=True)
class Batch:
    """The arguments of a reward function. Each column has a value for each completion."""

    columns: Mapping[str, list[Any]]
    others: Mapping[str, Any]
    places: Sequence[str]
    """Where each completion's prompt is in the user's data."""

    def only(self, index: int) -> "Batch":
        columns = {name: [values[index]] for name, values in self.columns.items()}
        return Batch(columns, self.others, [self.places[index]])


def labelled(functions: Sequence[Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
    """Name each function's component. Those that share a name, as lambdas do, are numbered from the
    second."""
    counts = Counter[str]()
    named = {}
    for function in functions:
        counts[name := label(function)] += 1
        named[name if counts[name] == 1 else f"{name}_{counts[name]}"] = function
    return named


class Scorer:
    def __init__(
        self, functions: Mapping[str, Callable[..., Any]], timeout: float | None, *, drops_nan: bool
    ) -> None:
        self.functions = functions
        self.timeout = timeout
        """The most seconds for one completion."""
        self.drops_nan = drops_nan
        self._slow: set[str] = set()

    def __call__(self, batch: Batch) -> dict[str, Scores]:
        """Return each function's scores. The async ones run together, and while the plain ones do."""
        begun = {
            name: begin(_bound(function, batch), on_the_loop=True)
            for name, function in self.functions.items()
            if is_async(function)
        }
        try:
            return {name: self._scores(name, batch, begun.get(name)) for name in self.functions}
        finally:
            for future in begun.values():
                future.cancel()

    def _scores(self, name: str, batch: Batch, begun: Future[Any] | None = None) -> Scores:
        count = len(batch.places)
        seconds = self.timeout and self.timeout * (count if name in self._slow else 1)
        try:
            result = (
                finish(begun, seconds) if begun else call_within(seconds, _bound(self.functions[name], batch))
            )
        except Overdue:
            if count == 1 or name in self._slow:
                raise _failure(name, f"did not return in {seconds:g} s (task.timeout)", batch) from None
            # Either one completion hangs it, and is named now, or it needs the time of all of them.
            for index in range(count):
                self._scores(name, batch.only(index))
            self._slow.add(name)
            return self._scores(name, batch)
        except (Exception, SystemExit) as error:
            culprit = self._culprit(name, batch, error) if count > 1 else batch
            raise _failure(name, f"raised {type(error).__name__}: {redacted(str(error))}", culprit) from error
        scores = result.tolist() if hasattr(result, "tolist") else result
        if not isinstance(scores, list | tuple) or len(scores) != count:
            raise _failure(
                name,
                f"returned {result!r:.80}, and not a list with one score for each of {count} completions",
                batch,
            )
        return [self._checked(name, value, batch, index) for index, value in enumerate(scores)]

    def _checked(self, name: str, value: Any, batch: Batch, index: int) -> float | None:
        value = value.item() if hasattr(value, "item") else value
        if value is None or (self.drops_nan and isinstance(value, float) and math.isnan(value)):
            return None
        if not (isinstance(value, numbers.Real) and math.isfinite(value)):
            raise _failure(name, f"returned {value!r:.80}, which is not a finite number", batch.only(index))
        return float(value)

    def _culprit(self, name: str, batch: Batch, error: BaseException) -> Batch:
        """Return the first completion that raises the same error alone, or else the whole batch."""
        for single in map(batch.only, range(len(batch.places))):
            try:
                call_within(self.timeout, _bound(self.functions[name], single))
            except (Exception, SystemExit, Overdue) as again:
                return single if repr(again) == repr(error) else batch
        return batch


def _bound(function: Callable[..., Any], batch: Batch) -> Callable[[], Any]:
    """Give a function the arguments that it takes, with its own copy of the chats, which it may change."""
    parameters = inspect.signature(function).parameters
    takes_all = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    given = {**{name: list(values) for name, values in batch.columns.items()}, **batch.others}
    spelled = {name.strip().lower(): name for name in given}
    given |= {
        name: given[spelled[name.lower()]]
        for name in parameters
        if name not in given and name.lower() in spelled
    }
    given |= {name: list(map(copy.deepcopy, given[name])) for name in ("prompts", "completions")}
    return partial(
        function, **{name: value for name, value in given.items() if takes_all or name in parameters}
    )


def _failure(name: str, what: str, batch: Batch) -> InputError:
    where = batch.places[0] if len(batch.places) == 1 else f"a batch that begins with {batch.places[0]}"
    return InputError(
        f"the function '{name}' {what}\n  at: {where}\n"
        f"  prompt: {batch.columns['prompts'][0]!r:.400}\n"
        f"  completion: {batch.columns['completions'][0]!r:.400}"
    )
