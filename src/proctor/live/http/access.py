"""Which hosts are this machine, and where a server's keys come from."""

import ipaddress
import os
import re

from proctor.core.errors import InputError

_KEY_LIKE = re.compile(r"(?=[A-Z]*\d)[A-Z\d]{16}")


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def read_key(variable: str | None, *, needed: bool = True) -> str | None:
    """Return the key that this environment variable holds. Unless it is `needed`, only the name is
    checked."""
    if variable is None:
        return None
    # The name is not quoted, because it may be the key itself.
    if not (variable.isidentifier() and variable.isupper()) or _KEY_LIKE.search(variable):
        raise InputError("a key is given as the name of an environment variable, such as OPENAI_API_KEY")
    key = os.environ.get(variable, "").strip()
    if needed and not (key and key.isascii() and key.isprintable()):
        raise InputError(f"the environment variable {variable} should hold a key")
    return key
