"""Which way is better in each feature, from the options."""

import numpy as np

from eigenline.core import Array
from eigenline.errors import InputError
from eigenline.model.model import Columns
from eigenline.schemas.settings import Settings
from eigenline.sources.names import Lookup
from eigenline.words import quoted


def directions_of(columns: Columns, settings: Settings, where: str) -> Array:
    """1 where more is better and -1 where less is. If only one way is declared, the other columns point the other."""
    lookup, everything = Lookup(columns.inputs, where), Lookup([*columns.inputs, *columns.excluded], where)
    directions, default = np.zeros(len(columns.inputs)), []
    declared = {
        -1: ("--lower-is-better", settings.lower_is_better),
        1: ("--higher-is-better", settings.higher_is_better),
    }
    for sign, (option, names) in declared.items():
        for name in names:
            if name.lower() == "all" and lookup.find(name) is None:
                default.append(sign)
            elif (position := lookup.find(name)) is None:
                everything.require(name, option)  # a column that is left out needs no direction
            elif directions[position] == -sign:
                raise InputError(f"{quoted(name)} is declared both lower-is-better and higher-is-better. Keep one.")
            else:
                directions[position] = sign
    if len(set(default)) > 1:
        raise InputError("--lower-is-better and --higher-is-better cannot both be all. Keep one.")
    ways = [sign for sign, (_, names) in declared.items() if names]
    if default or len(ways) == 1:
        directions[directions == 0] = default[0] if default else -ways[0]
    return directions[columns.input_of_feature]
