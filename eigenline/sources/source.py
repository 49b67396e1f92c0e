"""What every kind of file offers: column names, and its cells in Arrow tables."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import field, frozen

from eigenline.core import Indices
from eigenline.errors import InputError, option
from eigenline.sources.block import spelled_out
from eigenline.sources.messy.numbers import DecimalEvidence, decimal_evidence_in
from eigenline.words import quoted

HEAD_ROWS, HEAD_CELLS = 1000, 20_000
_TEXT_TYPES = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
# What files have shown of how to read them: the decimal mark, date order, encoding, sheet, and each column's decisions.
ReadOptions = Mapping[str, str]


@frozen(eq=False)
class Cells:
    """Some rows of a file. The table's columns are named by their position in the file."""

    table: pa.Table
    place: Callable[[int], str]  # where a row is, such as "line 12"; only worked out for a message
    last: bool = False  # whether the foot of a hand-made table could be here
    notes: Sequence[str] = ()
    _distinct: dict[int, pa.DictionaryArray] = field(factory=dict, init=False)

    def column(self, position: int) -> pa.Array:
        """Return the column at this position in the file as one array, with durations as seconds."""
        chunks = self.table.column(str(position))
        array = spelled_out(chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks())
        if pa.types.is_duration(array.type):
            return pa.array(array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
        return array.cast(pa.string()) if is_text(array.type) else array

    def distinct(self, position: int) -> pa.DictionaryArray:
        """Return a column as dictionary-encoded text, so that each spelling is there once. It is cached."""
        if position not in self._distinct:
            self._distinct[position] = self.column(position).cast(pa.string()).dictionary_encode()
        return self._distinct[position]

    def take(self, rows: Indices) -> "Cells":
        """Return the rows at these positions, which still know their places in the file."""
        return Cells(self.table.take(rows), lambda row: self.place(int(rows[row])), self.last, self.notes)


class Source(ABC):
    """One file. It holds no open handle, so that it can be sent to a worker."""

    location: str
    where: str  # the file, and its sheet, for messages
    names: list[str]  # empty for a field that is no column
    indexes: frozenset[int] = frozenset()  # columns that were saved as the rows' labels
    partitions: frozenset[int] = frozenset()  # columns that come from the folders' names
    vectors: Mapping[int, range] = MappingProxyType(
        {}
    )  # for a column of lists, the columns that its numbers have become
    has_exact_rows = False  # whether `rows_estimate` is their number
    primary_key: int | None = None  # the column that a database says names the rows
    facts: list[str]  # how it was read
    read_options: dict[str, str]
    decimal = "."
    first_rows: Sequence[int] = (0,)  # of the parts that can be read separately
    rows_estimate: int
    hand_made = True  # whether it may end in a totals row

    @abstractmethod
    def head(self) -> Cells:
        """Return the first rows, unconverted."""

    @property
    def head_is_whole(self) -> bool:
        """Return whether `head` holds all of the file's rows."""
        return self.head().last if self.hand_made else len(self.head().table) >= self.rows_estimate

    @property
    def elements(self) -> set[int]:
        """Return the positions of the columns that are the elements of a vector."""
        return {at for elements in self.vectors.values() for at in elements}

    @abstractmethod
    def read(self, part: int, wanted: Sequence[int], plain: Sequence[int]) -> Iterator[Cells]:
        """Yield the rows of one part, in runs, with at least the ``wanted`` columns.

        The ``plain`` ones may come as numbers.
        """

    def read_all(self, wanted: Sequence[int], plain: Sequence[int] = ()) -> Iterator[Cells]:
        """Yield what `read` does, for one part after the other."""
        for part in range(len(self.first_rows)):
            yield from self.read(part, wanted, plain)

    def settle_decimal(self, marks: DecimalEvidence, given: str, earlier: ReadOptions, point_is_usual: bool) -> None:
        """Take the decimal mark from the option, the cells, an earlier file or custom, in that order."""
        known = given if given != "auto" else {".": "point", ",": "comma"}.get(marks.decimal or "")
        known = known or earlier.get("decimal")
        if not known and marks.doubtful and not point_is_usual:
            raise InputError(
                f"{self.where}: {quoted(marks.doubtful)} is ambiguous, and nothing else in the file says whether its "
                f"mark separates decimals or thousands. Use {option('decimal', 'point')} or "
                f"{option('decimal', 'comma')}."
            )
        self.decimal = "," if known == "comma" else "."
        if known:
            self.read_options["decimal"] = known
        if known == "comma":
            self.facts.append("decimal comma")
        elif "," in marks.doubtful:
            self.facts.append(f"{marks.doubtful} read as {marks.doubtful.replace(',', '')}")


def is_text(kind: pa.DataType) -> bool:
    """Return whether an Arrow type is one of the string types."""
    return kind.id in _TEXT_TYPES


def decimal_evidence_of(cells: Cells) -> DecimalEvidence:
    """Return what the text columns show of the decimal mark, reading only as many as it takes to be sure."""
    marks = DecimalEvidence()
    others = (int(declared.name) for declared in cells.table.schema if not pa.types.is_primitive(declared.type))
    for column in (column for column in map(cells.column, others) if is_text(column.type)):
        if any(pc.any(pc.match_substring(column, mark)).as_py() for mark in ".,"):
            marks = DecimalEvidence.total([marks, decimal_evidence_in(column)])
        if max(marks.point, marks.comma) > 4 * HEAD_ROWS + 10 * min(marks.point, marks.comma):
            break
    return marks


def by_position(columns: Iterable[pa.Array | pa.ChunkedArray]) -> pa.Table:
    """Return a table of these columns named "0", "1" and so on, as `Cells` holds them."""
    arrays = list(columns)
    return pa.Table.from_arrays(arrays, [str(position) for position in range(len(arrays))])


def strings_table(rows: Sequence[Sequence[str]], width: int) -> pa.Table:
    """Return rows of equal width as a table of text columns, with empty cells null."""
    flat = pa.array([cell or None for column in zip(*rows, strict=True) for cell in column], pa.string())
    return by_position(flat.slice(column * len(rows), len(rows)) for column in range(width))


def places(word: str, numbers: Sequence[int] | np.ndarray) -> Callable[[int], str]:
    """Return a function that words a row's place for a message, such as "line 12", from the rows' ``numbers``."""
    return lambda row: f"{word} {numbers[row]}"
