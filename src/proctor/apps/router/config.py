"""The router's configuration file is read and checked here."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from proctor import InputError
from proctor.extend import Settings, database_address, did_you_mean, expand_variables, read_document, validate

AUTO = "auto"
_KEY_LIKE = re.compile(r"(?=[A-Z]*\d)[A-Z\d]{16}")
_BARE_VARIABLE = re.compile(r"\$([A-Z_][A-Z_\d]*)(?=/|$)")


class _Keyed(Settings):
    key_env: str | None = None
    """This names the environment variable that holds the key."""

    @field_validator("key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        # It is not quoted, because it may be the key itself.
        if name is not None and not (name.isidentifier() and name.isupper() and not _KEY_LIKE.search(name)):
            raise ValueError("should be the name of an environment variable, such as OPENAI_API_KEY")
        return name

    def key(self) -> str | None:
        key = self.key_env and os.environ.get(self.key_env, "").strip()
        if self.key_env and not (key and key.isascii() and key.isprintable()):
            raise InputError(f"the environment variable {self.key_env} should hold a key")
        return key


class Provider(_Keyed):
    """Prices are in dollars a million tokens. `timeout` is the longest silence, in seconds."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,63}$")
    url: str
    model: str
    input_price: NonNegativeFloat = 0.0
    output_price: NonNegativeFloat = 0.0
    timeout: PositiveFloat = 60.0

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("should start with http:// or https://")
        return url.rstrip("/").removesuffix("/chat/completions")


class Reward(Settings):
    """The reward is quality × the rating from 0 to 1 − latency × seconds − cost × dollars."""

    quality: NonNegativeFloat = 1.0
    latency: NonNegativeFloat = 0.02
    cost: NonNegativeFloat = 10.0


class Config(_Keyed):
    version: int = Field(default=1, ge=1, le=1)
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=1, le=65535)
    store: str = "router.db"
    providers: list[Provider] = Field(min_length=1, max_length=200)
    default: str | None = None
    rollout: Literal["off", "shadow", "canary", "full"] | None = None
    learner: str = "linucb"
    seed: int | None = None
    reward: Reward = Reward()
    checker: str | None = None
    """This names a `module:function` that rates a request and its reply's text from 0 to 1."""
    feedback_wait: NonNegativeFloat = 600.0
    """After this many seconds, an unrated answer counts as its provider's mean rating."""
    documents: Path | None = None
    passages: list[Annotated[int, Field(ge=0, le=20)]] = Field(default=[0, 2, 5], min_length=1, max_length=5)
    log_prompts: bool = False
    retention_days: PositiveFloat = 30.0
    max_request_bytes: PositiveInt = 20 * 2**20
    max_concurrent: PositiveInt = 1000

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = [provider.name for provider in self.providers]
        if len(set(names)) < len(names):
            raise ValueError("gives two providers one name")
        if self.default not in (None, *names):
            raise ValueError(
                f"has no provider '{self.default}' for its default; {did_you_mean(str(self.default), names)}"
            )
        return self

    def providers_for(self, model: Any) -> list[str]:
        """Return the providers that may answer a request for this model, or none if it is unknown.

        A provider's name comes first, then `auto`, and then the providers' own models, in any letter case.
        """
        names = [provider.name for provider in self.providers]
        if model in names:
            return [model]
        wanted = AUTO if model is None else str(model).strip().casefold()
        if named := [name for name in names if name.casefold() == wanted]:
            return named
        return [each.name for each in self.providers if wanted in (AUTO, each.model.casefold())]


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def read_config(path: Path, **overrides: Any) -> Config:
    """Read a configuration. Its store and documents are relative to the file's folder."""
    content = read_document(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: is not a set of 'key: value' lines; `proctor router starter` prints one")
    content = _expanded(content, str(path))
    config = validate(Config, content | {key: value for key, value in overrides.items() if value}, str(path))
    if not (is_loopback(config.host) or config.key_env):
        raise InputError(f"{path}: serving on {config.host} needs a key; name its variable under key_env")
    store = (
        config.store if database_address(config.store) else str(path.parent / Path(config.store).expanduser())
    )
    documents = config.documents and path.parent / config.documents.expanduser()
    return config.model_copy(update={"store": store, "documents": documents})


def _expanded(content: Any, source: str, key: Any = None) -> Any:
    """Put in the environment's variables. `key_env` is left alone, or it would hold the key itself."""
    if isinstance(content, dict):
        return {name: _expanded(value, source, name) for name, value in content.items()}
    if isinstance(content, list):
        return [_expanded(value, source) for value in content]
    if not isinstance(content, str) or key == "key_env":
        return content
    return expand_variables(_BARE_VARIABLE.sub(r"${\1}", content) if key == "store" else content, source)
