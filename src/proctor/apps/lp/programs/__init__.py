"""This package generates models from programs with named tables, and plants mistakes in those programs."""
