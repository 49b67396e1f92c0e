"""The ranking of a composite index: its pillars, and how far a rank moves with the weights and the normalization."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from eigenline.core import AnyArray, Array
from eigenline.core.ranking.composite import Level, aggregate, effective_weights
from eigenline.core.ranking.ranks import RankedRows, interval_of
from eigenline.model.index import SCORE, CompositeIndex

NORMALIZATIONS = ("z", "minmax")


def places_of(index: CompositeIndex, field: RankedRows, ranks: AnyArray) -> dict[str, AnyArray]:
    """Return where the listed rows would rank under other weights and the other normalization, by column name.

    The ``field`` holds directed indicators.
    """
    levels, rng = index.structure.levels, np.random.default_rng(0)
    scaled = {how: [index.normalized(rows, how) for rows in (field.listed, field.others)] for how in NORMALIZATIONS}

    def under(how: str, weighted: Sequence[Level]) -> Array:
        listed, others = (aggregate(rows, weighted)[-1].T for rows in scaled[how])
        return field.places(listed, others[:, ~np.isnan(others[0])])[0]

    declared = {how: under(how, levels) for how in NORMALIZATIONS} | {index.normalize: ranks}
    draws = [[level.jittered(rng) for level in levels] for _ in range(field.replicates // 2)]
    moved = {how: np.array([under(how, draw) for draw in draws]) for how in NORMALIZATIONS}
    low_by_weights, high_by_weights = interval_of(moved[index.normalize], ranks)
    low, high = interval_of(np.vstack(list(moved.values())), *declared.values(), low_by_weights, high_by_weights)
    equal = [evolve(level, weights=np.ones(len(level.weights))) for level in levels]
    return {
        "rank_low": low,
        "rank_high": high,
        "rank_low_by_weights": low_by_weights,
        "rank_high_by_weights": high_by_weights,
        **{f"rank_{how}": places.astype(np.int64) for how, places in declared.items()},
        "rank_equal_weights": under(index.normalize, equal).astype(np.int64),
    }


def parts_of(index: CompositeIndex, directed: Array) -> tuple[Array, dict[str, Array], dict[str, Array]]:
    """Return each row's score, its pillars and sub-indices by name, and what each indicator adds to the score."""
    structure, values = index.structure, index.normalized(directed)
    scores = index.scores(directed)
    adds = effective_weights(values, structure.levels) * np.nan_to_num(values)
    return scores.pop(SCORE), scores, dict(zip(structure.indicators, adds.T, strict=True))
