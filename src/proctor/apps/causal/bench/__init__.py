"""The benchmark evaluates the policy and the baselines, and reports their regret."""
