"""This package holds the planning policy: its features, its network, and how its actions build a plan."""
