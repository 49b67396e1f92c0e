"""The pipeline's steps and their order, for `run`, `apply`, a night and the library alike."""

import pickle
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import pandas as pd
from attrs import Factory, define, evolve

from eigenline.core.diagnostics import Adequacy, adequacy
from eigenline.core.spectrum import Spectrum
from eigenline.model.model import Model
from eigenline.model.reference import FittedRows, Reference
from eigenline.pipeline.fit import decomposition, description, indexing, segmenting
from eigenline.pipeline.fit.assembly import Fit
from eigenline.pipeline.fit.choice import Choice
from eigenline.pipeline.monitor import changes, flagging, nights
from eigenline.pipeline.rank import moves, periods, ranking, row_ranks
from eigenline.pipeline.score import scoring
from eigenline.pipeline.validate import fetching, validation
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Check, Settings
from eigenline.sinks.parts import Ranks, Spool
from eigenline.sources.sql.database import Secrets, no_secrets
from eigenline.sources.visiting import Visitor


@define(eq=False, slots=False)
class Analysis:
    """One table on its way through the pipeline. Each part is worked out when it is first asked for.

    Without a ``reference`` a model is fitted to the table; with one, the table is held against that model.
    """

    origin: Any  # a list of paths or one database's URL, a snapshot of one, or a frame
    settings: Settings
    reference: Reference | None = None
    checks: Mapping[str, Check] | None = None  # a data set's
    key: str | None = None  # the content's hash, if that is known or not wanted
    previous: Callable[[TableStats], moves.Previous | None] = lambda tonight: None
    past: Callable[[validation.Checked], nights.Past] | None = None  # a data set's, for its watch
    visitor: Visitor = Factory(Visitor)
    spool: Spool = Factory(Spool)
    secrets: Secrets = no_secrets

    def complete(self) -> "Analysis":
        """Take every step now, in this order, and return the analysis."""
        for part in ("checked", "preparation", "spectrum", "choice", "model", "scored", "ranking", "monitoring"):
            getattr(self, part)
        return self

    def with_k(self, settings: Settings) -> "Analysis":
        """Return the analysis under settings that differ in k alone. The table is not read again."""
        other = evolve(self, settings=settings)
        other.checked, other.fit = self.checked, self.fit.with_k(settings)
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        """Return how to pickle the analysis, with the steps that have been taken."""
        import cloudpickle  # for the functions that a source keeps to say where a row is

        checked = evolve(self.checked, sha256=partial(str, self.checked.sha256()))
        return _unpickled, (cloudpickle.dumps(vars(self) | {"checked": checked}),)

    @cached_property
    def checked(self) -> validation.Checked:
        """Return the table, read once and held to its contract."""
        origin, settings = self.origin, self.settings
        if fetching.is_in_a_database(origin, settings):
            origin = fetching.fetch(origin, settings, self.secrets, self.spool.folder, self.visitor.distributed)
        predictor = self.reference.model.predictor if self.reference else None
        if predictor and predictor.classes:  # so that a new class among numbered ones may be a word
            settings = settings.model_copy(update={"task": "classification"})
        if self.only_applies:  # and so demands nothing of the target
            settings = settings.model_copy(update={"target": ""})
        return validation.validate(origin, settings, self.reference, self.checks, self.visitor, self.key)

    @cached_property
    def fit(self) -> Fit:
        """Return this table's own fit, which is also made where a reference scores the rows."""
        checked = self.checked
        # A night chooses k as its reference did. Rows that are only applied have no groups to deal folds by.
        stats = evolve(checked.stats, labelled=None) if self.only_applies else checked.stats
        return Fit(
            checked.columns,
            stats,
            self.settings,
            self.all_rows,
            checked.table.read_options,
            checked.structure,
            held_against=self.reference.model if self.reference else None,
        )

    @property
    def preparation(self) -> Preparation:
        """Return what turns rows into features. It is scaled to this table, even where the model is not."""
        return self.fit.preparation

    @property
    def features(self) -> TableStats:
        """Return the table's statistics after encoding and filling."""
        return self.fit.features

    @property
    def spectrum(self) -> Spectrum:
        """Return this table's own eigenvalues and loadings."""
        return self.fit.spectrum

    @property
    def choice(self) -> Choice:
        """Return how many components this table keeps by itself, and why."""
        return self.fit.choice

    @property
    def model(self) -> Model:
        """Return the model that scores the rows: the reference's, or else this table's own."""
        return self.fit.model

    @cached_property
    def night(self) -> nights.WatchedNight | None:
        """Return the watch's verdict, or None unless the table is a night of a data set."""
        if self.past is None:
            return None
        return nights.watch_table(self.checked, self.past(self.checked), self.visitor)

    @cached_property
    def scored(self) -> scoring.ScoredRows:
        """Return every row's scores and flags, which wait in the spool."""
        judge = self.night.blame if self.night else None
        return scoring.score(self.checked, self.model, self.spool, self.visitor, not self.own_fit, judge)

    @cached_property
    def periods(self) -> periods.Periods | None:
        """Return the periods of a panel's rows, or None if the table is no panel."""
        return periods.periods_of(self.checked, self.scored, self.own_fit)

    @cached_property
    def ranks(self) -> Ranks:
        """Return the rank of every row, piece by piece in input order."""
        period_of = self.periods.of_rows if self.periods else None
        return row_ranks.rank_rows(self.scored.scores, period_of, self.spool, self.visitor)

    @cached_property
    def ranking(self) -> ranking.Ranking:
        """Return the rows in rank order, with their moves since the period or night before."""
        previous = self.previous(self.checked.stats)
        table = ranking.rank(
            self.checked,
            self.features.sample,
            self.model,
            self.scored,
            self.ranks,
            self.own_fit,
            self.periods,
            self.visitor,
        )
        if self.periods and len(self.periods.labels) > 1:
            return moves.with_moves_by_period(table)
        return moves.with_moves(table, previous) if previous else table

    @cached_property
    def monitoring(self) -> flagging.Monitoring:
        """Return the flagged rows, and how the table differs from its reference or its earlier nights."""
        rows, night = flagging.watch_rows(self.checked, self.model, self.scored, self.night), self.night
        if night and (self.reference or night.earlier_nights):
            return changes.with_drift(rows, night.verdict.findings, self.checked, self.model, self.choice, night)
        if self.reference:
            findings = changes.against_the_model(rows, self.checked, self.model, self.reference.fitted)
            return changes.with_drift(rows, findings, self.checked, self.model, self.choice, None)
        return rows

    @cached_property
    def fitted_rows(self) -> FittedRows | None:
        """Return some of the rows that the model was fitted to, or None if they are not at hand."""
        return self.reference.fitted if self.reference else changes.fitted_rows(self.checked, self.model)

    @property
    def own_fit(self) -> bool:
        """Return whether the model is fitted to this table, and is not a reference's."""
        return self.reference is None

    @property
    def only_applies(self) -> bool:
        """Return whether a saved model scores these rows outside any data set, as in `apply`."""
        return self.reference is not None and self.past is None

    @property
    def all_rows(self) -> decomposition.AllRows:
        """Return a way to pass over the rows again."""
        pieces = zip(self.checked.table.pieces, self.checked.rows_by_piece, strict=True)
        return decomposition.AllRows([piece for piece, rows in pieces if rows], self.visitor)

    @cached_property
    def categories(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        """Return the tables that describe the categories and their levels, or None if there are none."""
        return description.describe_categories(self.checked, self.model)

    @cached_property
    def pillars(self) -> list[indexing.Pillar | None]:
        """Return how well each pillar of an index holds together; an empty list if there is no index."""
        index, encoding = self.model.index, self.model.preparation.encoding
        return indexing.pillars_of(index.structure, encoding, self.checked.sample) if index else []

    @cached_property
    def segment_profiles(self) -> pd.DataFrame | None:
        """Return the table of what sets each segment apart, or None if there are no segments."""
        return segmenting.profiles(self.model, self.checked.sample, self.checked.supplementary)

    @cached_property
    def adequacy(self) -> Adequacy | None:
        """Return KMO and Bartlett's test, or None if the correlations are singular or too many."""
        evidence = self.choice.evidence
        if evidence.correlation is None or evidence.standardized.rank < len(self.model.columns.features):
            return None
        return adequacy(evidence.correlation, evidence.standardized, self.checked.stats.digest.count)


def _unpickled(state: bytes) -> Analysis:
    analysis = Analysis.__new__(Analysis)
    vars(analysis).update(pickle.loads(state))
    return analysis
