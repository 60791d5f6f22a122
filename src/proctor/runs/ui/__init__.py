"""Terminal output, shared command-line options and the style of plots."""
