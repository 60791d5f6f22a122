"""The one error that blames the input rather than the program."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place and the cure; commands print it and exit 2."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown word: the closest known one, or else every choice."""
    choices = sorted(known)
    plain = {choice.lower().partition(" (")[0]: choice for choice in choices}
    if close := get_close_matches(word.lower(), plain, n=1):
        return f"did you mean '{plain[close[0]]}'?"
    return f"the choices are {', '.join(choices)}" if choices else "there are none to choose from"
