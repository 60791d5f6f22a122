"""The look that all figures share."""

from typing import Any

BLUE, ORANGE, GREY, RED = "#1f62a8", "#d1701b", "#7a828a", "#b3261e"
# Users' names stay text, and the same run draws the same bytes.
STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "proctor",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
