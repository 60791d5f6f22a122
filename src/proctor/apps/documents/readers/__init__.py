"""The strategies that read a page run in worker processes, and each imports only its own library."""
