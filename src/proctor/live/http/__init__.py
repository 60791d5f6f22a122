"""Serving over HTTP: the rules for keys and hosts, and a Decider's endpoints."""
