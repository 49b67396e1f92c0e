"""The steps that write to a database, and the passwords that Prefect keeps."""

from typing import Any, cast

from prefect.blocks.system import Secret

from eigenline.errors import Interrupted, SetupError
from eigenline.sinks import sql
from eigenline.sinks.folder import Stage
from eigenline.sources.sql.database import Database
from eigenline.tasks.step import step


def read_secret(name: str) -> str:
    """Return the value of one of Prefect's secret blocks. Raises SetupError if there is none of that name."""
    try:
        return str(cast(Any, Secret).load(name, _sync=True).get())
    except ValueError:
        raise SetupError(
            f"Prefect has no secret block {name}. Run `eigenline up`, and add it under Blocks in Prefect's UI."
        ) from None


@step("looking at the database", retry=True)
def check_database(url: str, table: str, stage: Stage) -> None:
    """Raise SetupError now if the scores could not be written to this table later."""
    database = Database(url, read_secret)
    if database.path and database.path.resolve().is_relative_to(stage.destination):
        raise SetupError(f"{database.path} is inside the result folder, which each run replaces. Put it elsewhere.")
    sql.check_writable(database, table)


@step("writing to the database", retry=True)
def write_scores(url: str, table: str, dataset: str, result: str) -> None:
    """Write the scores of a lone run, whose ``result`` is published, so that no fault here costs it."""
    try:
        sql.replace_rows(Database(url, read_secret), table, dataset, None, sql.scores_of(result))
    except (SetupError, Interrupted) as error:
        raise type(error)(f"{error.message} The result is complete, in {result}.") from None
