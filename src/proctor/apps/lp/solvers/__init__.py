"""This package solves models, finds an irreducible infeasible subsystem (IIS), and measures infeasibility."""
