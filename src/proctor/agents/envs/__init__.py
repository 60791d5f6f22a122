"""Making environments, stepping them together, and encoding their observations and actions."""
