"""What kind of cell stands where in a file's first rows, and what that makes of each row."""

import re
from collections import Counter

from eigenline.sources.messy.numbers import MEASURE, is_missing, looks_numeric

Row = list[str]
Numbered = tuple[int, Row]  # the line on which a row starts, and its fields

_PROBED_COLUMNS = 300
_MOST = 0.55  # of the numeric columns
_YEAR = re.compile(r"(19|20)\d\d")
_RULE = re.compile(r":?[-=+]{3,}:?")  # drawn under a header
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[%°℃µμ²³/$€].*|units?:?|단위|[kmcnMG]?(W|V|A|J|N)|[CFK]|pts?|points|USD|EUR|KRW|count|-"
    rf"|(?i:{MEASURE}s?)"
)


def is_comment(row: Row) -> bool:
    """Return whether a row starts with #, // or a code fence. An error such as #N/A does not count."""
    first = row[0].lstrip() if row else ""
    return first.startswith(("#", "//", "```")) and not is_missing(first)


class Shape:
    """Which cells of the first rows are numbers (n), other text (t), missing (m) or empty ( )."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.kinds = ["".join(map(_kind, row[:_PROBED_COLUMNS])) for row in rows]
        data = [at for at, kinds in enumerate(self.kinds) if "n" in kinds and not _is_remark(rows[at], kinds)]
        data = data or list(range(len(rows)))
        self.width = max(Counter(len(rows[at]) for at in data).items(), key=lambda found: (found[1], found[0]))[0]
        usual = [self.kinds[at] for at in data if len(rows[at]) == self.width]
        columns = ["".join(column) for column in zip(*usual, strict=True)]
        self.numeric = [at for at, column in enumerate(columns) if column.count("n") >= max(column.count("t"), 1)]
        self.textual = [at for at, column in enumerate(columns) if column.count("t") > column.count("n")]
        self.first_data = next((at for at in data if self._is_data(at)), data[0] if self.numeric else 0)

    def among_numeric(self, at: int) -> str:
        """Return the kinds of a row's cells in the numeric columns, one letter each."""
        kinds = self.kinds[at].ljust(min(self.width, _PROBED_COLUMNS))
        return "".join(kinds[column] for column in self.numeric)

    def _is_data(self, at: int) -> bool:
        kinds = self.among_numeric(at)
        if self._has_years(at) and at + 1 < len(self.rows) and set(self.among_numeric(at + 1)) == {"t"}:
            return False  # the upper row of a header
        return bool(kinds) and "t" not in kinds and kinds.count("n") + kinds.count("m") > _MOST * len(kinds)

    def _numeric_cells(self, at: int) -> list[str]:
        return [self.rows[at][column].strip() for column in self.numeric if column < len(self.rows[at])]

    def _has_years(self, at: int) -> bool:
        cells = list(filter(None, self._numeric_cells(at)))
        return len(cells) > 1 and all(map(_YEAR.fullmatch, cells))

    def describes_columns(self, at: int) -> bool:
        """Return whether a row under the header holds a survey's questions, or the year of each column."""
        if set(self.among_numeric(at)) == {"t"}:
            cells = set(self._numeric_cells(at))
            return len(cells) == len(self.numeric) > 2 and any(" " in cell and not cell.isupper() for cell in cells)
        nameless = bool(self.textual) and "t" not in self.kinds[at]
        return nameless and self._has_years(at) and not any(map(self._has_years, range(at + 1, len(self.rows))))

    def filled(self, at: int) -> int:
        """Return the number of cells in a row that are not empty."""
        return len(self.kinds[at]) - self.kinds[at].count(" ")

    def distinct_words(self, at: int) -> int:
        """Return the number of different texts in a row that are not numbers."""
        cells = map(str.strip, self.rows[at][:_PROBED_COLUMNS])
        return len({cell for cell in cells if cell and not looks_numeric(cell)})

    def could_be_header(self, at: int) -> bool:
        """Return whether a row is full enough, and has enough words, to name the columns."""
        wordy = "t" in self.among_numeric(at) or self.kinds[at].count("t") > len(self.textual)
        wordy |= at < self.first_data and self.kinds[at].count("t") == len(self.textual) > len(self.numeric)
        return wordy and self.filled(at) > _MOST * len(self.numeric)

    def is_units(self, at: int) -> bool:
        """Return whether a row gives the columns' units, or is a line drawn under the header."""
        kinds, row = self.among_numeric(at), self.rows[at]
        if {cell.strip() for cell in row} <= {"", "-"}:  # no units, and no name either
            return True
        if all(_RULE.fullmatch(cell.strip()) for cell in row if cell.strip()):
            return True
        if "t" not in kinds or is_comment(row):
            return False
        cells = [row[column].strip() for column, kind in zip(self.numeric, kinds, strict=True) if kind == "t"]
        known = sum(bool(_UNIT.fullmatch(cell)) for cell in cells)
        nameless = all(not row[c].strip() or _UNIT.fullmatch(row[c].strip()) for c in self.textual if c < len(row))
        unnamed_row = bool(self.textual) and not all(map(str.isupper, cells))  # ERR and OFF are readings
        if numbers := self.kinds[at].count("n"):  # a unit such as 1 or 1000 EUR
            return bool(self.textual) and nameless and known >= numbers
        return 2 * known >= len(cells) or (nameless and len(set(cells)) > 1 and (known > 0 or unnamed_row))


def _kind(cell: str) -> str:
    return " " if not cell.strip() else "m" if is_missing(cell) else "n" if looks_numeric(cell) else "t"


def _is_remark(row: Row, kinds: str) -> bool:
    return is_comment(row) and 2 * kinds.count("n") < len(kinds) - 1
