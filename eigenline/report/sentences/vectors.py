"""What is said of a table with vectors: the neighbours that its rows keep, and the rows at a component's ends."""

from collections.abc import Iterator

import numpy as np

from eigenline.core import Array
from eigenline.core.neighbours import NEAREST, Neighbours
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score.naming import Naming
from eigenline.report import Section
from eigenline.report.sentences.components import leading_vectors
from eigenline.words import listing, quoted

_LOPSIDED = 10  # times the usual element's standard deviation


def neighbours(analysis: Analysis) -> Section | None:
    """Return the summary's ``neighbours``, for a table with a vector or with k chosen by them. Otherwise None."""
    model, features = analysis.model, analysis.features.sample.values
    if not (model.columns.vector_groups or model.k_rule == "neighbours") or len(features) <= NEAREST + 1:
        return None
    nearest, outputs = Neighbours.of(model.scaling.apply(features)), model.output.of(features, model.scaling)
    found = {"kept": nearest.share_kept(model.output.scaled(outputs, model.scaling)), "rows": len(features)}
    if model.output.whitened_by is None:
        return found
    return found | {"kept": nearest.share_kept(outputs[:, : model.output.k]), "without_whitening": found["kept"]}


def about_neighbours(analysis: Analysis, found: Section | None) -> list[str]:
    """Return the sentence on the neighbours that are kept, if they were measured."""
    if not found:
        return []
    among = "" if analysis.features.is_complete else f" in a sample of {found['rows']:,} rows"
    said = f"On these scores a row keeps {found['kept']:.1%} of its ten nearest neighbours{among}"
    if "without_whitening" in found:
        return [f"{said}; without whitening it would keep {found['without_whitening']:.1%}."]
    return [f"{said}."]


def ends_of(analysis: Analysis, weights: Array) -> str:
    """Return a clause that names the highest and the lowest row, which say more of a vector than its numbers do."""
    model, sample = analysis.model, analysis.features.sample
    if "id" not in sample.side or not leading_vectors(model, weights):
        return ""
    scores = model.scaling.project(sample.values, weights[:, None])[:, 0]
    highest, lowest = Naming(analysis.checked).ids(sample.take(np.array([scores.argmax(), scores.argmin()])))
    return f", high in {quoted(highest)} and low in {quoted(lowest)}"


def notes(analysis: Analysis) -> Iterator[str]:
    """Yield a note where the scale that a vector's numbers share may not be what the user expects."""
    model = analysis.model
    if not (groups := model.columns.vector_groups) or not model.scaling.standardize:
        return
    if others := model.columns.as_given(origin.column for origin in model.columns.origins if not origin.is_element):
        weights = listing(f"{name} as {len(elements):,}" for name, elements in groups.items())
        yield f"A vector weighs as many columns as it has numbers: {weights}, beside {listing(others)}."
    for name, elements in groups.items():
        spread = model.scaling.spread[elements]
        if spread.max() > _LOPSIDED * np.median(spread):
            yield (
                f"The numbers in {name} share one scale, and {model.columns.features[elements[spread.argmax()]]} "
                "varies far more than most. If they are in different units, save them as a table with a column each."
            )
