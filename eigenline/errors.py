"""The failures that are explained to the user in words, with no traceback."""

from typing import Any


class InputError(ValueError):
    """A table or a setting cannot be used. Trying again does not help; the message says what does."""


class SetupError(InputError):
    """The settings ask for what this machine cannot do. The table is not at fault, so a batch stays pending."""


class ServiceError(RuntimeError):
    """Something outside the data failed, such as a server or a disk. Trying again may help."""


class Interrupted(ServiceError):
    """A database dropped the connection, or is busy. The step is tried again."""


class Rejected(InputError):
    """Bad input that was recorded as a run."""

    def __init__(self, reason: str, summary: dict[str, Any]) -> None:
        super().__init__(reason)
        self.summary = summary


class NeedsAttention(Exception):
    """A nightly run did its work, and found an alarm, an overdue batch, or a rejected one that is still there."""


class Unfinished(Exception):
    """A nightly run that failed or needs attention, with the summaries of the batches that it handled."""

    def __init__(self, cause: Exception, handled: list[dict[str, Any]]) -> None:
        super().__init__(explain(cause))
        self.cause, self.handled = cause, handled


def explain(error: BaseException) -> str:
    """Any failure in a sentence."""
    from filelock import Timeout
    from httpx import HTTPError

    if isinstance(error, HTTPError):  # MLflow's and a webhook's failures are explained where they happen
        return "The Prefect server failed or stopped answering. Is the disk full? Run again."
    if isinstance(error, InputError | ServiceError | NeedsAttention):
        return str(error)
    if isinstance(error, Timeout):
        return (
            f"Another Eigenline process still holds {error.lock_file}, so this one gave up waiting. Nothing was lost; "
            "run again once that has ended."
        )
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"A file could not be read or written. {where}{error.strerror or error}. Nothing was lost; run again."
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Use fewer columns, or a larger machine."
    return f"Eigenline failed unexpectedly ({type(error).__name__}: {error}). Pass --verbose to see where."
