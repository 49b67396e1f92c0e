"""A data set's reference: what a night is measured against, and moving it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from eigenline.core.lags import lagged_names
from eigenline.core.monitoring import alarms, drift
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import decompose
from eigenline.datasets.corrections import uncorrected
from eigenline.datasets.store import DataSetStore, Ledger, Night, Reference, emptied, key_of
from eigenline.errors import InputError
from eigenline.formats import durable
from eigenline.model.model import Model
from eigenline.pipeline import known_outliers
from eigenline.pipeline.choice import choose
from eigenline.pipeline.fitting import FIT_SETTINGS, fit_model
from eigenline.pipeline.validation import columns_of
from eigenline.prepare.stats import TableStats, pool
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import Settings
from eigenline.sources.names import Lookup, folded
from eigenline.sources.roles import BY_OPTION, SIDE_ROLES
from eigenline.words import listing, quoted

_TREND_NIGHTS, _PROMOTED_NIGHTS = 60, 7


@frozen(eq=False)
class Standard:
    """What new rows are held against: a model and, in a data set, its past."""

    model: Model
    history: list[alarms.Measures] | None = None
    trend: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()


def fit_key(settings: Settings) -> str:
    return key_of(settings.model_dump(include={*FIT_SETTINGS, *SIDE_ROLES}, exclude_defaults=True))


def current(ledger: Ledger) -> Reference:
    return ledger.references[ledger.reference - 1]


def adopt(store: DataSetStore, ledger: Ledger, model: Model, nights: Sequence[int], settings: Settings) -> None:
    """Save a model as the next reference. It counts once the ledger is written."""
    version = len(ledger.references) + 1
    folder = emptied(store.reference_folder(version))
    model.save(folder / "model")
    (folder / "contract.json").write_text(
        Contract.of(model.columns.inputs, (), model.columns.side).to_json(), encoding="utf-8"
    )
    durable.flush(folder)
    ledger.references.append(
        Reference(version=version, nights=list(nights), settings=fit_key(settings), replaced=ledger.reference)
    )
    ledger.reference = version


def load(store: DataSetStore, ledger: Ledger, settings: Settings) -> Model:
    """The reference, with the contract's roles unless the settings now name other columns for them."""
    folder = store.reference_folder(ledger.reference)
    model = Model.load(folder / "model")
    if settings.lags != model.columns.lags or settings.include != model.settings["include"]:
        raise InputError(
            f"lags and include are fixed by the first batch of {quoted(store.name)}. Restore them, "
            "or add a new data set."
        )
    if settings.target and folded(settings.target) != folded(model.settings["target"]):
        raise InputError(
            f"The nights of {quoted(store.name)} were not read with the target {quoted(settings.target)}. "
            "Add a new data set for a new target."
        )
    side = model.columns.side
    changed = {
        role: getattr(settings, role) for role in SIDE_ROLES if getattr(settings, role) != model.settings.get(role, "")
    }
    side = {role: name for role, name in (side | changed).items() if name}
    return evolve(model, columns=evolve(model.columns, side=side))


