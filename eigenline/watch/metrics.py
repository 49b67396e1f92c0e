"""The table of what the watch measures. A new alarm is a new row, with its function in `measures`."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
from attrs import frozen

from eigenline.core import Array
from eigenline.watch import details, measures, vectors
from eigenline.watch.incidents import Fault, Finding
from eigenline.watch.observation import Measurement, Observation
from eigenline.watch.tuning import DOUBT, DOUBT_IF_BROKEN, TAIL, TIGHT, Least


@frozen
class Scale:
    """Takes a metric to where equal steps matter equally, and back."""

    forward: Callable[[Array], Array]
    back: Callable[[Array], Array]
    chance: float  # the standard error there, for one row
    is_a_share: bool = False  # of the rows


PLAIN = Scale(np.asarray, np.asarray, 1)
SHARE = Scale(
    lambda share: np.arcsin(np.sqrt(share.clip(0, 1))),
    lambda x: np.sin(x.clip(0, np.pi / 2)) ** 2,
    1 / 2,
    is_a_share=True,
)
# A share of which the first few percent matter no more than the next
PORTION = Scale(np.asarray, lambda share: share.clip(0, 1), 1 / 2, is_a_share=True)
RATIO = Scale(np.log, lambda x: np.exp(np.minimum(x, np.log(np.finfo(float).max) - 1)), 1)
DECIMALS = Scale(np.arcsinh, np.sinh, 1)  # the last one to go matters most
CORRELATION = Scale(lambda correlation: correlation.clip(0, TIGHT), np.asarray, 1)
DISTANCE = Scale(np.asarray, np.asarray, 0)  # from the past already, so 0 is expected and nothing is a precedent
UP, DOWN, BOTH = 1, -1, 0


class Phase(IntEnum):
    """A column that one phase finds at fault takes no part in the next."""

    COLUMNS = 0
    RELATIONS = 1
    ROWS = 2


@frozen
class Metric:
    """One thing that is measured on every night."""

    name: str
    kind: str  # of its incidents, as users see it
    measure: Callable[[Observation], Measurement]
    scale: Scale
    direction: int  # in which it alarms
    least: float  # the least change that matters, on its scale
    fault: Fault
    sentence: str  # may use column, level, observed, usual, names and the other fields of the report's alarms
    phase: Phase = Phase.COLUMNS
    seasonal: bool = False  # broken data that a weekend or a holiday may bring too; every change may
    gross: bool = False  # a change so plain that a short past leaves no more doubt of it than of broken data
    is_a_test: bool = False  # which allows for a short past by itself
    detail: Callable[[Observation, Finding], Finding] = details.none  # adds what the sentence names

    @property
    def doubt(self) -> float:
        """Return the number of nights behind it with which it must move twice as far to alarm."""
        if self.is_a_test:
            return 0
        return DOUBT_IF_BROKEN if self.fault.is_broken_data or self.gross else DOUBT

    @property
    def is_seasonal(self) -> bool:
        """Return whether the calendar may explain it."""
        return self.seasonal or self.fault == Fault.CHANGE


_NIGHT, _COLUMN, _CHANGE, _ROWS = Fault.NIGHT, Fault.COLUMN, Fault.CHANGE, Fault.ROWS
_COLLAPSED = "{observed:z.2f}, usually {usual:.1f} or more"
_OF_THE_ROWS = "{observed:.0%} of the rows, usually {usual:.0%}"

# A column's finding is that of its first row here that alarms, so the more telling metrics come first.
# fmt: off
METRICS = {metric.name: metric for metric in (
    Metric("sent before", "stale", measures.sent_before, SHARE, UP, Least.MUCH, _NIGHT,
           "an earlier night's values again, in {observed:.0%} of the rows"),
    Metric("copies", "repeated", measures.copies, SHARE, UP, Least.FEW, _NIGHT,
           "{observed:.0%} of the rows have a copy"),
    Metric("near copies", "repeated", measures.near_copies, SHARE, UP, Least.FEW, _NIGHT,
           "{observed:.0%} of the rows repeat another but for {level}, as after a join with two matches"),
    Metric("few rows", "short", measures.row_count, RATIO, DOWN, Least.ROW_COUNT, _NIGHT,
           "too few rows: {observed:,.0f}, against the usual {usual:,.0f}", seasonal=True),
    Metric("many rows", "long", measures.row_count, RATIO, UP, Least.ROW_COUNT, _CHANGE,
           "more rows: {observed:,.0f}, against the usual {usual:,.0f}"),
    Metric("hours", "hours", measures.hours, PLAIN, BOTH, Least.HOURS, _CHANGE,
           "the rows {level} {change} hours {earlier_or_later} than usual"),
    Metric("column gone", "dropped", measures.presence, PLAIN, DOWN, Least.TRACE, _COLUMN,
           "the column {column} is gone"),
    Metric("column new", "added", measures.presence, PLAIN, UP, Least.TRACE, _CHANGE,
           "the column {column} is new"),
    Metric("gaps", "empty", measures.gaps, SHARE, UP, Least.PART, _COLUMN,
           "{column} missing in " + _OF_THE_ROWS),
    Metric("run", "stuck", measures.longest_run, PORTION, UP, Least.FEW, _COLUMN,
           "{column} stuck for {observed:.0%} of the rows"),
    Metric("new values", "unseen", measures.new_values, SHARE, UP, Least.PART, _CHANGE,
           "{column} with new levels in {observed:.0%} of the rows: {names}", detail=details.new_values),
    Metric("one list", "stuck", vectors.commonest_share, SHARE, UP, Least.PART, _COLUMN,
           "{column} is one and the same list in " + _OF_THE_ROWS),
    Metric("strange", "unfamiliar", vectors.strange_rows, PLAIN, UP, Least.STRANGE, _CHANGE,
           "{column} has rows of a new kind: {figure:.0%} are far from all recent rows, " + f"usually {TAIL:.0%}",
           is_a_test=True, detail=vectors.far_share),
    Metric("crowded", "unfamiliar", vectors.crowded_rows, PLAIN, UP, Least.CROWDED, _CHANGE,
           "{column} has many rows of a kind that was rare or absent on recent nights", gross=True),
    Metric("gone values", "absent", measures.gone_values, SHARE, UP, Least.TRACE, _COLUMN,
           "{column} lacks {names}, usually {figure:.0%} of the rows", seasonal=True, detail=details.gone_values),
    Metric("share", "level", measures.level_shares, SHARE, BOTH, Least.FEW, _CHANGE,
           "{column} is {level} in " + _OF_THE_ROWS),
    Metric("heap", "stuck", measures.heap, SHARE, UP, Least.PART, _COLUMN,
           "{column} stuck at {names} for {figure:.0%} of the rows", detail=details.heap),
    Metric("zeros", "zeros", measures.zeros, SHARE, UP, Least.SOME, _CHANGE,
           "{column} is 0 in " + _OF_THE_ROWS),
    Metric("fewer gaps", "filled", measures.gaps_unless_empty, SHARE, DOWN, Least.PART, _CHANGE,
           "{column} missing in only " + _OF_THE_ROWS),
    Metric("level", "level", measures.level, PLAIN, BOTH, Least.LEVEL, _CHANGE,
           "{column} {moved} ({value}, usually {usual_value})"),
    Metric("negatives", "sign", measures.negatives, SHARE, BOTH, Least.MOST, _CHANGE,
           "{column} is negative in " + _OF_THE_ROWS),
    Metric("worst key", "key", measures.worst_key, RATIO, UP, Least.FAR, _ROWS,
           "{names}: {column} {figure_value}, usually {usual_figure_value}", gross=True, detail=details.worst_key),
    Metric("spread", "spread", measures.spread, RATIO, BOTH, Least.SPREAD, _CHANGE,
           "{column} {ratio:.3g} times as variable"),
    Metric("jump", "jump", measures.jump, PLAIN, UP, Least.LEVEL, _CHANGE,
           "{column} jumped by {value} between last night's last rows and tonight's first"),
    Metric("digits", "rounded", measures.digits, DECIMALS, DOWN, Least.DIGITS, _COLUMN,
           "{column} has lost its last digits: at most {observed:z.0f} decimals, usually {usual:z.0f}"),
    Metric("fractions", "fractions", measures.fractions, SHARE, UP, Least.PART, _CHANGE,
           "{column} is no whole number in " + _OF_THE_ROWS),
    Metric("own key", "misjoined", measures.own_key, CORRELATION, DOWN, Least.COLLAPSE, _COLUMN,
           "{column} no longer fits its keys: the correlation with their past is " + _COLLAPSED),
    Metric("fit", "misjoined", measures.fit, CORRELATION, DOWN, Least.COLLAPSE, _COLUMN,
           "{column} no longer fits its rows: the correlation with {names} is " + _COLLAPSED,
           Phase.RELATIONS, detail=details.partners),
    Metric("twin", "misjoined", measures.twin, SHARE, UP, Least.MUCH, _COLUMN,
           "{column} repeats another column in " + _OF_THE_ROWS, Phase.RELATIONS),
    Metric("residual", "relation", measures.residual, PLAIN, BOTH, Least.LEVEL, _CHANGE,
           "{column} is {change} {higher_or_lower} than expected, out of line with {names}",
           Phase.RELATIONS, detail=details.partners),
    Metric("looseness", "loosened", measures.looseness, PLAIN, UP, Least.SOME, _CHANGE,
           "structure changed around {column}, which follows {names} less closely",
           Phase.RELATIONS, detail=details.partners),
    Metric("creep", "drift", measures.creep, DISTANCE, UP, Least.CREEP, Fault.REFERENCE,
           "the reference is out of date: {column} has crept {moved} ({figure_value}, then {usual_figure_value}); "
           "`eigenline promote` renews it", Phase.RELATIONS, detail=details.creep),
    Metric("worst row", "episode", measures.worst_row, RATIO, UP, Least.FAR, _ROWS,
           "rows far out in {column}", Phase.ROWS, gross=True, detail=details.odd_rows),
    Metric("worst run", "episode", measures.worst_run, RATIO, UP, Least.FAR_RUN, _ROWS,
           "rows far out in {column}", Phase.ROWS, gross=True, detail=details.odd_rows),
    Metric("peaks together", "episode", measures.peaks_together, DISTANCE, UP, Least.PEAKS, _ROWS,
           "rows far out in {column}", Phase.ROWS, detail=details.odd_rows),
    Metric("flagged rows", "episode", measures.flagged_share, SHARE, UP, Least.MUCH, _ROWS,
           "rows far out in {column}", Phase.ROWS, detail=details.odd_rows),
)}
# fmt: on
