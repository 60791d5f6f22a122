"""This package is the scheduling code that the simulator and the dispatcher share."""
