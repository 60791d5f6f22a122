"""Worker processes, distributed ranks and sharded tensors."""
