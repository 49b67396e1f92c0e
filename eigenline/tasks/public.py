"""Validate, standardize, decompose, choose k, score, rank and track, as Prefect tasks.

Each takes one step of an `Analysis`, which keeps what has been worked out. They start no server, and change no
setting of the process.
"""

import logging
import uuid
from typing import Any

from prefect import get_run_logger
from prefect.context import TaskRunContext

from eigenline.errors import InputError
from eigenline.library.result import Computed, Result, applied, origin_of
from eigenline.pipeline.analysis import Analysis
from eigenline.schemas.building import build
from eigenline.schemas.settings import Applying, Delivering, Reading, Settings
from eigenline.tasks.databases import read_secret
from eigenline.tasks.step import step
from eigenline.tasks.values import Decomposed, Fitted, Scored, Standardized, Validated


@step("reading and validating", retry=True)
def validate(table: Any, **settings: Any) -> Validated:
    """Return the table, read once and checked. Bad input raises ``ValueError`` with the column, row and remedy.

    ``table`` and the keywords are those of `eigenline.analyze`, and hold for the later steps too.
    """
    if isinstance(table, Analysis):  # from our own flows, with a reference or a cluster
        analysis = table
    elif misplaced := sorted(name for name in Delivering.model_fields if settings.get(name)):
        raise InputError(
            f"validate: {misplaced[0]}: these tasks write nothing and start no cluster. "
            "Call `save` on the result, or pass that to `eigenline.analyze`."
        )
    else:
        analysis = Analysis(origin_of(table), build(Settings, settings, "validate"), secrets=read_secret)
    _ = analysis.checked
    return Validated(analysis, uuid.uuid4().hex)


@step("standardizing", retry=True)
def standardize(table: Validated) -> Standardized:
    """Return the table with its features encoded, filled, centred and scaled."""
    _ = _analysis_of(table, Validated, "validate").preparation
    return Standardized(table.analysis, table.token)


@step("decomposing", retry=True)
def decompose(table: Standardized) -> Decomposed:
    """Return the table with its spectrum: every eigenvalue, and the loadings."""
    _ = _analysis_of(table, Standardized, "standardize").spectrum
    return Decomposed(table.analysis, table.token)


@step("choosing k", retry=True)
def choose_k(spectrum: Decomposed, k: str | int | float | None = None) -> Fitted:
    """Return the model. ``k`` is a number, a share of the variance or a rule, and by default what `validate` got."""
    analysis = _analysis_of(spectrum, Decomposed, "decompose")
    if k is not None:
        settings = analysis.settings.model_dump(exclude_unset=True) | {"k": str(k)}
        analysis = analysis.with_k(build(Settings, settings, "choose_k"))
    _ = analysis.choice, analysis.model
    return Fitted(analysis, spectrum.token)


@step("scoring", retry=True)
def score(model: Fitted | Result, table: Any) -> Scored:
    """Return the table's rows, scored and checked by a model from `choose_k` or by that of a result.

    Rows that the model was not fitted to are read as `Result.apply` reads them, and need not be validated first.
    """
    if isinstance(model, Fitted) and isinstance(table, Validated) and model.token == table.token:
        analysis = model.analysis
    else:
        result = model if isinstance(model, Result) else Computed(_analysis_of(model, Fitted, "choose_k"))
        reading = {}
        if isinstance(table, Validated):
            reading = table.analysis.settings.model_dump(include=set(Reading.model_fields), exclude_unset=True)
            table = table.analysis.origin
        analysis = applied(result, table, Applying(**reading))
        analysis.secrets = read_secret
    _ = analysis.scored
    return Scored(analysis, uuid.uuid4().hex)


@step("ranking")
def rank(scored: Scored) -> Result:
    """Return the whole result, with every row's rank and the verdict. It is what `eigenline.analyze` gives."""
    return Computed(_analysis_of(scored, Scored, "score").complete())


@step("logging to MLflow")
def track(result: Result, run_id: str | None = None) -> str | None:
    """Log a result's settings, metrics, files and model, and return the MLflow run's id.

    The run is that of ``run_id``, or else this thread's active one, or else a new one in the active experiment.
    A fault of MLflow's is logged as a warning, so that it costs no result. If there is no run, None is returned.
    """
    from eigenline.tracking.theirs import log_result  # MLflow takes a second to import

    run_id, fault = log_result(result, run_id)
    if fault:
        logger = get_run_logger() if TaskRunContext.get() else logging.getLogger("eigenline")
        logger.warning("The result is complete, but not all of it is logged. %s", fault)
    return run_id


def _analysis_of(value: Any, kind: type[Validated], maker: str) -> Analysis:
    """Return the analysis in a value that the task ``maker`` should have made."""
    if not isinstance(value, kind):
        raise InputError(f"This task takes what `{maker}` returns, and was given a {type(value).__name__}.")
    return value.analysis
