"""What a rule is given, and what it gives back."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from attrs import frozen

from eigenline.core import Array, Indices
from eigenline.core.moments import Digest, Moments
from eigenline.core.scaling import Scaling
from eigenline.core.spectrum import Spectrum, correlation_of, decompose


@frozen
class Answer:
    """A number of components and why; or no number, and why the rule abstains."""

    k: int | None
    reason: str


@frozen(eq=False)
class Evidence:
    """A fitted table, and some or all of its rows."""

    digest: Digest
    scaling: Scaling
    spectrum: Spectrum
    sample: Array
    groups: Sequence[Indices] = ()  # the indicator columns of each known category
    effective_rows: float | None = None  # what weighted or partly filled rows are worth in plain, complete ones

    @property
    def rows(self) -> int:
        """The number of rows that sets the size of chance correlations."""
        return self.digest.count if self.effective_rows is None else max(round(self.effective_rows), 2)

    @property
    def columns(self) -> int:
        """The number of columns that vary."""
        return int(np.count_nonzero(self.scaling.deviation))

    @cached_property
    def correlation(self) -> Array | None:
        """The correlation matrix of the columns that vary. A wide table has none."""
        if not isinstance(self.digest, Moments):
            return None
        varying = np.flatnonzero(self.scaling.deviation)
        return correlation_of(self.digest, self.scaling)[np.ix_(varying, varying)]

    @cached_property
    def standardized(self) -> Spectrum:
        """The spectrum of the correlation matrix, whatever the scaling."""
        if np.isin(self.scaling.spread, (0, 1)).all():
            return self.spectrum
        return decompose(self.digest, Scaling.fit(self.digest))
