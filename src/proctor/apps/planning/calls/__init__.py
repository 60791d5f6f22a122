"""This package holds the call policy, which chooses tools and reads their arguments from a request."""
