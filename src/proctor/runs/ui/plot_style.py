"""The look that all figures share."""

from typing import Any

BLUE = "#1f62a8"
ORANGE = "#d1701b"
GREY = "#7a828a"
RED = "#b3261e"
# Users' names stay text, and the same run draws the same bytes.
STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "proctor",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
