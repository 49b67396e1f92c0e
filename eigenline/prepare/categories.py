"""Text columns as numbers: one 0/1 column for each level of a category, or one number for an ordered scale."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from functools import cached_property

import numpy as np
import pyarrow as pa
from attrs import frozen

from eigenline.core import Array, Indices

RARE_SHARE = 0.01  # of the rows. FAMD gives every level the same inertia, so a rarer one would make a component
POOLED = "(other)"
MISSING, UNSEEN = -1, -2
_SLIPS, _ROWS_FOR_A_SLIP = 0.01, 20  # a scale may have this share of other cells, or one among this many rows

# Each scale in rising order; the words of one step are alternatives.
_SCALES = [
    [step.split("|") for step in scale.split(" < ")]
    for scale in (
        "strongly disagree|completely disagree|totally disagree|disagree strongly < disagree|mostly disagree"
        " < somewhat disagree|slightly disagree|tend to disagree|disagree a little"
        " < neutral|undecided|neither|neither agree nor disagree|neither disagree nor agree"
        " < somewhat agree|slightly agree|tend to agree|agree a little < agree|mostly agree"
        " < strongly agree|completely agree|totally agree|agree strongly",
        "never|none of the time < almost never|hardly ever|very rarely < rarely|seldom|a little of the time"
        " < occasionally < sometimes|some of the time < fairly often < often|frequently|a lot of the time"
        " < very often|very frequently < usually|most of the time < almost always < always|all of the time",
        "never < yearly|annually < quarterly < monthly < weekly < daily",
        "very dissatisfied|very unsatisfied < dissatisfied|unsatisfied < somewhat dissatisfied"
        " < neutral|neither satisfied nor dissatisfied < somewhat satisfied < satisfied < very satisfied",
        "very unlikely < unlikely < somewhat unlikely < neutral < somewhat likely < likely < very likely",
    )
]
_NO_ANSWER = {
    "don't know",
    "don’t know",
    "dont know",
    "do not know",
    "not applicable",
    "prefer not to say",
    "no answer",
}

Counts = Mapping[str | None, int]  # the rows of each spelling; None for those with no value


def level_key(text: str) -> str:
    """Return what two spellings of one level share, such as ``Agree.`` and ``agree``, or ``3.0`` and ``3``."""
    key = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", text)).casefold()
    return re.sub(r"^(-?\d+)\.0$", r"\1", key.rstrip(".,;! ") or key)


@frozen(eq=False)
class Category:
    """A text column's levels. With ``steps`` each stands for a number: its place in an order, or its average target."""

    name: str
    levels: list[str]  # the last is POOLED if rare levels have a column together
    rare: list[str]  # seen, but with no column of their own
    shares: Array
    steps: Array | None = None  # one for each level, or a row of them where it ``predicts`` several classes
    predicts: Sequence[str] = ()  # the classes whose shares the steps are, or "" for a numeric target

    @property
    def feature_names(self) -> list[str]:
        """Return the names of the features that it becomes, such as "colour = red" for each level."""
        if self.steps is None:
            return [f"{self.name} = {level}" for level in self.levels]
        return [f"{self.name} (for {label})" for label in self.predicts] if len(self.predicts) > 1 else [self.name]

    @cached_property
    def _code_of(self) -> dict[str, int]:
        codes = dict.fromkeys(map(level_key, self.rare), len(self.levels))
        codes |= {level_key(level): code for code, level in enumerate(self.levels)}
        return codes | {level: code for code, level in enumerate(self.levels)}  # two levels may share a key

    def code(self, text: str | None) -> int:
        """Return a level's position; or one past the last for a rare level, or MISSING, or UNSEEN."""
        if text is None or (self.steps is not None and level_key(text) in _NO_ANSWER - self._code_of.keys()):
            return MISSING
        return self._code_of[text] if text in self._code_of else self._code_of.get(level_key(text), UNSEEN)

    def codes(self, text: pa.Array) -> Indices:
        """Return the `code` of each cell."""
        distinct = text.dictionary_encode()
        known = np.array([*map(self.code, distinct.dictionary.to_pylist()), MISSING], np.intp)
        return known.take(distinct.indices.fill_null(-1).to_numpy())

    def encode(self, text: pa.Array) -> Array:
        """Return the cells as features (rows by features), with NaN where missing.

        A level with no column of its own is pooled, or else is the average.
        """
        if self.steps is not None:
            steps = self.steps.reshape(len(self.levels), -1)
            return np.pad(steps, ((0, 3), (0, 0)), constant_values=np.nan)[self.codes(text)]
        indicators = np.eye(len(self.levels))
        other = indicators[-1] if self.levels[-1] == POOLED else self.shares
        return np.vstack([indicators, other, other, np.nan * other]).T.take(self.codes(text), 1).T


