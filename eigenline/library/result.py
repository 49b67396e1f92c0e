"""`analyze`, `load`, and the `Result` that both give."""

import copy
import html
import os
from abc import ABC, abstractmethod
from contextlib import closing
from datetime import datetime
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eigenline.errors import InputError
from eigenline.formats.fitted_rows import read_fitted_rows
from eigenline.formats.model import read_contract, read_model
from eigenline.model.model import Model
from eigenline.model.reference import FittedRows
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score import applying
from eigenline.pipeline.validate.fetching import input_name
from eigenline.report.painter import painter
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import Applying, Settings, build
from eigenline.schemas.urls import without_secret
from eigenline.sinks import parts, sql, writing
from eigenline.sinks.export import export_model
from eigenline.sinks.folder import Stage, local_model, read_summary
from eigenline.sources.files.opening import absolute, filesystem, opened
from eigenline.sources.sql.database import Database
from eigenline.sources.visiting import Visitor, visitor_for


class Result(ABC):
    """What a run gives. The tables are those of a result folder, and a notebook shows the report."""

    @property
    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Return the content of summary.json, as a dict."""

    @property
    @abstractmethod
    def scores(self) -> pd.DataFrame:
        """Return every row's scores, rank and flags, in input order. A pandas frame keeps its index."""

    @property
    def loadings(self) -> pd.DataFrame:
        """Return each feature's loading on each kept component, as in loadings.csv."""
        return self.table("loadings")

    @property
    def spectrum(self) -> pd.DataFrame:
        """Return each component's eigenvalue and share of the variance, as in spectrum.csv."""
        return self.table("spectrum")

    @property
    def ranking(self) -> pd.DataFrame:
        """Return the rows in rank order, with their scores and rank intervals, as in ranking.csv."""
        return self.table("ranking")

    @abstractmethod
    def table(self, name: str) -> pd.DataFrame:
        """Return any CSV file of the result by its stem, such as ``flagged``. Raises KeyError if it has none such."""

    @property
    @abstractmethod
    def report(self) -> str:
        """Return the HTML of report.html."""

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the folder that ``run --out`` writes. It must be new, empty or an earlier result."""
        stage = Stage(absolute(without_secret(os.fspath(folder))))
        try:
            self._fill(stage)
            stage.publish()
        finally:
            stage.discard()

    def export(self, path: str | os.PathLike[str]) -> list[str]:
        """Write the model to an ``.sql`` or ``.npz`` file, and return what its user must know, in sentences."""
        return export_model(self._model[0], os.fspath(path))

    def apply(self, table: Any, /, **settings: Any) -> "Result":
        """Return the result of scoring, ranking and checking new rows with this result's model.

        The keywords are the options of `apply`.
        """
        asked = build(Applying, settings, "apply")
        return _started(applied(self, table, asked), asked.reconstruct)

    @property
    @abstractmethod
    def _model(self) -> tuple[Model, Contract, FittedRows | None]: ...

    @abstractmethod
    def _fill(self, stage: Stage) -> None: ...

    def _repr_html_(self) -> str:
        page = html.escape(self.report)
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:80vh;border:0" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        sentences = [sentence for subject in self.summary["headline"].values() for sentence in subject]
        return "\n".join([*sentences, f"Verdict: {self.summary['verdict']}"])


def analyze(table: Any, /, **settings: Any) -> Result:
    """Return the PCA of a table.

    The table is validated now, and each part is worked out when it is asked for. Nothing is written until `save`.

    ``table`` is a path or a list of them, a database's URL, a pandas or Polars frame, or an Arrow table. The keywords
    are the options of ``eigenline run``, with underscores. Bad input raises ``ValueError`` with the column, the row and
    the remedy.
    """
    return _started(Analysis(origin_of(table), build(Settings, settings, "analyze")))


def load(folder: str | os.PathLike[str]) -> Result:
    """Return the result in a folder that ``run``, ``apply``, a night or `Result.save` wrote."""
    return _Saved(absolute(without_secret(os.fspath(folder))))


def applied(result: Result, table: Any, asked: Applying) -> Analysis:
    """Return the analysis, yet to start, of new rows under a result's model."""
    model, contract, fitted = result._model
    settings = applying.settings_for(model, asked.model_dump(exclude={"reconstruct"}, exclude_unset=True))
    return Analysis(origin_of(table), settings, applying.as_reference(model, contract, fitted))


def origin_of(table: Any) -> Any:
    """Return what a user passed as a table in the form that `Analysis` takes: a list of locations, or a frame."""
    paths = table if isinstance(table, list | tuple) else [table]
    if paths and all(isinstance(path, str | os.PathLike) for path in paths):
        return [absolute(without_secret(os.fspath(path))) for path in paths]
    if isinstance(table, pd.Series) or (isinstance(table, dict) and all(map(pd.api.types.is_scalar, table.values()))):
        return pd.DataFrame([table])  # one row
    if isinstance(table, np.ndarray) and table.ndim == 1:
        return table[None]
    if not isinstance(table, pd.DataFrame | list | tuple | dict):
        return table
    # Later edits of the frame must not reach the parts still to come. Since pandas 3 that costs no copy.
    return pd.DataFrame(table).copy(deep=pd.__version__.startswith("2."))


