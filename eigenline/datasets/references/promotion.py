"""A data set's reference: what a night is measured against, and moving it."""

from collections.abc import Sequence
from contextlib import suppress

from attrs import evolve

from eigenline.datasets.references.stored_nights import having, read_night, reading_of
from eigenline.datasets.store import DataSetStore, emptied, key_of
from eigenline.errors import InputError, ServiceError, SetupError
from eigenline.formats import durable
from eigenline.formats import ledger as stored
from eigenline.formats.ledger import Ledger
from eigenline.formats.model import read_contract, read_model, write_contract, write_model
from eigenline.model.model import Model
from eigenline.model.reference import Reference
from eigenline.pipeline.fit import indexing
from eigenline.pipeline.fit.refitting import refit
from eigenline.prepare.stats import TableStats, pool
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import FIXED, SHAPES_FIT, Settings, marked
from eigenline.sources.columns.names import folded
from eigenline.sources.columns.roles import SIDE_ROLES
from eigenline.tracking.tracker import Tracker
from eigenline.words import listing, quoted

_TREND_NIGHTS, _PROMOTED_NIGHTS = 60, 7


def fit_key(settings: Settings) -> str:
    """Return a hash of the settings that shape the fit. When it changes, the reference is fitted again."""
    return key_of(settings.model_dump(include=set(marked(SHAPES_FIT)), exclude_defaults=True))


def current(ledger: Ledger) -> stored.ReferenceEntry:
    """Return the ledger's entry for the reference in use."""
    return ledger.references[ledger.reference - 1]


def registry_key(ledger: Ledger, version: int = 0) -> str:
    """Return the key of the current reference, or of another version, in MLflow's model registry.

    It includes the time at which the data set was created, since the registry may outlive it.
    """
    return f"{version or ledger.reference}-{int(ledger.created)}"


def adopt(
    store: DataSetStore, ledger: Ledger, model: Model, contract: Contract, nights: Sequence[int], settings: Settings
) -> None:
    """Save a model as the next reference. It counts once the ledger is written."""
    version = len(ledger.references) + 1
    folder = emptied(store.reference_folder(version))
    write_model(model, folder / "model")
    write_contract(contract, folder)
    durable.flush(folder)
    ledger.references.append(
        stored.ReferenceEntry(
            version=version, nights=list(nights), settings=fit_key(settings), replaced=ledger.reference
        )
    )
    ledger.reference = version


def load(store: DataSetStore, ledger: Ledger, settings: Settings) -> Model:
    """Return the reference model, with its id, time and other side columns as the settings now name them.

    Raises InputError if a setting that is fixed after the first batch has changed.
    """
    model = _read_or_restore(store, ledger)
    fitted = Settings().model_dump() | model.settings
    if edited := [name for name in marked(FIXED) if getattr(settings, name) != fitted[name]]:
        raise InputError(
            f"{listing(edited)} cannot change after the first batch of {quoted(store.name)}. Restore that, "
            "or add a new data set."
        )
    if settings.target and folded(settings.target) != folded(model.settings["target"]):
        raise InputError(
            f"The nights of {quoted(store.name)} were not read with the target {quoted(settings.target)}. "
            "Add a new data set for a new target."
        )
    side = model.columns.side
    changed = {role: getattr(settings, role) for role in SIDE_ROLES if getattr(settings, role) != fitted[role]}
    side = {role: name for role, name in (side | changed).items() if name}
    return model.with_columns(evolve(model.columns, side=side))


def _read_or_restore(store: DataSetStore, ledger: Ledger) -> Model:
    """Return the reference model from its folder. A damaged model is replaced by MLflow's copy of it."""
    folder = store.reference_folder(ledger.reference) / "model"
    with suppress(InputError):
        return read_model(folder)
    with suppress(ServiceError, OSError):
        Tracker(store.name).restore(registry_key(ledger), folder)
    try:
        return read_model(folder)
    except InputError as error:
        raise SetupError(
            f"The reference of {quoted(store.name)} in {folder} is damaged, and MLflow gave no copy. Copy the model "
            f"folder there from a back-up, or from the result of a night that used version {ledger.reference}."
        ) from error


