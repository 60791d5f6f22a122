"""Tables are found from ruling lines and from the alignment of words."""
