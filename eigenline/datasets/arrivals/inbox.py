"""The front for files: each batch in the inbox is a source. Inputs are only ever read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from attrs import Factory, define, evolve

from eigenline.datasets.arrivals.sendings import Front, Sending
from eigenline.datasets.store import key_of
from eigenline.errors import InputError, option
from eigenline.formats.ledger import Ledger, Part
from eigenline.sources.columns.names import Lookup
from eigenline.sources.excerpts import open_file, tables_of
from eigenline.sources.files.batch_names import Group, date_in, grouped
from eigenline.sources.files.inboxes import complete_lines, has_no_rows, listed
from eigenline.sources.files.opening import (
    Changed,
    File,
    Unreadable,
    check_unchanged,
    content_key,
    kind_of,
    sha256,
)
from eigenline.sources.snapshot import Origin
from eigenline.words import listing

SETTLE_SECONDS = 60
_LARGE_BYTES = 200_000_000


@define(eq=False)
class Inbox(Front):
    """A folder or file as a source of rows. Each batch of files in it is one source."""

    groups: dict[str, Group] = Factory(dict)
    copies: dict[str, File] = Factory(dict)  # of logs that are being written, by the log's location

    def keys(self) -> dict[str, str]:
        """Return a hash of each batch's content, by its title. Batches still being written go into `waiting`."""
        known, self.ledger.hashes, keys = self.ledger.hashes, {}, {}
        for group in grouped(self.dataset.inbox, self._listed(), by_file=bool(self.dataset.since)):
            if all(map(self._can_be_read_now, group.files)):
                self.groups[group.title] = group
                keys[group.title] = content_key([self._hash(file, known) for file in group.files])
            else:
                self.waiting.append(group.title)
        return keys

    def read(self, source: str) -> Sending | None:
        """Return a batch's rows as a sending, or None if it has nothing for any night.

        A file whose content has already come under another name is left out.
        """
        files = {self._name(file): file for file in self.groups[source].files}
        known = [name for name in files if self.ledger.taken.get(self.ledger.hashes[name][1], source) != source]
        if not (new := [name for name in files if name not in known]):
            return None
        hashes = [self.ledger.hashes[name][1] for name in new]
        part = Part(source=source, key=content_key(hashes), digests=hashes)
        part.files = [] if any(file.location in self.copies for file in files.values()) else new
        if known:
            names = listing(name.removeprefix(f"/{source}/") for name in known)
            part.notes = [f"Left out as handled on an earlier night: {names}."]
        try:
            pieces = (piece for name in new for piece in self._pieces(files[name]))
            is_left = self._is_left_to_its_night(source, list(files.values()))
            sending = None if is_left else self.set_aside(part, pieces)
        except InputError as error:
            if self.dataset.since and has_no_rows(files[new[0]]):  # as a log has just after a rotation
                return None
            # Without a column to cut by, the night reads the files itself, and says what is wrong.
            sending, part.fault = None, error.message if self.dataset.since or self.dataset.time else ""
        except FileNotFoundError as error:
            raise Changed(f"{source} was moved while it was being read.") from error
        check_unchanged([file for file in files.values() if file.size and file.location not in self.copies])
        if not sending:
            part.files, part.fingerprint = new, int(part.key[:16], 16)
        return sending or (None if self.dataset.since and not part.fault else Sending(part))

    def first_cursor_cells(self) -> tuple[pa.Array, str]:
        """Return the first cells of `since` in the first file that has rows, and that file's location."""
        files = (file for _, batch_files in self._listed() for file in batch_files if not has_no_rows(file))
        for table, origin in (piece for file in filter(self._can_be_read_now, files) for piece in self._pieces(file)):
            at = Lookup(table.column_names, origin.where).require(self.dataset.since, option("since"))
            return table.column(at).combine_chunks(), origin.where
        return pa.array([]), self.dataset.inbox

    def _pieces(self, file: File) -> Iterator[tuple[pa.Table, Origin]]:
        copy = self.copies.get(file.location, file)
        try:
            source = open_file(copy, self.dataset, self.ledger.read_options)
            origin = evolve(Origin.of(source), location=file.location, where=file.location)
            yield from ((table, origin) for table in tables_of(source))
        except InputError as error:
            raise InputError(error.message.replace(copy.location, file.location)) from None
        self.ledger.read_options |= source.read_options

    def _name(self, file: File) -> str:
        return file.location.removeprefix(self.dataset.inbox)

    def _hash(self, file: File, known: dict[str, tuple[str, str]]) -> str:
        """Return a file's SHA-256 and note it in the ledger. It is not read again if its version is ``known``."""
        name, file = self._name(file), self.copies.get(file.location, file)
        version, digest = known.get(name, ("", ""))
        try:
            digest = digest if version == file.version else sha256(file)
        except ConnectionError:
            raise
        except (InputError, OSError):  # its night says why, under a key that is not its content's
            self.ledger.hashes[name] = ("", key_of({name: file.version}))
        else:
            self.ledger.hashes[name] = (file.version, digest)
        return self.ledger.hashes[name][1]

    def _can_be_read_now(self, file: File) -> bool:
        """Return whether a file has been still for long enough, or is a log of which a copy could be made.

        A log may never be still for a minute, so a copy is read, without a last line that may be half written.
        """
        if abs(time.time() - file.modified) >= SETTLE_SECONDS:
            return True
        place = self.store.scratch / "copies" / (self._name(file).strip("/") or file.name)
        if self.dataset.since and (copy := complete_lines(file, place)):
            self.copies[file.location] = copy
        return file.location in self.copies

    def _listed(self) -> Iterator[tuple[str, list[File]]]:
        return listed(self.dataset.inbox, with_rotations=bool(self.dataset.since), was_used=bool(self.ledger.nights))

    def _is_left_to_its_night(self, source: str, files: list[File]) -> bool:
        """Return whether a batch is one night as it is, and has no rows to hold or too many to copy."""
        dataset = self.dataset
        is_large_partition = date_in(source) and not dataset.time and sum(file.size for file in files) > _LARGE_BYTES
        is_too_large = dataset.dask or (is_large_partition and kind_of(files[0]) != "text")
        return bool(dataset.transpose or (is_too_large and not dataset.since))


def paths_of(part: Part, ledger: Ledger, inbox: str) -> list[str]:
    """Return the files that hold exactly a part's rows, if they were in the inbox when it was last listed."""
    hashes = [ledger.hashes.get(name, ("", ""))[1] for name in part.files]
    return [inbox + name for name in part.files] if hashes == part.digests else []


@contextmanager
def unchanged(paths: list[str], ledger: Ledger, inbox: str) -> Iterator[None]:
    """Raise `Changed` after the block unless the files read in it are still those that were hashed.

    A night is recorded under the hash, so a result or a rejection of any other content would lose the batch.
    """
    versions = {path: ledger.hashes[path.removeprefix(inbox)][0] for path in paths}
    files = [File(path, 0, 0, version) for path, version in versions.items() if version]
    try:
        yield
    except (InputError, FileNotFoundError) as error:
        check_unchanged(files)
        if files and isinstance(error, Unreadable | FileNotFoundError):  # away for a moment, and back
            raise Changed(f"{listing(paths)} changed after it was found. It will be handled next time.") from error
        raise
    check_unchanged(files)
