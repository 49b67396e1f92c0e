"""Telling a long table that came without --names-from, whose PCA would be of a clock and a mixture of units."""

import re
from collections.abc import Mapping

import numpy as np

from eigenline.errors import InputError, option
from eigenline.schemas.settings import Settings
from eigenline.sources.columns.names import Lookup
from eigenline.sources.columns.profile import ColumnProfile, in_full
from eigenline.sources.columns.roles import Roles
from eigenline.sources.long import cells_filled, codes_of, combined, row_key
from eigenline.sources.source import Source
from eigenline.words import quoted

_NAMES = re.compile(
    r"(.*[ _.])?(name|variable|var|key|sensor|tag|metric|measure(ment)?|indicator|parameter|series|channel|signal|item"
    r"|question|test|analyte|feature|attribute|field|gene)([ _.]?(id|name|code))?",
    re.IGNORECASE,
)
_VALUES = re.compile(r"(obs)?_?(value|val|reading|result|wert|valeur|valor|값)", re.IGNORECASE)
_MOST_COLUMNS, _MOST_NUMERIC, _MOST_ROWS = 20, 4, 1_000_000
_UNREPEATED, _FILLED, _FILLED_IF_NAMED, _VALUES_A_ROW = 0.95, 0.7, 0.2, 1.5


def refuse_long(
    source: Source, profiles: Mapping[int, ColumnProfile], roles: Roles, settings: Settings, expected: Roles | None
) -> None:
    """Raise if one numeric column holds values and the rest only say where each belongs.

    A table is taken as it is if the user has spoken of a target or of columns to include, or if a model expects it so.
    """
    lacking = expected and None in Lookup(source.names, source.where).find_all(expected.numeric)
    if not lacking and (expected or settings.include or settings.target):
        return
    numeric = (
        {profile.name for profile in profiles.values() if profile.kind == "number"} if expected else set(roles.numeric)
    )
    measured = {at: profile for at, profile in profiles.items() if profile.name in numeric and len(profile.present)}
    if not 0 < len(measured) <= _MOST_NUMERIC or len(profiles) > _MOST_COLUMNS:
        return
    named = [at for at, profile in measured.items() if _VALUES.fullmatch(profile.name)]
    loose = [at for at, profile in measured.items() if not _is_stepped(profile)]
    if len(named) != 1 and len(loose) > 1:
        return
    value = named[0] if len(named) == 1 else loose[0] if loose else max(measured)
    others = {at: profile for at, profile in profiles.items() if at != value}
    if not source.head_is_whole and source.rows_estimate <= _MOST_ROWS:  # one name's rows may fill the head
        whole = in_full([source], profiles, [at for at, profile in others.items() if not profile.is_yes_or_no])
        others = whole if len({len(profile.cells) for profile in whole.values()}) == 1 else others
    codes = {profile.name: codes_of(profile.cells) for profile in others.values()}
    likely = [profile for profile in others.values() if profile.kind == "text" or _NAMES.fullmatch(profile.name)]
    for profile in sorted(likely, key=lambda profile: bool(_NAMES.fullmatch(profile.name)))[::-1]:
        names, rest = codes[profile.name], {name: other for name, other in codes.items() if name != profile.name}
        if not rest or not 0 < names.max(initial=0) < len(names) / 2:
            continue
        key = row_key(rest, names)
        rows = combined([rest[name] for name in key], len(names))
        cells, grid = cells_filled(rows, names), (int(rows.max()) + 1) * (int(names.max()) + 1)
        by_name = bool(named) and bool(_NAMES.fullmatch(profile.name))
        # Hardly two values share a cell, much of the wide table is filled, and its rows have several values.
        fills_grid = cells > (_FILLED_IF_NAMED if by_name else _FILLED) * grid
        crossed = cells >= _UNREPEATED * len(names) and fills_grid and cells > _VALUES_A_ROW * (rows.max() + 1)
        if crossed and (
            by_name or all(other.name in (*key, profile.name) for at, other in measured.items() if at != value)
        ):
            values = profiles[value].name
            otherwise = "" if expected else f", or {option('include', values)} to take it as it is"
            if not expected and not named and not (profiles[value].present % 1).any():
                otherwise += f". If it says how many rows each one stands for, use {option('count', values)}"
            raise InputError(
                f"{source.where} is a long table: {quoted(values)} holds a value for each {quoted(profile.name)}, and "
                f"PCA needs those side by side. Use {option('names_from', profile.name)} "
                f"{option('values_from', values)}{otherwise}."
            )


def _is_stepped(column: ColumnProfile) -> bool:
    """Return whether a column's values are whole or evenly spaced, as a clock's or a serial number's are."""
    steps = np.diff(np.unique(column.present))
    return not (column.present % 1).any() or bool(np.allclose(steps, steps[:1], rtol=1e-3))
