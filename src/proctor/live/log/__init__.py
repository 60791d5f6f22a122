"""The decision log, and the joining of rewards to decisions."""
