"""What both forms of an export need to know of a model."""

import numpy as np
from attrs import frozen

from eigenline.core import Array
from eigenline.core.moments import Mean
from eigenline.model.model import Model
from eigenline.sources.columns import decided
from eigenline.sources.messy.numbers import numbers_among
from eigenline.words import listing


@frozen(eq=False)
class LinearMap:
    """From a row's features to its scores: ``(features - mean) / scale @ weights``."""

    mean: Mean
    scale: Array
    weights: Array  # features by scores

    @classmethod
    def of(cls, model: Model) -> "LinearMap":
        """Return the model's. One that selects columns passes them on as they are."""
        output, width = model.output, len(model.columns.features)
        if output.weights is not None:
            return cls(model.scaling.mean, model.scaling.scale, output.weights)
        selection = np.equal.outer(np.arange(width), np.asarray(output.columns)).astype(float)
        return cls(Mean(np.zeros(width), np.zeros(width)), np.ones(width), selection)


def missing_codes(model: Model) -> dict[str, list[float]]:
    """Return the numbers that stand for a gap, for each numeric column that has any."""
    declared = list(filter(np.isfinite, numbers_among(model.settings["missing"])))
    found = decided.recalled(decided.CODES, model.read_options)
    return {name: codes for name in model.columns.inputs if (codes := [*found.get(name, ()), *declared])}


def scope_notes(model: Model) -> list[str]:
    """Return sentences on what the model does that no export does."""
    others = {"the predictions": model.predictor, "the index": model.index, "the segments": model.segments}
    left_out = [name for name, part in others.items() if part]
    notes = [f"It gives the scores alone, without {listing([*left_out, 'the ranks', 'the flags'], 5)}."]
    if model.settings["names_from"] or model.settings["transpose"]:
        notes.append("It takes one row for each sample and one column for each measurement, unlike the fitted file.")
    return notes
