"""The segments as the summary holds them, and in sentences."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eigenline.core.clustering import most_parted
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score.naming import Naming
from eigenline.report import Section
from eigenline.words import count, listing

_TRAITS, _IN_WORDS = 6, 3  # of a segment: in the summary, and in its sentence
_USUAL_COMPONENTS = 5  # HCPC's


def section(analysis: Analysis) -> Section:
    """Return the summary's ``segments``: each one's size, typical row and traits, and which are real clusters."""
    model, checked = analysis.model, analysis.checked
    segments, profiles = model.segments, analysis.segment_profiles
    assert segments and profiles is not None
    scores = model.segment_scores(model.preparation.features(checked.sample))
    labels, ids, sizes = (
        segments.of(scores),
        Naming(checked).labels(checked.sample),
        np.sum(analysis.scored.segment_sizes, 0),
    )
    described = []
    for at in np.argsort(segments.labels):
        label = int(segments.labels[at])
        traits, members = _traits(profiles[profiles["segment"] == label]), np.flatnonzero(labels == label)
        distances = ((scores[members] - segments.centres[at]) ** 2).sum(1)
        described.append(
            {
                "segment": label,
                "rows": sizes[label],
                "share": sizes[label] / checked.rows,
                "typical": ids[members[distances.argmin()]].as_py() if len(members) else None,
                "meaning": _in_words(traits[:_IN_WORDS], list(model.columns.vector_groups)),
                "traits": traits,
            }
        )
    groups = [
        sorted(segments.labels[segments.islands == island].tolist()) for island in range(segments.islands.max() + 1)
    ]
    return {"count": len(described), "real": len(groups) > 1, "groups": sorted(groups), "each": described}


def _traits(profile: pd.DataFrame) -> list[Section]:
    """Return a segment's most telling traits, one for each column; of a category, its most over-represented level."""
    telling = profile[(profile["level"] == "") | (profile["v_test"] > 0)].drop_duplicates("column")
    return [dict(row) for _, row in telling.drop(columns="segment").head(_TRAITS).iterrows()]


def _in_words(traits: list[Section], vectors: list[str]) -> str:
    if vectors and not traits:
        return f"a group of rows that are alike in {listing(vectors)}"
    sides: dict[str, list[str]] = {"high in": [], "low in": [], "often": []}
    for trait in traits:
        side = "often" if trait["level"] else "high in" if trait["v_test"] > 0 else "low in"
        sides[side].append(" = ".join(filter(None, (trait["column"], trait["level"]))))
    return "; ".join(f"{side} {listing(names)}" for side, names in sides.items() if names) or "close to the average"


def notes(analysis: Analysis) -> Iterator[str]:
    """Yield a note if the segments follow one column, or see fewer components than is usual.

    A rule for k looks for shared factors, and segments may differ in more than those.
    """
    model = analysis.model
    usual, shares = min(_USUAL_COMPONENTS, model.spectrum.rank), model.spectrum.shares
    if model.segments and model.segments.feature is not None:
        name = model.columns.labels[model.segments.feature]
        yield f"The segments follow {name} alone: it has real clusters, and the kept components have none."
    elif model.segments and analysis.own_fit and model.k < usual and model.settings["k"] == "auto":
        yield (
            f"The segments see only the {count(model.k, 'kept component')} ({shares[: model.k].sum():.0%} of the "
            f"variance). With k set to {usual}, as is usual for HCPC, they would see {shares[:usual].sum():.0%}."
        )


def sentences(analysis: Analysis, segments: Section) -> Iterator[str]:
    """Yield sentences on the segments' sizes, on whether they are real clusters, and on what each one is."""
    described, groups = segments["each"], segments["groups"]
    sizes = listing((f"{segment['rows']:,}" for segment in described), 10)
    found = f"{count(len(described), 'segment')} of {sizes} rows"
    if not analysis.own_fit:
        yield f"The rows fall into the reference's {found}."
    elif not groups:
        yield f"{found}, which are too few to tell whether the clusters are real."
    elif not segments["real"] and (parted := most_parted(analysis.features.sample.values)) is not None:
        name = analysis.model.columns.features[parted]
        yield f"{found}, which run into each other on the kept components. The rows do fall into groups by {name}."
    elif not segments["real"]:
        yield f"{found}, but no real clusters: the rows do not thin out between them, so they are slices of one cloud."
    elif merged := [listing(map(str, group)) for group in groups if len(group) > 1]:
        yield f"{found}, in {len(groups)} real clusters: {'; '.join(merged)} run into each other."
    else:
        yield f"{found}, which are real clusters: the rows thin out between them."
    if analysis.own_fit:
        yield from (f"Segment {segment['segment']} is {segment['meaning']}." for segment in described[:10])