def promote(store: DataSetStore, ledger: Ledger, numbers: Sequence[int], settings: Settings) -> Model:
    """Fit a new reference to the pooled moments of these nights."""
    accepted = {night.number for night in ledger.accepted if store.night_folder(night.number).exists()}
    if unknown := [str(number) for number in numbers if number not in accepted]:
        raise InputError(
            f"{quoted(store.name)} has no stored night {listing(unknown)}. `eigenline status` lists the nights; "
            "rejected ones, and old ones that --keep has deleted, cannot be promoted."
        )
    earlier = load(store, ledger, settings)
    observed = pool([TableStats.load(store.night_folder(number)) for number in numbers], bool(settings.target))
    lags, side = earlier.columns.lags, earlier.columns.side
    available = observed.names[: len(observed.names) // (lags + 1)]
    lookup = Lookup(available, store.name)
    seen = Lookup([*available, *earlier.columns.excluded], f"The reference of {quoted(store.name)}")
    for name in settings.exclude:
        seen.require(name, "exclude")
    still_excluded = set(map(folded, settings.exclude))
    for name, reason in earlier.columns.excluded.items():
        if reason == BY_OPTION and name not in available and folded(name) not in still_excluded:
            raise InputError(
                f"{quoted(name)} was excluded when these nights were read. Exclude it again, or add a new data set."
            )
    reasons = dict.fromkeys(settings.exclude, BY_OPTION) | {name: f"the {role} column" for role, name in side.items()}
    dropped = {available[at]: reason for name, reason in reasons.items() if (at := lookup.find(name)) is not None}
    inputs = [name for name in available if name not in dropped]
    observed = observed.select(lagged_names(inputs, lags))
    excluded = {name: reason for name, reason in earlier.columns.excluded.items() if name not in inputs}
    columns = columns_of(observed, inputs, side, excluded | dropped, lags)
    if len(columns.features) < 2:
        raise InputError(
            "Fewer than two columns vary in these nights, so they cannot be a reference. Pool more nights."
        )
    if settings.target and not observed.labelled:
        raise InputError(f"None of these nights has the target {quoted(settings.target)}. Name others with --night.")
    features = observed.select(columns.features)
    scaling = Scaling.fit(features.digest, settings.standardize)
    choice = choose(features, scaling, decompose(features.digest, scaling), settings)
    model = fit_model(columns, features, choice, settings, earlier.settled, earlier)
    adopt(store, ledger, model, numbers, settings)
    return model


def nights_to_promote(ledger: Ledger, named: Sequence[int], last: int) -> list[int]:
    """Those named, or the ``last`` few; by default the last few without an alarm."""
    nights = uncorrected(ledger)
    normal = [night for night in nights if night.status == "ok"][-_PROMOTED_NIGHTS:]
    return sorted(set(named)) or [night.number for night in (nights[-last:] if last else normal)]


def go_back(ledger: Ledger) -> None:
    if not current(ledger).replaced:
        raise InputError("This is the first reference, so there is none to go back to.")
    ledger.reference = current(ledger).replaced


def normal_nights(ledger: Ledger) -> list[Night]:
    """The recent nights that set the thresholds: those that the user pooled, and those that raised no alarm since."""
    pooled = current(ledger).nights
    alike = {reference.version for reference in ledger.references if reference.nights == pooled}
    normal = [
        night
        for night in ledger.accepted
        if (len(pooled) > 1 if night.number in pooled else night.status == "ok" and night.reference in alike)
    ]
    return normal[-alarms.HISTORY_NIGHTS :]


def standard_for(store: DataSetStore, ledger: Ledger, settings: Settings) -> Standard:
    """If the settings were edited, the reference is first fitted again."""
    notes = []
    if (edited := current(ledger)).settings != fit_key(settings):
        promote(store, ledger, edited.nights, settings)
        current(ledger).replaced = edited.replaced  # going back to the edited one would only fit it again
        notes.append(
            "The settings were edited, so the reference was fitted again to the same nights, "
            f"as version {ledger.reference}."
        )
    model = load(store, ledger, settings)
    history = [found for night in normal_nights(ledger) if (found := _measures(store, night, ledger.reference, model))]
    trend = [
        night.model_dump(include={"number", "batch", "status", "verdict", "first_share"})
        | {"flagged": night.flagged / night.rows}
        for night in ledger.accepted[-_TREND_NIGHTS:]
    ]
    return Standard(model, history, trend, [*notes, *_advice(store, ledger, model)])


def _advice(store: DataSetStore, ledger: Ledger, model: Model) -> list[str]:
    """A row's limits come from the reference alone, so only `promote` lets the normal nights improve them."""
    since = [night for night in normal_nights(ledger) if night.number not in current(ledger).nights]
    rows, flagged = sum(night.rows for night in since), sum(night.flagged for night in since)
    if len(since) < 3 or flagged <= max(2 * model.monitor.rate * rows, 10):
        return []
    return [
        f"Normal nights have {flagged / rows:.1%} of their rows flagged, against {model.monitor.rate:.1%} expected, so "
        f"the reference may be too short for this process. `eigenline promote {store.name}` pools the normal nights."
    ]


def save_measures(store: DataSetStore, number: int, version: int, measures: alarms.Measures) -> None:
    path = store.night_folder(number) / f"measures-{version}.npz"
    np.savez(draft := path.with_name("draft.npz"), allow_pickle=False, **measures)
    draft.replace(path)


def _measures(store: DataSetStore, night: Night, version: int, model: Model) -> alarms.Measures | None:
    """A past night against this reference, worked out from its stored sample the first time."""
    folder = store.night_folder(night.number)
    if not (folder / f"measures-{version}.npz").exists():
        observed = TableStats.load(folder) if folder.exists() else None
        if observed is None or not set(model.columns.features) <= set(observed.names):
            return None
        sample = known_outliers.other_rows(model, observed.select(model.columns.features).sample)
        save_measures(
            store, night.number, version, drift.measure(model.monitor, sample, model.monitor.measure(sample)[1])
        )
    with np.load(folder / f"measures-{version}.npz", allow_pickle=False) as stored:
        return dict(stored)
