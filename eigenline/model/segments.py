"""Groups of rows on the kept components."""

from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.clustering import nearest

SEGMENT = "segment"


@frozen(eq=False)
class Segments:
    """The centres of the rows' clusters, with the label of each and which of them run into each other."""

    centres: Array  # segments by kept components
    labels: Indices
    islands: Indices  # a number that segments share if they run into each other; -1 for one too small to tell
    feature: int | None = None  # the one that the centres lie on instead, if the real clusters are there alone

    def of(self, scores: Array) -> Indices:
        """Return each row's segment label: that of the nearest centre."""
        return self.labels[nearest(scores, self.centres)]
