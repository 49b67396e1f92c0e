"""The numbers behind the report's sections on rotated components, categories and spectra."""

from typing import Any

import numpy as np

from eigenline.core.sampling import evenly_spaced
from eigenline.model.model import Model
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fit.rotation import rotated_loadings
from eigenline.report.column_order import are_in_order
from eigenline.report.pages.facts import plain_features
from eigenline.report.wavelengths import wavelengths
from eigenline.words import shortened

_ROTATED, _ROTATED_COLUMNS, _MARKED = 10, 80, 0.4  # components and columns shown; the least loading that is marked
_CATEGORIES, _DESCRIBED, _LEVELS = 15, 5, 12  # categories, components and levels shown
_LINES, _POINTS = 5, 600


def rotation(model: Model) -> dict[str, Any] | None:
    """Return the rotated loadings for the report's table, or None if there was no rotation.

    They are on the scale of correlations, and columns are grouped by the component that they load on most.
    """
    if (loadings := rotated_loadings(model)) is None:
        return None
    loadings = loadings[:, :_ROTATED] / np.where(model.scaling.spread > 0, model.scaling.spread, 1)[:, None]
    strength, home = np.abs(loadings).max(1), np.abs(loadings).argmax(1)
    plain = plain_features(model)
    shown = plain[np.argsort(-strength[plain], kind="stable")[:_ROTATED_COLUMNS]]
    return {
        "components": [f"RC{j + 1}" for j in range(loadings.shape[1])],
        "rows": [(model.columns.features[at], loadings[at].tolist()) for at in sorted(shown, key=home.__getitem__)],
        "marked": _MARKED,
        "sampled": len(shown) < len(loadings) or model.k > _ROTATED,
    }


def categories(analysis: Analysis) -> dict[str, Any] | None:
    """Return the categories that say most about the first components, and their extreme levels; else None."""
    if not analysis.categories:
        return None
    whole, levels = analysis.categories
    components = list(levels.columns[3 : 3 + _DESCRIBED])
    shares = whole[[f"eta2_{name}" for name in components]].to_numpy()
    shown = np.argsort(-shares.max(1), kind="stable")[:_CATEGORIES]
    charted = {}
    for component in components[:2]:
        weighty = (levels[component] ** 2 * levels["share"]).nlargest(_LEVELS).index
        strongest = levels.loc[weighty].query("share > 1e-9").sort_values(component, ascending=False)
        names = (strongest["column"] + " = " + strongest["level"]).tolist()
        charted[component] = [
            {"name": name[:120], "label": label, "share": f"{share:.0%}", "v": round(score, 2)}
            for name, label, share, score in zip(
                names, shortened(names, 32), strongest["share"], strongest[component], strict=True
            )
        ]
    return {
        "components": components,
        "rows": [(whole["column"][at], whole["feature"][at], shares[at].tolist()) for at in shown],
        "charted": charted,
        "sampled": len(shown) < len(whole),
    }


def curves(model: Model) -> dict[str, Any] | None:
    """Return the first components' loadings along the columns, or None unless those are a spectrum or in order."""
    if found := wavelengths(model):
        at, places = (evenly_spaced(array, _POINTS) for array in found)
    elif are_in_order(model):
        at, places = np.arange(model.spectrum.columns), np.array(shortened(model.columns.features))
    else:
        return None
    names = [f"PC{j + 1}" for j in range(min(model.k, _LINES))]
    rows = [
        {"pc": name, "x": x, "v": round(value, 4)}
        for j, name in enumerate(names)
        for x, value in zip(places.tolist(), model.spectrum.loadings[at, j].tolist(), strict=True)
    ]
    return {"components": names, "rows": rows, "is_spectrum": bool(found)}
