"""Presenting exams and comparisons: in the terminal, as HTML, and as files for a paper."""
