"""A run's life in MLflow and Prefect: opened together, linked, and closed with the truth whatever happens."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, ParamSpec

from prefect import get_run_logger
from prefect.logging.handlers import APILogHandler
from prefect.runtime import deployment, flow_run
from prefect.states import Completed, Failed, State
from prefect.utilities.urls import url_for

from eigenline.errors import (
    Explained,
    InputError,
    NeedsAttention,
    Rejected,
    ServiceError,
    SetupError,
    Unfinished,
    explain,
)
from eigenline.flows.forms import trimmed
from eigenline.report.sentences.predictions import with_score
from eigenline.report.summary import Summary, of_rejection
from eigenline.runtime.environment import without_login
from eigenline.schemas.building import build
from eigenline.schemas.settings import Settings
from eigenline.sinks.folder import Stage
from eigenline.tasks.publishing import Record, show
from eigenline.tasks.step import for_prefect, refusal
from eigenline.tracking.run import TrackedRun
from eigenline.tracking.tracker import NOTE

P = ParamSpec("P")
FLOW_TAG = "eigenline.flow"


def _is_news(record: logging.LogRecord) -> bool:
    """Return False for Prefect's log line that calls a state which we chose unexpected, and True for any other."""
    explained = record.exc_info and isinstance(record.exc_info[1], InputError | ServiceError | Unfinished)
    return not (explained and str(record.msg).startswith("Engine execution exited"))


logging.getLogger("prefect.flow_runs").addFilter(_is_news)


@contextmanager
def recorded(
    experiment: str, title: str, paths: list[str], settings: Settings, stage: Stage, tags: Mapping[str, str]
) -> Iterator[Record]:
    """Start an MLflow run of the inputs in ``paths``, open the stage, and end the run as the block ends.

    Bad input inside the block comes out as `Rejected`, and nothing of a failed run is left at its destination.
    """
    prefect_url = without_login(url_for("flow-run", flow_run.id) or "")
    links = {"prefect.flow_run_id": str(flow_run.id), "prefect.url": prefect_url}
    links[NOTE] = f"[Open this run in Prefect]({prefect_url})"
    name = title
    if FLOW_TAG in tags:  # a run from a form may have been given a name
        name = flow_run.name if deployment.id else f"{tags[FLOW_TAG].removeprefix('eigenline-')} {title}"
    run = TrackedRun(experiment, name, {**tags, **links}, settings.model_dump() | {"inputs": paths})
    record = Record(title, stage, run, str(flow_run.id))
    try:
        stage.check_apart_from(paths)
        stage.open()
        yield record
    except BaseException as error:
        with suppress(OSError):
            stage.discard()
        rejected = isinstance(error, InputError) and not isinstance(error, SetupError)
        reason = explain(error) if isinstance(error, Explained) else str(error) or type(error).__name__
        run.log(
            {"status": "rejected" if rejected else "crashed", "verdict": reason.partition("\n")[0], "reason": reason}
        )
        run.finish("FAILED" if isinstance(error, Exception) else "KILLED")
        if not (rejected and isinstance(error, InputError)):
            raise
        summary = of_rejection(paths, reason) | record.links | {"result": None}
        show(summary | {"reason": for_prefect(error)})
        raise Rejected(error.message, summary) from None
    run.finish("FINISHED")


def with_verdict_as_state(body: Callable[P, Summary]) -> Callable[P, State[Any]]:
    """Return a flow's body wrapped so that its verdict becomes the run's state.

    An alarm ends in a red state that carries the summary, and a failure that is explained has no traceback.

    Settings from a form are validated here, for a flow that tells Prefect not to: its refusal would be a traceback.
    """
    signature = inspect.signature(body)

    @functools.wraps(body)
    def run(*arguments: P.args, **keywords: P.kwargs) -> State[Any]:
        given = signature.bind(*arguments, **keywords)
        if deployment.id:
            given.arguments.update(trimmed(given.arguments))
        try:
            if isinstance(values := given.arguments.get("settings"), dict):
                given.arguments["settings"] = build(signature.parameters["settings"].annotation, values)
            summary = body(*given.args, **given.kwargs)
        except (InputError, ServiceError) as error:
            return logged(refusal(error))
        message = with_score(summary)
        if summary["status"] == "alarm":
            return logged(Failed(name="Alarm", message=message, data=Unfinished(NeedsAttention(message), [summary])))
        return Completed(message=message, data=summary)

    return run


def logged(trouble: State[Any]) -> State[Any]:
    """Return a run's last state, once Prefect has its message in the log.

    Logs are sent every two seconds, and Prefect's own page of a run that has ended reads them only once.
    """
    get_run_logger().error("%s: %s", trouble.name, trouble.message)
    APILogHandler().flush()
    return trouble
