"""Which providers may have a request: those of its model that have its endpoint and that it fits."""

import sys

from proctor.apps.router.config import AUTO, Config, Provider
from proctor.apps.router.requests import PATHS, Prompt
from proctor.extend import Refusal, did_you_mean

_PASSAGE_TOKENS = 300
_OVERESTIMATE = 1.25
"""Tokens are only estimated, so a request that is this little too long for every provider is still tried."""


def is_routed(prompt: Prompt) -> bool:
    """Say whether the request leaves the choice of model to the router."""
    model = prompt.body.get("model")
    return model is None or str(model).strip().casefold() == AUTO


def eligible_providers(config: Config, prompt: Prompt, holder: str | None = None) -> list[str]:
    """Return their names, or refuse the request. `holder` keeps the earlier response that it continues."""
    names = config.providers_for(prompt.body.get("model"))
    if not names:
        raise unknown_model(config, prompt.body["model"])
    providers = [each for each in config.providers if each.name in names]
    if holder in names:
        providers = [each for each in providers if each.name == holder]
    if is_routed(prompt) or prompt.endpoint != "embeddings":
        providers = [each for each in providers if each.serves(prompt.endpoint)]
    _need(providers, f"serves /v1/{PATHS[prompt.endpoint]}", "unsupported_endpoint")
    if prompt.endpoint == "embeddings" and len({each.model.casefold() for each in providers}) > 1:
        models = ", ".join(dict.fromkeys(each.model for each in providers))
        raise Refusal(
            400, f"two models' embeddings cannot be compared, so name one of {models}", param="model"
        )
    providers = [each for each in providers if each.images or not prompt.images]
    _need(providers, "takes images", "unsupported_content")
    providers = [each for each in providers if each.tools or not prompt.has_tools]
    _need(providers, "takes tools", "unsupported_parameter")
    needed = prompt.context_needed
    fitting = [each for each in providers if _room(each, needed) >= 0]
    fitting = fitting or [each for each in providers if _room(each, needed / _OVERESTIMATE) >= 0]
    _need(fitting, f"has room for its {needed:,.0f} or so tokens", "context_length_exceeded")
    return [each.name for each in fitting]


def room_for_passages(provider: Provider, prompt: Prompt) -> int:
    """Return how many passages fit beside a request, with as much again as one of them left for the reply."""
    return max(0, int(_room(provider, prompt.context_needed) // _PASSAGE_TOKENS) - 1)


def unknown_model(config: Config, model: object) -> Refusal:
    known = {AUTO, *(name for each in config.providers for name in (each.name, each.model))}
    name = f"{model!s:.80}"
    message = f"there is no model '{name}'; {did_you_mean(name, known)}"
    return Refusal(404, message, param="model", code="model_not_found")


def _room(provider: Provider, tokens: float) -> float:
    return (provider.context_size or sys.maxsize) - tokens


def _need(providers: list[Provider], ability: str, code: str) -> None:
    if not providers:
        raise Refusal(400, f"no provider for this request {ability}", code=code)
