"""This module orders the calls of an adaptive route, which goes on until it has tried every way."""

from collections.abc import Generator, Sequence

from proctor.apps.orchestration.modules import Registry, Request
from proctor.apps.orchestration.routes import ADAPTIVE, Route

Chain = tuple[str, ...]
_CALLS_A_MODULE = 4


class Fallbacks:
    """`chain` names the modules whose results lead to the next call, and last the module to call.

    A module that fails hands over to the route's spare, and that to every other capable module. When all of
    them have failed, the fault may be in their input, so the step before goes on to its next module.
    """

    def __init__(self, registry: Registry, request: Request, route: Route) -> None:
        choices = zip(request.needs, route.modules, route.spares, strict=True)
        tries = [
            [module, *dict.fromkeys([spare, *(each for each in registry.capable([need]) if each != module)])]
            for need, module, spare in choices
        ]
        self._calls_left = _CALLS_A_MODULE * sum(map(len, tries))
        self._chains = _depth_first(tries, ())
        self.chain: Chain | None = next(self._chains)

    def advance(self, answered: bool) -> None:
        """Move on from a call. One of the last step has `answered` only if its result passed the check."""
        self._calls_left -= 1
        try:
            self.chain = self._chains.send(answered) if self._calls_left else None
        except StopIteration:
            self.chain = None


def rescue_of(
    registry: Registry, request: Request, route: Route, calls: Sequence[tuple[str, bool | None]]
) -> Route:
    """Return the adaptive route that follows a failed one. It keeps the modules that did not raise."""
    raised = {name for name, failed in calls if failed}
    chosen = {*route.modules, *route.spares}
    orders = [
        sorted(registry.capable([need]), key=lambda name: (name in raised, name not in chosen))[:2]
        for need in request.needs
    ]
    return Route(ADAPTIVE, tuple(order[0] for order in orders), tuple(order[-1] for order in orders))


def _depth_first(tries: Sequence[Sequence[str]], before: Chain) -> Generator[Chain, bool, bool]:
    answered = set()
    for name in tries[len(before)]:
        # A module that is its own spare is asked again only if it gave no answer.
        if name not in answered and (yield (chain := (*before, name))):
            if len(chain) == len(tries) or (yield from _depth_first(tries, chain)):
                return True
            answered.add(name)
    return False
