"""A model fitted again from stored statistics, with no table to read."""

from attrs import evolve

from eigenline.errors import InputError
from eigenline.model.model import Model
from eigenline.pipeline.fit import indexing
from eigenline.pipeline.fit.assembly import Fit
from eigenline.pipeline.predict.prediction import Question
from eigenline.pipeline.validate.features import with_averages_of
from eigenline.pipeline.validate.transforming import with_transforms
from eigenline.prepare.categories import nominal
from eigenline.prepare.columns import Columns
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Settings
from eigenline.sources.columns.names import Lookup, folded
from eigenline.sources.columns.roles import BY_OPTION
from eigenline.sources.vectors import with_their_elements
from eigenline.words import quoted


def refit(earlier: Model, stats: TableStats, settings: Settings, name: str, keeps_order: bool = False) -> Model:
    """Return a model of nights' pooled statistics, matched to the ``earlier`` one. ``name`` is the data set's."""
    columns = _columns_of_pool(earlier, stats, settings, name)
    if structure := indexing.structure_for(earlier, settings):
        columns = indexing.only_indicators(columns, (), structure, name)[0]
    if len(columns.features) < 2:
        raise InputError(
            "Fewer than two columns vary in these nights, so they cannot be a reference. Pool more nights."
        )
    if settings.target and not stats.labelled:
        raise InputError(f"None of these nights has the target {quoted(settings.target)}. Name others with --night.")
    stats = stats.select(columns.read_names, columns.roles.text)
    columns = with_averages_of(columns, stats, Question.of(settings, earlier.read_options))
    return Fit(
        columns,
        stats,
        settings,
        read_options=earlier.read_options,
        structure=structure,
        earlier=earlier,
        keeps_order=keeps_order,
    ).model


def _columns_of_pool(earlier: Model, stats: TableStats, settings: Settings, name: str) -> Columns:
    """Return the earlier reference's columns under today's settings, with these nights' levels and constants."""
    before = earlier.columns
    numeric = stats.names[: len(stats.names) // (before.lags + 1)]
    available = [*numeric, *stats.tallies]
    lookup, seen = (
        Lookup(available, name),
        Lookup([*available, *before.excluded, *before.vectors], f"The reference of {quoted(name)}"),
    )
    for column in settings.exclude:
        seen.require(column, "exclude")
    for column in earlier.settings["exclude"]:
        if lookup.find(column) is None and folded(column) not in map(folded, settings.exclude):
            raise InputError(
                f"{quoted(column)} was excluded when these nights were read. Exclude it again, or add a new data set."
            )
    reasons = dict.fromkeys(with_their_elements(settings.exclude, before.vectors), BY_OPTION) | {
        heading: f"the {role} column" for role, heading in before.side.items()
    }
    dropped = {available[at]: reason for heading, reason in reasons.items() if (at := lookup.find(heading)) is not None}
    categories = [
        (category.steps is None and nominal(category.name, stats.tallies[category.name])) or category
        for category in before.categories
        if category.name in stats.tallies and category.name not in dropped
    ]
    excluded = {heading: reason for heading, reason in before.excluded.items() if heading not in numeric} | dropped
    inputs = [heading for heading in numeric if heading not in dropped]
    columns = Columns(inputs, [], {}, before.side, excluded, before.lags, categories, before.transforms)
    columns = evolve(
        columns,
        vectors=before.vectors,
        telling_gaps=[heading for heading in before.telling_gaps if heading in columns.names],
    )
    stats = stats.select(columns.read_names)
    if settings.transform != earlier.settings.get("transform", []):
        columns = columns if before.changes else with_transforms(columns, settings, stats, name)
        if before.changes or columns.changes:
            raise InputError(
                f"The nights of {quoted(name)} are stored as {'changes' if before.changes else 'values'}, so its "
                "transform cannot be edited in that way. Restore it, or add a new data set."
            )
    changes = {heading: kind for heading, kind in before.changes.items() if heading in inputs}
    return evolve(columns, changes=changes, is_panel=before.is_panel).without_constants(stats)
