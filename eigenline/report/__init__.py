"""What people read: `sentences` words the findings, `charts` describes them in Vega-Lite, and `pages` renders.

A user's names and ids appear only as data values, never as field names or in expressions, so they stay text.
"""

from typing import Any

Section = dict[str, Any]  # of the summary
