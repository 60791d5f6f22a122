"""This package trains the call policy on whether the right calls were made, over many catalogues."""
