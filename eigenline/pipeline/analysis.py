"""The pipeline's steps and their order, for `run`, `apply`, a night and the library alike."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import pandas as pd
from attrs import Factory, define, evolve

from eigenline.core import rules
from eigenline.core.diagnostics import Adequacy, adequacy
from eigenline.core.spectrum import Spectrum
from eigenline.model.model import Model
from eigenline.model.reference import FittedRows, Reference
from eigenline.pipeline.fit import choice, decomposition, description, fitting, indexing, segmenting
from eigenline.pipeline.monitor import changes, flagging, nights
from eigenline.pipeline.predict.prediction import Question
from eigenline.pipeline.rank import moves, periods, ranking, row_ranks
from eigenline.pipeline.score import scoring
from eigenline.pipeline.validate import fetching, validation
from eigenline.prepare.preparation import Preparation
from eigenline.prepare.stats import TableStats
from eigenline.schemas.settings import Check, Settings
from eigenline.sinks.parts import Ranks, Spool
from eigenline.sources.sql.database import Secrets, no_secrets
from eigenline.sources.visiting import Visitor

# Takes a step's name and its function, and gives what to call. The flows make Prefect tasks of them.
Runner = Callable[[str, Callable[..., Any]], Callable[..., Any]]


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
    runner: Runner = lambda name, function: function
    secrets: Secrets = no_secrets

    def complete(self) -> "Analysis":
        """Take every step now, in this order."""
        for part in ("checked", "preparation", "spectrum", "choice", "model", "scored", "ranking", "monitoring"):
            getattr(self, part)
        return self

    @cached_property
    def checked(self) -> validation.Checked:
        step = self.runner("validate", validation.validate)
        settings, predictor = self.settings, self.reference.model.predictor if self.reference else None
        if predictor and predictor.classes:  # so that a new class among numbered ones may be a word
            settings = settings.model_copy(update={"task": "classification"})
        if self.only_applies:  # and so demands nothing of the target
            settings = settings.model_copy(update={"target": ""})
        return step(self._fetched, settings, self.reference, self.checks, self.visitor, self.key)

    @cached_property
    def _fetched(self) -> Any:
        if not fetching.is_in_a_database(self.origin, self.settings):
            return self.origin
        step = self.runner("fetch", fetching.fetch)
        return step(self.origin, self.settings, self.secrets, self.spool.folder, self.visitor.distributed)

    @cached_property
    def _standardized(self) -> tuple[Preparation, TableStats]:
        checked, settings, over_all_rows = self.checked, self.settings, self.all_rows.digest
        if self.reference:
            return self.runner("standardize", self.reference.model.preparation.rescaled_to)(
                checked.stats, over_all_rows
            )
        step = self.runner("standardize", Preparation.fit)
        return step(checked.columns, checked.stats, settings.standardize, settings.fill, over_all_rows)

    @property
    def preparation(self) -> Preparation:
        """Scaled to this table, whether or not the model is."""
        return self._standardized[0]

    @property
    def features(self) -> TableStats:
        return self._standardized[1]

    @cached_property
    def spectrum(self) -> Spectrum:
        """This table's own."""
        step = self.runner("decompose", decomposition.decompose_table)
        return step(self.preparation, self.features, rules.parse_request(self.settings.k), self.all_rows)

    @cached_property
    def choice(self) -> choice.Choice:
        """What this table keeps by itself."""
        evidence = choice.evidence_of(self.preparation, self.features, self.spectrum)
        request, question = rules.parse_request(self.settings.k), Question.of(self.settings, self.checked.table.settled)
        if self.reference:
            # A night chooses as its reference did. Rows that are only applied have no groups to deal folds by.
            stats = evolve(self.checked.stats, labelled=None) if self.only_applies else self.checked.stats
            return self.runner("choose_k", choice.own_choice)(stats, self.preparation, evidence, request, question)
        step = self.runner("choose_k", choice.choose_k)
        return step(self.checked.stats, self.preparation, evidence, request, question, self.settings.method)

    @cached_property
    def model(self) -> Model:
        if self.reference:
            return self.reference.model
        step, checked, index = self.runner("calibrate", fitting.fit_model), self.checked, None
        if checked.structure:
            rows = checked.stats.sample if checked.stats.is_complete else self.all_rows
            fit_index = self.runner("standardize", indexing.fit_index)
            index = fit_index(checked.structure, self.settings.normalize, self.preparation.encoding, rows)
        return step(self.preparation, self.features, self.choice, self.settings, checked.table.settled, index=index)

    @cached_property
    def night(self) -> nights.WatchedNight | None:
        """The watch's verdict, if the table is a night of a data set."""
        if self.past is None:
            return None
        return self.runner("watch", nights.watch_table)(self.checked, self.past(self.checked), self.visitor)

    @cached_property
    def scored(self) -> scoring.Scored:
        return self.runner("score", scoring.score)(
            self.checked, self.model, self.spool, self.visitor, not self.own_fit, self.night and self.night.blame
        )

    @cached_property
    def periods(self) -> periods.Periods | None:
        return periods.periods_of(self.checked, self.scored, self.own_fit)

    @cached_property
    def ranks(self) -> Ranks:
        """Of every row, in input order."""
        period_of = self.periods.of_rows if self.periods else None
        return row_ranks.rank_rows(self.scored.scores, period_of, self.spool, self.visitor)

    @cached_property
    def ranking(self) -> ranking.Ranking:
        step, previous = self.runner("rank", ranking.rank), self.previous(self.checked.stats)
        table = step(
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
        def watch() -> flagging.Monitoring:
            rows, night = flagging.watch_rows(self.checked, self.model, self.scored, self.night), self.night
            if night and (self.reference or night.earlier_nights):
                return changes.with_drift(rows, night.verdict.findings, self.checked, self.model, self.choice, night)
            if self.reference:
                findings = changes.against_the_model(rows, self.checked, self.model, self.reference.fitted)
                return changes.with_drift(rows, findings, self.checked, self.model, self.choice, None)
            return rows

        _ = self.scored, self.choice  # steps of their own, not to be taken inside this one
        return watch() if self.night else self.runner("watch", watch)()

    @cached_property
    def fitted_rows(self) -> FittedRows | None:
        """Some of the rows that the model was fitted to, if they are at hand."""
        return self.reference.fitted if self.reference else changes.fitted_rows(self.checked, self.model)

    @property
    def own_fit(self) -> bool:
        return self.reference is None

    @property
    def only_applies(self) -> bool:
        """Whether a saved model scores these rows outside any data set."""
        return self.reference is not None and self.past is None

    @property
    def all_rows(self) -> decomposition.AllRows:
        pieces = zip(self.checked.table.pieces, self.checked.rows_by_piece, strict=True)
        return decomposition.AllRows([piece for piece, rows in pieces if rows], self.visitor)

    @cached_property
    def categories(self) -> tuple[pd.DataFrame, pd.DataFrame] | None:
        return description.describe_categories(self.checked, self.model)

    @cached_property
    def pillars(self) -> list[indexing.Pillar | None]:
        index, encoding = self.model.index, self.model.preparation.encoding
        return indexing.pillars_of(index.structure, encoding, self.checked.sample) if index else []

    @cached_property
    def segment_profiles(self) -> pd.DataFrame | None:
        return segmenting.profiles(self.model, self.checked.sample, self.checked.supplementary)

    @cached_property
    def adequacy(self) -> Adequacy | None:
        evidence = self.choice.evidence
        if evidence.correlation is None or evidence.standardized.rank < len(self.model.columns.features):
            return None
        return adequacy(evidence.correlation, evidence.standardized, self.checked.stats.digest.count)
