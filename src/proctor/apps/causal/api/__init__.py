"""This package holds the public function `suggest`, the advice that it returns, and its plot."""
