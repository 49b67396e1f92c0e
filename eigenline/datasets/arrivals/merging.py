"""One period's rows from its parts: each row once, in its latest version.

A row gives way only to a copy of it, or to a row that is shown to be its new version. Rows that merely leave their
source stay, as when a log is rotated or a table purged, unless the source still has most of those around them.
"""

import numpy as np
from attrs import frozen

from eigenline.core import Indices, Mask
from eigenline.datasets.store import DataSetStore
from eigenline.formats.held_rows import HeldRows
from eigenline.formats.ledger import Part, Period
from eigenline.schemas.dataset import DataSet
from eigenline.sources.batch_names import date_in, revises
from eigenline.sources.excerpts import is_readable
from eigenline.sources.hashing import fingerprint, numbered
from eigenline.sources.versions import Comparison, are_distinct

_MOST, _NEARLY_ALL = 0.5, 0.9


@frozen(eq=False)
class Merger:
    store: DataSetStore
    dataset: DataSet

    def rows(self, part: Part) -> HeldRows:
        return HeldRows(self.store.rows / (part.folder or "none"))

    def is_held(self, part: Part) -> bool:
        """Return whether a part's rows are in the store, and not deleted, damaged or from before there was one."""
        held = self.rows(part)
        return is_readable(held) and len(held.marks) == len(held.hashes) == part.rows

    def compare(self, old: Part, new: Part) -> Comparison:
        return Comparison(self.rows(old), self.rows(new), self.dataset)

    def subsets(self, part: Part, groups: dict[int, Indices]) -> dict[int, Part]:
        """Return a part for each group of a part's rows, but for those that are empty."""
        found = {label: part for label, rows in groups.items() if len(rows) == part.rows}
        some = {label: rows for label, rows in groups.items() if 0 < len(rows) < part.rows}
        for label, held in self.rows(part).split(some).items():
            own = {"folder": held.folder.name, "rows": len(some[label]), "fingerprint": fingerprint(held.hashes)}
            found[label] = part.model_copy(update=own | {"files": []})
        return found

    def merged(self, period: Period) -> list[Part]:
        """Return the period's parts, each without the rows that a later one replaces."""
        if not period.parts[-1].folder:
            return period.parts[-1:]  # which its night reads from the files, or refuses
        kept, lost = list[Part](), list[Part]()
        for part in period.parts:
            if part.sealed or not self.is_held(part):
                lost += [part] if part.scored else []
                continue
            if not part.scored:
                kept = [rest for old in kept for rest in self._without(old, self._replaced(old, part))]
            kept.append(part)
        return self._beside_lost(lost, kept) if lost else kept

    def _without(self, part: Part, rows: Mask) -> list[Part]:
        return list(self.subsets(part, {0: np.flatnonzero(~rows)}).values())

    def _replaced(self, old: Part, new: Part) -> Mask:
        """Return which rows of the earlier part the later one takes the place of."""
        pair, in_table, same_source = self.compare(old, new), self.dataset.in_a_database, old.source == new.source
        marks, new_marks, everything = pair.old.marks, pair.new.marks, np.ones(old.rows, bool)
        covered = (marks >= new_marks.min()) & ((marks <= new_marks.max()) | (in_table and same_source))
        if not covered.any():
            return covered
        if in_table and not same_source and not np.isin(marks, new_marks).any():
            return ~everything
        is_a_day = same_source and bool(date_in(new.source)) and not in_table
        if same_source and len(old.digests) == len(new.digests) == 1 and (is_a_day or not marks.any()):
            return everything  # a file that was written again
        if are_distinct(pair.new.hashes) and np.isin(pair.old.hashes, pair.new.hashes).all():
            return everything  # which also mends a day that was sent doubled
        vouched = revises(new.source, old.source) or is_a_day or (same_source and (in_table or pair.has_key))
        is_corrected = vouched or pair.is_same_data
        if not pair.has_key:  # rows are then paired by their order, which takes as many on both sides
            new_in_span = (new_marks >= marks.min()) & (new_marks <= marks.max())
            is_corrected = covered.sum() == new_in_span.sum() and pair.are_alike(pair.versions)
        gone = pair.matched if is_corrected else pair.copies >= 0
        # Another file may be a few corrections, so it must have nearly all the rows to speak for the absent ones.
        enough = _NEARLY_ALL if pair.has_key and not same_source else _MOST
        speaks_for_all = (vouched or (same_source and pair.is_same_data)) and pair.matched[covered].mean() > enough
        # A purge ends at the first row that is still there, whatever has come late before that.
        return gone | (covered & (marks >= marks[pair.matched].min())) if speaks_for_all else gone

    def _beside_lost(self, lost: list[Part], kept: list[Part]) -> list[Part]:
        """A night whose rows are no longer held is replaced if they have all come again.

        Otherwise it is sealed, and only the rows that it does not have are returned after it.
        """
        had = np.concatenate([self.rows(part).marks for part in lost]).astype(float).round(3)
        now = [self.rows(part).marks.astype(float).round(3) for part in kept]
        known = np.isin(numbered(np.concatenate([[], *now])), numbered(had))
        if self.dataset.names_from and len(np.unique(had)) == len(had):  # those of its wide rows
            known = np.isin(np.concatenate([[], *now]), had)
        is_named = any(
            revises(new.source, old.source) or (new.source == old.source and date_in(new.source) and new.digests)
            for new in kept
            for old in lost
        )
        known &= had.any()  # without marks, nothing tells its rows apart
        is_whole = (is_named or not had.any()) and len(known) > _MOST * sum(part.rows for part in lost)
        if not any(part.sealed for part in lost) and (is_whole or known.sum() >= len(had) > 0):
            return kept
        masks = np.split(known, np.cumsum([len(marks) for marks in now])[:-1]) if kept else []
        rest = [own for part, mask in zip(kept, masks, strict=True) for own in self._without(part, mask)]
        return [*(part.model_copy(update={"sealed": True}) if rest else part for part in lost), *rest]
