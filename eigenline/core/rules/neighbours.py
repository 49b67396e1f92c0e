"""The rule for those who search by similarity: keep enough components for the rows to keep their neighbours."""

from attrs import frozen

from eigenline.core.neighbours import NEAREST, Neighbours
from eigenline.core.rules.evidence import Answer, Evidence


@frozen
class ByNeighbours:
    """A request for the smallest k at which rows keep this share of their ten nearest neighbours."""

    share: float

    def __str__(self) -> str:
        return f"neighbours={self.share}"

    def answer(self, evidence: Evidence) -> Answer:
        """Return that k, or abstain where there are too few rows to have neighbours to lose."""
        if len(evidence.sample) <= NEAREST + 1:
            few = evidence.digest.count <= NEAREST + 1
            return Answer(None, f"it needs more than {NEAREST + 1} rows" if few else "the sparse table is too wide")
        if not evidence.spectrum.rank:
            return Answer(0, "no column varies")
        rows = evidence.scaling.apply(evidence.sample)
        neighbours, scores = Neighbours.of(rows), rows @ evidence.spectrum.loadings
        k, aim = neighbours.fewest_components(scores, self.share), f"{100 * self.share:g}%"
        if k == scores.shape[1] and evidence.spectrum.partial:
            return Answer(k, f"no fewer keep {aim} of a row's ten nearest neighbours, and no more were computed")
        return Answer(k, f"the fewest with which a row keeps {aim} of its ten nearest neighbours")
