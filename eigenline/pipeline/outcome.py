"""Everything that a run worked out, as the summary, the tables and the report receive it."""

from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core.diagnostics import Adequacy, adequacy
from eigenline.core.spectrum import Spectrum
from eigenline.model.model import Model
from eigenline.pipeline.choice import Choice
from eigenline.pipeline.ranking import Ranking
from eigenline.pipeline.validation import Checked
from eigenline.pipeline.watching import Watch
from eigenline.words import count, listing


@frozen(eq=False)
class Outcome:
    checked: Checked
    own: Choice  # from this table, whether or not the model is
    model: Model
    ranking: Ranking
    watch: Watch

    @property
    def own_fit(self) -> bool:
        """Whether the model was fitted to this table, and is no earlier reference."""
        return self.watch.drift is None

    @property
    def spectrum(self) -> Spectrum:
        """This table's own."""
        return self.own.evidence.spectrum

    @cached_property
    def adequacy(self) -> Adequacy | None:
        evidence = self.own.evidence
        if evidence.correlation is None or evidence.standardized.rank < len(self.model.columns.features):
            return None
        return adequacy(evidence.correlation, self.checked.rows)

    def leading(self, weights: np.ndarray, most: int = 4) -> list[tuple[str, float]]:
        """The columns with the largest weights, down to half the largest."""
        order = np.argsort(-np.abs(weights).round(9), kind="stable")[:most]
        names = self.model.columns.features
        return [(names[at], float(weights[at])) for at in order if abs(weights[at]) >= np.abs(weights).max() / 2]

    def in_words(self, weights: np.ndarray) -> str:
        """What a high score on these weights means."""
        leading = self.leading(weights)
        if (
            len(weights) > 4
            and abs(np.sign(weights).sum()) == len(weights)
            and np.abs(weights).min() > np.abs(weights).max() / 3
        ):
            side = "high" if weights[0] > 0 else "low"
            return (
                f"{side} in all {count(len(weights), 'column')}, most of all {listing(name for name, _ in leading[:2])}"
            )
        sides = {
            "high": [name for name, weight in leading if weight > 0],
            "low": [name for name, weight in leading if weight < 0],
        }
        return ", and ".join(f"{side} in {listing(names)}" for side, names in sides.items() if names)
