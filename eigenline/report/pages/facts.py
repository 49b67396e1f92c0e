"""The numbers behind each chart and table of a run's report, as plain records of bounded size."""

from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve

from eigenline.core import Array, Indices
from eigenline.core.cross_validation.target import looks_like_classes
from eigenline.core.diagnostics import column_correlations
from eigenline.core.orientation import varimax
from eigenline.core.sampling import scramble, smallest
from eigenline.model.model import Model
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.monitor.episodes import peaks_of
from eigenline.pipeline.score.naming import Naming
from eigenline.report.column_order import are_in_order
from eigenline.report.wavelengths import wavelengths
from eigenline.sources.block import Block, join
from eigenline.words import shortened

Records = list[dict[str, Any]]
MOST_POINTS, MOST_COLUMNS, MOST_PROJECTED, MOST_PAIRED = 2500, 40, 40, 6
LABEL_EDGE = 0.56  # where the arrows' names start, as a share of the plot's half-width
_ARROWS, _CLASSES, _LONGEST_TEXT = 10, 10, 120


def rounded(values: Array, digits: int = 4) -> Any:
    """Return the values as lists, rounded to that many digits of the largest, which is all that a chart can show."""
    largest = float(np.abs(values).max(initial=0)) or 1.0
    return values.round(digits - 1 - int(np.floor(np.log10(largest)))).tolist()


def _short(text: object) -> str:
    return "" if pd.isna(text) is True else str(text)[:_LONGEST_TEXT]


