"""What each column is for, judged from the options, its name and its first cells."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import takewhile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from attrs import field, frozen

from eigenline.core.validation.folds import FOLDS, LEAST_FOLDS
from eigenline.core.validation.target import looks_like_classes
from eigenline.errors import InputError
from eigenline.schemas.settings import Settings
from eigenline.sources import keys
from eigenline.sources.messy.dates import looks_like_date
from eigenline.sources.messy.numbers import is_missing, looks_numeric
from eigenline.sources.messy.totals import MOST_SUMMARY_ROWS, summary_label
from eigenline.sources.names import Lookup
from eigenline.sources.source import Cells, Source, is_text
from eigenline.words import listing, quoted

SIDE_ROLES = ("id", "label", "target", "group", "time", "weight")
BY_OPTION = "excluded by --exclude"
_MOST_WORDED_CLASSES = 10
_LEAST_GROUPS = 10
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|\.\.\.1|level_0")  # as pandas and R name one that they read back


@frozen
class Roles:
    """The columns that are read as numbers, those read beside them, and why the others are left out."""

    numeric: list[str]
    side: dict[str, str]  # role to column
    excluded: dict[str, str]
    text: Sequence[str] = ()  # text that repeats, and so may be categories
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

    @property
    def is_doubtful(self) -> bool:
        return self.numbers is not None and self.is_whole and keys.is_doubtful(self.name, self.numbers, self.cells)

    def why_no_measurement(self, first: bool) -> str:
        """Why a column of numbers is no feature; empty if it is one."""
        if keys.is_id_name(self.name) and (self.is_whole or not any(set(text) & set(".,") for text in self.texts)):
            return "an id"
        if self.numbers is None or not len(self.numbers) or not self.is_whole:
            return ""
        return keys.why_no_measurement(self.name, self.numbers, self.cells, first)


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
    if "target" in given and not given.keys() & {"group", "time"}:
        candidates = [at for at in id_ranks if keys.may_name_groups(source.names[at])]
        candidates += [given["id"]] if settings.id else []
        sizes = {at: _usable_groups(profiles[at], profiles[given["target"]]) for at in candidates}
        if any(sizes.values()):
            given["group"] = max(sizes, key=sizes.__getitem__)
    side = {role: source.names[position] for role, position in given.items()}
    text = [each.name for each in profiles.values() if each.name in unsure - {*side.values()} and each.kind == "text"]
    text = [name for name in text if not profiles[source.names.index(name)].is_distinct]
    return Roles(numeric, side, {source.names[at]: excluded[at] for at in sorted(excluded)}, text, frozenset(unsure))


def _usable_groups(column: Profile, target: Profile) -> int:
    """How many groups the column makes of the rows with a target; 0 if it repeats nothing, or would spoil the folds."""
    if "other" in (column.kind, target.kind):
        return 0
    rows = pd.DataFrame({"group": _as_series(column), "target": _as_series(target)}).dropna()
    sizes = rows["group"].value_counts()
    if not _LEAST_GROUPS <= len(sizes) < len(rows) or sizes.max() > len(rows) / FOLDS:
        return 0
    has_classes = target.kind != "number" or (target.numbers is not None and looks_like_classes(target.numbers))
    codes_the_class = has_classes and rows.groupby("target")["group"].nunique().median() < LEAST_FOLDS
    return 0 if codes_the_class else len(sizes)


def _as_series(profile: Profile) -> pd.Series:
    return profile.cells.cast(pa.string()).to_pandas()


def notes_on_roles(roles: Roles, profiles: Mapping[int, Profile], settings: Settings) -> Iterator[str]:
    """The guesses that the user may want to overrule."""
    features = set(roles.numeric) - set(settings.include)
    if doubtful := [each.name for each in profiles.values() if each.name in features and each.is_doubtful]:
        yield f"Used as measured, but possibly a code or a date: {listing(doubtful)}. If so, pass --exclude."
    if "group" in roles.side and not settings.group:
        yield (
            f"Rows with the same {roles.side['group']} stay in one fold, so that none is tested on its near-copy. "
            "--group names another column for that."
        )


def _reason(profile: Profile, unnamed: bool, first: bool) -> str:
    if unnamed or _SAVED_INDEX.fullmatch(profile.name):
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
    if reason == "an id" or keys.is_id_name(profile.name):
        return 1 if profile.is_distinct or profile.name.lower() == "id" else 6
    return {"text": 2, "a row counter": 3, "a date or time": 5}.get(reason, 0) if profile.is_distinct else 0