def promote(
    store: DataSetStore,
    ledger: Ledger,
    numbers: Sequence[int],
    settings: Settings,
    new: Sequence[str] = (),
    keeps_order: bool = False,
) -> Model:
    """Fit and adopt a new reference from these nights' pooled moments, and return its model.

    A night that lacks a column, ``new`` or old, is left out. With ``keeps_order`` each component takes the place of
    the earlier one that it is most like.
    """
    if not numbers:
        raise InputError(
            f"{quoted(store.name)} has no normal night to promote: each raised an alarm, had broken data or was "
            "corrected later. Name the nights with --night, or pass --last."
        )
    accepted = {night.number: night for night in ledger.accepted}
    if unknown := [str(number) for number in numbers if number not in accepted]:
        raise InputError(
            f"{quoted(store.name)} has no stored night {listing(unknown)}. `eigenline status` lists the nights; "
            "rejected ones cannot be promoted."
        )
    earlier = load(store, ledger, settings)
    nights = _with_every_column(store, ledger, numbers, earlier, settings, new)
    model = refit(earlier, pool(list(nights.values()), bool(settings.target)), settings, store.name, keeps_order)
    before = read_contract(store.reference_folder(ledger.reference), earlier)
    kept = {name: demands for name, demands in before.columns.items() if name in model.columns.names}
    implied = model.columns.contract.columns
    contract = Contract({name: kept.get(name, default) for name, default in implied.items()}, before.schema)
    adopt(store, ledger, model, contract, list(nights), settings)
    return model


def _with_every_column(
    store: DataSetStore, ledger: Ledger, numbers: Sequence[int], earlier: Model, settings: Settings, new: Sequence[str]
) -> dict[int, TableStats]:
    """Return the statistics of the nights that have the reference's columns and the new ones, by number."""
    left_out, found = {*map(folded, settings.exclude), *map(folded, earlier.columns.side.values())}, {}
    if taken := [name for name in new if folded(name) in left_out | set(map(folded, earlier.columns.names))]:
        raise InputError(f"{listing(map(quoted, taken))} cannot be adopted: it is excluded, or has a role already.")
    if new and earlier.columns.changes:
        raise InputError(f"{quoted(store.name)} follows changes, and cannot adopt a column. Add a new data set.")
    wanted = [name for name in (*earlier.columns.inputs, *new) if folded(name) not in left_out]
    for night in (ledger.nights[number - 1] for number in numbers):
        stored = read_night(store, ledger, night, earlier, settings)
        if stats := having(store, night, stored, wanted, earlier.columns.lags):
            found[night.number] = stats
    if not found:
        lacking = listing(quoted(name) for name in wanted if name not in stored.names)
        raise InputError(
            f"None of the nights {listing(map(str, numbers), 12)} has numbers in {lacking}. Check the spelling, wait "
            "for a night that has, or name one with --night."
        )
    return found


def nights_to_promote(ledger: Ledger, named: Sequence[int], last: int) -> list[int]:
    """Return the nights' numbers: those named, or the ``last`` few, or else the last few that were normal."""
    nights = list(ledger.standing.values())
    normal = [night for night in nights if night.status == "ok" and not night.broken][-_PROMOTED_NIGHTS:]
    return sorted(set(named)) or [night.number for night in (nights[-last:] if last else normal)]


def go_back(ledger: Ledger) -> None:
    """Make the reference that the current one replaced current again. It counts once the ledger is written."""
    if not current(ledger).replaced:
        raise InputError("This is the first reference, so there is none to go back to.")
    ledger.reference = current(ledger).replaced


def reference_for(store: DataSetStore, ledger: Ledger, settings: Settings) -> Reference:
    """Return what tonight is measured against: the model, its contract and the trend of earlier nights.

    If the settings were edited, the reference is first fitted again.
    """
    notes, edited, model = [], current(ledger), load(store, ledger, settings)
    read_otherwise = reading_of(model.settings) != reading_of(settings.model_dump())
    if edited.settings != fit_key(settings) or read_otherwise or indexing.is_edited(model, settings):
        standing, places = ledger.standing, (ledger.nights[number - 1].place for number in edited.nights)
        promote(store, ledger, sorted({standing[place].number for place in places}), settings)
        # Going back to the edited one would only fit it again.
        current(ledger).replaced, current(ledger).dropped = edited.replaced, edited.dropped
        notes.append(
            "The settings were edited, so the reference was fitted again to the same nights, "
            f"as version {ledger.reference}."
        )
        model = load(store, ledger, settings)
    trend = [
        night.model_dump(include={"number", "batch", "status", "verdict", "first_share"})
        | {"flagged": night.flagged / night.rows}
        for night in list(ledger.standing.values())[-_TREND_NIGHTS:]
    ]
    return Reference(model, read_contract(store.reference_folder(ledger.reference), model), trend, notes)
