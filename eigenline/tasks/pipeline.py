"""The steps from a file to a ranked and checked table."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

import numpy as np

from eigenline.core.monitoring.alarms import Measures
from eigenline.core.ranking import ranks_of
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum
from eigenline.model.model import Model
from eigenline.pipeline import changes, choice, fitting, moves, parts, ranking, scoring, validation, watching
from eigenline.pipeline.choice import Choice
from eigenline.pipeline.validation import Checked, Expectation
from eigenline.schemas.settings import Settings
from eigenline.sinks.folder import Stage
from eigenline.sources.visiting import Visitor
from eigenline.tasks.step import step


@step("reading and validating", retry=True)
def validate(paths: list[str], settings: Settings, expected: Expectation, visitor: Visitor, key: str = "") -> Checked:
    """``key`` is the content's hash, if that is known already."""
    table = validation.open_expected(paths, settings, expected)
    hashing: Future[str] | None = None if key else validation.hash_in_background(table, visitor)
    return validation.validate(table, settings, expected, visitor, hashing.result if hashing else lambda: key)


@step("standardizing")
def standardize(checked: Checked, settings: Settings) -> Scaling:
    return Scaling.fit(checked.features.digest, settings.standardize)


@step("decomposing", retry=True)
def decompose(checked: Checked, scaling: Scaling, settings: Settings, visitor: Visitor) -> Spectrum:
    return fitting.decompose_table(checked, scaling, settings, visitor)


@step("choosing k")
def choose_k(checked: Checked, scaling: Scaling, spectrum: Spectrum, settings: Settings, binding: bool) -> Choice:
    return choice.choose(checked.features, scaling, spectrum, settings, binding)


@step("setting signs and limits")
def calibrate(checked: Checked, chosen: Choice, settings: Settings) -> Model:
    return fitting.fit_model(checked.columns, checked.features, chosen, settings, checked.table.settled)


@step("scoring", retry=True)
def score(checked: Checked, model: Model, stage: Stage, visitor: Visitor) -> scoring.Scored:
    return scoring.score(checked, model, stage, visitor)


@step("ranking", retry=True)
def rank(
    checked: Checked,
    model: Model,
    scored: scoring.Scored,
    stage: Stage,
    visitor: Visitor,
    own_fit: bool,
    previous: moves.Previous | None,
) -> ranking.Ranking:
    ranks = ranks_of(np.concatenate(scored.score))
    parts.assemble(scored.parts, scored.rows, "scores.parquet", stage, visitor, ranks)
    table = ranking.tabulate(checked, model, scored, ranks, own_fit)
    return table if previous is None else moves.with_moves(table, previous)


@step("checking rows")
def monitor(
    checked: Checked,
    model: Model,
    scored: scoring.Scored,
    own: Choice,
    own_fit: bool,
    history: Sequence[Measures] | None,
) -> watching.Watch:
    rows = watching.watch_rows(checked, model, scored)
    return rows if own_fit else changes.watch_drift(rows, checked, model, own, history)


@step("reconstructing", retry=True)
def reconstruct(checked: Checked, model: Model, stage: Stage, visitor: Visitor) -> None:
    rebuild = partial(scoring.reconstruction, model)
    scoring.write_derived(checked, model.columns.inputs, rebuild, "reconstruction.parquet", stage, visitor)
