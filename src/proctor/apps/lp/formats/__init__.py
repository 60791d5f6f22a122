"""Models as other programs write them. Each reader keeps what it needs to write the edits back."""
