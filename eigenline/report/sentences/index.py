"""A composite index as the summary holds it, in sentences, and as tables."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eigenline.core.ranking.composite import effective_weights
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.indexing import Pillar
from eigenline.report import Section
from eigenline.report.sentences.ranks import NORMALIZATIONS, name_of
from eigenline.words import count, listing

# Cronbach's alpha; its gain without an indicator; the share of a row's weight that is known.
_ACCEPTABLE_ALPHA, _WORTH_DROPPING, _LITTLE_WEIGHT = 0.7, 0.02, 0.5
_OF_A_PILLAR = ("rows", "alpha", "standardized_alpha", "pairwise_alpha", "first_share", "components", "holds")


def section(analysis: Analysis) -> Section:
    """Return the summary's ``index``: the weights and tests of each pillar and indicator."""
    index = analysis.model.index
    assert index
    structure, ranked = index.structure, analysis.ranking.frame.dropna(subset="score")
    weights = effective_weights(np.zeros((1, len(structure.indicators))), structure.levels)[0]
    indicators = [
        {"indicator": name, "pillar": structure.pillars[pillar], "direction": int(direction), "weight": weight}
        | dict.fromkeys(("loading", "rest_correlation", "alpha_if_dropped"))
        for name, pillar, direction, weight in zip(
            structure.indicators, structure.levels[0].groups, structure.directions, weights, strict=True
        )
    ]
    pillars = []
    for at, (name, found) in enumerate(zip(structure.pillars, analysis.pillars, strict=True)):
        members = structure.members(at)
        subindex = structure.subindices[structure.levels[1].groups[at]] if structure.subindices else None
        declared = {"pillar": name, "subindex": subindex, "indicators": len(members), "weight": weights[members].sum()}
        pillars.append(declared | _tested(found, structure.indicators))
        if found:
            tests = found.consistency
            for member, *figures in zip(
                found.members, tests.loadings, tests.rest_correlations, tests.alpha_if_dropped, strict=True
            ):
                indicators[member].update(
                    zip(("loading", "rest_correlation", "alpha_if_dropped"), figures, strict=True)
                )
    places = ranked[["rank", "rank_pca"]].astype(float)
    return {
        "normalize": index.normalize,
        "pillars": pillars,
        "indicators": indicators,
        "agreement_with_pca": places.corr("spearman").iloc[0, 1] if analysis.ranking.is_complete else None,
    }


def _tested(pillar: Pillar | None, names: list[str]) -> Section:
    """Return a pillar's consistency figures, which are None if it was not tested.

    Raw alpha judges items on one scale, as a questionnaire's; standardized alpha judges the others.
    """
    if not pillar:
        return dict.fromkeys((*_OF_A_PILLAR, "judged_by", "weakest")) | {"against": []}
    tests, members = pillar.consistency, np.array(names)[pillar.members]
    alpha, dropped = tests.alpha, tests.alpha_if_dropped
    if not pillar.shares_a_scale:
        alpha, dropped = tests.standardized_alpha, tests.standardized_alpha_if_dropped
    opposed = tests.loadings < 0
    against = members[opposed | (len(members) == 2 and opposed.any())].tolist()  # of two, either may be at fault
    figures = (
        *(pillar.rows, tests.alpha, tests.standardized_alpha, pillar.pairwise_alpha),
        *(tests.eigenvalues[0] / len(members), int((tests.eigenvalues > 1).sum())),
        bool(alpha >= _ACCEPTABLE_ALPHA and not against),
    )
    return dict(zip(_OF_A_PILLAR, figures, strict=True)) | {
        "judged_by": "alpha" if pillar.shares_a_scale else "standardized_alpha",
        "weakest": members[np.nanargmax(dropped)] if (dropped > alpha + _WORTH_DROPPING).any() else None,
        "against": against,
    }


def sentences(analysis: Analysis, index: Section) -> Iterator[str]:
    """Yield sentences on how the index is made, and on which pillars hold together."""
    frame, pillars = analysis.ranking.latest.frame, index["pillars"]
    made_of = count(len(index["indicators"]), "indicator") + (f" in {len(pillars)} pillars" if len(pillars) > 1 else "")
    said = f"The index weighs {made_of} as declared, by {NORMALIZATIONS[index['normalize']]}."
    if len(first := analysis.ranking.latest.ids[(frame["rank_pca"] == 1).fillna(False)]):
        agreement = index["agreement_with_pca"]
        alike = f", and the two rankings correlate at {agreement:.2f}" if pd.notna(agreement) else ""
        said += f" PCA's own weights put {name_of(analysis, first.iloc[0])} first{alike}."
    yield said
    if holding := [_with_alpha(pillar) for pillar in pillars if pillar["holds"]]:
        yield f"{listing(holding)} {'holds' if len(holding) == 1 else 'hold'} together."
    for pillar in [pillar for pillar in pillars if pillar["holds"] is False][:3]:
        cause = f": {pillar['weakest']} fits it least" if pillar["weakest"] else ""
        if against := pillar["against"]:
            whom = "each other" if len(against) == pillar["indicators"] else "it"
            cause = f": {listing(against)} {'works' if len(against) == 1 else 'work'} against {whom}"
        yield f"{_with_alpha(pillar)} is {'divided' if against else 'loose'}{cause}."


def _with_alpha(pillar: Section) -> str:
    return f"{pillar['pillar']} ({pillar['judged_by'].replace('_', ' ')} {pillar[pillar['judged_by']]:.2f})"


def notes(analysis: Analysis) -> Iterator[str]:
    """Yield warnings on skipped indicators, and on rows that lack most or all of theirs."""
    model, ranking = analysis.model, analysis.ranking
    index = model.index
    assert index
    structure = index.structure
    if idle := [name for name in structure.indicators if name not in model.columns.features]:
        yield f"Constant or empty, and so skipped in the index: {listing(idle)}."
    values = index.normalized(structure.directed(model.preparation.encoding, ranking.listed))
    whole = effective_weights(np.where(np.isin(structure.indicators, idle), np.nan, 0)[None], structure.levels)[0]
    known, scored = ~np.isnan(values) @ whole, ranking.frame["score"].notna().to_numpy()
    if len(thin := ranking.ids[scored & (known < _LITTLE_WEIGHT - 1e-9)]):
        yield f"Over half of the weight is missing, so the rank rests on little, for {listing(map(str, thin))}."
    if len(empty := ranking.ids[~scored]):
        yield f"No indicator at all, and so no score or rank: {listing(map(str, empty))}."


def pillars_table(analysis: Analysis) -> pd.DataFrame | None:
    """Return pillars.csv, with a row for each pillar, or None if there is no index."""
    if not analysis.model.index:
        return None
    frame = pd.DataFrame(section(analysis)["pillars"])
    return frame.assign(against=frame["against"].map(", ".join)).astype({"rows": "Int64", "components": "Int64"})


def indicators_table(analysis: Analysis) -> pd.DataFrame | None:
    """Return indicators.csv, with a row for each indicator, or None if there is no index."""
    return pd.DataFrame(section(analysis)["indicators"]) if analysis.model.index else None