def nominal(name: str, counts: Counts) -> Category | None:
    """Return the column as an unordered category; None if it has one level or most rows are in rare ones."""
    sizes, spelling = _by_level(counts)
    rows = sizes.total()
    common = sorted(key for key, size in sizes.items() if size >= max(RARE_SHARE * rows, 2))
    rest = rows - sum(sizes[key] for key in common)
    pooled = [POOLED] if rest >= RARE_SHARE * rows else []
    if 2 * rest > rows or len(common) + len(pooled) < 2:
        return None
    shares = np.array([*(sizes[key] for key in common), *([rest] if pooled else [])], float)
    rare = sorted(spelling[key] for key in sizes.keys() - set(common))
    return Category(name, [*map(spelling.__getitem__, common), *pooled], rare, shares / shares.sum())


def spellings(counts: Counts, least_rows: int) -> tuple[list[str], list[str]]:
    """Return the levels that have so many rows, and the others, each in its commonest spelling."""
    sizes, spelling = _by_level(counts)
    common = [spelling[key] for key in sorted(sizes) if sizes[key] >= least_rows]
    return common, [spelling[key] for key in sorted(sizes) if sizes[key] < least_rows]


def declared(name: str, levels: Sequence[str]) -> Category:
    """Return the category for an order that the user gave, lowest first, as the numbers 1, 2, 3..."""
    return Category(name, list(levels), [], np.empty(0), np.arange(1.0, len(levels) + 1))


def known_scales(columns: Mapping[str, Counts]) -> dict[str, Category]:
    """Return an ordered category for each column that holds a common scale, such as of agreement or frequency.

    The steps that any of a scale's columns use are numbered 1, 2, 3..., so that the items of a questionnaire agree.
    A few slips such as ``Agre`` do not undo a scale: they count as gaps.
    """
    sizes = {name: _by_level(counts)[0] for name, counts in columns.items()}
    found: dict[str, Category] = {}
    for scale in _SCALES:
        step_of = {word: step for step, words in enumerate(scale) for word in words}
        names = [
            name
            for name, level_sizes in sizes.items()
            if name not in found and _is_on_scale(level_sizes, step_of.keys())
        ]
        if used := sorted({step_of[word] for name in names for word in sizes[name] if word in step_of}):
            steps = np.interp(list(step_of.values()), [-1, *used, len(scale)], np.arange(len(used) + 2))
            found |= {name: Category(name, list(step_of), [], np.empty(0), steps) for name in names}
    return found


def _is_on_scale(sizes: Counter[str], words: Set[str]) -> bool:
    slips = sum(sizes[word] for word in sizes.keys() - words - _NO_ANSWER)
    allowed = np.ceil(_SLIPS * sizes.total()) if sizes.total() >= _ROWS_FOR_A_SLIP else 0
    return len(sizes.keys() & words) > 1 and slips <= allowed


def _by_level(counts: Counts) -> tuple[Counter[str], dict[str, str]]:
    """Return the number of rows of each level, and its commonest spelling, both by `level_key`."""
    spelled: dict[str, list[str]] = defaultdict(list)
    for text in sorted(text for text in counts if text is not None):
        spelled[level_key(text)].append(text)
    sizes = Counter({key: sum(counts[text] for text in texts) for key, texts in spelled.items()})
    return sizes, {key: max(texts, key=counts.__getitem__) for key, texts in spelled.items()}
