"""The scm package."""
