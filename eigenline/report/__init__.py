"""What people read. `facts` computes, `charts` describes in Vega-Lite, and `page` and `markdown` render.

A user's names and ids appear only as data values, never as field names or in expressions, so they stay text.
"""

from typing import Any

Section = dict[str, Any]  # of the summary
