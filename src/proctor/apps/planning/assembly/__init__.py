"""This package turns the call policy's draft into a plan, with its order, its conditions and its
questions."""
