"""Where a few rows decide a component."""

import numpy as np
from attrs import evolve

from eigenline.core import Array
from eigenline.core.orientation import anchoring_signs
from eigenline.core.spectrum import decompose
from eigenline.model.model import Model
from eigenline.model.notes import Note, Topic
from eigenline.pipeline.score.naming import Naming
from eigenline.pipeline.validate.validation import Checked
from eigenline.prepare.preparation import Preparation

_FEW, _LEAST_ROWS, _DECISIVE, _LEADERS = 0.01, 30, 0.3, 10  # normal rows: the top 1% hold 8% of a component


def decisive_rows(checked: Checked, model: Model) -> list[Note]:
    """Where a hundredth of the rows hold much of a leading component: those rows, and what logarithms would change."""
    sample, columns = checked.stats.sample, model.columns
    if len(sample) < _LEAST_ROWS or columns.transforms or not columns.inputs:
        return []
    scaled, few = model.preparation.scaled(sample), max(int(_FEW * len(sample)), 2)
    for component, loadings in enumerate(model.spectrum.loadings.T[: min(model.k, 2)]):
        squares = (scaled @ loadings) ** 2
        largest = np.argsort(-squares, kind="stable")[:few]
        if (share := squares[largest].sum() / squares.sum()) > max(_DECISIVE, 8 * few / len(sample)):
            ids = Naming(checked).ids(sample)
            figures = {"component": component, "rows": few, "share": share, "ids": ids.take(largest[:3]).to_pylist()}
            logged_share, logged = _with_logarithms(checked, model)
            then, now = (
                np.argsort(-own, kind="stable")[:_LEADERS] for own in (scaled @ model.spectrum.loadings[:, 0], logged)
            )
            figures |= {"logged_share": logged_share, "first": ids[now[0]].as_py(), "stay": np.isin(then, now).sum()}
            return [Note(Topic.FEW_ROWS_DECIDE, figures=figures)]
    return []


def _with_logarithms(checked: Checked, model: Model) -> tuple[float, Array]:
    """PC1's share, and the sample's scores on it."""
    columns = model.columns
    logs = evolve(columns, transforms={name: "log" for name in columns.inputs if name not in columns.constants})
    preparation, features = Preparation.fit(logs, checked.stats, model.scaling.standardize, "mean")
    spectrum = decompose(features.digest, preparation.scaling, 1)
    first = spectrum.loadings[:, :1]
    first = first * anchoring_signs(first, np.array(columns.features), model.spectrum.loadings[:, 0])
    return float(spectrum.shares[0]), preparation.scaled(checked.stats.sample) @ first[:, 0]
