"""A night's part in its data set: what it is held against, what is kept of it, and its entry in the ledger."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd
from attrs import evolve, frozen

from eigenline.datasets.arrivals import inbox
from eigenline.datasets.arrivals.batch import PeriodBatch
from eigenline.datasets.nights import history, incidents, latest_rows
from eigenline.datasets.references import promotion, window
from eigenline.datasets.references.stored_nights import with_new_columns, write_new_columns, write_night
from eigenline.datasets.store import DataSetStore, emptied, settings_key
from eigenline.errors import InputError
from eigenline.formats import durable
from eigenline.formats.ledger import Ledger, NightEntry
from eigenline.formats.model import read_model, write_contract
from eigenline.formats.watch import write_memory
from eigenline.model.reference import Reference
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.monitor.nights import Past, for_nights, options_of
from eigenline.pipeline.rank.moves import Previous, for_tomorrow
from eigenline.pipeline.validate.validation import Checked
from eigenline.prepare.stats import TableStats
from eigenline.report.sentences.remedies import command
from eigenline.report.summary import Summary, of_analysis
from eigenline.schemas.dataset import DataSet
from eigenline.sources.cursor import has_zone
from eigenline.sources.excerpts import with_columns
from eigenline.watch.memory import Arrival


@frozen(eq=False)
class Tonight:
    """One batch on its way to becoming a data set's next night.

    Needs neither Prefect nor MLflow. Nothing that it writes counts before `commit`.
    """

    store: DataSetStore
    dataset: DataSet
    ledger: Ledger
    batch: PeriodBatch
    number: int
    reference: Reference | None
    optional: Sequence[str] = ()  # the reference's columns that these rows may be too old to have

    @classmethod
    def of(cls, store: DataSetStore, batch: PeriodBatch) -> "Tonight":
        """Return the data set's next night. Edited settings or a window first move its reference."""
        dataset, ledger = store.read(), store.ledger()
        if not ledger.reference:
            return cls(store, dataset, ledger, batch, len(ledger.nights) + 1, None)
        notes = window.follow(store, ledger, dataset) if dataset.window else []
        reference = promotion.reference_for(store, ledger, dataset.settings())
        latest = latest_rows.before(store, ledger, batch.period.key) if reference.columns.changes else None
        reference = evolve(reference, notes=[*notes, *reference.notes], latest=latest)
        optional = _taken_in_since(store, ledger, batch, reference)
        return cls(store, dataset, ledger, batch, len(ledger.nights) + 1, reference, optional)

    @property
    def place(self) -> int:
        """Return the `night` of its scores: the number that its period had first."""
        return self.batch.replaces.place if self.batch.replaces else self.number

    @property
    def inputs(self) -> dict[str, Any]:
        """Return the keywords that its `Analysis` is made with."""
        settings = self.dataset.settings()
        return {
            "origin": self.batch.paths or [self.dataset.inbox],
            "settings": for_nights(settings) if self.reference else settings,
            "reference": self.reference,
            "checks": self.dataset.checks,
            "key": self.batch.key,
            "previous": self._previous_ranking,
            "past": self._past,
        }

    @property
    def names(self) -> Summary:
        """Return the keys that name it in its summary, even if it is rejected."""
        return {"dataset": self.store.name, "night": self.number, "batch": self.batch.title}

    def analyze(self, analysis: Analysis, take_steps: Callable[[Analysis], object] = Analysis.complete) -> Summary:
        """Return the night's summary, and keep what the history, later nights and `promote` need."""
        batch = self.batch
        if not batch.paths or batch.parts[-1].fault or self.optional:
            keeping = analysis.spool.folder, analysis.visitor.distributed
            analysis.origin = with_columns(batch.snapshot(*keeping), self.optional, *keeping)
        with inbox.unchanged(batch.paths, self.ledger, self.dataset.inbox):
            take_steps(analysis)
            summary = of_analysis(analysis) | self.names
            new_columns = with_new_columns(analysis)
            summary["time_zone"] = _zone_of_times(analysis, self.dataset)
        summary["reference"], summary["date"] = self.ledger.reference or 1, batch.period.date or None
        summary["replaces"] = self.place if batch.replaces else None
        summary["notes"] += batch.notes
        summary |= self._what_was_done(summary)
        if new_columns:
            summary["notes"].append(f"To take in a new column: eigenline promote {self.store.name} --adopt COL")
        folder = emptied(self.store.night_folder(self.number))
        history.keep_ranks(analysis, folder)
        write_night(analysis.checked.stats, analysis.settings, folder)
        write_new_columns(new_columns, folder)
        if (latest := analysis.checked.table.latest) is not None:
            latest_rows.keep(latest, self.store, self.number)
        if "id" in analysis.checked.columns.side:
            for_tomorrow(analysis.ranking).to_parquet(folder / "ranking.parquet")
        assert analysis.night
        write_memory(analysis.night.verdict.memory, folder)
        durable.flush(folder)
        return summary

    def _what_was_done(self, summary: Summary) -> Summary:
        """Return the incidents with their commands, the muted columns, and what was accepted since the last night."""
        told = [
            incident
            | {"command": command(self.store.name, incident["id"], incident["remedy"]) if incident["next"] else ""}
            for incident in summary["incidents"]
        ]
        accepted = self.ledger.just_accepted
        of_series = [
            incident.model_dump(include={"id", "what"})
            for incident in accepted
            if incident.series == self.batch.period.series
        ]
        return {"incidents": told, "muted": self.dataset.mute, "accepted": of_series}

    def trend(self, summary: Summary) -> list[dict[str, Any]]:
        """Return the recent nights' figures for the report, with tonight's."""
        tonight = {"number": self.number, "batch": summary["batch"]}
        tonight |= {"status": summary["status"], "verdict": summary["verdict"], "first_share": summary["shares"][0]}
        tonight["flagged"] = summary["monitoring"]["flagged"] / summary["rows"]
        return [*(self.reference.trend if self.reference else ()), tonight]

    def accept(self, analysis: Analysis, summary: Summary, result: str, **facts: Any) -> None:
        """Commit a night whose result has been published, in the folder of that name. The first is the reference."""
        store, ledger, contract = self.store, self.ledger, analysis.checked.contract
        if self.reference:
            write_contract(contract, store.reference_folder(ledger.reference))  # its checks may be new
        else:
            promotion.adopt(store, ledger, analysis.model, contract, [self.number], self.dataset.settings())
        incidents.record(ledger, self.number, self.batch.period, self.batch.sender, summary["incidents"])
        self.batch.settle(ledger)
        if analysis.model.columns.changes:
            latest_rows.rerun_what_follows(store, ledger, self.batch.period, self.number)
        assert analysis.night
        self.commit(
            summary,
            **facts,
            zone=summary["time_zone"] or "UTC",
            place=self.place,
            result=result,
            reference=ledger.reference,
            rows=summary["rows"],
            k=summary["k"],
            own_k=summary["own_k"],
            distance=summary["drift"]["largest_mean_shift"] if "drift" in summary else 0,
            id_column=summary["roles"].get("id", ""),
            broken_features=summary["broken_features"],
            first_share=summary["shares"][0],
            flagged=summary["monitoring"]["flagged"],
            broken=any(incident.is_open and incident.is_broken_data for incident in analysis.night.verdict.incidents),
        )

    def commit(self, summary: Summary, **facts: Any) -> None:
        """Enter the night in the ledger, and write that."""
        batch = self.batch
        night = NightEntry(
            number=self.number,
            batch=batch.title,
            series=batch.period.series,
            period=batch.period.name,
            date=batch.period.date,
            fingerprint=batch.fingerprint,
            key=batch.key,
            parts=batch.parts[-1].digests if batch.paths else [],
            is_whole=bool(batch.paths),
            handled=time.time(),
            settings=settings_key(self.dataset),
            mlflow_run_id=summary["mlflow_run_id"] or "",
            **{field: summary[field] for field in ("status", "verdict", "flow_run_id")},
            **facts,
        )
        self.ledger.nights.append(night)
        self.ledger.attempt = ""
        self.store.write_ledger(self.ledger)

    def _past(self, tonight: Checked) -> Past:
        period, title, ledger = self.batch.period, self.batch.title, self.ledger
        name = title if all(night.batch != title for night in ledger.nights) else f"night {self.number}"
        options = evolve(options_of(self.dataset, ledger.reference or 1), muted=[*self.dataset.mute, *self.optional])
        memory = incidents.memory_of(self.store, ledger, period.series, tonight, options)
        return Past(memory, Arrival(period.name, period.date or name, period.date), options, period.name.endswith("+"))

    def _previous_ranking(self, tonight: TableStats) -> Previous | None:
        """Return the ranking of the series' night before this one, unless it is gone or damaged."""
        period, ledger = self.batch.period, self.ledger
        of_series = [night for night in ledger.standing.values() if night.series == period.series]
        for night in [night for night in of_series if night.period < period.name][-1:]:
            with suppress(OSError, ValueError):
                ranking = pd.read_parquet(self.store.night_folder(night.number) / "ranking.parquet")
                return Previous(night.batch, ranking, len(ranking) == night.rows, night.reference == ledger.reference)
        return None


def _taken_in_since(store: DataSetStore, ledger: Ledger, batch: PeriodBatch, reference: Reference) -> list[str]:
    """Return the columns that another version of the reference lacks, for rows from before this one came into use."""
    lacking = set[str]()
    if any(night.reference != ledger.reference and night.period >= batch.period.name for night in ledger.accepted):
        for other in ledger.references:
            with suppress(InputError):
                theirs = read_model(store.reference_folder(other.version) / "model").columns.names
                lacking.update(reference.columns.as_given(set(reference.columns.names) - set(theirs)))
    return sorted(lacking)


def _zone_of_times(analysis: Analysis, dataset: DataSet) -> str | None:
    """Return the zone that the scores' times are in: UTC if they came with one, and otherwise the data set's."""
    binding = analysis.checked.table.bindings[0]
    if binding.side_kinds.get("time") != "date":
        return None
    return "UTC" if has_zone(binding.source.head().column(binding.side["time"])) else dataset.zone
