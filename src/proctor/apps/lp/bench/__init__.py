"""This package implements `proctor lp generate` and `proctor lp bench`, the benchmark of generated faults."""
