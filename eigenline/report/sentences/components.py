"""A component in words."""

import numpy as np
import pandas as pd

from eigenline.core import Array
from eigenline.model.model import Model
from eigenline.report.wavelengths import wavelengths
from eigenline.words import count, listing

_TELLING = 0.2  # of a component's variance, for a category that does not shape it to be worth a mention


def leading(weights: Array, most: int = 4) -> dict[int, float]:
    """Return the ``most`` largest weights by feature position, leaving out any under half the largest."""
    order = np.argsort(-np.abs(weights).round(9), kind="stable")[:most]
    return {int(at): float(weights[at]) for at in order if abs(weights[at]) >= np.abs(weights).max() / 2}


def leading_vectors(model: Model, weights: Array) -> list[str]:
    """Return the vectors whose elements together weigh at least half as much as the heaviest column."""
    sizes = {name: np.linalg.norm(weights[elements]) for name, elements in model.columns.vector_groups.items()}
    heaviest = max([np.abs(weights).max(), *sizes.values()])
    return [name for name, size in sizes.items() if size >= heaviest / 2]


def in_words(model: Model, weights: Array) -> str:
    """Return what a high score on these weights means, such as "high in a and b, and low in c"."""
    heaviest, names, origins = leading(weights), model.columns.features, model.columns.origins
    if (curve := wavelengths(model)) and (weights[curve[0]] ** 2).sum() > (weights**2).sum() / 2:
        return _of_curve(curve[1], weights[curve[0]])
    if vectors := leading_vectors(model, weights):
        plain = weights * [not origin.is_element for origin in origins]
        besides = f", and {in_words(model, plain)}" if (plain**2).sum() >= _TELLING * (weights**2).sum() else ""
        return f"a mix of the numbers in {listing(vectors)}{besides}"
    even = abs(np.sign(weights).sum()) == len(weights) and np.abs(weights).min() > np.abs(weights).max() / 3
    if even and len(weights) > 4:
        side, most = "high" if weights[0] > 0 else "low", listing(names[at] for at in list(heaviest)[:2])
        return f"{side} in all {count(len(weights), 'column')}, most of all {most}"
    sides: dict[str, list[str]] = {"high in": [], "low in": [], "typical of": [], "the opposite of": []}
    for at, weight in heaviest.items():
        positive, negative = ("typical of", "the opposite of") if origins[at].level else ("high in", "low in")
        sides[negative if weight < 0 else positive].append(names[at])
    return ", and ".join(f"{side} {listing(features)}" for side, features in sides.items() if features)


def _of_curve(numbers: Array, weights: Array) -> str:
    high, low = numbers[weights.argmax()], numbers[weights.argmin()]
    if weights.min() > 0:
        return f"high over the whole spectrum, most of all around {high:g}"
    if weights.max() < 0:
        return f"low over the whole spectrum, most of all around {low:g}"
    return f"high around wavelength {high:g}, and low around {low:g}"


def by_categories(categories: pd.DataFrame, levels: pd.DataFrame) -> list[str]:
    """Return up to three sentences on how the categories that are not features go with the first components."""
    sentences = []
    for _, category in categories[~categories["feature"]].iterrows():
        scores = levels[levels["column"] == category["column"]].set_index("level")
        for name in scores.columns[2:5]:
            if (share := category[f"eta2_{name}"]) >= _TELLING:
                ends = f"highest in {scores[name].idxmax()}, lowest in {scores[name].idxmin()}"
                sentences.append((share, f"{category['column']} explains {share:.0%} of {name}: {ends}."))
    return [sentence for _, sentence in sorted(sentences, reverse=True)[:3]]
