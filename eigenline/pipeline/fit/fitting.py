"""From a spectrum and a choice of k to a model: signs, the ranking's score, the output and the limits."""

import numpy as np

from eigenline.core import Array
from eigenline.core.orientation import anchoring_signs
from eigenline.core.outliers.detector import Detector
from eigenline.core.outliers.limits import calibrate
from eigenline.core.reducers.extraction import Pls
from eigenline.core.spectrum import Spectrum
from eigenline.errors import InputError, option
from eigenline.model.index import CompositeIndex
from eigenline.model.model import Model, Output
from eigenline.pipeline.fit import matching
from eigenline.pipeline.fit.choice import Choice
from eigenline.pipeline.fit.directions import declared_directions
from eigenline.pipeline.fit.rotation import rotated_weights
from eigenline.pipeline.fit.segmenting import with_segments
from eigenline.pipeline.monitor import known_outliers
from eigenline.pipeline.predict.learning import fit_predictor
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Settings


def fit_model(
    preparation: Preparation,
    features: TableStats,
    choice: Choice,
    settings: Settings,
    read_options: dict[str, str],
    earlier: Model | None = None,
    index: CompositeIndex | None = None,
    keeps_order: bool = False,
) -> Model:
    """Return the model for a choice of k: with its signs, ranking score, output, limits, predictor and segments.

    With an ``earlier`` model of the same data set, components that are not anchored keep pointing as they did. With
    ``keeps_order`` the kept ones also keep their places, whichever is now the larger.
    """
    columns, scaling, spectrum, k = preparation.columns, preparation.scaling, choice.evidence.spectrum, choice.k
    if earlier and keeps_order:
        spectrum = matching.in_earlier_order(spectrum, k, columns.features, earlier)
    directions = declared_directions(columns, settings.lower_is_better, settings.higher_is_better, "The table")
    if index:
        directions = index.structure.directions[list(map(index.structure.indicators.index, columns.features))]
    names, linear = np.array(columns.features), columns.coding.linear(len(columns.features))
    mixture = _mixture(settings.rank_by, spectrum, k)
    anchored = sorted({0, *np.flatnonzero(mixture).tolist()})
    towards = directions if directions.any() else linear.astype(float)
    signs = anchoring_signs(spectrum.loadings, names, towards, anchored)
    if earlier:
        free = ~np.isin(np.arange(len(signs)), anchored if directions.any() else [])
        following = matching.signs_towards(spectrum, columns.features, earlier, k if keeps_order else 0)
        signs = np.where(free & (following != 0), following, signs)
    spectrum = spectrum.flipped(signs)
    if directions.any() and not (settings.lower_is_better and settings.higher_is_better):
        # With one way declared, each other column points the way that the ranking rewards.
        directions = np.where(directions, directions, linear * np.sign(spectrum.loadings[:, : len(mixture)] @ mixture))
    monitor = calibrate(
        Detector(scaling, spectrum, k),
        features.sample.values,
        features.head.values,
        settings.false_alarm_rate,
        features.nights,
        features.sample.times,
    )
    output = _output(spectrum, choice, names, towards, settings)
    if earlier and keeps_order:
        output = matching.with_rotated_in_place(output, columns.features, earlier)
    model = Model(
        preparation=preparation.ready_for_gaps(settings.fill, spectrum, features.sample.values),
        spectrum=spectrum,
        k=k,
        k_rule=choice.rule,
        k_reason=choice.reason,
        output=output.whitened(spectrum) if settings.whiten else output,
        mixture=mixture,
        directions=directions,
        monitor=monitor,
        known_outliers=known_outliers.find(monitor, features.sample, earlier.known_outliers if earlier else {}),
        settings=settings.model_dump(exclude={"out", "dask"}),
        read_options=read_options,
        predictor=fit_predictor(choice.problem, choice.held_out, output, scaling),
        index=index,
    )
    return with_segments(model, features.sample, settings.segments, earlier)


def _mixture(rank_by: str, spectrum: Spectrum, k: int) -> Array:
    if rank_by == "index":
        return spectrum.eigenvalues[:k] / spectrum.eigenvalues[:k].sum()
    number = int(rank_by[2:])
    if number > spectrum.rank:
        raise InputError(f"{option('rank_by', rank_by)}: the table has only {spectrum.rank} components.")
    return np.eye(number)[-1]


def _output(spectrum: Spectrum, choice: Choice, names: np.ndarray, towards: Array, settings: Settings) -> Output:
    """Return the columns of the reduced table: components, rotated ones too, or another method's."""
    if choice.entry:
        reducer, k = choice.entry.reducer, choice.entry.facts["k"]
        if isinstance(reducer, Pls):
            weights = reducer.weights[:, :k] * anchoring_signs(reducer.weights[:, :k], names, towards)
            return Output(settings.method, k, [f"PLS{number + 1}" for number in range(k)], weights)
        kept = reducer.columns(k)
        return Output(settings.method, k, names[kept].tolist(), columns=kept)
    k = choice.k
    titles, weights = [f"PC{number + 1}" for number in range(k)], spectrum.loadings[:, :k]
    if settings.rotate != "none":
        titles += [f"RC{number + 1}" for number in range(k)]
        weights = np.hstack([weights, rotated_weights(spectrum, k, settings.rotate, names, towards)])
    return Output("pca", k, titles, weights)
