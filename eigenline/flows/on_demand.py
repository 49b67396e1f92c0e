"""The flows for one table, now: `run` and `apply`."""

import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

from prefect import flow
from prefect.runtime import flow_run
from pydantic import Field

from eigenline.flows.crashes import PROCESS_TAG, crash_recorded
from eigenline.flows.forms import given_name_or
from eigenline.flows.recording import FLOW_TAG, recorded, with_verdict_as_state
from eigenline.flows.steps import analysis_in, take_steps
from eigenline.formats.fitted_rows import read_fitted_rows
from eigenline.formats.model import read_contract, read_model
from eigenline.model.reference import Reference
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.score.applying import as_reference, settings_for
from eigenline.pipeline.validate.fetching import input_name
from eigenline.report.summary import Summary, of_analysis
from eigenline.runtime import home
from eigenline.schemas.settings import Applying, Settings
from eigenline.schemas.urls import is_database, without_secret
from eigenline.sinks.folder import Stage, local_model
from eigenline.sources.files.opening import absolute
from eigenline.tasks.databases import check_database, write_scores
from eigenline.tasks.publishing import Record, publish, report, track
from eigenline.tracking.tracker import ON_DEMAND

FilePath = Annotated[str, Field(description="The full path or URL of a table, or of a folder of its parts.")]
MorePaths = Annotated[list[str], Field(description="Further parts of the same table.")]


def title_of(path: str) -> str:
    """Return the last part of a path or URL, such as the file's name, to call a run by."""
    return (path.partition("?")[0] if is_database(path) else path).rstrip("/").rpartition("/")[2]


def run_name() -> str:
    """Return the name for the run that is starting, such as "run sales.csv", unless somebody gave it one."""
    title = title_of(flow_run.parameters["path"].strip())
    return given_name_or(f"{flow_run.flow_name.removeprefix('eigenline-')} {title}")


def slug(name: str) -> str:
    """Return a file's name without its extension, made safe to be part of a folder's name."""
    return re.sub(r"\W+", "-", name.partition(".")[0])[:40].strip("-") or "table"


@contextmanager
def on_demand(
    paths: list[str], settings: Settings, reference: Reference | None = None
) -> Iterator[tuple[Analysis, Record]]:
    """Yield an analysis that is yet to start, and its record in the experiment of on-demand runs.

    The result that the block publishes then goes to the database that the settings name, if any.
    """
    located = [absolute(without_secret(path)) for path in paths]
    title = settings.table or title_of(located[0])
    default = home.home() / "runs" / f"{datetime.now():%Y%m%d-%H%M%S}-{slug(title)}-{secrets.token_hex(2)}"
    stage = Stage(absolute(settings.out) if settings.out else str(default))
    with crash_recorded() as liveness:
        liveness.record(stage=[stage.destination, stage.key])
        tags = {PROCESS_TAG: liveness.token, FLOW_TAG: flow_run.flow_name}
        with (
            recorded(ON_DEMAND, title, located, settings, stage, tags) as record,
            analysis_in(stage, located, settings, reference=reference) as analysis,
        ):
            if settings.to:
                check_database(settings.to, settings.to_table, stage)
            yield analysis, record
            written_as = settings.to and input_name(analysis.checked)
        if settings.to:
            write_scores(settings.to, settings.to_table, written_as, stage.destination)


@flow(name="eigenline-run", flow_run_name=run_name, validate_parameters=False)
@with_verdict_as_state
def run(path: FilePath, settings: Settings = Settings(), more_paths: MorePaths = []) -> Summary:
    """Reduce one table with PCA: validate, standardize, decompose, choose k, score and rank."""
    with on_demand([path, *more_paths], settings) as (analysis, record):
        take_steps(analysis)
        summary = of_analysis(analysis) | record.links
        report(analysis, summary, record)
        track(summary, record, with_model=True)
        publish(summary, record)
    return summary


@flow(name="eigenline-apply", flow_run_name=run_name, validate_parameters=False)
@with_verdict_as_state
def apply(
    result: Annotated[str, Field(description="The result folder whose model scores the rows.")],
    path: FilePath,
    settings: Applying = Applying(),
    more_paths: MorePaths = [],
) -> Summary:
    """Score, rank and check new rows with the model of an earlier result."""
    with local_model(located := absolute(without_secret(result))) as folder:
        reference = as_reference(model := read_model(folder), read_contract(folder, model), read_fitted_rows(located))
    from_form = settings.model_fields_set == set(Applying.model_fields)  # which sends every field, touched or not
    given = settings.model_dump(exclude={"reconstruct"}, exclude_unset=True, exclude_defaults=from_form)
    with on_demand([path, *more_paths], settings_for(model, given), reference) as (analysis, record):
        take_steps(analysis)
        summary = of_analysis(analysis) | record.links
        report(analysis, summary, record, reconstruct=settings.reconstruct)
        track(summary, record)
        publish(summary, record)
    return summary
