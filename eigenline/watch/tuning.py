"""All the watch's tuned numbers. docs/benchmarks.md says which streams they were chosen on."""


class Least:
    """The least changes that matter, which the rows of `metrics.METRICS` name."""

    # Of a share, as the arcsine of its root. Each comment has the share that this makes of none.
    TRACE = 0.12  # 1.4%
    FEW = 0.15  # 2%
    SOME = 0.2  # 4%
    PART = 0.25  # 6%
    MUCH = 0.5  # 23%
    MOST = 1.0  # 71%
    # Of a ratio, as its logarithm
    ROW_COUNT = 0.3
    FAR_RUN = 0.5
    SPREAD = 0.9
    FAR = 1.2
    # In the deviations of a column's rows
    LEVEL = 1.1
    CREEP = 3.0
    # Others
    COLLAPSE = 0.25  # of a correlation
    DIGITS = 0.6  # more than from two decimals to one, and less than from one to none
    HOURS = 2.0
    STRANGE = 2.5  # standard errors of a test on a vector
    CROWDED = 3.6  # the same
    PEAKS = 3.5  # spreads of a column's worst cell


# What is remembered
HISTORY = 100  # nights of metrics: enough to hold three ends of a month
RECENT = 28  # nights that say what is usual
SETTLED = 7  # nights that give a level; until there are so many the watch is "still calibrating"
KEPT_ROWS = 300  # of a night that is no snapshot
KEPT_CELLS = 2_000_000  # of all nights together
KEPT_VALUES = 500  # the commonest of a column
FITTED_ROWS, FITTED_CELLS = 1000, 100_000  # a result keeps so many fitted rows, or so many cells if that is more
FAMILIAR_ROWS = 1500  # of recent nights, that a vector's rows are measured by
SKETCH = 64  # hashes of a night's rows, by which a later night is known for the same

# The rule
LIMIT = 3.5  # a surprise is this many times a metric's usual error,
ERROR_QUANTILE = 0.8  # which is this quantile of its forecast's errors,
CHANCE = 0.5  # and at least this share of its error by chance
WEEKLY = 0.7  # a metric has a weekly rhythm if last week's errors are under this share of last night's
DOUBT = 8.0  # with this many nights behind it, a change must be twice as large
DOUBT_IF_BROKEN = 1.5  # the same for broken data
RIVAL = 0.8  # where one fault shows in many columns, those within this share of the strongest are named
ABSORBED_AFTER = 3  # nights

# Measuring
LONGEST_DAY = 2  # days that a batch may cover and still be one day's
LONGEST_NIGHT = 32  # days over which its times can still say which night it is
RELATED_ROWS = 1000  # that measure how columns relate; also the most columns that are compared in pairs
LEAST_ROWS = 10  # for a spread, a run or a correlation
EDGE_ROWS = 3  # that give a column's value as a night starts, and as it ends
TAIL = 0.03  # of a column's values at each end, which its spread leaves out
FEW_VALUES = 5  # a column of numbers with no more values is also watched as a category
COMMON = 0.02  # the share of the rows from which a level is followed by itself
REGULAR = 0.88  # the share of the nights on which a value must have come, to be missed
RESTING = 0.45  # a value that has filled this share of a night is one that its column rests on
FLOOR = 0.05  # of a column's deviation, or of a key's level: differences under it are noise
TIGHT = 0.7  # correlations over this are all alike
TIGHTEST = 0.4  # of a column's deviation: the closest that its level is held to the other columns' levels
RETURNING = 0.6  # the share of its values that a key has in common with the night before
UNIT = 7.0  # times larger or smaller. A lesser factor could be real
SURE = 0.25  # a cause is named if it leaves at most this share of the change unexplained

# Rows
CLIP = 5.0  # deviations: a row further out bends no component
RIDGE = 0.01  # of a column's variance: no relation is trusted to hold more tightly
STRETCH = 2.0  # a night's own spread measures its rows once it is this many times the usual
CELL_MARGIN = 1.5  # times a column's usual worst cell, from which a cell flags its row
ROWS_FOR_A_COLUMN = 4  # with fewer, the fitted rows follow their own relations too well to show what is usual
RUN = 6  # rows that make an episode
TOGETHER = 3  # columns whose peaks must coincide
LEAST_PEAK_SPREAD = 0.3  # of the logarithm of a column's worst cell, from night to night
