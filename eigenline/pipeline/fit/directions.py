"""Which way is better in each feature."""

from collections.abc import Sequence

import numpy as np

from eigenline.core import Array
from eigenline.errors import InputError, option
from eigenline.prepare.columns import Columns
from eigenline.sources.columns.names import Lookup
from eigenline.words import quoted


def declared_directions(columns: Columns, lower: Sequence[str], higher: Sequence[str], where: str) -> Array:
    """Return, for each feature, 1 where more was said to be better, -1 where less was, and 0 elsewhere.

    A level or a bearing has no direction.
    """
    if not lower and not higher:
        return np.zeros(len(columns.features))
    names = columns.as_given(columns.names)
    lookup, everything = Lookup(names, where), Lookup([*names, *columns.excluded], where)
    declared: dict[str, int] = {}
    default = set()
    for sign, setting, given in ((-1, option("lower_is_better"), lower), (1, option("higher_is_better"), higher)):
        for name in given:
            if name.lower() == "all" and lookup.find(name) is None:
                default.add(sign)
            elif (position := lookup.find(name)) is None:
                everything.require(name, setting)  # a column that is left out needs no direction
            elif names[position] in columns.level_groups:
                raise InputError(
                    f"{quoted(name)} ({setting}) holds levels in no order. Give them one with {option('order')}."
                )
            elif declared.setdefault(names[position], sign) != sign:
                raise InputError(f"{quoted(name)} is declared both lower-is-better and higher-is-better. Keep one.")
    if len(default) > 1:
        raise InputError(f"{option('lower_is_better')} and {option('higher_is_better')} cannot both be all. Keep one.")
    return np.array(
        [declared.get(feature.column, sum(default)) for feature in columns.origins]
    ) * columns.coding.linear(len(columns.features))
