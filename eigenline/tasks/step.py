"""What all our tasks have in common."""

import errno
import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar, cast

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.runtime import flow_run
from prefect.states import Failed, State
from prefect.utilities.annotations import quote

from eigenline.errors import InputError, Interrupted, ServiceError, SetupError, as_key, explain
from eigenline.progress import progress
from eigenline.runtime import startup
from eigenline.schemas.settings import Applying, Comparing, Settings

P = ParamSpec("P")
R = TypeVar("R")
RETRY_SECONDS = [1.0, 5.0]
_plain = ContextVar("plain", default=False)


class Step(Task[P, R]):
    """A Prefect task that raises the error of a refusal, and that is a plain call `without_tasks`."""

    def __call__(self, *arguments: Any, **keywords: Any) -> R:  # type: ignore[override]
        """Run the task now, and return its result."""
        if _plain.get():
            return self.fn(*arguments, **keywords)
        outcome: Any = super().__call__(*map(_unwalked, arguments), **keywords)
        refused = isinstance(outcome, State) and not keywords.get("return_state")
        return cast(R, outcome.result() if refused else outcome)


def step(doing: str, retry: bool = False) -> Callable[[Callable[P, R]], Step[P, R]]:
    """Return a decorator that makes a task which hashes and stores nothing, as its inputs are large.

    ``doing`` is what the terminal says meanwhile, and ``retry`` is for passing faults of a disk or a network.
    """

    def decorate(function: Callable[P, R]) -> Step[P, R]:
        @functools.wraps(function)
        def run(*arguments: P.args, **keywords: P.kwargs) -> Any:
            return _run(doing, functools.partial(function, *arguments, **keywords))

        # Prefect logs a traceback when a task has no retries left, and none when a condition declines one.
        return Step(
            run,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=len(RETRY_SECONDS),
            retry_delay_seconds=RETRY_SECONDS,
            retry_condition_fn=lambda task, task_run, state: retry and _may_pass(state.data),
        )

    return decorate


def _run(doing: str, work: Callable[[], R]) -> R | State[Any]:
    """Return a step's result. In our own flows it also shows progress, and bad input ends it in a state."""
    task, flow = TaskRunContext.get(), FlowRunContext.get()
    if not (task and flow and flow.flow and flow.flow.fn.__module__.startswith("eigenline.flows.")):
        return work()
    progress.begin(doing)
    if task.task_run.id not in startup.started_tasks[-1:]:
        startup.started_tasks.append(task.task_run.id)
    try:
        return work()
    except InputError as error:  # if it were raised, Prefect would call it unexpected
        return refusal(error)


def _unwalked(argument: Any) -> Any:
    """Return a dict quoted, so that Prefect does not walk it: that takes over a second for a wide table's summary."""
    return quote(argument) if isinstance(argument, dict) else argument


@contextmanager
def without_tasks() -> Iterator[None]:
    """Make the steps in the block plain calls, which Prefect neither records nor retries."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def for_prefect(error: BaseException) -> str:
    """Return a failure in the words of Prefect's UI: a flow on a path has a form, and a data set its TOML file."""
    return explain(error, _as_title if "path" in flow_run.parameters else as_key)


def _as_title(name: str, value: str) -> str:
    field = (Applying.model_fields | Comparing.model_fields | Settings.model_fields).get(name)
    return as_key((field and field.title) or name.replace("_", " ").title(), value)


def refusal(error: InputError | ServiceError) -> State[Any]:
    """Return the state for a failure that its message explains. Bad data has a name that a crash does not have."""
    name = "Failed" if isinstance(error, SetupError | ServiceError) else "Rejected"
    return Failed(name=name, message=for_prefect(error), data=error)


def _may_pass(error: object) -> bool:
    if isinstance(error, Interrupted):
        return True
    return isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
