"""What reading turned up, gathered over the whole table so that every fault is reported at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from attrs import Factory, define

from eigenline.words import count, quoted

_EXAMPLES = 3
_MOST_COLUMNS = 20


@define
class Findings:
    faults: Counter[str] = Factory(Counter)  # bad cells in each column
    examples: dict[str, list[str]] = Factory(lambda: defaultdict(list))
    remedies: dict[str, str] = Factory(dict)
    numbers: Counter[str] = Factory(Counter)  # in the columns taken for text
    words: Counter[str] = Factory(Counter)
    notes: list[str] = Factory(list)

    def add(self, column: str, rows: Sequence[int], describe: Callable[[int], str], remedy: str) -> None:
        self.faults[column] += len(rows)
        room = _EXAMPLES - len(self.examples[column]) if len(self.remedies) < 2 * _MOST_COLUMNS else 0
        self.examples[column] += [describe(int(row)) for row in rows[: max(room, 0)]]
        self.remedies.setdefault(column, remedy)

    def absorb(self, later: "Findings") -> None:
        self.faults += later.faults
        self.numbers += later.numbers
        self.words += later.words
        self.notes += later.notes
        self.remedies = later.remedies | self.remedies
        for column, examples in later.examples.items():
            self.examples[column] = (self.examples[column] + examples)[:_EXAMPLES]

    def messages(self, columns: Iterable[str]) -> list[str]:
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
