"""Words and tables become headings, paragraphs and lists in reading order, and then Markdown or JSON."""
