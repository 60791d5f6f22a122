"""Reruns of every measured figure: `python -m benchmarks.AREA --json`."""
