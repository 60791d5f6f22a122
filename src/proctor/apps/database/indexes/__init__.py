"""This package chooses indexes for any kind of server, given how its queries read and write tables."""
