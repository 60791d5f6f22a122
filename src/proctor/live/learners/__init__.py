"""The learners behind a Decider: contextual bandits, agents and fixed policies."""
