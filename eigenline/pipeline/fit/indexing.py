"""Fitting a composite index: its indicators as the only features, their scale, and whether each pillar holds."""

import json
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import Any

import numpy as np
import pandas as pd
from attrs import asdict, evolve, frozen

from eigenline.core import Array, Indices
from eigenline.core.moments import Moments, merge, moments_of
from eigenline.core.ranking.composite import Consistency, consistency, cronbach_alpha
from eigenline.errors import InputError, SetupError, option
from eigenline.model.index import CompositeIndex, Structure
from eigenline.model.model import Model
from eigenline.pipeline.fit.decomposition import AllRows
from eigenline.pipeline.validate.index_file import read_structure
from eigenline.prepare.categories import Category
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Encoding
from eigenline.prepare.transforms import CIRCLE
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block
from eigenline.sources.columns.codes import ranges_of, widest
from eigenline.sources.columns.keys import Key
from eigenline.sources.files.opening import filesystem
from eigenline.sources.table import Table, open_table
from eigenline.words import listing, quoted

NO_INDICATOR = "not in the index"
_LEAST_ROWS = 5  # for a correlation to be worth stating


def open_indicators(origin: Any, settings: Settings, read_options: Mapping[str, str]) -> tuple[Table, Structure]:
    """Return the table, reading no numbers but the indicators, and the index structure that the settings name."""
    table = open_table(origin, settings, earlier=read_options)
    source, roles = table.bindings[0].source, table.roles
    structure = read_structure(settings.index, source.names, source.where)
    # An indicator that happens to count the rows, as a rank does, is a measurement all the same.
    guessed = [name for name in structure.indicators if not roles.excluded.get(name, Key.TEXT).startswith(Key.TEXT)]
    if guessed:
        try:
            including = settings.model_copy(update={"include": [*settings.include, *guessed]})
            table = open_table(origin, including, earlier=read_options)
        except InputError:
            reasons = listing(f"{quoted(name)} ({roles.excluded[name]})" for name in guessed)
            raise SetupError(
                f"{settings.index} lists what cannot be an indicator: {reasons}. Give it one role."
            ) from None
    numeric = [name for name in table.roles.numeric if name in structure.indicators]
    excluded = table.roles.excluded | {name: NO_INDICATOR for name in table.roles.numeric if name not in numeric}
    table = table.keeping(numeric, table.roles.text)
    return evolve(table, roles=evolve(table.roles, excluded=excluded)), structure


def structure_for(model: Model, settings: Settings) -> Structure | None:
    """Return the structure that a data set's index file declares today, or None if it has no index.

    That is the model's own object if the file is unchanged or gone.
    """
    if not settings.index:
        return None
    stored, (system, path) = model.index.structure if model.index else None, filesystem(settings.index)
    if stored and settings.index == model.settings["index"] and not system.exists(path):
        return stored
    names = list(dict.fromkeys([*model.columns.names, *(stored.indicators if stored else ())]))
    found = read_structure(settings.index, names, "The data set, whose columns were fixed by its first batch,")
    return stored if stored and _as_text(stored) == _as_text(found) else found


def is_edited(model: Model, settings: Settings) -> bool:
    """Return whether the index file has changed since the model was fitted."""
    return model.index is not None and structure_for(model, settings) is not model.index.structure


def _as_text(structure: Structure) -> str:
    return json.dumps(asdict(structure), default=np.ndarray.tolist)


def only_indicators(
    columns: Columns, supplementary: Sequence[Category], structure: Structure, where: str
) -> tuple[Columns, list[Category]]:
    """Return the columns narrowed to the index's indicators, and the categories that then only describe the rows."""
    kept = [
        category
        for category in columns.categories
        if category.name in structure.indicators and category.steps is not None
    ]
    others = [category for category in columns.categories if category not in kept]
    inputs = [name for name in columns.inputs if name in structure.indicators]
    usable = [*inputs, *(category.name for category in kept)]
    if worded := [name for name in structure.indicators if name not in (*usable, *columns.empty)]:
        raise InputError(
            f"{where}: an indicator needs numbers or ordered answers, and {listing(map(quoted, worded))} cannot be "
            f"read so. Give the levels their order with {option('order')}, or take it out of the index."
        )
    narrowed = evolve(
        columns,
        inputs=inputs,
        categories=kept,
        features=[name for name in usable if name not in columns.constants],
        excluded=columns.excluded | {name: NO_INDICATOR for name in columns.names if name not in usable},
        transforms={name: kind for name, kind in columns.transforms.items() if kind != CIRCLE and name in inputs},
    )
    return narrowed, [*supplementary, *(category for category in others if category.steps is None)]


def fit_index(structure: Structure, normalize: str, encoding: Encoding, rows: AllRows | Block) -> CompositeIndex:
    """Return the index with each indicator's scale, which comes from the cells that it has, with none filled."""
    measure = partial(_extent, structure, encoding)
    parts, ranges = zip(*(measure(rows) if isinstance(rows, Block) else rows.fold(measure, add)), strict=True)
    whole = merge(parts)
    deviation = np.sqrt(whole.variance * max(whole.count - 1, 1) / np.maximum(whole.observed - 1, 1))
    return CompositeIndex(structure, normalize, whole.mean.value, deviation, *reduce(widest, ranges))


def _extent(structure: Structure, encoding: Encoding, block: Block) -> list[tuple[Moments, Array]]:
    """Return the moments and the ranges of the indicators, in the rows that count."""
    values, counts = structure.directed(encoding, block), block.counts
    return [(moments_of(values, counts), ranges_of(values if counts is None else values[counts > 0]))]


@frozen(eq=False)
class Pillar:
    """How a pillar's indicators go together."""

    members: Indices  # among the indicators: those that vary
    rows: int
    consistency: Consistency
    pairwise_alpha: float  # from every row that has each pair
    shares_a_scale: bool  # whether raw alpha means anything


def pillars_of(structure: Structure, encoding: Encoding, sample: Block) -> list[Pillar | None]:
    """Return how well each pillar holds together, or None for one with nothing to compare.

    It uses the rows that have every indicator or, if most lack one, goes pair by pair.
    """
    frame = pd.DataFrame(structure.directed(encoding, sample))
    frame = frame.loc[:, frame.std() > 0]
    complete = frame.dropna()
    used = complete if 2 * len(complete) >= len(frame) and (complete.std() > 0).all() else frame

    def pillar(members: Indices) -> Pillar | None:
        covariance = used[members].cov(_LEAST_ROWS).to_numpy()
        if len(members) < 2 or np.isnan(covariance).any():
            return None
        pairwise, variances = cronbach_alpha(frame[members].cov().to_numpy()), np.diag(covariance)
        rows = len(used[members].dropna(how="all"))
        return Pillar(members, rows, consistency(covariance), pairwise, variances.max() < 4 * variances.min())

    return [pillar(np.intersect1d(structure.members(at), frame.columns)) for at in range(len(structure.pillars))]
