"""Segments of the rows: finding them, keeping their labels from one model to the next, and describing them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import evolve

from eigenline.core import Array
from eigenline.core.clustering import TREE_ROWS, hcpc, islands, matched_labels, most_parted, nearest, v_tests
from eigenline.core.sampling import scramble
from eigenline.errors import SetupError
from eigenline.model.model import Model, Segments
from eigenline.prepare.categories import Category, nominal
from eigenline.prepare.stats import tally
from eigenline.sources.block import Block
from eigenline.words import count

_MOST_WITHIN = 0.5  # the share of the inertia that real clusters may leave within them, to need no finer cut
_SIGNIFICANT = 1.959964  # a v-test with p under 0.05


def with_segments(model: Model, sample: Block, asked: str, earlier: Model | None) -> Model:
    """Return the model with the segments that were ``asked`` for: "none", "auto" or a number.

    ``sample`` holds features. A segment takes the label of the ``earlier`` model's that had most of its rows.
    """
    if asked == "none":
        return model
    if "time" in sample.side and len(sample) > TREE_ROWS:  # it is in time order, and the tree takes the first rows
        sample = sample.take(np.argsort(scramble(np.arange(len(sample)))))
    scores, wanted = model.kept_scores(sample.values), 0 if asked == "auto" else int(asked)
    if (distinct := len(np.unique(scores[:TREE_ROWS].round(9), axis=0))) < max(wanted, 3):
        raise SetupError(f"The table has only {count(distinct, 'different row')}. Ask for fewer segments, or none.")
    centres, feature = _centres(scores, wanted, sample.weights), None
    # The components hold what columns share, so they miss clusters that lie in one column alone.
    if islands(scores, centres).max() < 1 and (at := most_parted(sample.values)) is not None:
        column = model.scaling.apply(sample.values)[:, [at]]
        if (
            model.settings["k"] == "auto"
            and islands(column, on_column := _centres(column, wanted, sample.weights)).max() > 0
        ):
            scores, centres, feature = column, on_column, at
    labels = np.arange(1, len(centres) + 1)
    if earlier and earlier.segments:
        overlap = _overlap(model, sample.values, nearest(scores, centres), earlier, earlier.segments)
        labels = matched_labels(overlap, earlier.segments.labels)
    return evolve(model, segments=Segments(centres, labels, islands(scores, centres), feature))


def _centres(points: Array, wanted: int, weights: Array | None) -> Array:
    """Return the segments' centres by HCPC, which never chooses under three.

    Where its segments make fewer real clusters, those are the segments.
    """
    centres = hcpc(points, wanted, weights)
    real = islands(points, centres).max() + 1
    if wanted or not 1 < real < len(centres):
        return centres
    fewer = hcpc(points, real, weights)
    within = ((points - fewer[nearest(points, fewer)]) ** 2).sum() / (len(points) * points.var(0).sum())
    return fewer if within < _MOST_WITHIN and islands(points, fewer).max() + 1 == real else centres


def _overlap(model: Model, features: Array, now: np.ndarray, earlier: Model, segments: Segments) -> Array:
    """Return the number of rows that each new segment shares with each earlier one (new by earlier).

    Rows count as the earlier model labels them, and again by where they stand among the others, which a shift of
    them all or a new transform does not change.
    """

    def as_earlier(values: Array) -> Array:
        return pd.DataFrame(values, columns=model.columns.features).reindex(columns=earlier.columns.features).to_numpy()

    standing = earlier.scaling.undo(np.nan_to_num(as_earlier(model.scaling.apply(features))))
    overlap = np.zeros((now.max() + 1, len(segments.labels)))
    for scores in map(earlier.segment_scores, (as_earlier(features), standing)):
        np.add.at(overlap, (now, nearest(scores, segments.centres)), 1)
    return overlap


def profiles(model: Model, sample: Block, supplementary: Sequence[Category]) -> pd.DataFrame | None:
    """Return a table of what sets each segment apart, most telling first; None if there are no segments.

    It has means in the user's units, and the shares of levels.
    """
    if not model.segments:
        return None
    labels = model.segments.of(model.segment_scores(model.preparation.features(sample)))
    columns, numbers = model.columns, dict(zip(model.columns.inputs, sample.values.T, strict=False))
    values = {
        (name, ""): column
        for name, column in numbers.items()
        if columns.transforms.get(name) != "circle" and name not in columns.elements
    }
    texts = [(known, sample.text[known.name]) for known in (*columns.categories, *supplementary) if not known.predicts]
    for role in sorted({"label", "target"} & sample.side.keys()):
        name, cells = columns.side[role], sample.side[role]
        if pa.types.is_floating(cells.type):
            values[name, ""] = sample.beside(role)
        elif found := nominal(name, tally(cells := cells.cast(pa.string()))):
            texts.append((found, cells))
    for category, cells in texts:
        levels = category.levels if category.steps is None else [""]
        values |= {
            (category.name, level): column for level, column in zip(levels, category.encode(cells).T, strict=True)
        }
    matrix, weights = (
        np.column_stack([np.empty((len(sample), 0)), *values.values()]),
        sample.weights_or_ones,
    )
    names, frames = pd.DataFrame(list(values), columns=["column", "level"]), []
    for label in np.unique(labels):
        inside, overall, v_test = v_tests(matrix, labels == label, weights)
        frame = names.assign(in_segment=inside, overall=overall, v_test=v_test)
        frame.insert(0, "segment", label)
        frames.append(frame[np.abs(v_test) > _SIGNIFICANT].sort_values("v_test", key=lambda v: -v.abs(), kind="stable"))
    return pd.concat(frames, ignore_index=True)
