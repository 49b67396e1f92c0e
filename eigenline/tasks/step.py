"""What all our tasks have in common."""

import errno
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.runtime import flow_run
from prefect.states import Failed, State
from prefect.utilities.annotations import quote

from eigenline.errors import InputError, Interrupted, ServiceError, SetupError
from eigenline.progress import progress
from eigenline.report.sentences.fields import in_fields
from eigenline.runtime import startup

P = ParamSpec("P")
R = TypeVar("R")
RETRY_SECONDS = [1.0, 5.0]
_plain = ContextVar("plain", default=False)


def step(doing: str, retry: bool = False, name: str | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a task that hashes and stores nothing, as its inputs are large. ``retry`` is for passing I/O faults."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def run(*arguments: P.args, **keywords: P.kwargs) -> R | State[Any]:
            progress.begin(doing)
            if (context := TaskRunContext.get()) and context.task_run.id not in startup.started_tasks[-1:]:
                startup.started_tasks.append(context.task_run.id)
            try:
                return function(*arguments, **keywords)
            except InputError as error:  # if it were raised, Prefect would call it unexpected
                return refusal(error)

        # Prefect logs a traceback when a task has no retries left, and none when a condition declines one.
        as_task = task(
            name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=lambda _task, _run, state: retry and _may_pass(state.data),
        )

        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> R:
            if _plain.get():
                return function(*arguments, **keywords)
            outcome: Any = as_task(run)(*map(_unwalked, arguments), **keywords)
            return cast(R, outcome.result() if isinstance(outcome, State) else outcome)

        return call

    return decorate


def _unwalked(argument: Any) -> Any:
    """Prefect looks at every item of a dict twice, which takes over a second for a wide table's summary."""
    return quote(argument) if isinstance(argument, dict) else argument


@contextmanager
def without_tasks() -> Iterator[None]:
    """Steps are plain calls, which Prefect neither records nor retries."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def for_prefect(message: str) -> str:
    """Every message for Prefect's UI goes through here. A flow on a path has a form, and a data set its TOML file."""
    return in_fields(message, toml="path" not in flow_run.parameters)


def refusal(error: InputError | ServiceError) -> State[Any]:
    """The state for a failure that its message explains. Bad data has a name that a crash does not have."""
    name = "Failed" if isinstance(error, SetupError | ServiceError) else "Rejected"
    return Failed(name=name, message=for_prefect(str(error)), data=error)


def _may_pass(error: object) -> bool:
    if isinstance(error, Interrupted):
        return True
    return isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
