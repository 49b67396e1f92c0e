"""What the watch can find on a night."""

from enum import StrEnum

from attrs import field, frozen


class Kind(StrEnum):
    """In the order in which findings are told. Each comment says what ``observed`` and ``usual`` hold."""

    STALE = "stale"  # the share of rows that an earlier night had too
    REPEATED = "repeated"  # the share of rows that copy another
    SHORT = "short"  # the number of rows
    SWAPPED = "swapped"  # the first column's level less the second's
    UNIT = "unit"  # the size of the values
    EMPTY = "empty"  # the share of gaps
    STUCK = "stuck"  # the share of rows in the longest run of one value
    MISJOINED = "misjoined"  # the correlation with what the rest of the row predicts
    LONG = "long"  # the number of rows
    UNSEEN = "unseen"  # the share of rows with a category that the reference lacks
    LEVEL = "level"  # the mean of the middle half of the values
    SPREAD = "spread"  # the standard deviation
    RELATION = "relation"  # the level, and the level that the other columns predict
    LOOSENED = "loosened"  # the typical distance from what the rest of the row predicts
    EPISODE = "episode"  # the worst row's severity, and the limit, which is 1


SPOILS_NIGHT = frozenset({Kind.STALE, Kind.REPEATED, Kind.SHORT})
SPOILS_COLUMN = frozenset({Kind.SWAPPED, Kind.UNIT, Kind.EMPTY, Kind.STUCK, Kind.MISJOINED})
BROKEN = SPOILS_NIGHT | SPOILS_COLUMN
STRUCTURAL = frozenset({Kind.SWAPPED, Kind.MISJOINED, Kind.RELATION, Kind.LOOSENED})


@frozen
class Finding:
    kind: Kind
    columns: tuple[str, ...]  # none if it is the whole batch's
    observed: float = field(converter=float)
    usual: float = field(converter=float)
    strength: float = field(default=1.0, converter=float)  # as a multiple of what it takes to alarm
    partners: tuple[str, ...] = ()  # the columns that it used to follow
    sigmas: float = field(
        default=0.0, converter=float
    )  # a level's change, in the rows' standard deviations; 0 for a constant's
