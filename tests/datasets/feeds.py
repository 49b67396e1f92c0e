"""A data set that runs its nights with neither Prefect nor MLflow, and ways to deliver rows to it."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from eigenline.datasets.arrivals.pending import pending, tidy
from eigenline.datasets.definition import defined
from eigenline.datasets.nights import history
from eigenline.datasets.nights.delivery import deliver
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, explain
from eigenline.pipeline.analysis import Analysis
from eigenline.report.folder import write_result
from eigenline.sinks.folder import Stage
from eigenline.sinks.parts import as_table
from eigenline.sources.sql.database import no_secrets
from eigenline.tasks.tonight import Tonight
from tests.support import drop

NO_RUNS = {"mlflow_run_id": "", "flow_run_id": ""}


def readings(start, rows, step="30min", first=0, seed=None):
    """``serial`` tells every row from every other."""
    rng = np.random.default_rng(first if seed is None else seed)
    values = (10 + rng.normal(size=(rows, 1)) + 0.6 * rng.normal(size=(rows, 4))).round(3)
    table = pd.DataFrame(values, columns=list("abcd"))
    table.insert(0, "serial", np.arange(first, first + rows))
    table.insert(0, "time", pd.date_range(start, periods=rows, freq=step))
    return table


def execute(path, *statements, append=None):
    with closing(sqlite3.connect(path)) as connection, connection:
        for statement in statements:
            connection.execute(statement)
        if append is not None:
            append.to_sql("readings", connection, if_exists="append", index=False)
    return path


class Inbox:
    """A folder in which each file is newer than the last."""

    def __init__(self, folder):
        self.folder, self.minutes_ago = Path(folder), 5000
        self.folder.mkdir(parents=True, exist_ok=True)

    def put(self, name, rows):
        self.minutes_ago -= 1
        return drop(rows.to_parquet() if name.endswith(".parquet") else rows, self.folder / name, self.minutes_ago)


def _write_scores(tonight, analysis, summary, result):
    scores = as_table(analysis.scored.parts, analysis.ranks)
    result.mkdir()
    pq.write_table(scores.append_column("night", [[tonight.place] * len(scores)]), result / "scores.parquet")


def _write_report(tonight, analysis, summary, result):
    (stage := Stage(str(result))).open()
    summary["finished"] = "2026-03-01 02:00:00+00:00"
    write_result(
        analysis, summary, stage, tonight.store.name, tonight.trend(summary), place=tonight.place, pictures=False
    )
    stage.publish()


class Feed:
    def __init__(self, inbox, name="feed", **settings):
        self.store, self.held = DataSetStore(name), {}
        if inbox:
            self.store.define(defined(self.store, str(inbox), {"timezone": "UTC"} | settings, no_secrets), replace=True)

    def batches(self):
        dataset, ledger = self.store.read(), self.store.ledger()
        self.found = pending(self.store, dataset, ledger, no_secrets)
        self.store.write_ledger(ledger)
        self.notes = list(self.found.notes)
        for batch in self.found.batches:
            self.notes += batch.notes
            yield batch
        tidy(self.store, dataset, self.store.ledger())

    def take(self, status="ok"):
        """Each pending batch's title and rows. No night is run: a batch is only entered in the ledger."""
        taken = []
        for batch in self.batches():
            ledger = self.store.ledger()
            tonight = Tonight(self.store, self.store.read(), ledger, batch, len(ledger.nights) + 1, None)
            rows = pa.concat_tables(batch.snapshot().batches()).to_pandas()
            if status == "ok":
                batch.settle(ledger)
                self.held[tonight.place] = rows
            tonight.commit({"status": status, "verdict": ""} | NO_RUNS, place=tonight.place, rows=len(rows))
            taken.append((batch.title, rows))
        return taken

    def serials(self):
        return [(title, sorted(rows["serial"].astype(int))) for title, rows in self.take()]

    def sizes(self):
        return [(title, len(rows)) for title, rows in self.take()]

    def values(self, column="a"):
        """That column of all the rows that stand, sorted."""
        return sorted(pd.concat([rows[column].astype(float) for rows in self.held.values()]))

    def nightly(self, with_report=False):
        """The summaries of real nights, whose results hold their scores alone, or else all but the pictures."""
        summaries, dataset = [], self.store.read()
        self._update_history()
        for batch in self.batches():
            tonight = Tonight.of(self.store, batch)
            try:
                summary = tonight.analyze(analysis := Analysis(**tonight.inputs)) | NO_RUNS
            except InputError as error:
                summary = (
                    {"status": "rejected", "verdict": str(error), "reason": explain(error)} | tonight.names | NO_RUNS
                )
                tonight.commit(summary)
            else:
                (result := Path(self.store.results(dataset), str(tonight.number))).parent.mkdir(
                    parents=True, exist_ok=True
                )
                summary["result"] = str(result)
                (_write_report if with_report else _write_scores)(tonight, analysis, summary, result)
                tonight.accept(analysis, summary, result.name)
            summaries.append(summary)
        self._update_history()
        if dataset.to:
            deliver(self.store, dataset, no_secrets)
        return summaries

    def _update_history(self):
        history.update(self.store, ledger := self.store.ledger(), self.store.results(self.store.read()))
        self.store.write_ledger(ledger)

    def history(self):
        return pd.read_parquet(self.store.describe(1)["history"])
