"""The page that `proctor live report` writes."""
