"""The steps that turn what was worked out into a result folder, an MLflow run and a Prefect artifact."""

import logging
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from attrs import frozen
from prefect.artifacts import create_markdown_artifact

from eigenline.pipeline.analysis import Analysis
from eigenline.report.folder import close_with, write_result
from eigenline.report.pages import markdown
from eigenline.report.pages import run as page
from eigenline.report.sentences.comparison import methods_table
from eigenline.report.summary import Summary
from eigenline.runtime import home
from eigenline.sinks.folder import Stage
from eigenline.sinks.parts import Spool
from eigenline.sinks.writing import write_csv, write_summary
from eigenline.tasks.step import step
from eigenline.tracking.run import TrackedRun


@frozen(eq=False)
class Record:
    """Where a run is being recorded."""

    title: str
    stage: Stage
    run: TrackedRun
    flow_run_id: str

    @property
    def links(self) -> Summary:
        """Return the summary's keys that say where the run is recorded, and when it finished."""
        return {
            "result": self.stage.destination,
            "mlflow_run_id": self.run.id or None,
            "mlflow_url": self.run.url or None,
            "flow_run_id": self.flow_run_id,
            "finished": datetime.now().astimezone().isoformat(" ", "seconds"),
        }


@step("writing the report", retry=True)
def report(
    analysis: Analysis,
    summary: Summary,
    record: Record,
    nights: Sequence[dict[str, Any]] = (),
    reconstruct: bool = False,
    place: int = 0,
    pictures: bool = True,
) -> None:
    """Write the whole result into the record's stage. The arguments are those of `write_result`."""
    cache = home.folder("cache")
    write_result(analysis, summary, record.stage, record.title, nights, reconstruct, cache, place, pictures)


@step("writing the report")
def report_comparison(summary: Summary, record: Record, spool: Spool) -> None:
    """Write a comparison's table, report and summary into the record's stage."""
    write_csv(methods_table(summary["methods"]), record.stage.folder / "methods.csv")
    page.write_comparison(summary, record.title, record.stage.folder, home.folder("cache"))
    close_with(summary, record.stage, spool)


@step("logging to MLflow")
def track(summary: Summary, record: Record, with_model: bool = False, with_files: bool = True) -> None:
    """Log a result that is written but not yet published. If MLflow fails, the summary gets a note that says so."""
    record.run.log(summary, record.stage.folder if with_files else None, with_model)
    if record.run.fault:
        summary["notes"].append(f"The result is complete, but not all of it is logged. {record.run.fault}")
        write_summary(summary, record.stage.folder)


@step("publishing")
def publish(summary: Summary, record: Record) -> None:
    """Show the summary in Prefect, and put the staged result in place."""
    picture = record.stage.folder / ("methods.png" if "methods" in summary else "scree.png")
    show(summary, picture)
    record.stage.publish()


def show(summary: Summary, picture: Path | None = None) -> None:
    """Attach the summary to the flow run, for Prefect's UI."""
    attach(markdown.render(summary, picture), "summary")


def attach(page: str, key: str) -> None:
    """Give the flow run a Markdown artifact. A result is not given up for want of it."""
    try:
        create_markdown_artifact(page, key, _sync=True)  # type: ignore[call-arg]
    except Exception as error:
        logging.getLogger("eigenline").warning("Prefect did not take the %s (%s).", key, type(error).__name__)
