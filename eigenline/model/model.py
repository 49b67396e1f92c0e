"""Everything needed to score, rank and check new rows as a run did."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.lags import lagged_names
from eigenline.core.moments import Mean
from eigenline.core.monitoring.detector import Detector
from eigenline.core.monitoring.events import RareEvents
from eigenline.core.monitoring.monitor import Baseline, Monitor
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum
from eigenline.errors import InputError
from eigenline.formats import packing
from eigenline.sources.roles import Roles


@frozen(eq=False)
class Output:
    """The reduced table: weighted sums of the scaled features, or some of the features as they are."""

    method: str
    k: int
    names: list[str]
    weights: Array | None = None
    columns: Indices | None = None

    def of(self, values: Array, scaling: Scaling) -> Array:
        if self.weights is not None:
            return scaling.project(values, self.weights)
        kept = values[:, self.columns]
        return np.where(np.isnan(kept), scaling.mean.value[self.columns], kept)


@frozen(eq=False)
class Columns:
    """What the model reads."""

    inputs: list[str]  # the numeric columns, constants included
    features: list[str]  # what is decomposed: the inputs that vary, and their lagged copies
    constants: dict[str, float]
    side: dict[str, str]
    excluded: dict[str, str]
    lags: int

    @property
    def roles(self) -> Roles:
        return Roles(self.inputs, self.side, self.excluded)

    @cached_property
    def feature_positions(self) -> Indices:
        """Where the features are among a block's columns."""
        position = {name: index for index, name in enumerate(lagged_names(self.inputs, self.lags))}
        return np.array([position[name] for name in self.features])

    @cached_property
    def input_of_feature(self) -> Indices:
        return self.feature_positions % len(self.inputs)


@frozen(eq=False)
class Model:
    columns: Columns
    scaling: Scaling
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
    settled: dict[str, str]  # what its files showed about their own form

    @cached_property
    def ranking_weights(self) -> Array:
        return self.spectrum.loadings[:, : len(self.mixture)] @ self.mixture

    def component(self, index: int) -> str:
        """``PC1``, or ``PC1 (overall speed)``."""
        names = self.settings["component_name"]
        return f"PC{index + 1}" + (f" ({names[index]})" if index < len(names) and names[index] else "")

    def reconstruct(self, values: Array) -> Array:
        """The features rebuilt from k components, in original units."""
        kept = self.spectrum.loadings[:, : self.k]
        return self.scaling.undo(self.scaling.project(values, kept) @ kept.T)

    def save(self, folder: Path) -> None:
        packing.save(self, folder, "model")

    @classmethod
    def load(cls, folder: Path) -> "Model":
        if not (folder / "model.json").is_file():
            raise InputError(f"{folder.parent} holds no model. Give the result folder that `eigenline run` printed.")
        parts = (cls, Columns, Output, Scaling, Mean, Spectrum, Monitor, Detector, Baseline, RareEvents)
        model: Model = packing.load(folder, "model", *parts)
        return model
