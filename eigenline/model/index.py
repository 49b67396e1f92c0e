"""A composite index: what its file declares, and the scale that it was fitted on."""

from collections.abc import Sequence

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.ranking.composite import Level, aggregate
from eigenline.prepare.preparation import Encoding
from eigenline.sources.block import Block

SCORE, PILLAR, SUBINDEX = "score", "pillar: ", "subindex: "


@frozen(eq=False)
class Structure:
    """What an index file declares: the indicators, their directions, and how they are grouped and weighted."""

    indicators: list[str]
    directions: Array  # 1 where more is better, -1 where less is
    pillars: list[str]
    subindices: list[str]  # empty where the pillars make the index directly
    levels: Sequence[Level]  # from the indicators up to the index

    @property
    def score_names(self) -> list[str]:
        """Return the names of the index's score columns: each pillar, each sub-index, and last the whole."""
        return [*(PILLAR + name for name in self.pillars), *(SUBINDEX + name for name in self.subindices), SCORE]

    def members(self, pillar: int) -> Indices:
        """Return the positions of a pillar's indicators."""
        return np.flatnonzero(self.levels[0].groups == pillar)

    def directed(self, encoding: Encoding, block: Block) -> Array:
        """Return the block's indicators (rows by indicators), turned so that more is better.

        Gaps, and an indicator that is no feature, are NaN.
        """
        position = {name: at for at, name in enumerate(encoding.columns.features)}
        at = np.array([position.get(name, -1) for name in self.indicators])
        return encoding.encode(block)[:, at] * np.where(at < 0, np.nan, self.directions)


@frozen(eq=False)
class CompositeIndex:
    """An index's structure, with the scale of each indicator in the table that it was fitted to."""

    structure: Structure
    normalize: str  # "z" or "minmax"
    # Of each directed indicator, over the cells that the fitted table had.
    mean: Array
    deviation: Array
    lowest: Array
    highest: Array

    def normalized(self, directed: Array, how: str = "") -> Array:
        """Return the indicators as z-scores or min-max scores, by ``how`` or else as the index declares.

        The scale is the fitted one, so a later row's min-max score can pass 0 or 100.
        """
        origin, unit = (self.mean, self.deviation)
        if (how or self.normalize) == "minmax":
            origin, unit = self.lowest, (self.highest - self.lowest) / 100
        return (directed - origin) / np.where(unit > 0, unit, np.nan)

    def scores(self, directed: Array) -> dict[str, Array]:
        """Return each row's score on each pillar, each sub-index and the index, by column name.

        NaN where a row has none of the indicators.
        """
        structure = self.structure
        stacked = np.hstack(aggregate(self.normalized(directed), structure.levels))
        return dict(zip(structure.score_names, np.ascontiguousarray(stacked.T), strict=True))
