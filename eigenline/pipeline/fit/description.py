"""What the components say of the categories, whether those shaped them or not."""

import numpy as np
import pandas as pd

from eigenline.model.model import Model
from eigenline.pipeline.validate.validation import Checked

_DESCRIBED = 10  # components


def describe_categories(checked: Checked, model: Model) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """Return a table of each category's share of each component (η²), and one of each level's mean scores.

    It is None if there are no categories.
    """
    groups, sample = model.columns.level_groups, checked.sample
    categories = [*(known for known in model.columns.categories if known.name in groups), *checked.supplementary]
    if not categories:
        return None
    loadings = model.spectrum.loadings[:, : min(model.k, _DESCRIBED)]
    scores, names = model.preparation.scaled(sample) @ loadings, [f"PC{j + 1}" for j in range(loadings.shape[1])]
    weights = sample.weights_or_ones
    scores -= np.average(scores, 0, weights)
    whole, by_level = [], []
    for category in categories:
        members = np.nan_to_num(category.encode(sample.text[category.name])) == 1
        sizes = np.maximum(weights @ members, 1e-300)
        means = (members.T * weights) @ scores / sizes[:, None]
        explained = sizes @ means**2 / np.maximum(weights @ scores**2, 1e-300)
        parts = 100 * (loadings[groups.get(category.name, [])] ** 2).sum(0)
        whole.append([category.name, category.name in groups, *explained, *parts])
        shares = sizes / weights.sum()
        by_level += [
            [category.name, *row, *scores_of_level]
            for *row, scores_of_level in zip(category.levels, shares, means, strict=True)
        ]
    headings = [f"{measure}_{name}" for measure in ("eta2", "contribution") for name in names]
    return (
        pd.DataFrame(whole, columns=["column", "feature", *headings]),
        pd.DataFrame(by_level, columns=["column", "level", "share", *names]),
    )
