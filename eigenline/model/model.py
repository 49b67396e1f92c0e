"""Everything needed to score, rank and check new rows as a run did."""

from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, frozen

from eigenline.core import AnyArray, Array, Indices
from eigenline.core.clustering import nearest
from eigenline.core.cross_validation.predictors import Predicted
from eigenline.core.outliers.monitor import Monitor
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum
from eigenline.model.index import CompositeIndex
from eigenline.model.predictor import Predictor
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Preparation
from eigenline.sources.block import Block

SEGMENT = "segment"


@frozen(eq=False)
class Segments:
    """The centres of the rows' clusters, with the label of each and which of them run into each other."""

    centres: Array  # segments by kept components
    labels: Indices
    islands: Indices  # a number that segments share if they run into each other; -1 for one too small to tell
    feature: int | None = None  # the one that the centres lie on instead, if the real clusters are there alone

    def of(self, scores: Array) -> Indices:
        """Return each row's segment label: that of the nearest centre."""
        return self.labels[nearest(scores, self.centres)]


@frozen(eq=False)
class Output:
    """The reduced table: weighted sums of the scaled features, or some of the features as they are."""

    method: str
    k: int
    names: list[str]
    weights: Array | None = None
    columns: Indices | None = None
    whitened_by: Array | None = None  # each sum's standard deviation, by which its weights have been divided

    def whitened(self, spectrum: Spectrum) -> "Output":
        """Return the same sums, each with unit variance in the rows that have this spectrum."""
        assert self.weights is not None
        on_components = spectrum.loadings.T @ self.weights
        deviations = np.sqrt(spectrum.eigenvalues[: len(on_components)] @ on_components**2)
        return evolve(self, weights=self.weights / deviations, whitened_by=deviations)

    def of(self, values: Array, scaling: Scaling) -> Array:
        """Return the output columns for rows of features (rows by `names`). A gap counts as its column's mean."""
        if self.weights is not None:
            return scaling.project(values, self.weights)
        kept = values[:, self.columns]
        return np.where(np.isnan(kept), scaling.mean.value[self.columns], kept)

    def scaled(self, outputs: Array, scaling: Scaling) -> Array:
        """Return what a learner is given: the first k outputs before any whitening, with kept features scaled too."""
        if self.whitened_by is not None:
            return (outputs * self.whitened_by)[:, : self.k]
        if self.columns is None:
            return outputs[:, : self.k]
        return (outputs - scaling.mean.value[self.columns]) / scaling.scale[self.columns]


@frozen(eq=False)
class Model:
    """A whole fit: the preparation, components, ranking, outlier limits, and any predictor, index or segments."""

    preparation: Preparation
    spectrum: Spectrum  # with its signs fixed
    k: int
    k_rule: str
    k_reason: str
    output: Output
    mixture: Array  # of the components, in the ranking's score
    directions: Array  # 1 where more is better, -1 where less is, 0 where nothing was declared
    monitor: Monitor
    known_outliers: dict[str, float]  # the severity, by id, of the gross outliers that it was fitted without
    settings: dict[str, Any]  # those it was fitted with
    read_options: dict[str, str]  # what its files showed about their own form
    predictor: Predictor | None = None  # with a target, since format 2
    index: CompositeIndex | None = None  # ranks in place of the mixture
    segments: Segments | None = None

    @property
    def columns(self) -> Columns:
        """Return the columns that the model reads, and the features that they become."""
        return self.preparation.columns

    @property
    def scaling(self) -> Scaling:
        """Return the centring and scaling of the features."""
        return self.preparation.scaling

    def with_columns(self, columns: Columns) -> "Model":
        """Return the same model, reading other side columns beside its features."""
        encoding = evolve(self.preparation.encoding, columns=columns)
        return evolve(self, preparation=evolve(self.preparation, encoding=encoding))

    def scores(self, block: Block) -> Array:
        """Return the block's reduced columns (rows by ``output.names``)."""
        return self.output.of(self.preparation.features(block), self.scaling)

    def predict(self, outputs: Array) -> Predicted:
        """Return the predicted target for rows of `scores`."""
        assert self.predictor
        return self.predictor.fitted.predict(self.output.scaled(outputs, self.scaling))

    def kept_scores(self, features: Array) -> Array:
        """Return the rows' scores on the first k components (rows by k), whatever the output's method is."""
        return self.scaling.project(features, self.spectrum.loadings[:, : self.k])

    def segment_scores(self, features: Array) -> Array:
        """Return the rows where the segments' centres lie: on the kept components, or on one scaled feature."""
        if self.segments and self.segments.feature is not None:
            return self.scaling.apply(features)[:, [self.segments.feature]]
        return self.kept_scores(features)

    @property
    def placing_names(self) -> list[str]:
        """Return the names of the columns that `placings` gives."""
        return [*(self.index.structure.score_names if self.index else ()), *([SEGMENT] if self.segments else ())]

    def placings(self, block: Block, features: Array) -> dict[str, AnyArray]:
        """Return each row's pillars, index and segment, as far as the model has those, by `placing_names`."""
        scores = (
            self.index.scores(self.index.structure.directed(self.preparation.encoding, block)) if self.index else {}
        )
        return scores | ({SEGMENT: self.segments.of(self.segment_scores(features))} if self.segments else {})

    @cached_property
    def ranking_weights(self) -> Array:
        """Return each scaled feature's weight in the ranking's score."""
        return self.spectrum.loadings[:, : len(self.mixture)] @ self.mixture

    def ranking_doubt(self, block: Block) -> Array:
        """Return, for each row, the standard deviation that its gaps leave in the ranking's score."""
        absent, doubt = np.isnan(self.preparation.encoding.encode(block)), np.zeros(len(block))
        gappy, spectrum = absent.any(1), self.spectrum
        if gappy.any() and (imputer := self.preparation.imputer):
            doubt[gappy] = imputer.doubt(absent[gappy], self.ranking_weights / self.scaling.scale)
        elif gappy.any():
            root = spectrum.root
            doubt[gappy] = np.linalg.norm((absent[gappy] * self.ranking_weights) @ root, axis=1)
        return doubt

    def component(self, index: int) -> str:
        """Return the name of the component at this index from 0: ``PC1``, or ``PC1 (overall speed)``."""
        names = self.settings["component_name"]
        return f"PC{index + 1}" + (f" ({names[index]})" if index < len(names) and names[index] else "")

    def reconstruct(self, block: Block) -> Array:
        """Return the numeric columns rebuilt from k components, in original units. A constant stays what it was."""
        kept = self.spectrum.loadings[:, : self.k]
        return self.as_inputs(self.scaling.undo(self.scaling.project(self.preparation.features(block), kept) @ kept.T))

    def as_inputs(self, features: Array) -> Array:
        """Return rows of features as the numeric columns that they came from, in original units."""
        columns, features = self.columns, self.preparation.encoding.in_own_units(features)
        rebuilt = np.tile([columns.constants.get(name, np.nan) for name in columns.inputs], (len(features), 1))
        unlagged = columns.feature_positions < len(columns.inputs)
        rebuilt[:, columns.feature_positions[unlagged]] = features[:, unlagged]
        for sine, cosine in (pair for pair in columns.coding.pairs if unlagged[pair[0]]):
            bearing = np.degrees(np.arctan2(features[:, sine], features[:, cosine])) % 360
            rebuilt[:, columns.feature_positions[sine]] = bearing
        return rebuilt
