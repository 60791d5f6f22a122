"""What keeps the manual and the promises: not part of the package."""
