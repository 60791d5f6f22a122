"""This package proposes hypotheses, each one change to the program behind a model, and checks them by
solving."""