def _started(analysis: Analysis, reconstruct: bool = False) -> Result:
    """Return the result of an analysis whose table has been validated, after writing any `out` and `to`."""
    if analysis.settings.to:
        sql.check_writable(Database(analysis.settings.to), analysis.settings.to_table)
    with visitor_for(analysis.settings.dask) as analysis.visitor:
        _ = analysis.complete().checked.sha256() if analysis.settings.dask else analysis.checked
    analysis.visitor, result = Visitor(), Computed(analysis, reconstruct)
    analysis.fit.rows = analysis.all_rows  # which no longer go through the cluster
    if analysis.settings.out:
        result.save(analysis.settings.out)
    if analysis.settings.to:
        scores = parts.as_table(analysis.scored.parts, analysis.ranks)
        sql.replace_rows(
            Database(analysis.settings.to), analysis.settings.to_table, input_name(analysis.checked), None, [scores]
        )
    return result


class Computed(Result):
    """The result of an analysis in this process. Scores alone need none of the report's modules, so those wait."""

    def __init__(self, analysis: Analysis, reconstruct: bool = False) -> None:
        self._analysis, self._reconstruct = analysis, reconstruct
        self._title = next((file.name for file in analysis.checked.table.files), analysis.settings.table or "Table")

    def __copy__(self) -> "Computed":
        """Return a copy with a summary of its own, since `save` notes the folder there."""
        twin = Computed(self._analysis, self._reconstruct)
        twin.summary = copy.deepcopy(self.summary)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with every step taken, so that it needs neither the files nor this process."""
        self._analysis.complete()
        return vars(self)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return the summary, which takes every step of the analysis when it is first asked for."""
        from eigenline.report.summary import of_analysis

        nowhere = dict.fromkeys(("result", "mlflow_run_id", "mlflow_url", "flow_run_id"))
        return (
            of_analysis(self._analysis) | nowhere | {"finished": datetime.now().astimezone().isoformat(" ", "seconds")}
        )

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Return every row's scores, on the input frame's index if that has a row for each."""
        scores, frame = (
            parts.as_table(self._analysis.scored.parts, self._analysis.ranks).to_pandas(),
            self._analysis.origin,
        )
        if not isinstance(frame, pd.DataFrame) or len(frame) != len(scores):  # as when it was long
            return scores
        return scores.drop(columns=scores.columns[:1].intersection(frame.index.names)).set_axis(frame.index)

    def table(self, name: str) -> pd.DataFrame:
        """Return a table by the stem of its CSV file, worked out now. Raises KeyError if there is none such."""
        from eigenline.report.tables import TABLES

        if name not in TABLES or (frame := TABLES[name](self._analysis)) is None:
            raise KeyError(f"This result has no table {name!r}.")
        return frame.reset_index(drop=True)

    @cached_property
    def report(self) -> str:
        """Return the report's HTML, which is rendered when it is first asked for."""
        from eigenline.report.pages.run import report_of

        return report_of(self._analysis, self.summary, self._title)[0]

    @property
    def _model(self) -> tuple[Model, Contract, FittedRows | None]:
        return self._analysis.model, self._analysis.checked.contract, self._analysis.fitted_rows

    def _fill(self, stage: Stage) -> None:
        from eigenline.report.folder import write_result

        stage.check_apart_from([file.location for file in self._analysis.checked.table.files])
        stage.open()
        self.summary["result"] = stage.destination
        with closing(painter):
            write_result(self._analysis, self.summary, stage, self._title, reconstruct=self._reconstruct)


class _Saved(Result):
    def __init__(self, folder: str) -> None:
        self._folder = folder
        try:
            self._summary = read_summary(folder)
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(f"{folder} holds no result. Give a folder that has a summary.json.") from None

    @property
    def summary(self) -> dict[str, Any]:
        return self._summary

    @cached_property
    def scores(self) -> pd.DataFrame:
        system, path = filesystem(f"{self._folder}/scores.parquet")
        return pd.read_parquet(path, filesystem=system)

    def table(self, name: str) -> pd.DataFrame:
        if f"{name}.csv" not in self._summary["files"]:
            raise KeyError(f"This result has no table {name!r}.")
        with opened(f"{self._folder}/{name}.csv") as stream:
            return writing.read_csv(stream)

    @cached_property
    def report(self) -> str:
        with opened(f"{self._folder}/report.html") as stream:
            return stream.read().decode()

    @cached_property
    def _model(self) -> tuple[Model, Contract, FittedRows | None]:
        with local_model(self._folder) as folder:
            return (model := read_model(folder)), read_contract(folder, model), read_fitted_rows(self._folder)

    def _fill(self, stage: Stage) -> None:
        stage.open()
        system, path = filesystem(self._folder)
        for name in self._summary["files"]:
            (stage.folder / name).parent.mkdir(exist_ok=True)
            system.get_file(f"{path}/{name}", str(stage.folder / name))
        writing.write_summary(self._summary | {"result": stage.destination}, stage.folder)
