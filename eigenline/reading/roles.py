"""What each column is for, judged from the options, its name and its first cells."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from itertools import takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import field, frozen

from eigenline.errors import InputError
from eigenline.reading.dates import is_compact_date, looks_like_date
from eigenline.reading.names import Lookup
from eigenline.reading.numbers import is_missing, looks_numeric
from eigenline.reading.source import Cells, Source, is_text
from eigenline.reading.totals import MOST_SUMMARY_ROWS, summary_label
from eigenline.schemas.settings import Settings
from eigenline.words import quoted

SIDE_ROLES = ("id", "label", "target", "group", "time")
BY_OPTION = "excluded by --exclude"
_ID_NAME = re.compile(r"(?i:id|uuid|id[ _][^(\[]*|.*[ _.-]id|아이디)|.*[a-z](Id|ID)")
_KEY_NAME = re.compile(r"(?i:.*[ _.](no|nr|number|code|key)\.?|.*#|sku|.+(번호|코드))|[A-Z]{3,}ID")  # if it comes first
_COUNTER_NAME = re.compile(
    r"(row|record|sample|obs|observation|case|serial|line|index)?[ _.]?(no|nr|num|number|n|#|idx|seq)?\.?"
    r"|s[lr]?[ _.]*no\.?|번호|순번|연번",
    re.I,
)
_DATE_NAME = re.compile(r".*(date|day|time|날짜|일자|일시).*", re.IGNORECASE)
_MOST_WORDED_CLASSES = 10
_LEAST_COUNTER_ROWS, _LEAST_KEY_ROWS = 20, 8


@frozen
class Roles:
    """The columns that are read as numbers, those read beside them, and why the others are left out."""

    numeric: list[str]
    side: dict[str, str]  # role to column
    excluded: dict[str, str]
    unsure: frozenset[str] = field(factory=frozenset)  # only the first rows say whether these are text or numbers


@frozen(eq=False)
class Profile:
    """One column's first cells."""

    name: str
    cells: pa.Array

    @cached_property
    def texts(self) -> list[str]:
        texts = pc.cast(self.cells.drop_null(), pa.string()).to_pylist()
        return [text.strip() for text in texts if not is_missing(text)]

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The cells, if they are all plain numbers."""
        try:
            return pc.cast(self.cells.drop_null(), pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None

    @cached_property
    def kind(self) -> str:
        """``number``, ``text``, ``date``, ``empty`` or ``other``."""
        kind = self.cells.type
        if pa.types.is_temporal(kind):
            return "date"
        if not is_text(kind):
            return "other" if self.numbers is None else "empty" if pa.types.is_null(kind) else "number"
        if self.numbers is not None and len(self.numbers):
            return "number"
        numbers = [text for text in self.texts if looks_numeric(text)]
        words = [text for text in self.texts if not looks_numeric(text)]
        if not self.texts:
            return "empty"
        # A column with many numbers and one word that repeats, such as "offline", is a measurement too.
        if len(numbers) >= len(words) or len(set(numbers)) > len(set(words)):
            return "number"
        return "date" if 2 * sum(map(looks_like_date, words)) > len(words) else "text"

    @property
    def is_whole(self) -> bool:
        return self.numbers is not None and bool(np.isfinite(self.numbers).all() and (self.numbers % 1 == 0).all())

    @property
    def is_distinct(self) -> bool:
        return len(set(self.texts)) >= max(0.9 * len(self.cells), 1)

    @property
    def has_worded_classes(self) -> bool:
        """Few values, some of them words that are no stray cell: yes, no and maybe, or 1, 2 and 3+."""
        values = Counter(self.texts)
        words = [text for text in values if text.isalpha() or not looks_numeric(text)]
        is_class = (values[word] > 1 or len(values) <= 2 or 2 * len(words) > len(values) for word in words)
        return len(values) <= _MOST_WORDED_CLASSES and any(is_class)

    def why_no_measurement(self, first: bool) -> str:
        """Why a column of numbers is no feature; empty if it is one. Being unique or rising is no reason."""
        if _ID_NAME.fullmatch(self.name) and (self.is_whole or not any(set(text) & set(".,") for text in self.texts)):
            return "an id"
        if not self.is_whole or self.numbers is None:
            return ""
        if len(self.numbers) > 1 and (np.diff(self.numbers) == 1).all():
            from_start = first and self.numbers[0] in (0, 1) and len(self.numbers) >= _LEAST_COUNTER_ROWS
            if from_start or _COUNTER_NAME.fullmatch(self.name):
                return "a row counter"
        unrepeated = len(set(self.numbers)) == len(self.numbers) >= _LEAST_KEY_ROWS
        if unrepeated and _COUNTER_NAME.fullmatch(self.name) and np.ptp(self.numbers) < 1.25 * len(self.numbers):
            return "a row counter"  # since sorted, or with rows deleted
        if first and ((unrepeated and _KEY_NAME.fullmatch(self.name)) or any(re.match(r"0\d", t) for t in self.texts)):
            return "an id"
        stamps = bool(re.search("timestamp|epoch|unix", self.name, re.IGNORECASE)) and self.numbers.min() > 1e8
        return (
            "a date or time"
            if stamps or (_DATE_NAME.fullmatch(self.name) and all(map(is_compact_date, self.texts)))
            else ""
        )


def profiles_of(source: Source, head: Cells) -> dict[int, Profile]:
    rows = len(head.table)
    if head.last:  # a totals row must not make a row counter look like a measurement
        foot = head.table.slice(max(rows - MOST_SUMMARY_ROWS, 1)).select(range(min(head.table.num_columns, 5)))
        rows -= len(list(takewhile(summary_label, (list(row.values()) for row in reversed(foot.to_pylist())))))
    return {at: Profile(name, head.column(at)[:rows]) for at, name in enumerate(source.names) if name}


def assign_roles(source: Source, profiles: Mapping[int, Profile], settings: Settings) -> Roles:
    lookup = Lookup(source.names, source.where)
    given = {
        role: lookup.require(getattr(settings, role), f"--{role}") for role in SIDE_ROLES if getattr(settings, role)
    }
    excluded = {lookup.require(name, "--exclude"): BY_OPTION for name in settings.exclude}
    included = {lookup.require(name, "--include") for name in settings.include}
    excluded |= {position: f"the {role} column" for role, position in given.items()}
    if both := included & set(excluded):
        name = source.names[min(both)]
        raise InputError(f"{quoted(name)} is in --include, but is also {excluded[min(both)]}. Give it one role.")
    first = next((position for position in profiles if position not in source.unnamed), None)
    numeric, unsure, id_ranks = [], set(), {}
    for position, profile in profiles.items():
        if position in excluded:
            continue
        reason = "" if position in included else _reason(profile, position in source.unnamed, position == first)
        if reason:
            excluded[position] = reason
            id_ranks[position] = _id_rank(profile, reason)
        else:
            numeric.append(profile.name)
        if position not in included and (reason == "text" or profile.kind == "empty"):
            unsure.add(profile.name)
    best = min((position for position, rank in id_ranks.items() if rank), key=id_ranks.__getitem__, default=None)
    if "id" not in given and best is not None:
        given["id"], excluded[best] = best, f"{excluded[best]}, which names the rows"
    side = {role: source.names[position] for role, position in given.items()}
    return Roles(numeric, side, {source.names[at]: excluded[at] for at in sorted(excluded)}, frozenset(unsure))


def _reason(profile: Profile, unnamed: bool, first: bool) -> str:
    if unnamed:
        return "an unnamed index"
    if profile.kind == "number":
        return profile.why_no_measurement(first)
    return {"empty": "", "text": "text", "date": "a date or time"}.get(profile.kind, f"of type {profile.cells.type}")


def _id_rank(profile: Profile, reason: str) -> int:
    """How well a left-out column would name the rows: 1 is best, and 0 not at all."""
    if profile.kind == "other":
        return 0
    if reason == "an unnamed index":
        return 4 if profile.kind == "number" else 1
    if reason == "an id" or _ID_NAME.fullmatch(profile.name):
        return 1 if profile.is_distinct or profile.name.lower() == "id" else 6
    return {"text": 2, "a row counter": 3, "a date or time": 5}[reason] if profile.is_distinct else 0
