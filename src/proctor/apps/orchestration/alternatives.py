"""This module lists the routes near a request's usual one, as the candidates of a bandit."""

from collections.abc import Iterator
from typing import Any

from proctor.apps.orchestration.routes import (
    ADAPTIVE,
    DIRECT,
    MAX_ALARM,
    PARALLEL,
    Route,
    RouteBuilder,
)

USUAL = "usual"


def alternatives(builder: RouteBuilder, usual: Route, by_rule: Route) -> dict[str, Route]:
    """Return the usual route, and by their names those that differ in the pattern or in one module."""
    others = dict.fromkeys(each for each in _near(builder, usual, by_rule) if each != usual)
    return {USUAL: usual} | {" ".join([each.pattern, *each.modules, *each.spares]): each for each in others}


def described(builder: RouteBuilder, name: str, route: Route) -> dict[str, Any]:
    """Return a route's features. What is learned of a module holds for all the routes that use it."""
    needs = builder.request.needs
    return {
        "usual": name == USUAL,
        "pattern": route.pattern,
        "modules": dict(zip(needs, _for_each_need(route, len(needs)), strict=True)),
        "racing": dict(zip(needs, route.spares, strict=True)) if route.pattern == PARALLEL else {},
        "alarm": max(builder.alarms.get(each, 0.0) for each in route.modules) / MAX_ALARM,
    }


def _near(builder: RouteBuilder, usual: Route, by_rule: Route) -> Iterator[Route]:
    needs = builder.request.needs
    modules = _for_each_need(usual, len(needs))
    spares = usual.spares or by_rule.spares

    def route(pattern: str, own: tuple[str, ...], behind: tuple[str, ...]) -> Route:
        return Route(pattern, own, behind if pattern in (PARALLEL, ADAPTIVE) else ())

    yield from (Route(DIRECT, (name,)) for name in builder.registry.capable(needs))
    yield from (route(pattern, modules, spares) for pattern in builder.patterns if pattern != DIRECT)
    for step, need in enumerate(needs):
        for name in (each for each in builder.registry.capable([need]) if each != modules[step]):
            own = (*modules[:step], name, *modules[step + 1 :])
            behind = (*spares[:step], modules[step], *spares[step + 1 :])
            yield route(ADAPTIVE if usual.pattern == DIRECT else usual.pattern, own, behind)


def _for_each_need(route: Route, count: int) -> tuple[str, ...]:
    return route.modules * count if route.pattern == DIRECT else route.modules
