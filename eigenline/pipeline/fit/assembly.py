"""The order of a fit: standardize, decompose, choose k, and make the model.

A run, `promote` and `AutoPCA` all go through `Fit`, so what is added here reaches each of them.
"""

from functools import cached_property

from attrs import Factory, define, evolve

from eigenline.core import rules
from eigenline.core.rules.evidence import Evidence
from eigenline.core.spectrum import Spectrum, needs_rows
from eigenline.model.index import Structure
from eigenline.model.model import Model
from eigenline.pipeline.fit.choice import Choice, choose_k, evidence_of, own_choice
from eigenline.pipeline.fit.decomposition import AllRows, decompose_table
from eigenline.pipeline.fit.fitting import fit_model
from eigenline.pipeline.fit.indexing import fit_index
from eigenline.pipeline.predict.prediction import Question
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Settings


@define(eq=False, slots=False)
class Fit:
    """A table's statistics on their way to a model. Each part is worked out when it is first asked for."""

    columns: Columns
    stats: TableStats  # of the columns as they were read
    settings: Settings
    rows: AllRows | None = None  # for further passes; without them the sample in ``stats`` stands for the table
    read_options: dict[str, str] = Factory(dict)
    structure: Structure | None = None  # of the index that is to be fitted
    earlier: Model | None = None  # a data set's last reference, which the components' signs follow
    keeps_order: bool = False  # whether their order follows it too
    held_against: Model | None = None  # new rows are encoded and filled as this model's were, and it stays the model
    most_components: int | None = None  # that a very wide table's decomposition need find

    def with_k(self, settings: Settings) -> "Fit":
        """Return the fit under settings that differ in k alone, with the work that does not depend on it."""
        other = evolve(self, settings=settings)
        other.standardized = self.standardized
        if not needs_rows(self.spectrum, other.request):
            other.spectrum = self.spectrum
        return other

    @property
    def request(self) -> rules.Request:
        """Return the k that the settings ask for: a number, a share of the variance, or a rule."""
        return rules.parse_request(self.settings.k)

    @cached_property
    def standardized(self) -> tuple[Preparation, TableStats]:
        """Return the `preparation` and the `features`, which are worked out together."""
        over_all_rows = self.rows.digest if self.rows else None
        if self.held_against:
            return self.held_against.preparation.rescaled_to(self.stats, over_all_rows)
        settings = self.settings
        return Preparation.fit(
            self.columns, self.stats, settings.standardize, settings.fill, over_all_rows, settings.robust
        )

    @property
    def preparation(self) -> Preparation:
        """Return what turns rows into features. It is scaled to this table, even where the model is not."""
        return self.standardized[0]

    @property
    def features(self) -> TableStats:
        """Return the table's statistics after encoding and filling."""
        return self.standardized[1]

    @cached_property
    def spectrum(self) -> Spectrum:
        """Return this table's own eigenvalues and loadings."""
        return decompose_table(self.preparation, self.features, self.request, self.rows, self.most_components)

    @cached_property
    def evidence(self) -> Evidence:
        """Return what the rules for k go by."""
        return evidence_of(self.preparation, self.features, self.spectrum)

    @cached_property
    def choice(self) -> Choice:
        """Return how many components this table keeps by itself, and why."""
        question = Question.of(self.settings, self.read_options)
        if self.held_against:
            return own_choice(self.stats, self.preparation, self.evidence, self.request, question)
        return choose_k(self.stats, self.preparation, self.evidence, self.request, question, self.settings.method)

    @cached_property
    def model(self) -> Model:
        """Return the model that scores the rows: the one that they are `held_against`, or else a new one."""
        if self.held_against:
            return self.held_against
        index = None
        if self.structure:
            rows = self.rows if self.rows and not self.stats.is_complete else self.stats.sample
            index = fit_index(self.structure, self.settings.normalize, self.preparation.encoding, rows)
        return fit_model(
            self.preparation,
            self.features,
            self.choice,
            self.settings,
            self.read_options,
            self.earlier,
            index,
            self.keeps_order,
        )
