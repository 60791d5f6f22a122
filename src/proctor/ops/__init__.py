"""Pure tensor maths, with no state and no I/O."""
