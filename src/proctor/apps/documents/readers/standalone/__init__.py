"""These files may run in another interpreter, where Proctor is not installed, so they import none of it."""
