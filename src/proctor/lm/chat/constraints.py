"""Constraints on a reply, as the tokens that may come next: one of some texts, or text in a grammar."""

import json
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from proctor.core.errors import InputError
from proctor.core.lazy import require
from proctor.core.text import Request


class Constraint(Protocol):
    """The state of one reply under a constraint."""

    def allowed(self) -> NDArray[np.bool_]:
        """Return the mask of the tokens that may come next."""

    def advance(self, token: int) -> None: ...


class Constraints:
    """Begins the constraint that a request asks for."""

    def __init__(self, tokenizer: Any, size: int, ends: Collection[int]) -> None:
        self.tokenizer = tokenizer
        self.size = size
        self.ends = sorted(ends)
        self._matchers: dict[str, Any] = {}

    def begin(self, request: Request) -> Constraint | None:
        if (choices := request.get("choices")) is not None:
            if not choices:
                raise InputError("a reply is constrained to choices, and there are none")
            return _Choices(self.tokenizer(list(choices), add_special_tokens=False)["input_ids"], self)
        if "schema" in request or "pattern" in request:
            return _Grammar(self._matcher(request).deep_copy(), self.size)
        return None

    def masks(self, request: Request, reply: Sequence[int]) -> list[NDArray[np.bool_]]:
        """Return what was allowed at each place in a reply, or nothing if the request has no constraint."""
        if not (constraint := self.begin(request)):
            return []
        masks = []
        for token in reply:
            masks.append(constraint.allowed())
            if not masks[-1][token]:
                raise InputError(
                    f"the demonstration {self.tokenizer.decode(reply)!r:.200} is not a legal reply"
                )
            constraint.advance(token)
        return masks

    def _matcher(self, request: Request) -> Any:
        key = json.dumps([request.get("schema"), request.get("pattern")])
        if key not in self._matchers:
            vocabulary = self._vocabulary
            from llguidance import LLMatcher

            if "schema" in request:
                # Free white space would let a weak model pad for ever.
                layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
                grammar = LLMatcher.grammar_from_json_schema(dict(request["schema"]), layout)  # type: ignore[arg-type]
            else:
                grammar = LLMatcher.grammar_from_regex(request["pattern"])
            if error := LLMatcher.validate_grammar(grammar, vocabulary):
                raise InputError(f"replies cannot be held to this schema: {error.splitlines()[0]:.300}")
            self._matchers[key] = LLMatcher(vocabulary, grammar, log_level=0)
        return self._matchers[key]

    @cached_property
    def _vocabulary(self) -> Any:
        require("lm", "a JSON schema for replies", "llguidance")
        from llguidance.hf import from_tokenizer

        try:
            return from_tokenizer(self.tokenizer, self.size, self.ends)
        except ValueError as error:
            raise InputError(f"this tokenizer cannot be held to a grammar: {error}") from None


class _Choices:
    def __init__(self, choices: Sequence[Sequence[int]], constraints: Constraints) -> None:
        self.remainders = list(choices)
        self.constraints = constraints

    def allowed(self) -> NDArray[np.bool_]:
        mask = np.zeros(self.constraints.size, bool)
        mask[[each[0] for each in self.remainders if each]] = True
        mask[self.constraints.ends] = not all(self.remainders)
        return mask

    def advance(self, token: int) -> None:
        self.remainders = [each[1:] for each in self.remainders if each and each[0] == token]


class _Grammar:
    def __init__(self, matcher: Any, size: int) -> None:
        self.matcher = matcher
        self.size = size

    def allowed(self) -> NDArray[np.bool_]:
        bits = np.frombuffer(self.matcher.compute_bitmask(), np.uint8)
        return np.unpackbits(bits, count=self.size, bitorder="little").astype(bool)

    def advance(self, token: int) -> None:
        self.matcher.consume_token(token)
