"""Causal experiment design. It trains `causal` with three seeds under runs/bench-causal, and keeps them."""

from benchmarks import causal_parents, causal_regret, causal_speed
from benchmarks.figures import main

if __name__ == "__main__":
    main(__doc__, causal_parents.MEASUREMENTS | causal_regret.MEASUREMENTS | causal_speed.MEASUREMENTS)
