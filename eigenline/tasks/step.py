"""What all our tasks have in common."""

import errno
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext

from eigenline.errors import Interrupted
from eigenline.progress import progress
from eigenline.runtime import startup

P = ParamSpec("P")
R = TypeVar("R")
RETRY_SECONDS = [1.0, 5.0]


def step(doing: str, retry: bool = False, name: str | None = None) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Make a task that hashes and stores nothing, as its inputs are large. ``retry`` is for passing I/O faults."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def run(*arguments: P.args, **keywords: P.kwargs) -> R:
            progress.begin(doing)
            if (context := TaskRunContext.get()) and context.task_run.id not in startup.started_tasks[-1:]:
                startup.started_tasks.append(context.task_run.id)
            return function(*arguments, **keywords)

        retrying: dict[str, Any] = {
            "retries": len(RETRY_SECONDS),
            "retry_delay_seconds": RETRY_SECONDS,
            "retry_condition_fn": _may_pass,
        }
        make = task(name=name, cache_policy=NO_CACHE, persist_result=False, **(retrying if retry else {}))
        return cast(Callable[P, R], make(run))

    return decorate


def _may_pass(_task: Any, _run: Any, state: Any) -> bool:
    if isinstance(state.data, Interrupted):
        return True
    return isinstance(state.data, OSError) and state.data.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
