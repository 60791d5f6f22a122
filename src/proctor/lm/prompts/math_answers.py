"""A reward for word problems whose answer is a number, as in GSM8K."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"(?:(?<![\w)])-)?\d+(?:,\d{3})*(?:\.\d+)?")


def last_number_is_right(completions: Sequence[Any], answer: Sequence[Any]) -> list[bool]:
    """Say whether each reply's last number equals that of the `answer` column, which may be a worked
    solution."""
    replies = (each if isinstance(each, str) else each[-1]["content"] for each in completions)
    return [
        _last_number(reply) == _last_number(str(right)) != []
        for reply, right in zip(replies, answer, strict=True)
    ]


def _last_number(text: str) -> list[Decimal]:
    return [Decimal(each.replace(",", "")) for each in _NUMBER.findall(text)[-1:]]
