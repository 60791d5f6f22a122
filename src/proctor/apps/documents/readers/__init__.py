"""The built-in strategies. They run in worker processes, and each imports only its own library."""
