"""A run's life in MLflow and Prefect: opened together, linked, and closed with the truth whatever happens."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, ParamSpec

from prefect.runtime import flow_run
from prefect.states import Completed, Failed, State

from eigenline.errors import InputError, Rejected, ServiceError, SetupError
from eigenline.report.summary import Summary, of_rejection
from eigenline.runtime.environment import without_login
from eigenline.schemas.settings import Settings
from eigenline.sinks.folder import Stage
from eigenline.tasks.publishing import Record, show
from eigenline.tracking.tracker import Tracker

P = ParamSpec("P")


@contextmanager
def recorded(
    experiment: str, title: str, paths: list[str], settings: Settings, stage: Stage, tags: Mapping[str, str]
) -> Iterator[Record]:
    """Start an MLflow run of the inputs in ``paths``, open the stage, and end the run as the block ends.

    Bad input inside the block comes out as `Rejected`, and nothing of a failed run is left at its destination.
    """
    tracker, prefect_url = Tracker(experiment), without_login(flow_run.ui_url or "")
    links = {"prefect.flow_run_id": str(flow_run.id), "prefect.url": prefect_url}
    links["mlflow.note.content"] = f"[Open this run in Prefect]({prefect_url})"
    run_id = tracker.start(title, {**tags, **links}, settings.model_dump() | {"inputs": paths})
    record = Record(title, stage, tracker, run_id, str(flow_run.id), dict(tags))
    try:
        stage.check_apart_from(paths)
        stage.open()
        yield record
    except BaseException as error:
        with suppress(OSError):
            stage.discard()
        rejected = isinstance(error, InputError) and not isinstance(error, SetupError)
        reason = str(error) or type(error).__name__
        with suppress(ServiceError, OSError):  # then a later run closes it
            tracker.log(
                run_id, status="rejected" if rejected else "crashed", verdict=reason.partition("\n")[0], reason=reason
            )
            tracker.finish(run_id, "FAILED" if isinstance(error, Exception) else "KILLED")
        if not rejected:
            raise
        show(summary := of_rejection(paths, reason) | record.links | {"result": None})
        raise Rejected(reason, summary) from None
    tracker.finish(run_id, "FINISHED")


def with_verdict_as_state(body: Callable[P, Summary]) -> Callable[P, State[Any]]:
    """An alarm completes in a state of its own, and bad data fails in one that a crash does not have."""

    @functools.wraps(body)
    def run(*arguments: P.args, **keywords: P.kwargs) -> State[Any]:
        try:
            summary = body(*arguments, **keywords)
        except InputError as error:
            return Failed(
                name="Failed" if isinstance(error, SetupError) else "Rejected", message=str(error), data=error
            )
        return Completed(
            name="Alarm" if summary["status"] == "alarm" else "Completed", message=summary["verdict"], data=summary
        )

    return run
