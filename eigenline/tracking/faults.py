"""MLflow's failures, as a `ServiceError` in one sentence."""

import functools
import re
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from eigenline.errors import ServiceError
from eigenline.runtime import environment

P = ParamSpec("P")
R = TypeVar("R")


_SLOW_SECONDS, _REST_FACTOR = 1, 10
_resting: list[tuple[float, str]] = []  # until when MLflow is left alone, and after which fault


def try_again() -> None:
    """Ask MLflow at the next call, however the last one went."""
    _resting.clear()


def explained(method: Callable[P, R]) -> Callable[P, R]:
    """Return the method wrapped so that any failure is a ServiceError.

    After a slow one, calls fail at once for ten times as long as it took.

    So a server that hangs takes a tenth of a backlog's time, and not a minute of each night's.
    """

    @functools.wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        started = time.monotonic()
        for until, fault in _resting:
            if started < until:
                raise ServiceError(fault)
        try:
            return method(*arguments, **keywords)
        except ServiceError:
            raise
        except Exception as error:  # an artifact store or a proxy may raise anything
            fault = _sentence(error)
            if (seconds := time.monotonic() - started) > _SLOW_SECONDS:
                _resting[:] = [(time.monotonic() + _REST_FACTOR * seconds, fault)]
            raise ServiceError(fault) from None

    return call


def _sentence(error: Exception) -> str:
    """Return what went wrong, without any login or web page that the error's own words hold."""
    said = environment.without_login(str(error) or type(error).__name__)
    cause = re.split(r"\n|Response body", said)[0][:300].rstrip(". ")
    if unanswered := re.match(r"API request to (\S+)/api/\S* failed with (timeout )?exception(?!.*too many)", said):
        cause = f"{unanswered[1]} does not answer"
    return f"MLflow cannot be reached or written to: {cause}."
