"""The policy decides which strategy to try next on a page, and which result to keep."""
