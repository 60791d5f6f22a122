"""This package splits a request into clauses, and turns text into embeddings."""
