"""The router's configuration file is read and checked here."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from proctor import InputError
from proctor.apps.router.requests import PATHS, Endpoint
from proctor.extend import (
    Settings,
    database_address,
    did_you_mean,
    expand_variables,
    is_loopback,
    read_document,
    read_key,
    validate,
)

AUTO = "auto"
_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_AZURE_VERSION = "api-version=2024-10-21"
_ENDPOINT = re.compile(f"/({'|'.join(PATHS.values())})$")
_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,63}$"
_BARE_VARIABLE = re.compile(r"\$([A-Z_][A-Z_\d]*)(?=/|$)")


class _Keyed(Settings):
    key_env: str | None = None
    """This names the environment variable that holds the key."""

    @field_validator("key_env")
    @classmethod
    def _names_a_variable(cls, name: str | None) -> str | None:
        try:
            read_key(name, needed=False)
        except InputError:
            raise ValueError(
                "should be the name of an environment variable, such as OPENAI_API_KEY"
            ) from None
        return name

    def key(self) -> str | None:
        return read_key(self.key_env)


class Provider(_Keyed):
    """Prices are in dollars a million tokens. `timeout` is the longest silence, in seconds."""

    name: str = Field(pattern=_NAME)
    url: str
    model: str
    input_price: NonNegativeFloat = 0.0
    output_price: NonNegativeFloat = 0.0
    cached_input_price: NonNegativeFloat | None = None
    timeout: PositiveFloat = 60.0
    context_size: PositiveInt | None = None
    images: bool = True
    tools: bool = True
    endpoints: list[Endpoint] | None = Field(default=None, min_length=1)

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: str) -> str:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError("should start with http:// or https://")
        base, mark, query = url.partition("?")
        return _ENDPOINT.sub("", base.rstrip("/")) + mark + query

    @property
    def is_azure(self) -> bool:
        parts = urlsplit(self.url)
        has_azures_form = "/openai/deployments/" in parts.path or "api-version=" in parts.query
        return has_azures_form or (parts.hostname or "").endswith(_AZURE_HOSTS)

    @property
    def writes(self) -> bool:
        return any(self.serves(endpoint) for endpoint in PATHS if endpoint != "embeddings")

    def serves(self, endpoint: Endpoint) -> bool:
        """Unless its endpoints are listed, a model with "embed" in its name embeds, and any other writes."""
        if self.endpoints:
            return endpoint in self.endpoints
        return ("embed" in self.model.lower()) == (endpoint == "embeddings")

    def address(self, endpoint: Endpoint) -> str:
        base, _, query = self.url.partition("?")
        if self.is_azure and urlsplit(base).path in ("", "/openai"):
            # Only the address of a deployment takes a version.
            base = base.removesuffix("/openai") + (
                f"/openai/deployments/{self.model}" if query else "/openai/v1"
            )
        root, is_deployment, _ = base.partition("/openai/deployments/")
        if is_deployment and endpoint == "responses":
            return f"{root}/openai/v1/responses"
        query = query or (_AZURE_VERSION if is_deployment else "")
        return f"{base}/{PATHS[endpoint]}" + (f"?{query}" if query else "")

    def headers(self) -> dict[str, str]:
        headers = {"Content-Type": "application/json"}
        if key := self.key():
            # On Azure, a key has a header of its own, and an Entra token is a JSON Web Token.
            is_azures_key = self.is_azure and key.count(".") != 2
            headers |= {"api-key": key} if is_azures_key else {"Authorization": f"Bearer {key}"}
        return headers

    def dollars(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0.0) -> float:
        saving = 0.0 if self.cached_input_price is None else self.input_price - self.cached_input_price
        return (
            input_tokens * self.input_price - cached_tokens * saving + output_tokens * self.output_price
        ) / 1e6


class Judge(Provider):
    """This model grades a `share` of the answers to requests that the router chose for."""

    name: str = Field(default="judge", pattern=_NAME)
    share: float = Field(default=0.1, gt=0, le=1)
    criteria: str = "Judge whether it is correct, and whether it does all that was asked."


class Client(_Keyed):
    """A client has its own key, and may spend `budget` dollars in each day or month of UTC, or ever."""

    name: str = Field(pattern=_NAME)
    key_env: str
    budget: NonNegativeFloat | None = None
    per: Literal["day", "month", "ever"] = "month"


class Reward(Settings):
    """The reward is quality × the rating from 0 to 1 − latency × seconds − cost × dollars."""

    quality: NonNegativeFloat = 1.0
    latency: NonNegativeFloat = 0.02
    cost: NonNegativeFloat = 10.0
    tolerance: float = Field(default=0.15, ge=0, le=1)
    """A free provider is adopted once its ratings are shown to be less than this far below the default's."""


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
    """Ratings are learned in the order of their answers, each of which is waited for this long at most."""
    judge: Judge | None = None
    clients: list[Client] = Field(default=[], max_length=1000)
    documents: Path | None = None
    passages: list[Annotated[int, Field(ge=0, le=20)]] = Field(default=[0, 2, 5], min_length=1, max_length=5)
    encoder: bool = False
    """Whether passages are found by the sentence encoder as well as by BM25."""
    log_prompts: bool = False
    retention_days: PositiveFloat = 30.0
    max_request_bytes: PositiveInt = 20 * 2**20
    max_concurrent: PositiveInt = 1000

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        names = [provider.name for provider in self.providers]
        if len(set(names)) < len(names):
            raise ValueError("gives two providers one name")
        if len({client.name for client in self.clients}) < len(self.clients):
            raise ValueError("gives two clients one name")
        if any(each.name == self.default and not each.writes for each in self.providers):
            raise ValueError("has a model that only embeds for its default")
        if self.default not in (None, *names):
            raise ValueError(
                f"has no provider '{self.default}' for its default; {did_you_mean(str(self.default), names)}"
            )
        return self

    def client_keys(self) -> dict[str, str]:
        """Return each client's key by its name. The router's own key has the empty name."""
        keys = {client.name: client.key() for client in self.clients} | {"": self.key()}
        given = {name: key for name, key in keys.items() if key}
        if len(set(given.values())) < len(given):
            raise InputError("two clients, or a client and the router, have the same key")
        return given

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


def read_config(path: Path, **overrides: Any) -> Config:
    """Read a configuration. Its store and documents are relative to the file's folder."""
    content = read_document(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: is not a set of 'key: value' lines; `proctor router starter` prints one")
    content = _expanded(content, str(path))
    config = validate(Config, content | {key: value for key, value in overrides.items() if value}, str(path))
    if not (is_loopback(config.host) or config.key_env or config.clients):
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
