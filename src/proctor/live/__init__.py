"""Learning inside live systems: the Decider, its log, its staged rollout and off-policy evaluation."""
