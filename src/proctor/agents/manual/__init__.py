"""Updates whose gradients are written by hand, in NumPy, for perceptrons on a CPU.

At these sizes torch spends longer dispatching operations than computing them. Every update here has a twin
that torch differentiates, which serves all other networks and devices. Tests hold the two to the same steps.
"""
