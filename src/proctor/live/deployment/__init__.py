"""Deciding whether a policy is better: the canary test, and off-policy evaluation."""
