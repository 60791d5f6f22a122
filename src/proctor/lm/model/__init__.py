"""Running a transformers model quickly: loading, shared prefixes, the cache, and sharding."""
