"""A column's sign or unit, which a model remembers, and which must be the same in every file."""

import unicodedata
from collections.abc import Mapping

from eigenline.core import Array
from eigenline.errors import InputError
from eigenline.sources.source import Settled
from eigenline.words import quoted

_HUNDREDFOLD = 20  # a ratio of sizes past which one file has percents and the other fractions


def remembered_sign(name: str, earlier: Settled) -> str:
    """Return the sign or unit that a column had in earlier files, if any."""
    return earlier.get(f"sign of {name}", "").rpartition(" ")[0]


def agreeing_signs(where: str, signs: Mapping[str, str], sizes: Array, earlier: Settled) -> dict[str, str]:
    """Return what to remember of each column's sign and size. Raises InputError if that contradicts ``earlier``."""
    found = {}
    for (name, sign), size in zip(signs.items(), sizes.tolist(), strict=True):
        key = f"sign of {name}"
        if key in earlier and size > 0:
            earlier_sign, _, earlier_size = earlier[key].rpartition(" ")
            _check(f"{where}, column {quoted(name)}", {earlier_sign: float(earlier_size), sign: size})
        if size > 0 and (sign or size < 1):  # no other plain column can contradict a sign
            found[key] = f"{sign} {size:.3g}"
    return found


def _check(where: str, sizes: Mapping[str, float]) -> None:
    """Raise InputError if a column has percents in one file and fractions in another, or two different units."""
    if set(sizes) == {"%", ""} and sizes["%"] > _HUNDREDFOLD * sizes[""]:
        raise InputError(
            f"{where} has percents such as {sizes['%']:.3g}% in one file, and fractions such as {sizes['']:.3g} in "
            "another (a workbook stores 20% as 0.2). Save this file as the first was saved."
        )
    if (
        len(sizes) == 2 and all(sizes) and len({unicodedata.category(sign[-1]) == "Sc" for sign in sizes}) == 1
    ):  # $ may be usd
        first, this = sizes
        raise InputError(f"{where} is in {this}, and the first file's is in {first}. Convert it to one unit.")
