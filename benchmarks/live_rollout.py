"""How often a canary is promoted or rolled back, when the control succeeds half the time."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, in_parallel
from proctor.core.splits import generator
from proctor.live.arguments import Arguments
from proctor.live.log.store import Event, Store
from proctor.live.state import DeciderState
from proctor.live.values.records import LoggedReward

SIMULATIONS = 200


def ending(case: tuple[float, int], decisions: int = 20_000) -> str:
    """The stage that a canary first moves to, if any. The Decider's own ledger judges after every reward."""
    chance, _ = case
    state = DeciderState(declared=Arguments(control=True))
    # Outcomes with no lag are used as they come, so this store is never opened.
    store = Store("unused", None, create=False)
    state.apply(Event(1, state.move("canary", "")), store, lambda ready: None)
    for number, (place, luck) in enumerate(generator("rollout", *case).random((decisions, 2)).tolist()):
        arm, won = ("learner", luck < chance) if place < state.share else ("control", luck < 0.5)
        outcome = LoggedReward(
            number, None, None, arm, 1, arm, state.epoch, None, None, 0, float(won), False, True
        )
        state.apply(Event(number + 2, outcome), store, lambda ready: None)
        if move := state.due():
            return str(move["stage"])
    return "canary"


def rollouts(data: Path) -> Iterator[Figure]:
    for name, chance, stage, low, high in (
        ("worse_rolled_back", 0.45, "shadow", 0.95, 1),
        ("better_promoted", 0.55, "full", 0.9, 1),
        ("equal_promoted", 0.5, "full", 0, 0.05),
    ):
        endings = Counter(in_parallel(ending, [(chance, seed) for seed in range(SIMULATIONS)]))
        share = endings[stage] / SIMULATIONS
        yield Figure(
            name, share, None, f"≥ {low}" if low else f"≤ {high}", low <= share <= high, dict(endings)
        )
