"""A column's percent or currency sign must mean the same in every file that is pooled or scored by one model."""

import unicodedata
from collections.abc import Mapping

import numpy as np

from eigenline.errors import InputError
from eigenline.sources.messy.numbers import Style, to_numbers
from eigenline.sources.roles import Profile
from eigenline.sources.source import Settled
from eigenline.words import quoted

_MOST_COLUMNS = 1000
_HUNDREDFOLD = 20  # a ratio of typical values past which one file has percents and the other fractions


def agreeing_signs(where: str, columns: Mapping[str, tuple[Profile, Style | None]], earlier: Settled) -> dict[str, str]:
    """What to remember of this file's columns: each sign and typical size. Refuses one that contradicts ``earlier``."""
    if len(columns) > _MOST_COLUMNS:
        return {}
    found = {}
    for name, (profile, style) in columns.items():
        key = f"sign of {name}"
        values = to_numbers(profile.cells, style)[0] if style else profile.numbers
        sizes = np.abs(values[np.isfinite(values) & (values != 0)]) if values is not None else np.empty(0)
        if not len(sizes):
            continue
        sign, size = style.unit if style else "", float(np.median(sizes))
        if key in earlier:
            earlier_sign, _, earlier_size = earlier[key].rpartition(" ")
            _check(f"{where}, column {quoted(name)}", {earlier_sign: float(earlier_size), sign: size})
        if sign or size < 1:  # no other plain column can contradict a sign
            found[key] = f"{sign} {size:.3g}"
    return found


def _check(where: str, sizes: Mapping[str, float]) -> None:
    if set(sizes) == {"%", ""} and sizes["%"] > _HUNDREDFOLD * sizes[""]:
        raise InputError(
            f"{where} has percents such as {sizes['%']:.3g}% in one file, and fractions such as {sizes['']:.3g} in "
            "another (a workbook stores 20% as 0.2). Save this file as the first was saved."
        )
    if len(sizes) == 2 and all(len(sign) == 1 and unicodedata.category(sign) == "Sc" for sign in sizes):
        first, own = sizes
        raise InputError(f"{where} is in {own}, and the first file's is in {first}. Convert it to one currency.")
