"""What a rule is given, and what it gives back."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from attrs import field, frozen

from eigenline.core import Array, Indices
from eigenline.core.moments import Digest, Moments
from eigenline.core.rules.categories import Contrasts, find_dummies
from eigenline.core.rules.correlations import Correlations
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
    observed: Array | None = None  # the share of each column's cells that a model did not fill
    stand_ins: Mapping[str, "Evidence"] = field(factory=dict)  # what a test counts in, if the rows follow each other
    answers: dict[str, Answer] = field(factory=dict, init=False)  # of the rules that have been asked

    @property
    def rows(self) -> int:
        """Return the effective number of rows, which sets the size of chance correlations."""
        return self.digest.count if self.effective_rows is None else max(round(self.effective_rows), 2)

    @property
    def columns(self) -> int:
        """Return the number of columns that vary."""
        return int(np.count_nonzero(self.scaling.deviation))

    @cached_property
    def correlation(self) -> Array | None:
        """Return the correlation matrix of the columns that vary, or None for a wide table."""
        if not isinstance(self.digest, Moments):
            return None
        varying = np.flatnonzero(self.scaling.deviation)
        return correlation_of(self.digest, self.scaling)[np.ix_(varying, varying)]

    @cached_property
    def standardized(self) -> Spectrum:
        """Return the spectrum of the correlation matrix, whatever the scaling."""
        if np.isin(self.scaling.spread, (0, 1)).all():
            return self.spectrum
        return decompose(self.digest, Scaling.fit(self.digest))

    @cached_property
    def categories(self) -> list[Indices]:
        """Return the varying indicator columns of each category, whether known or found among the numbers."""
        varies = self.scaling.deviation > 0
        known = [np.asarray(group)[varies[group]] for group in self.groups]
        numbers = np.setdiff1d(np.flatnonzero(varies), np.concatenate([np.empty(0, np.intp), *known]))
        found = find_dummies(self.digest, self.sample, numbers) if len(self.sample) else []
        return [group for group in known if len(group) > 1] + found

    @cached_property
    def contrasts(self) -> Contrasts:
        """Return the table's correlations with each category recoded as uncorrelated contrasts."""
        shared = None if self.categories else self.standardized
        return self.contrasts_of(self.digest, self.sample, self.rows, shared)

    def contrasts_of(self, source: Digest, sample: Array, rows: int, spectrum: Spectrum | None = None) -> Contrasts:
        """Return the same as `contrasts`, for another digest of the same columns."""
        varies = Scaling.fit(source).deviation > 0
        present = [group[varies[group]] for group in self.categories if varies[group].sum() > 1]
        # A known category has every level, even if filled gaps keep its indicators from adding up to exactly 1.
        known = {int(column) for group in self.groups for column in group}
        groups = [((np.cumsum(varies) - 1)[group], len(group) - (group[0] in known)) for group in present]
        observed = None if self.observed is None else self.observed[varies]
        return Contrasts.of(Correlations.of(source, sample, rows, spectrum), groups, observed)

    @cached_property
    def structure(self) -> Correlations:
        """Return the correlations in which to look for factors, without any that categories or gaps make."""
        return self.contrasts.structure()

    @property
    def dimensions(self) -> int:
        """Return the number of columns that vary, with a category counted as its levels less one."""
        return self.contrasts.table.columns if self.categories and not self.spectrum.partial else self.columns

    @cached_property
    def scree(self) -> Array:
        """Return the eigenvalues, without the zeros and the steps that one-hot coding makes."""
        values = self.spectrum.eigenvalues[: self.dimensions]
        return self.contrasts.table.eigenvalues[: len(values)] if self._scree_of_contrasts else values

    @property
    def total(self) -> float:
        """Return the total variance, of which the eigenvalues in `scree` are shares."""
        return self.dimensions if self._scree_of_contrasts else self.spectrum.total

    @property
    def _scree_of_contrasts(self) -> bool:
        if self.spectrum.partial or not self.categories:
            return False
        numbers = np.delete(self.scaling.spread, np.concatenate(self.categories))
        return bool(np.allclose(numbers[numbers > 0], 1))
