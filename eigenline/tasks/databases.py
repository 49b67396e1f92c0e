"""The steps that write to a database, and the passwords that Prefect keeps."""

from typing import Any, cast

from prefect.blocks.system import Secret

from eigenline.errors import SetupError
from eigenline.pipeline.analysis import Analysis
from eigenline.pipeline.fetching import input_name
from eigenline.sinks import sql
from eigenline.sinks.folder import Stage
from eigenline.sources.sql.database import Database
from eigenline.tasks.step import step


def read_secret(name: str) -> str:
    try:
        return str(cast(Any, Secret).load(name, _sync=True).get())
    except ValueError:
        raise SetupError(
            f"Prefect has no secret block {name}. Run `eigenline up`, and add it under Blocks in Prefect's UI."
        ) from None


@step("looking at the database", retry=True)
def check_database(url: str, table: str, stage: Stage) -> None:
    database = Database(url, read_secret)
    if database.path and database.path.resolve().is_relative_to(stage.destination):
        raise SetupError(f"{database.path} is inside the result folder, which each run replaces. Put it elsewhere.")
    sql.check_writable(database, table)


def deliver(analysis: Analysis, stage: Stage) -> None:
    """The staged scores of a lone run go to the database that its settings name, if any."""
    if analysis.settings.to:
        write_scores(analysis.settings.to, analysis.settings.to_table, input_name(analysis.checked), None, stage)


@step("writing to the database", retry=True)
def write_scores(url: str, table: str, dataset: str, night: sql.Night, stage: Stage) -> None:
    sql.replace_rows(Database(url, read_secret), table, dataset, night, sql.staged_scores(stage))
