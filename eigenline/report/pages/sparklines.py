"""A figure night by night as the paths of a small SVG, for pages that run no script."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from attrs import frozen

from eigenline.core import Array, Mask

Unit = Literal["number", "share", "rank"]
HEIGHT = 99  # of the drawing, whose width is its number of nights
LOGARITHMIC_FROM = 50  # times the smallest value, beyond which the other nights would lie flat on the axis


@frozen
class Sparkline:
    """Path data in a box that is `HEIGHT` high, with the labels of its edges."""

    nights: int
    line: str
    band: str  # of what was expected
    marked: str
    top: str
    bottom: str
    last: str  # the latest value
    first_night: str = ""
    last_night: str = ""
    is_logarithmic: bool = False


def shown(value: float, unit: Unit = "number") -> str:
    """Return a value as a label."""
    if not np.isfinite(value):
        return "none"
    if unit == "share":
        return f"{value:.0%}" if value >= 0.095 or not value else f"{value:.1%}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:z.3g}"


def sparkline(
    values: Array,
    unit: Unit = "number",
    names: Sequence[str] = (),
    band: Array | None = None,
    marked: Mask | None = None,
) -> Sparkline | None:
    """Return the drawing of one value a night, or None if all are gaps. ``band`` is nights by its two ends."""
    is_known = np.isfinite(values)
    if not is_known.any():
        return None
    lowest, highest = values[is_known].min(), values[is_known].max()
    is_logarithmic = bool(unit == "number" and lowest > 0 and highest > LOGARITHMIC_FROM * lowest)
    ends = np.full((len(values), 2), np.nan) if band is None else band
    ends = ends.clip(lowest / 2) if is_logarithmic else ends
    lowest, highest = ends[np.isfinite(ends)].min(initial=lowest), ends[np.isfinite(ends)].max(initial=highest)
    if unit == "share":
        lowest, highest = 0, max(highest, 0.05)  # so that a stray gap is no peak
    bottom, top = (highest, lowest) if unit == "rank" else (lowest, highest)

    def heights(figures: Array) -> Array:
        scale = np.log if is_logarithmic else np.asarray
        if top == bottom:
            return np.where(np.isfinite(figures), HEIGHT // 2, np.nan)
        return np.asarray((HEIGHT * (scale(top) - scale(figures)) / (scale(top) - scale(bottom))).round())

    return Sparkline(
        nights=len(values),
        line=_line(heights(values)),
        band="" if band is None else _steps(heights(ends)),
        marked="" if marked is None else _dots(np.where(marked, heights(values), np.nan)),
        top=shown(top, unit),
        bottom=shown(bottom, unit),
        last=shown(values[-1], unit),
        first_night=names[0] if names else "",
        last_night=names[-1] if names else "",
        is_logarithmic=is_logarithmic,
    )


def _line(heights: Array) -> str:
    """Return the SVG path through the heights. A gap breaks the line, and a night between two gaps is a dot."""
    pieces, is_drawing = [], False
    for night, height in enumerate(heights.tolist()):
        if np.isfinite(height):
            pieces.append(f" {night} {height:.0f}" if is_drawing else f"M{night} {height:.0f}L{night} {height:.0f}")
        is_drawing = np.isfinite(height)
    return "".join(pieces)


def _dots(heights: Array) -> str:
    return "".join(f"M{night} {heights[night]:.0f}h0" for night in np.flatnonzero(np.isfinite(heights)))


def _steps(ends: Array) -> str:
    nights = np.flatnonzero(np.isfinite(ends).all(1))
    return "".join(f"M{night - 0.5} {ends[night, 0]:.0f}h1V{ends[night, 1]:.0f}h-1z" for night in nights)
