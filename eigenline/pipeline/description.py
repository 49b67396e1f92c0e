"""What the components say of the categories, whether those shaped them or not, and which rows decide a component."""

import numpy as np
import pandas as pd
from attrs import evolve

from eigenline.core import Array
from eigenline.core.orientation import anchoring_signs
from eigenline.core.spectrum import decompose
from eigenline.model.findings import Finding
from eigenline.model.model import Model
from eigenline.pipeline.naming import Naming
from eigenline.pipeline.validation import Checked
from eigenline.prepare.preparation import Preparation

_DESCRIBED = 10  # components
_FEW, _LEAST_ROWS, _DECISIVE, _LEADERS = 0.01, 30, 0.3, 10  # normal rows: the top 1% hold 8% of a component


def describe_categories(checked: Checked, model: Model) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """For each category the share of each component that it explains (η²), and for each level its mean scores."""
    groups, sample = model.columns.level_groups, checked.sample
    categories = [*(each for each in model.columns.categories if each.name in groups), *checked.supplementary]
    if not categories:
        return None
    loadings = model.spectrum.loadings[:, : min(model.k, _DESCRIBED)]
    scores, names = model.preparation.scaled(sample) @ loadings, [f"PC{j + 1}" for j in range(loadings.shape[1])]
    weights = np.ones(len(sample)) if sample.weights is None else sample.weights
    scores -= np.average(scores, 0, weights)
    whole, each_level = [], []
    for category in categories:
        members = np.nan_to_num(category.encode(sample.text[category.name])) == 1
        sizes = np.maximum(weights @ members, 1e-300)
        means = (members.T * weights) @ scores / sizes[:, None]
        explained = sizes @ means**2 / np.maximum(weights @ scores**2, 1e-300)
        parts = 100 * (loadings[groups.get(category.name, [])] ** 2).sum(0)
        whole.append([category.name, category.name in groups, *explained, *parts])
        shares = sizes / weights.sum()
        each_level += [[category.name, *row, *own] for *row, own in zip(category.levels, shares, means, strict=True)]
    headings = [f"{measure}_{name}" for measure in ("eta2", "contribution") for name in names]
    return (
        pd.DataFrame(whole, columns=["column", "feature", *headings]),
        pd.DataFrame(each_level, columns=["column", "level", "share", *names]),
    )


def decisive_rows(checked: Checked, model: Model) -> list[Finding]:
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
            return [Finding("few rows decide", figures=figures)]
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
