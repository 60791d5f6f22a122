"""Decisions, outcomes, contexts and rewards, as the rest of this package handles them."""
