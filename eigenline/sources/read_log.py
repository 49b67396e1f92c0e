"""What reading turned up, gathered over the whole table so that every fault is reported at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from attrs import Factory, define

from eigenline.sources.messy.arithmetic import Tally
from eigenline.words import count, listing, quoted

_EXAMPLES = 3  # bad cells that are shown for each column
_MOST_COLUMNS = 20


@define
class ReadLog:
    """The bad cells, skipped rows and other findings of one pass. The logs of a table's pieces merge."""

    faults: Counter[str] = Factory(Counter)  # bad cells in each column
    examples: dict[str, list[str]] = Factory(lambda: defaultdict(list))
    remedies: dict[str, str] = Factory(dict)
    strays: dict[str, set[str]] = Factory(dict)  # some of the cells that are no number, by column
    numbers: Counter[str] = Factory(Counter)  # in the columns taken for text
    words: Counter[str] = Factory(Counter)
    skipped: list[str] = Factory(list)  # and other remarks about rows
    codes: Counter[tuple[str, float]] = Factory(Counter)  # the cells of each column and missing code
    limits: Counter[str] = Factory(Counter)  # cells such as <5
    ranges: dict[str, tuple[float, float]] = Factory(dict)
    before_last_part: dict[int, Tally] = Factory(dict)  # by the number of each text file that is read in parts

    @property
    def notes(self) -> list[str]:
        """Return the remarks for the summary: skipped rows, missing codes, and cells such as <5."""
        notes = list(self.skipped)
        if self.codes:
            codes = listing(f"{code:.10g}" for code in sorted({code for _, code in self.codes}))
            notes.append(
                f"taken for a missing code: {codes} in "
                f"{listing(dict.fromkeys(name for name, _ in self.codes))} ({count(self.codes.total(), 'cell')}). "
                "A column that is named in the include setting stays as it is"
            )
        if self.limits:
            notes.append(
                f"taken at the limit, so that <5 is 5: {count(self.limits.total(), 'cell')} with a limit in "
                f"{listing(self.limits)}"
            )
        return notes

    def widen(self, ranges: Iterable[tuple[str, Sequence[float]]]) -> None:
        """Extend each named column's range of values to include the given (low, high)."""
        for name, (low, high) in ranges:
            if low <= high:
                least, most = self.ranges.get(name, (low, high))
                self.ranges[name] = min(low, least), max(high, most)

    def add_up(self, file: int, part: Tally) -> None:
        """Add a part's tally to those of the file's earlier parts, against which a totals row is checked."""
        self.before_last_part[file] = self.before_last_part[file] + part if file in self.before_last_part else part

    def add(self, column: str, rows: Sequence[int], describe: Callable[[int], str], remedy: str) -> None:
        """Record a column's bad cells and their remedy. The first few are worded by ``describe(row)``."""
        self.faults[column] += len(rows)
        room = _EXAMPLES - len(self.examples[column]) if len(self.remedies) < 2 * _MOST_COLUMNS else 0
        self.examples[column] += [describe(int(row)) for row in rows[: max(room, 0)]]
        self.remedies.setdefault(column, remedy)

    def absorb(self, later: "ReadLog") -> None:
        """Merge the log of a later piece into this one."""
        self.faults += later.faults
        self.strays |= {name: self.strays.get(name, set()) | cells for name, cells in later.strays.items()}
        self.numbers += later.numbers
        self.words += later.words
        self.skipped += later.skipped
        self.codes += later.codes
        self.limits += later.limits
        self.widen(later.ranges.items())
        for file, part in later.before_last_part.items():
            self.add_up(file, part)
        self.remedies = later.remedies | self.remedies
        for column, examples in later.examples.items():
            self.examples[column] = (self.examples[column] + examples)[:_EXAMPLES]

    def messages(self, columns: Iterable[str]) -> list[str]:
        """Return the lines of an error message on these columns: examples of bad cells, and each remedy."""
        faulty = list(columns)
        lines = []
        for column in faulty[:_MOST_COLUMNS]:
            lines += self.examples[column]
            more = self.faults[column] - len(self.examples[column])
            others = f"{count(more, 'more cell')} of {quoted(column)} like that. " if more else ""
            lines.append(f"  {others}{self.remedies[column]}")
        if len(faulty) > _MOST_COLUMNS:
            lines.append(f"{count(len(faulty) - _MOST_COLUMNS, 'more column')} with bad cells.")
        return lines
