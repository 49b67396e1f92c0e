"""One file's cells to a block of numbers, with every bad cell recorded."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import frozen

from eigenline.core import Array, Mask
from eigenline.core.lags import with_lags
from eigenline.errors import option
from eigenline.schemas.contract import LARGEST_VALUE, Contract
from eigenline.schemas.settings import Settings
from eigenline.sources.block import FILE_SHIFT, Block, spelled_out
from eigenline.sources.columns.codes import Codes, ranges_of, widest, without_codes
from eigenline.sources.messy.arithmetic import Tally
from eigenline.sources.messy.dates import through_the_clock_change, to_seconds
from eigenline.sources.messy.numbers import (
    LIMITS,
    MISSING,
    Style,
    count_numbers,
    looks_numeric,
    numbers_among,
    to_numbers,
)
from eigenline.sources.messy.subtotals import named_totals, unnamed_totals
from eigenline.sources.messy.totals import rows_at_the_foot, rows_at_the_head
from eigenline.sources.read_log import ReadLog
from eigenline.sources.source import Cells, Source, by_position, is_text
from eigenline.words import quoted

NO_LABEL = {text for text in MISSING if text.lower() not in ("none", "nil", "missing", "-")}
_DEMANDS = {
    "time": "finite numbers.",
    "target": f"finite numbers. If it holds classes, use {option('task', 'classification')}.",
    "weight": "finite numbers, 0 or more.",
    "count": f"whole numbers from 0 to a trillion. For fractions, use {option('weight')}.",
}
_LARGEST_COUNT = 1e12
_STRAYS = 20  # cells of a block's column that are kept to judge it by
_NUMBER_TYPES = {kind.id for kind in (pa.float64(), pa.float32(), pa.int64(), pa.int32())}


@frozen(eq=False)
class Binding:
    """Where a table's columns are in one file, and how that file writes them."""

    source: Source
    number: int  # of the file in the table
    numeric: dict[str, int]
    side: dict[str, int]
    text: dict[str, int]
    watched: Sequence[int]  # text so far
    styles: dict[int, Style]  # of the columns that are read as numbers
    side_kinds: Mapping[str, str]  # "text", "number", "count", "whole" or "date"
    date_order: str | None
    settings: Settings
    contract: Contract
    codes: Codes  # the numbers that stand for a missing value, by position
    with_na: Collection[int]  # the columns in which NA is a level
    before_last_part: Tally | None = None  # of a text file in parts, once those have been read

    def blocks(self, part: int, findings: ReadLog | None = None) -> Iterator[Block]:
        """Yield the rows of one part as blocks.

        With ``findings``, check every cell too, and record what is wrong there.
        """
        positions = list(self.numeric.values())
        wanted = [*positions, *self.side.values(), *self.text.values(), *(self.watched if findings else ())]
        codes = {column: self.codes[at] for column, at in enumerate(positions) if at in self.codes}
        row, earlier, latest = self.source.first_rows[part], None, -np.inf
        seen = np.full((2, len(positions)), np.nan)
        for cells, written, bad in self._bodies(part, wanted, findings or ReadLog()):
            if findings and self.settings.totals_row != "keep" and positions:
                self._check_totals(cells, written, findings)
            values, coded = without_codes(written, codes)
            side = {role: self._beside(role, cells, latest, findings) for role in self.side}
            text = {name: self._labels(cells.distinct(position), position) for name, position in self.text.items()}
            times = side["time"].to_numpy(zero_copy_only=False) if "time" in side else np.array([latest])
            if findings:
                names, ranges = list(self.numeric), ranges_of(values)
                seen = widest(seen, ranges)
                findings.codes.update({(names[column], code): count for (column, code), count in coded.items()})
                self._check(cells, bad, findings)
                self._enforce_contract(cells, values, ranges, text, findings)
                if self.settings.lags:
                    self._check_order(cells, times, latest, findings)
            lagged = with_lags(values, self.settings.lags, earlier)
            if self.settings.lags:
                earlier = np.vstack([values] if earlier is None else [earlier, values])[-self.settings.lags :]
            yield Block(lagged, (self.number << FILE_SHIFT) + row + np.arange(len(values)), side, text)
            row, latest = row + len(values), float(times[-1])
        if findings:
            findings.widen(zip(self.numeric, seen.T.tolist(), strict=True))

    def cells(self, part: int, positions: Sequence[int]) -> Iterator[Cells]:
        """Yield the rows that `blocks` gives, unconverted, with the cells of these columns as they are written."""
        wanted = list(dict.fromkeys([*self.numeric.values(), *positions]))
        return (cells for cells, _, _ in self._bodies(part, wanted, ReadLog()))

    def text_of(self, cells: Cells, position: int) -> pa.Array:
        """Return a column as trimmed text, null where it spells a missing value."""
        return spelled_out(self._labels(cells.distinct(position), position))

    def numbers_of(self, column: pa.Array, style: Style) -> tuple[Array, Mask]:
        """Return a column's numbers, NaN where they are missing, and a mask of the cells that are no number."""
        values, bad = to_numbers(column, style, self.settings.missing)
        return np.where(np.isin(values, self._missing_numbers), np.nan, values), bad

    @property
    def _missing_numbers(self) -> list[float]:
        return numbers_among(self.settings.missing)

    def _bodies(
        self, part: int, wanted: Sequence[int], findings: ReadLog, trim_head: bool = True
    ) -> Iterator[tuple[Cells, Array, dict[int, Mask]]]:
        """Yield each block's cells, numbers and masks of bad cells, without totals rows at the file's ends."""
        plain = [at for at in self.numeric.values() if self.styles[at].plain]
        nothing, asked = Tally.of(np.empty((0, len(self.numeric)))), self.settings.totals_row
        parts, is_first = len(self.source.first_rows), trim_head and not part
        sums_up = bool(self.source.hand_made and self.numeric and asked != "keep")
        above = (self.before_last_part if part == parts - 1 else None) or nothing

        def below_the_first_block() -> Tally:
            every = (self._bodies(number, wanted, ReadLog(), trim_head=False) for number in range(parts))
            later = islice(chain.from_iterable(every), 1, None)
            return nothing if cells.last else sum((Tally.of(values) for _, values, _ in later), nothing)

        for cells in self.source.read(part, wanted, plain):
            findings.skipped += cells.notes
            if not len(cells.table):
                continue
            values, bad = self._numbers(cells)
            start, end = 0, len(values) - 1 if cells.last and asked == "drop" else len(values)
            if sums_up:
                if not cells.last:
                    above += Tally.of(values)
                elif asked == "auto" and (not part or self.before_last_part):
                    end -= rows_at_the_foot(cells, values, above, self.source.where)
                start = rows_at_the_head(cells, values[:end], below_the_first_block) if is_first and end else 0
            if end - start < len(values):
                left_out = (*range(start), *range(end, len(values)))
                findings.skipped += [f"{cells.place(at)} left out as a totals row" for at in left_out]
                values, cells = values[start:end], cells.take(np.arange(start, end))
                bad = {at: mask[start:end] for at, mask in bad.items()}
            if start < end:
                yield cells, values, bad
            is_first = False
        if sums_up and part < parts - 1:
            findings.add_up(self.number, above)

    def _numbers(self, cells: Cells) -> tuple[Array, dict[int, Mask]]:
        """Return the numeric columns (rows by columns), and a mask of bad cells for each that had to be parsed."""
        positions = list(self.numeric.values())
        table, bad = cells.table.select([str(position) for position in positions]), {}
        if unparsed := [index for index, kind in enumerate(table.schema.types) if kind.id not in _NUMBER_TYPES]:
            columns = table.columns
            for index in unparsed:
                parsed, bad[positions[index]] = self._column(cells.column(positions[index]), positions[index])
                columns[index] = pa.array(parsed)
            table = by_position(columns)
        values = _as_matrix(table) if positions else np.empty((len(cells.table), 0))
        for code in self._missing_numbers:
            values[values == code] = np.nan
        return values, bad

    def _column(self, cells: pa.Array, position: int) -> tuple[Array, Mask]:
        return to_numbers(cells, self.styles[position], self.settings.missing)

    def _labels(self, distinct: pa.DictionaryArray, position: int) -> pa.DictionaryArray:
        """Return the text trimmed, and null where it spells a missing value."""
        text = pc.utf8_trim_whitespace(distinct.dictionary)
        usual = NO_LABEL - {"NA"} if position in self.with_na else NO_LABEL
        absent = pa.array([*usual, *self.settings.missing], pa.string())
        text = pc.if_else(pc.is_in(text, absent), None, text)
        return distinct if text.equals(distinct.dictionary) else text.dictionary_encode().take(distinct.indices)

    def _beside(self, role: str, cells: Cells, latest: float, findings: ReadLog | None) -> pa.Array:
        """Return the side column with this role, converted. ``latest`` is the time of the row before these."""
        position, kind = self.side[role], self.side_kinds[role]
        column = cells.column(position)
        if role == "period":
            return self._period(cells, position, findings or ReadLog())
        if kind == "whole":
            return column.cast(pa.int64())
        if kind == "text":
            text = pc.utf8_trim_whitespace(column.cast(pa.string()))
            if role == "id":
                return text
            if role in ("target", "group"):  # pandas writes 1 as 1.0 in a file where the column has a gap
                text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
            if role == "group":  # NA may be a region
                return pc.if_else(pc.equal(text, ""), None, text)
            return spelled_out(self._labels(text.dictionary_encode(), position))
        if kind == "date":
            values = through_the_clock_change(to_seconds(column, self.date_order), latest)
            bad = np.isnan(values)
        else:
            values, bad = self._column(column, position)
            if role == "target":
                values = self._target(values, position, findings or ReadLog())
            bad = bad | (np.abs(values) > LARGEST_VALUE) | (np.isnan(values) & (role != "target"))
            if role in ("weight", "count"):
                bad |= values < 0
            if role == "count":
                bad |= (values != values.round()) | (values > _LARGEST_COUNT)
        if findings:
            remedy = f"Correct it; the {role} column must hold {'dates.' if kind == 'date' else _DEMANDS[role]}"
            problem = f"is not a {role if role in ('weight', 'count') else kind}"
            self._fault(cells, position, bad, problem, remedy, findings)
        return pa.array(np.where(bad, 0, values) if role in ("weight", "count") else values)

    def _target(self, values: Array, position: int, findings: ReadLog) -> Array:
        """Return a numeric target with NaN for its missing codes, which are recorded in ``findings``."""
        name = self.source.names[position]
        cleaned, coded = without_codes(values[:, None], {0: self.codes.get(position, ())})
        findings.codes.update({(name, code): count for (_, code), count in coded.items()})
        findings.widen([(name, ranges_of(cleaned)[:, 0].tolist())])
        return cleaned[:, 0]

    def _period(self, cells: Cells, position: int, findings: ReadLog) -> pa.Array:
        """Return the period column as text or numbers, and record the rows that have none."""
        kind, remedy = self.side_kinds["period"], "Every row needs a period, written as the others are."
        if kind == "text":
            periods = self.text_of(cells, position)
            bad = periods.is_null().to_numpy(zero_copy_only=False)
        else:
            values = self._column(cells.column(position), position)[0]
            bad = ~(np.abs(values) < 2**63) | ((values != values.round()) & (kind == "count"))
            periods = pa.array(np.where(bad, 0, values).astype(np.int64 if kind == "count" else np.float64))
        self._fault(cells, position, bad, "is not a period", remedy, findings)
        return periods

    def _compact(self, cells: Cells, position: int) -> pa.Array:
        """Return a text column, as a dictionary if it is to become one anyway."""
        return cells.distinct(position) if position in self.text.values() else cells.column(position)

    def _check(self, cells: Cells, bad: dict[int, Mask], findings: ReadLog) -> None:
        """Record the cells that are no number or are a limit, and count the numbers in columns taken for text."""
        for position, mask in bad.items():
            remedy = (
                f"Correct or empty it, use {option('missing')} if it means no value, or name the column in "
                f"{option('exclude')}."
            )
            strays = [str(cell) for cell in cells.column(position).take(np.flatnonzero(mask)[:_STRAYS]).to_pylist()]
            if strays:
                findings.strays.setdefault(self.source.names[position], set()).update(strays)
            if strays and looks_numeric(strays[0]):
                remedy = (
                    f"Write it as the rest of the column is written, or use {option('decimal', 'point')} or "
                    f"{option('decimal', 'comma')}."
                )
            self._fault(cells, position, mask, "is not a number like the rest", remedy, findings)
            if is_text((column := cells.column(position)).type):
                limits = pc.sum(pc.match_substring_regex(column, f"^ *[{LIMITS}]")).as_py()
                findings.limits.update({self.source.names[position]: limits} if limits else {})
        for position in self.watched:
            if is_text(cells.column(position).type):
                numbers, words = count_numbers(self._compact(cells, position))
                findings.numbers[self.source.names[position]] += numbers
                findings.words[self.source.names[position]] += words

    def _enforce_contract(
        self, cells: Cells, values: Array, ranges: Array, text: dict[str, pa.Array], findings: ReadLog
    ) -> None:
        """Record the cells that break the contract.

        To save time, pandera is not shown a column that need only be finite, if its range proves that it is.
        """
        index, names = {name: at for at, name in enumerate(self.numeric)}, list(self.numeric)
        extreme = [names[at] for at in np.flatnonzero((np.abs(ranges) > LARGEST_VALUE).any(0))]
        suspects = {name: values[:, index[name]] for name in (*extreme, *self.contract.demanding) if name in index}
        suspects |= {
            name: spelled_out(text[name]).to_pandas()
            for name in self.contract.demanding
            if name in text and name not in index
        }
        for failure in self.contract.failures(pd.DataFrame(suspects)) if suspects else ():
            remedy = "Correct it, or change the data set's check." if failure.from_a_check else "Correct or empty it."
            position, rows = (self.text | self.numeric)[failure.column], np.isin(np.arange(len(values)), failure.rows)
            self._fault(cells, position, rows, f"is not {failure.demand}", remedy, findings)

    def _check_totals(self, cells: Cells, values: Array, findings: ReadLog) -> None:
        """Record the rows that look like totals among the others, by their names or their numbers."""
        remedy = f"Remove the totals that stand between other rows, or use {option('totals_row', 'keep')}."
        naming = sorted(
            {*sorted(self.watched)[:2], *(at for role, at in self.side.items() if role in ("id", "label", "group"))}
        )
        unnamed = unnamed_totals(values) if self.source.hand_made else np.zeros(len(values), bool)
        for position in naming:
            if is_text(cells.column(position).type):
                named = named_totals(self._compact(cells, position), values)
                self._fault(cells, position, named, "looks like a total", remedy, findings)
                unnamed &= ~named
        shown = next(iter(naming or self.numeric.values()))
        self._fault(cells, shown, unnamed, "is in a row that sums the rows beside it", remedy, findings)

    def _check_order(self, cells: Cells, times: Array, latest: float, findings: ReadLog) -> None:
        """Record the rows that are out of time order, which lags cannot take."""
        steps, remedy = np.diff(times, prepend=latest), f"Sort the rows by time for {option('lags')}."
        self._fault(cells, self.side["time"], steps < 0, "is before the row above", remedy, findings)
        if (steps == 0).any():
            findings.skipped.append("some rows share a time, and a lag takes the row above for each one's past")

    def _fault(self, cells: Cells, position: int, rows: Mask, problem: str, remedy: str, findings: ReadLog) -> None:
        """Record the masked ``rows`` of a column as bad, with the words for their ``problem`` and its remedy."""
        if not rows.any():
            return
        name = next((name for name, at in self.numeric.items() if at == position), self.source.names[position])

        def describe(row: int) -> str:
            text = cells.column(position)[row].as_py()
            return (
                f"{self.source.where}, {cells.place(row)}, column {quoted(name)}: "
                f"{quoted('' if text is None else text)} {problem}."
            )

        findings.add(name, np.flatnonzero(rows).tolist(), describe, remedy)


def _as_matrix(table: pa.Table) -> Array:
    """Return a table's numbers, with NaN for nulls. Arrow copies them in one call, without the interpreter's lock."""
    whole = table if hasattr(table, "to_tensor") else table.combine_chunks().to_batches()[0]  # in an older PyArrow
    values: Array = whole.to_tensor(null_to_nan=True, row_major=False).to_numpy()
    return values.astype(np.float64, copy=False)
