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
from eigenline.sources.excerpts import is_readable
from eigenline.sources.files.batch_names import date_in, is_new_version, revises, sender_of
from eigenline.sources.hashing import fingerprint, numbered
from eigenline.sources.versions import Comparison, are_distinct

_MOST, _NEARLY_ALL = 0.5, 0.9  # shares of a part's rows
_ALIKE = 0.45  # the likeness of two versions of one sender's rows


@frozen(eq=False)
class Merger:
    """Compares and merges the parts of a period, by the rows that the store holds of them."""

    store: DataSetStore
    dataset: DataSet

    def rows(self, part: Part) -> HeldRows:
        """Return the handle to a part's rows in the store. They may be gone: see `is_held`."""
        return HeldRows(self.store.rows / (part.folder or "none"))

    def is_held(self, part: Part) -> bool:
        """Return whether a part's rows are in the store, and not deleted, damaged or from before there was one."""
        held = self.rows(part)
        return is_readable(held) and len(held.cursor_values) == len(held.hashes) == part.rows

    def compare(self, old: Part, new: Part) -> Comparison:
        """Return the comparison that pairs the rows of an earlier part with those of a later one."""
        return Comparison(self.rows(old), self.rows(new), self.dataset)

    def restates(self, old: Part, new: Part, pair: Comparison) -> bool:
        """Return whether the rows that two parts have names in common for are the same rows, if perhaps corrected.

        The names may say so. Otherwise the rows must, and beyond doubt if another sender has them: two shops may share
        all but one column.
        """
        if revises(new.source, old.source) or (pair.copies >= 0).sum() > _MOST * pair.matched.sum():
            return True
        old_words, new_words = (set(sender_of(part.source).split("_")) for part in (old, new))
        is_one_sender = old_words <= new_words or new_words <= old_words or self.dataset.in_a_database
        return pair.likeness > (_ALIKE if is_one_sender else _NEARLY_ALL)

    def subsets(self, part: Part, groups: dict[int, Indices]) -> dict[int, Part]:
        """Return a part for each non-empty group of a part's rows, by the group's label."""
        found = {label: part for label, rows in groups.items() if len(rows) == part.rows}
        some = {label: rows for label, rows in groups.items() if 0 < len(rows) < part.rows}
        for label, held in self.rows(part).split(some).items():
            fields = {"folder": held.folder.name, "rows": len(some[label]), "fingerprint": fingerprint(held.hashes)}
            found[label] = part.model_copy(update=fields | {"files": []})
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
                news = self._without(part, self._corrected_since(part, kept))
                kept = [rest for old in kept for rest in self._left_by(old, news)] + news
            else:
                kept.append(part)
        return self._beside_lost(lost, kept) if lost else kept

    def _corrected_since(self, part: Part, earlier: list[Part]) -> Mask:
        """Return which rows of a log another file has corrected. The log goes on showing them as they were."""
        is_a_log = self.dataset.since and not self.dataset.in_a_database and not date_in(part.source)
        others = [old for old in earlier if old.source != part.source and not revises(part.source, old.source)]
        corrected = [self.rows(old).load("corrects") for old in others if is_a_log]
        return np.isin(self.rows(part).hashes, np.concatenate([np.empty(0, np.uint64), *corrected]))

    def _left_by(self, old: Part, news: list[Part]) -> list[Part]:
        """Return what the new part, if there is one, leaves of an old one. It notes whose place it has taken."""
        if not news:
            return [old]
        replaced, held = self._replaced(old, news[0]), self.rows(news[0])
        if old.source != news[0].source and replaced.any():
            changed = np.setdiff1d(self.rows(old).hashes[replaced], held.hashes)
            held.finish(corrects=np.union1d(held.load("corrects"), changed))
        return self._without(old, replaced)

    def _without(self, part: Part, rows: Mask) -> list[Part]:
        return list(self.subsets(part, {0: np.flatnonzero(~rows)}).values())

    def _replaced(self, old: Part, new: Part) -> Mask:
        """Return which rows of the earlier part the later one takes the place of."""
        pair, in_table = self.compare(old, new), self.dataset.in_a_database
        cursor_values, new_values, everything = pair.old.cursor_values, pair.new.cursor_values, np.ones(old.rows, bool)
        same_source = old.source == new.source
        covered = (cursor_values >= new_values.min()) & (
            (cursor_values <= new_values.max()) | (in_table and same_source)
        )
        if not covered.any() or (in_table and not same_source and not np.isin(cursor_values, new_values).any()):
            return ~everything
        is_rewritten = same_source and pair.old.locations <= pair.new.locations and not in_table
        if is_rewritten and (date_in(new.source) or not cursor_values.any()):  # and so is no log that was rotated
            return everything
        if is_new_version(new.source, old.source) and new.rows > _MOST * old.rows:
            return everything
        if are_distinct(pair.new.hashes) and np.isin(pair.old.hashes, pair.new.hashes).all():
            return everything  # which also mends a day that was sent doubled
        matched = pair.matched[covered].mean()
        is_resent = (same_source and in_table) or (is_rewritten and pair.has_key and matched > _NEARLY_ALL)
        has_ids = in_table and pair.has_key and bool(self.dataset.id or next(pair.new.pieces())[1].index)
        if not (is_resent or has_ids or self.restates(old, new, pair)):
            return pair.copies >= 0
        gone = pair.matched if pair.has_key else pair.copies >= 0
        if (
            not pair.has_key
            and covered.sum() == ((new_values >= cursor_values.min()) & (new_values <= cursor_values.max())).sum()
        ):
            # Rows that nothing names are paired by their order, which holds only if there are as many on both sides.
            gone = pair.matched if pair.agreement(pair.versions) > _ALIKE else gone
        # A file of corrections speaks for the rows that it lacks only if it has nearly all the others.
        if (same_source and matched > _MOST) or (revises(new.source, old.source) and matched > _NEARLY_ALL):
            # A purge ends at the first row that is still there, whatever has come late before that.
            return gone | (covered & (cursor_values >= cursor_values[pair.matched].min()))
        return gone

    def _beside_lost(self, lost: list[Part], kept: list[Part]) -> list[Part]:
        """Return a period's parts when the rows of some, the ``lost``, are no longer held.

        Those are dropped if their rows have all come again. Otherwise they are sealed, and followed by only the rows
        that they do not have.
        """
        had = np.concatenate([self.rows(part).cursor_values for part in lost]).astype(float).round(3)
        now = np.concatenate([[], *(self.rows(part).cursor_values.astype(float).round(3) for part in kept)])
        known = np.isin(numbered(now), numbered(had))
        if self.dataset.names_from and are_distinct(had):  # those of its wide rows
            known = np.isin(now, had)
        is_named = any(
            is_new_version(new.source, old.source) or (new.source == old.source and bool(date_in(new.source)))
            for new in kept
            for old in lost
            if not self.dataset.in_a_database
        )
        is_whole = (is_named or not had.any()) and len(now) > _MOST * sum(part.rows for part in lost)
        if not any(part.sealed for part in lost) and (is_whole or known.sum() >= len(had) > 0):
            return kept
        hashes = np.concatenate([self.rows(part).hashes for part in lost])
        if kept and len(hashes) == len(had) and not are_distinct(had):  # their cursor values do not tell rows apart
            known = np.isin(numbered(np.concatenate([self.rows(part).hashes for part in kept])), numbered(hashes))
        masks = np.split(known, np.cumsum([part.rows for part in kept])[:-1]) if kept else []
        rest = [unseen for part, mask in zip(kept, masks, strict=True) for unseen in self._without(part, mask)]
        return [*(part.model_copy(update={"sealed": True}) if rest else part for part in lost), *rest]
