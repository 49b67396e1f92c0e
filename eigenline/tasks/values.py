"""What the public tasks hand to one another. Each can be pickled, and shows what its step found."""

import pandas as pd
from attrs import frozen

from eigenline.core import Array
from eigenline.pipeline.analysis import Analysis


@frozen(eq=False, repr=False)
class Validated:
    """A table that has met its contract."""

    analysis: Analysis
    token: str  # the same in all that is made from one call of `validate`, in whichever process

    @property
    def rows(self) -> int:
        """Return the number of rows."""
        return self.analysis.checked.rows

    @property
    def features(self) -> list[str]:
        """Return the names of the columns that are reduced, with one for each level of a category."""
        return list(self.analysis.checked.columns.features)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.rows:,} rows, {len(self.features):,} features>"


class Standardized(Validated):
    """A table whose gaps are filled, and whose features have a mean and a scale."""

    @property
    def scaling(self) -> pd.DataFrame:
        """Return a frame of each feature's ``mean`` and ``scale``."""
        scaling = self.analysis.preparation.scaling
        return pd.DataFrame({"mean": scaling.mean.value, "scale": scaling.scale}, self.features)


class Decomposed(Standardized):
    """A table with its spectrum."""

    @property
    def eigenvalues(self) -> Array:
        """Return the variance of each component, largest first."""
        return self.analysis.spectrum.eigenvalues.copy()


class Fitted(Decomposed):
    """A table with its model."""

    @property
    def k(self) -> int:
        """Return the number of components that are kept."""
        return self.analysis.model.k

    @property
    def reason(self) -> str:
        """Return why that many are kept, in words."""
        return self.analysis.model.k_reason


class Scored(Fitted):
    """A table whose rows have their scores and flags."""
