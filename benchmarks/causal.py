"""Causal experiment design. Training runs and campaigns are kept under runs/bench-causal."""

from benchmarks import causal_laboratory, causal_parents, causal_regret, causal_speed
from benchmarks.figures import main

if __name__ == "__main__":
    areas = (causal_laboratory, causal_regret, causal_parents, causal_speed)
    main(__doc__, {names: measure for area in areas for names, measure in area.MEASUREMENTS.items()})