def points(analysis: Analysis) -> dict[str, Any]:
    """Return the data of the biplot and the projections: the rows' scores and colours, and the arrows."""
    model, naming = analysis.model, Naming(analysis.checked)
    depth = min(max(model.k, 2), model.spectrum.loadings.shape[1], MOST_PROJECTED)
    loadings = model.spectrum.loadings[:, :depth]
    block = _plotted(analysis, loadings, min(MOST_POINTS, 60_000 // depth))
    scores = np.pad(model.preparation.scaled(block) @ loadings, ((0, 0), (0, max(2 - depth, 0))))
    side = analysis.checked.columns.side
    if model.segments and "label" not in block.side:
        labels = model.segments.of(model.segment_scores(model.preparation.features(block)))
        block, side = evolve(block, side=block.side | {"label": pa.array(labels.astype(str))}), {"label": "segment"}
    colour = _colour(block, side)
    prefix = "" if "id" in block.side or naming.by_date else "row "
    ids = [prefix + _short(row_id) for row_id in naming.labels(block).to_pylist()]
    paired = min(scores.shape[1], MOST_PAIRED)
    reach = np.abs(scores).max(0) * 1.08
    reach = np.where(reach > 0, reach, 1.0)
    shares = np.pad(model.spectrum.shares, (0, 1))
    return {
        "rows": [
            {"id": row_id, "c": c, "s": s}
            for row_id, c, s in zip(ids, colour.pop("values"), rounded(scores), strict=True)
        ],
        "colour": colour,
        "titles": [f"{model.component(j)}, {shares[j]:.1%}" for j in range(scores.shape[1])],
        "reach": reach.tolist(),
        "paired": paired,
        "projected": min(model.k, depth),
        "arrows": _arrows(model, paired),
        "sampled": len(block) < analysis.checked.rows,
    }


def _plotted(analysis: Analysis, loadings: Array, most: int) -> Block:
    """Return a sample that keeps the extremes: the ranking's ends, the worst flagged rows, and each axis's ends."""
    sample, listed = analysis.checked.stats.sample, analysis.ranking.listed
    if analysis.checked.rows <= most:
        return sample
    scores = analysis.model.preparation.scaled(sample) @ loadings[:, :MOST_PAIRED]
    keys = scramble(~sample.position)
    keys[np.concatenate([smallest(sign * column, 10) for column in scores.T for sign in (1, -1)])] = -1
    ends = listed.take(np.r_[:25, len(listed) - 25 : len(listed)])
    block = join([sample.take(smallest(keys, most - 100)), ends, analysis.monitoring.worst])
    return block.take(np.unique(block.position, return_index=True)[1])


def _colour(block: Block, side: dict[str, str]) -> dict[str, Any]:
    """Return how the rows are coloured by their label or target: the kind, the title, and each row's value."""
    role = next((role for role in ("label", "target") if role in block.side), None)
    if not role:
        return {"kind": "none", "title": "", "values": [""] * len(block)}
    values = pd.Series(block.beside(role))
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if numbers.notna().sum() == values.notna().sum() > 0 and not looks_like_classes(numbers.dropna().to_numpy()):
        return {"kind": "number", "title": side[role], "values": [v if np.isfinite(v) else None for v in numbers]}
    texts = values.map(lambda value: f"{value:g}" if isinstance(value, float) else _short(value)).where(
        values.notna(), "(none)"
    )
    counts = texts.value_counts()
    common = sorted(
        counts.index if len(counts) <= _CLASSES else counts.index[: _CLASSES - 1],
        key=lambda text: (len(text) * text.isdigit(), text),
    )
    classes = [*common, "(others)"] if len(common) < len(counts) else common
    return {
        "kind": "class",
        "title": side[role],
        "classes": classes,
        "values": texts.where(texts.isin(common), "(others)").tolist(),
    }


def plain_features(model: Model) -> Indices:
    """Return the features that a chart may name, which are all but the elements of vectors."""
    return np.flatnonzero([not origin.is_element for origin in model.columns.origins])


def _arrows(model: Model, paired: int) -> Records:
    """Return the longest arrows for each pair of components, in half-widths, with names spread so none overlap."""
    known = column_correlations(model.spectrum, model.scaling, min(paired, model.spectrum.rank))
    correlations = np.pad(known, ((0, 0), (0, paired - known.shape[1])))
    arrows: Records = []
    if not len(drawn := plain_features(model)):
        return arrows
    for across, up in permutations(range(paired), 2):
        tips = correlations[:, [across, up]]
        chosen = drawn[_spread_out(tips[drawn])]
        tips = tips[chosen] / max(np.abs(tips[chosen]).max(), 1e-9) * (LABEL_EDGE - 0.06)
        heights = np.empty(len(tips))
        for side in (tips[:, 0] >= 0, tips[:, 0] < 0):
            order = np.flatnonzero(side)[np.argsort(tips[side, 1])]
            gaps = 0.085 * np.arange(len(order))
            pushed = np.maximum.accumulate(tips[order, 1] - gaps) + gaps
            heights[order] = pushed - (pushed - tips[order, 1]).sum() / max(len(order), 1)
        names = [_short(model.columns.features[at]) for at in chosen]
        arrows += [
            {"a": across, "b": up, "name": name, "label": label, "brief": brief, "x": x, "y": y, "ly": height}
            for name, label, brief, (x, y), height in zip(
                names,
                shortened(names, 28),
                shortened(names, 12),
                tips.round(3).tolist(),
                heights.clip(-0.96, 0.96).round(3).tolist(),
                strict=True,
            )
        ]
    return arrows


def _spread_out(tips: Array) -> Indices:
    """Return which arrows to draw: first the longest in each direction, so that they do not all point one way."""
    length = np.hypot(*tips.T)
    order = np.argsort(-length, kind="stable")
    sector = (np.arctan2(*tips[order].T) / np.pi * 12).round()
    first_of_sector = np.isin(np.arange(len(order)), np.unique(sector, return_index=True)[1]) & (
        length[order] > length.max() / 2
    )
    return order[np.argsort(~first_of_sector, kind="stable")[:_ARROWS]]


def columns(model: Model) -> dict[str, Any]:
    """Return the data of the heat maps: loadings, contributions and correlations, with related columns adjacent."""
    spectrum, names = model.spectrum, model.columns.features
    k = min(model.k, 10)
    weighted = spectrum.root
    shown = plain = plain_features(model)
    if len(plain) > MOST_COLUMNS:  # each component's leaders, and an even spread of the rest
        leaders = np.argsort(-np.abs(spectrum.loadings[plain, :k]), axis=0)[: max(10 // k, 1)].ravel()
        shown = plain[np.union1d(leaders, np.linspace(0, len(plain) - 1, MOST_COLUMNS - len(leaders)).astype(int))]
    if len(shown) > 1 and not (are_in_order(model) or wavelengths(model)):
        rotated = weighted[shown, : max(k, 2)] @ varimax(weighted[shown, : max(k, 2)], steps=100)
        home = np.abs(rotated).argmax(1)
        shown = shown[np.lexsort((-rotated[np.arange(len(shown)), home], home))]
    labels, loadings = [_short(names[at]) for at in shown], spectrum.loadings[shown, :k]
    return {
        "names": labels,
        "labels": shortened([names[at] for at in shown]),
        "sampled": len(shown) < len(plain),
        "components": [f"PC{j + 1}" for j in range(k)],
        "loadings": [
            {"i": i, "pc": f"PC{j + 1}", "v": round(value, 3), "share": round(100 * value**2, 2)}
            for i, row in enumerate(loadings.tolist())
            for j, value in enumerate(row)
        ],
        "matrix": [
            {"i": i, "j": j, "v": float(f"{value:.3g}")}
            for i, row in enumerate((weighted[shown] @ weighted[shown].T).tolist())
            for j, value in enumerate(row)
        ],
    }


def control(analysis: Analysis) -> dict[str, Any]:
    """Return the data of the control chart: each row's severity, in order.

    A long table shows the highest of each stretch, so that no peak is lost.
    """
    rows = analysis.monitoring.rows
    severity, times, peaks = rows.severity, rows.times, peaks_of(rows.places, rows.severity, rows.count)
    dated = times is not None and Naming(analysis.checked).dated
    across = rows.places[peaks] + 1 if times is None else times[peaks] * (1000 if dated else 1)
    return {
        "rows": [
            {"x": x, "y": float(f"{max(y, 0.01):.3g}"), "flagged": y > 1}
            for x, y in zip(across.tolist(), severity[peaks].tolist(), strict=True)
        ],
        "dated": dated,
        "title": analysis.checked.columns.side.get("time", "row"),
        "sampled": len(peaks) < rows.count,
    }
