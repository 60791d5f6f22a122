"""Keeping passwords and keys out of messages, file names and run folders."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

from proctor.core.errors import InputError

_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)
_SETTING = re.compile(r"""(\w+)\s*=\s*('(?:\\.|[^'\\])*'|\S*)""")
_PUBLIC_SETTINGS = ("host", "hostaddr", "port", "dbname", "service")
_SECRET_NAME = re.compile(
    r"(^|_)(pass(w(or)?d|phrase|code)?|pwd?|pin|login|webhook(_url)?|secrets?|credentials?|authorization|auth|bearer|cookie|apikey|dsn"
    r"|(api|access|secret|private|auth|account|license|licence|client|subscription|openai|anthropic)_key)$"
    r"|^(key|token)$"
    r"|(?<!eos)(?<!bos)(?<!pad)(?<!unk)(?<!sep)(?<!cls)(?<!mask)(?<!stop)(?<!end)(?<!start)_token$"
)
_SECRET_VALUE = re.compile(
    r"://[^/\s]*:\S*@|(^|[\s?&;])(\w*passw(or)?d|pwd|\w*token|\w*secret|api[-_]?key|key|sig)\s*=\s*\S"
    r"|^(bearer|basic) [\w.=+/~-]{8,}$|^(sk-|hf_|ghp_|github_pat_|xox[abp]-)[\w-]{8,}$"
    r"|hooks\.slack\.com/|/webhooks?/\S|--[\w-]*(token|key|secret|pass\w*)[ =]\S",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?<![^\W_])(?=(?:[A-Za-z]*\d){3})(?=[a-z\d]*[A-Z])(?=[A-Z\d]*[a-z])[A-Za-z\d]{20}")
_ARGUMENT_VARIABLE = re.compile(r"\$\{([A-Z_][A-Z0-9_]*)\}")
_PLACEHOLDER_PREFIX = "PROCTOR_SECRET_"
_redacted: set[str] = set()
_remembered: dict[str, str] = {}
"""The secrets that this process has kept out of run folders, by the variable that stands for each."""


def without_secrets(address: str) -> str:
    """Return a URL or a `key=value` address as a message may show it, with no user, password or query."""
    if is_key_value_address(address):
        # What follows a password could be the rest of one that holds a space.
        before_password = re.split(r"(?i)\w*password\s*=", address)[0]
        settings = _SETTING.findall(before_password)
        public = [f"{key}={value}" for key, value in settings if key in _PUBLIC_SETTINGS]
        return " ".join(public) or "the database"
    scheme = match[0] if (match := re.match(r"[\w+.:-]+://", address)) else ""
    credentials, _, place = address.removeprefix(scheme).rpartition("@")
    # Such an @ may end a password that holds a ?, or stand inside a password in the query.
    if re.search(r"\?.*=", credentials):
        return f"{scheme}..."
    return scheme + re.split(r"[?;#]", place)[0]


def is_key_value_address(address: str) -> bool:
    """Say whether this is a PostgreSQL address of the form `host=... password=...`."""
    keys = r"host|hostaddr|port|dbname|user|password|passfile|service|sslmode|options|application_name"
    return bool(re.match(rf"\s*({keys}|connect_timeout)\s*=", address, re.IGNORECASE))


def with_quoted_password(url: str) -> str:
    """Percent-encode a URL's password, so that an @ in it is not taken for the start of the host's name."""
    parts = re.fullmatch(r"(\w+://[^:/?]*:)([^?]*)(@[^@?]*(?:\?.*)?)", url, re.DOTALL)
    return parts[1] + quote(unquote(parts[2]), safe="") + parts[3] if parts else url


def database_address(place: object) -> str | None:
    """Return the address with its password quoted, or None if this is a file's path and names no server."""
    text = str(place).strip()
    if is_key_value_address(text):
        return text
    return with_quoted_password(text) if re.match(r"[\w+]{2,}:/|[^/\s]+:\S+@\w", text) else None


def is_secret(name: str, value: Any) -> bool:
    """Say whether a named text looks like a password or a key, by its name or by its form."""
    if not isinstance(value, str) or not value:
        return False
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()
    if words == "key" and re.fullmatch(r"[a-z_ ]{1,20}", value):
        # This is the name of a column.
        return False
    return bool(_SECRET_NAME.search(words) or _SECRET_VALUE.search(value) or _RANDOM.search(value))


def expand_variables(text: str, source: str) -> str:
    """Replace each ${NAME} by that environment variable. One that is unset or empty is an error."""

    def value_of(match: re.Match[str]) -> str:
        if not (value := os.environ.get(match[1])):
            raise InputError(f"{source}: the environment variable {match[1]} is not set")
        return value

    return _VARIABLE.sub(value_of, text)


def hide_secrets(value: Any, name: str = "", *, remember: bool = False) -> Any:
    """Return part of a recipe with a ${VARIABLE} in place of each secret.

    With `remember`, this process can expand those variables though they are not set.
    """
    if isinstance(value, Mapping):
        return {key: hide_secrets(each, f"{name}.{key}", remember=remember) for key, each in value.items()}
    if isinstance(value, list | tuple):
        # In a command line, a value takes its name from the flag before it.
        flags = [str(each).lstrip("-") if str(each).startswith("-") else "" for each in (None, *value)]
        usual = name.rpartition(".")[2].removesuffix("s")
        return [
            hide_secrets(each, f"{name}.{at}.{flags[at] or usual}", remember=remember)
            for at, each in enumerate(value)
        ]
    if not is_secret(name.rpartition(".")[2], value) or has_variables(value):
        return value
    variable = _PLACEHOLDER_PREFIX + re.sub(r"\W+", "_", name.strip("."), flags=re.ASCII).upper()
    if remember:
        _remembered[variable] = value
    return f"${{{variable}}}"


def secrets_in(arguments: Any) -> list[str]:
    """Return the secrets among some arguments: those that look it, and the variables that are named as
    one."""
    pairs = zip(_texts(arguments), _texts(hide_secrets(arguments)), strict=True)
    names = [name for text in _texts(arguments) for name in _ARGUMENT_VARIABLE.findall(text)]
    values = [
        os.environ.get(name) or _remembered.get(name, "")
        for name in names
        if re.search("KEY|TOKEN|SECRET|PASS|PW", name)
    ]
    return [*filter(None, values), *(text for text, hidden in pairs if text != hidden)]


def redact_in_errors(secrets: Iterable[str]) -> None:
    """From now on, `redacted` hides these in this process."""
    _redacted.update(secret for secret in secrets if len(secret) > 3)


def redacted(text: str) -> str:
    for secret in sorted(_redacted, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def has_variables(value: Any) -> bool:
    return any(map(_ARGUMENT_VARIABLE.search, _texts(value)))


def expand_arguments(value: Any, source: str, *, required: bool = True) -> Any:
    """Replace each ${NAME} in a task's or an environment's arguments. An unset one is an error if
    `required`."""
    if not has_variables(value):
        return value
    if isinstance(value, Mapping):
        return {key: expand_arguments(each, source, required=required) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [expand_arguments(each, source, required=required) for each in value]

    def value_of(match: re.Match[str]) -> str:
        if found := os.environ.get(match[1]) or _remembered.get(match[1]):
            return found
        if not required:
            return match[0]
        why = "; it stands for a secret, which no run stores" * match[1].startswith(_PLACEHOLDER_PREFIX)
        raise InputError(f"{source}: the environment variable {match[1]} is not set{why}")

    return _ARGUMENT_VARIABLE.sub(value_of, value)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for child in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(child)
