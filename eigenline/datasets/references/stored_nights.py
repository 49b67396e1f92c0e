"""The moments and sample that are kept of each night, as today's settings would have read its batch.

A night that was read with other settings, or whose files are damaged, is read again from the inbox if it is there.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
from attrs import evolve

from eigenline.core.lags import lagged_names
from eigenline.core.moments import Moments
from eigenline.datasets.nights import latest_rows
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, SetupError
from eigenline.formats import durable
from eigenline.formats.ledger import Ledger, NightEntry
from eigenline.formats.stats import read_reading, read_stats, write_reading, write_stats
from eigenline.model.model import Model
from eigenline.model.reference import InputSchema, Reference
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.validate.validation import validate
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Reading, Settings
from eigenline.sources.columns.names import Lookup
from eigenline.sources.columns.profile import profiles_of
from eigenline.sources.files.opening import content_key, find, sha256
from eigenline.sources.visiting import Visitor
from eigenline.words import listing, quoted

_WIDER = "wider"
_REMEDY = "Put that batch back in the inbox, or `eigenline promote` other nights with --night"


def reading_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that change what a file's cells become, leaving out those at their defaults."""
    defaults = Reading().model_dump(exclude={"max_missing"})
    return {name: settings[name] for name, usual in defaults.items() if settings.get(name, usual) != usual}


def write_night(stats: TableStats, settings: Settings, folder: Path) -> None:
    """Keep a night's statistics, with the settings that its batch was read with."""
    write_stats(stats, folder)
    write_reading(reading_of(settings.model_dump()), folder)


def with_new_columns(analysis: Analysis) -> TableStats | None:
    """Return a night's statistics including numeric columns that its reference lacks, or None if there are none.

    `promote` can then adopt those columns.
    """
    table, columns = analysis.checked.table, analysis.checked.columns
    source, empty = table.bindings[0].source, columns.empty
    known = [*columns.names, *columns.side.values(), *(name for name in columns.excluded if name not in empty)]
    taken = {*Lookup(source.names, source.where).find_all(known), *source.partitions, *source.indexes}
    if (
        not analysis.reference
        or columns.changes
        or not (free := [at for at, name in enumerate(source.names) if name and at not in taken])
    ):
        return None
    profiles = profiles_of(source, analysis.settings.decimal != "auto")
    if new := [profiles[at].name for at in free if profiles[at].kind == "number"]:
        wider, lenient = evolve(columns, inputs=[*columns.inputs, *new]), {"max_missing": 1, "schema": ""}
        with suppress(InputError):
            form, settings = (
                InputSchema(wider, table.read_options, wider.contract),
                analysis.settings.model_copy(update=lenient),
            )
            return validate(analysis.origin, settings, form, None, analysis.visitor).stats
    return None


def write_new_columns(stats: TableStats | None, folder: Path) -> None:
    """Store what `with_new_columns` returned, if anything, in a subfolder of the night's."""
    if stats:
        (folder / _WIDER).mkdir()
        write_stats(stats, folder / _WIDER)


def having(
    store: DataSetStore, night: NightEntry, stats: TableStats, wanted: Sequence[str], lags: int
) -> TableStats | None:
    """Return a night's statistics with all the ``wanted`` columns, which may have been new then; else None."""
    unlagged = stats.names[: len(stats.names) // (lags + 1)]
    if not (lacking := [name for name in wanted if name not in unlagged]):
        return stats
    with suppress(InputError, OSError):
        wider = read_stats(store.night_folder(night.number) / _WIDER)
        found = [at for at in Lookup(wider.names, night.batch).find_all(lacking) if at is not None]
        if len(found) == len(lacking) and wider.digest.observed[found].all():
            return wider.select(lagged_names([*unlagged, *(wider.names[at] for at in found)], lags))
    return None


def read_night(store: DataSetStore, ledger: Ledger, night: NightEntry, model: Model, settings: Settings) -> TableStats:
    """Return a night's statistics under these settings, or raise SetupError with the remedy.

    ``model`` is the reference.
    """
    folder, stored = store.night_folder(night.number), stats_or_none(store, night)
    then, which = read_reading(folder), f"Night {night.number} ({night.batch}) of {quoted(store.name)}"
    if stored and (then or {}) == reading_of(settings.model_dump()):
        return stored
    if fresh := _read_again(store, ledger, night, model, settings):
        write_night(fresh, settings, folder)
        durable.flush(folder)
        return read_stats(folder)
    if stored is None:
        raise SetupError(f"{which} is damaged or missing in {folder}. {_REMEDY}.")
    before = (model.settings if then is None else then).get("missing", [])
    codes = [code for code in settings.missing if _may_hold(stored, code, beyond_sample=code not in before)]
    if codes := codes + [code for code in before if code not in settings.missing and stored.has_gaps]:
        raise SetupError(
            f"{which} was read before `missing` was edited, and may hold {listing(map(quoted, codes))}. "
            f"{_REMEDY}. Or undo the edit, or add a new data set."
        )
    return stored


def has_stats(store: DataSetStore, night: NightEntry) -> bool:
    """Return whether a night's statistics are still kept."""
    return store.night_folder(night.number).is_dir()


def stats_or_none(store: DataSetStore, night: NightEntry) -> TableStats | None:
    """Return a night's stored statistics, whatever settings it was read with. None if that is deleted or damaged."""
    with suppress(InputError, OSError):
        return read_stats(store.night_folder(night.number))
    return None


def _read_again(
    store: DataSetStore, ledger: Ledger, night: NightEntry, model: Model, settings: Settings
) -> TableStats | None:
    """Return a night's statistics from reading its files again under these settings.

    None if the batch has left the inbox, or these settings are for files of another kind and refuse it.
    """
    if not night.is_whole or store.read().in_a_database:
        return None
    inbox, hashes = store.read().inbox, night.parts or [night.key]
    names = {digest: name for name, (_, digest) in ledger.hashes.items()}
    for paths in ([f"{inbox}/{night.batch}"], [inbox + names[digest] for digest in hashes if digest in names]):
        with suppress(InputError):
            if content_key(list(map(sha256, find(paths)))) == content_key(hashes):
                latest = latest_rows.before(store, ledger, night.period_key) if model.columns.changes else None
                reference = Reference(model, model.columns.contract, latest=latest)
                lenient = {"max_missing": 1, "dask": "", "schema": ""}
                return validate(paths, settings.model_copy(update=lenient), reference, None, Visitor(), "").stats
    return None


def _may_hold(stats: TableStats, code: str, beyond_sample: bool) -> bool:
    """Return whether a missing code may have been taken for a value.

    Of rows outside the sample, the scatter bounds each cell.
    """
    value = pd.to_numeric(code.replace(",", "."), errors="coerce")
    if beyond_sample and not stats.is_complete and isinstance(moments := stats.digest, Moments):
        found = (value - moments.mean.value) ** 2 <= moments.scatter.diagonal()
    else:
        found = stats.sample.values == value
    return bool(found.any()) or any(code in tally for tally in stats.tallies.values())
