"""What a column holds, judged from its first cells or, where those cannot tell, from all of them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve, frozen

from eigenline.core import Array
from eigenline.sources.columns.names import Lookup
from eigenline.sources.messy import dates, numbers
from eigenline.sources.messy.numbers import Style, is_missing, looks_numeric
from eigenline.sources.messy.totals import MOST_SUMMARY_ROWS, summary_label
from eigenline.sources.source import Cells, Source, is_text

_MOST_CLASSES = 10
_LEAST_CODE_DIGITS = 4


@frozen(eq=False)
class ColumnProfile:
    """Some or all of one column's cells, with what they show of its kind and its way of writing numbers."""

    name: str
    cells: pa.Array
    decimal: str = "."
    decimal_is_given: bool = False

    @cached_property
    def texts(self) -> list[str]:
        """Return the cells that are not missing, as trimmed text."""
        texts = [] if pa.types.is_nested(self.cells.type) else pc.cast(self.cells.drop_null(), pa.string()).to_pylist()
        absent = set(filter(is_missing, set(texts)))
        return [text.strip() for text in texts if text not in absent]

    def _cells_that(self, matches: Callable[[str], object]) -> int:
        """Return how many of the `texts` match. Each spelling is tried once."""
        return sum(cells for text, cells in Counter(self.texts).items() if matches(text))

    @cached_property
    def numbers(self) -> Array | None:
        """Return the cells that are not null if they are all plain numbers, and otherwise None."""
        if pa.types.is_float64(self.cells.type) and not self.cells.null_count:
            return self.cells.to_numpy()
        try:
            return pc.cast(self.cells.drop_null(), pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None

    @cached_property
    def style(self) -> Style:
        """Return how the column writes numbers: its decimal mark, and any unit."""
        if not is_text(self.cells.type) or (self.numbers is not None and self.decimal == "."):
            return Style(self.decimal)
        return numbers.style_of(self.name, self.cells, self.decimal, self.decimal_is_given)

    @cached_property
    def values(self) -> Array:
        """Return a number for each cell, read in the column's style, with NaN where it holds none."""
        if self.numbers is not None and len(self.numbers) == len(self.cells) and self.style == Style():
            return self.numbers
        return numbers.to_numbers(self.cells, self.style)[0]

    @cached_property
    def present(self) -> Array:
        """Return the finite numbers among `values`."""
        return self.values[np.isfinite(self.values)]

    @cached_property
    def kind(self) -> Literal["number", "text", "date", "empty", "other"]:
        """Return what the column mostly holds. Yes and no, and durations, count as numbers."""
        kind = self.cells.type
        if pa.types.is_temporal(kind):
            return "date"
        if not is_text(kind):
            return "other" if self.numbers is None else "empty" if pa.types.is_null(kind) else "number"
        if self.numbers is not None and len(self.numbers):
            return "number"
        if not self.texts:
            return "empty"
        if self.is_yes_or_no:
            return "text" if set(self.texts) == {"NO"} else "number"  # Norway
        if dates.are_durations(self.name, self.texts) or self._is_mostly_numbers():
            return "number"
        return "date" if 2 * self._cells_that(dates.looks_like_date) > len(self.texts) else "text"

    def _is_mostly_numbers(self) -> bool:
        """Return whether the cells are numbers with strays such as "offline", and not codes or classes with digits."""
        counts = Counter(self.texts)
        amounts = {text for text in counts if numbers.looks_like_amount(text)}
        limits = {text for text in amounts if text[0] in numbers.LIMITS}
        words = counts.keys() - amounts | (limits if 2 * len(limits) > len(amounts) else set())
        amounts, worded = amounts - words, sum(counts[word] for word in words)
        classes = [word for word in words if any(map(str.isdigit, word))]  # "3+", "5 to 9", "C123"
        if len(counts) <= _MOST_CLASSES and (any(counts[word] > 1 for word in classes) or 2 * worded > len(self.texts)):
            return False
        if words and 3 * len(counts) < len(self.texts) and not any(map(looks_numeric, amounts)):  # 100m, Mile
            return False
        if (len(classes) > 2 and worded > len(self.texts) / 10) or self.is_code_like(classes):
            return False
        return 2 * worded <= len(self.texts) or len(amounts) > len(words)

    def is_code_like(self, words: Collection[str]) -> bool:
        """Return whether the column's digits and these ``words`` are codes.

        One word shows that if it is a number of the usual length with letters on it, as 84970S is beside 85123.
        Beside numbers of any length it takes several that start with a letter, as c168 does.
        """
        widths = Counter(len(text) for text in self.texts if text.isdigit())
        most = 0.9 * self._cells_that(looks_numeric)
        if widths.total() <= most:
            return False
        if sum(bool(re.fullmatch(r"[A-Za-z]+-?\d+", word)) for word in words) > 2:
            return True
        width, cells = widths.most_common(1)[0]
        if width < _LEAST_CODE_DIGITS or cells < most:
            return False
        coded = (word for word in words if re.fullmatch(rf"[A-Za-z]*-?\d{{{width}}}-?[A-Za-z]*", word))
        return not all(map(numbers.looks_like_amount, coded))

    @property
    def is_yes_or_no(self) -> bool:
        """Return whether the column is text that says only yes, no, true or false, perhaps among 0 and 1."""
        if not is_text(self.cells.type) or self.numbers is not None:
            return False
        said = {text.lower() for text in self.texts} - {"0", "1"}
        return bool(said) and said <= {*numbers.TRUE, *numbers.FALSE}

    @property
    def has_numbers(self) -> bool:
        """Return whether so many cells are numbers that finding more, further down, would tell nothing new."""
        found, words = numbers.count_numbers(self.cells.cast(pa.string()))
        return 3 * found > words

    @property
    def is_distinct(self) -> bool:
        """Return whether at least nine in ten of the cells are different, so that they could name the rows."""
        return len(set(self.texts)) >= max(0.9 * len(self.cells), 1)

    @property
    def has_letter_codes(self) -> bool:
        """Return whether the cells are short and in capitals, as EMEA and DE are, so that NA is one of them."""
        coded = self._cells_that(re.compile("[A-Z]{2,5}").fullmatch) if is_text(self.cells.type) else 0
        return coded > 0.9 * len(self.texts) and not self.is_yes_or_no

    @property
    def has_leading_zeros(self) -> bool:
        """Return whether any cell is text such as 007, which suggests a code."""
        return is_text(self.cells.type) and bool(pc.any(pc.match_substring_regex(self.cells, r"^0\d")).as_py())

    @property
    def has_worded_classes(self) -> bool:
        """Return whether there are few values, and some are words that are no stray cell, such as yes and no."""
        values = Counter(self.texts)
        words = [text for text in values if text.isalpha() or not looks_numeric(text)]
        is_class = (values[word] > 1 or len(values) <= 2 or 2 * len(words) > len(values) for word in words)
        return len(values) <= _MOST_CLASSES and not self.style.unit.isalpha() and any(is_class)


def profiles_of(source: Source, decimal_is_given: bool) -> dict[int, ColumnProfile]:
    """Return the profile of each named column's first cells, by position."""
    head = source.head()
    rows = _above_the_foot(head)
    return {
        at: ColumnProfile(name, head.column(at)[:rows], source.decimal, decimal_is_given)
        for at, name in enumerate(source.names)
        if name
    }


def in_full(
    sources: Sequence[Source], profiles: Mapping[int, ColumnProfile], wanted: Sequence[int]
) -> dict[int, ColumnProfile]:
    """Return the profiles of the ``wanted`` columns over all the rows of every file, read in one pass.

    Of a column of yes and no, only the spellings are kept.
    """
    spelled = {at for at in wanted if profiles[at].is_yes_or_no}
    pieces = {at: [profiles[at].cells] if at in spelled else [] for at in wanted}
    plain = [at for at, head in profiles.items() if at not in pieces and head.numbers is not None]  # for speed
    for source in sources if wanted else ():
        found = Lookup(source.names, source.where).find_all([profiles[at].name for at in wanted])
        positions = {at: position for at, position in zip(wanted, found, strict=True) if position is not None}
        for cells in source.read_all(list(positions.values()), plain if source.names == sources[0].names else ()):
            rows = _above_the_foot(cells)
            for at, position in positions.items():
                column = cells.column(position)[:rows]
                if column.type == profiles[at].cells.type:
                    pieces[at].append(pc.unique(column) if at in spelled else column)
    return {at: evolve(profiles[at], cells=pa.concat_arrays(arrays)) for at, arrays in pieces.items()}


def _above_the_foot(cells: Cells) -> int:
    """Return how many rows lie above any totals rows, which could make a serial number look like a measurement."""
    rows = len(cells.table)
    if not cells.last:
        return rows
    foot = cells.table.slice(max(rows - MOST_SUMMARY_ROWS, 1)).select(range(min(cells.table.num_columns, 5)))
    return rows - len(list(takewhile(summary_label, (list(row.values()) for row in reversed(foot.to_pylist())))))
