"""The moments and sample that are kept of each night, as today's settings would have read its batch.

A night that was read with other settings, or whose files are damaged, is read again from the inbox if it is there.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from eigenline.core.moments import Moments
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, SetupError
from eigenline.formats import durable
from eigenline.formats.ledger import Ledger, Night
from eigenline.formats.stats import read_reading, read_stats, write_reading, write_stats
from eigenline.model.model import Model
from eigenline.model.reference import Reference
from eigenline.pipeline.validation import validate
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Reading, Settings
from eigenline.sources.files import content_key, find, sha256
from eigenline.sources.visiting import Visitor
from eigenline.words import listing, quoted

_REMEDY = "Put that batch back in the inbox, or `eigenline promote` other nights with --night"


def reading_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the settings that change what a file's cells become, unless they are at their defaults."""
    defaults = Reading().model_dump(exclude={"max_missing"})
    return {name: settings[name] for name, usual in defaults.items() if settings.get(name, usual) != usual}


def write_night(stats: TableStats, settings: Settings, folder: Path) -> None:
    """Keep a night's statistics, with the settings that its batch was read with."""
    write_stats(stats, folder)
    write_reading(reading_of(settings.model_dump()), folder)


def read_night(store: DataSetStore, ledger: Ledger, night: Night, model: Model, settings: Settings) -> TableStats:
    """A night's statistics under these settings, or a SetupError with the remedy. ``model`` is the reference."""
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


def stats_or_none(store: DataSetStore, night: Night) -> TableStats | None:
    """What is stored of a night, however it was read. None if that is deleted or damaged."""
    with suppress(InputError, OSError):
        return read_stats(store.night_folder(night.number))
    return None


def _read_again(
    store: DataSetStore, ledger: Ledger, night: Night, model: Model, settings: Settings
) -> TableStats | None:
    """None if the batch has left the inbox, or these settings are for files of another kind and refuse it."""
    inbox, hashes = store.read().inbox, night.parts or [night.key]
    names = {digest: name for name, (_, digest) in ledger.hashes.items()}
    for paths in ([f"{inbox}/{night.batch}"], [inbox + names[digest] for digest in hashes if digest in names]):
        with suppress(InputError):
            if content_key(list(map(sha256, find(paths)))) == content_key(hashes):
                reference, lenient = Reference(model, model.columns.contract), {"max_missing": 1, "dask": ""}
                return validate(paths, settings.model_copy(update=lenient), reference, None, Visitor(), "").stats
    return None


def _may_hold(stats: TableStats, code: str, beyond_sample: bool) -> bool:
    """Whether a missing code was taken for a value. Of rows outside the sample, the scatter bounds each cell."""
    value = pd.to_numeric(code.replace(",", "."), errors="coerce")
    if beyond_sample and not stats.is_complete and isinstance(moments := stats.digest, Moments):
        found = (value - moments.mean.value) ** 2 <= moments.scatter.diagonal()
    else:
        found = stats.sample.values == value
    return bool(found.any()) or any(code in tally for tally in stats.tallies.values())
