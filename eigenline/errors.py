"""The failures that are explained to the user in words, with no traceback."""

import shlex
from collections.abc import Callable
from typing import Any

Wording = Callable[[str, str], str]  # gives a setting's name, and a value of it or "", as one kind of reader types them
_FIELD = "\ufdd0"  # Unicode keeps it for a program's own use, and `words.quoted` escapes it in a user's text


def option(name: str, value: object = "") -> str:
    """Return a placeholder for a setting, and perhaps a value of it, for the message of an error.

    It is filled in where the error is shown: the command, Python and Prefect's form each have their own `Wording`.
    """
    return _FIELD.join(["", name, str(value), ""])


def as_option(name: str, value: str) -> str:
    """Return a setting as the command takes it: ``--short-rows drop``."""
    return f"--{name.replace('_', '-')}" + (f" {shlex.quote(value)}" if value else "")


def as_keyword(name: str, value: str) -> str:
    """Return a setting as Python takes it: ``short_rows='drop'``."""
    return f"{name}={value!r}" if value else f"{name}="


def as_key(name: str, value: str) -> str:
    """Return a setting as a data set's file has it, or a form by its title: ``“short_rows” = drop``."""
    return f"“{name}” = {value}" if value else f"“{name}”"


class Explained(Exception):
    """A failure whose message says all. Build another error from its ``message``, which keeps the placeholders."""

    @property
    def message(self) -> str:
        """Return the message, with a placeholder for each `option`."""
        return "".join(map(str, self.args[:1]))

    def worded(self, wording: Wording) -> str:
        """Return the message with each setting in that wording."""
        text, *fields = self.message.split(_FIELD)
        settings = zip(fields[0::3], fields[1::3], fields[2::3], strict=False)
        return text + "".join(wording(name, value) + after for name, value, after in settings)

    def __str__(self) -> str:
        return self.worded(as_keyword)


class InputError(Explained, ValueError):
    """A table or a setting cannot be used. Trying again does not help; the message says what does."""


class SetupError(InputError):
    """The settings ask for what this machine cannot do. The table is not at fault, so a batch stays pending."""


class ServiceError(Explained, RuntimeError):
    """Something outside the data failed, such as a server or a disk. Trying again may help."""


class Interrupted(ServiceError):
    """A database dropped the connection, or is busy. The step is tried again."""


class Rejected(InputError):
    """Bad input that was recorded as a run."""

    def __init__(self, reason: str, summary: dict[str, Any]) -> None:
        super().__init__(reason)
        self.summary = summary


class NeedsAttention(Explained):
    """A nightly run did its work, and found an alarm, an overdue batch, or a rejected one that is still there."""


class Unfinished(Exception):
    """A nightly run that failed or needs attention, with the summaries of the batches that it handled."""

    def __init__(self, cause: Exception, handled: list[dict[str, Any]]) -> None:
        super().__init__(explain(cause))
        self.cause, self.handled = cause, handled


def explain(error: BaseException, wording: Wording = as_option) -> str:
    """Return any failure in a sentence."""
    from filelock import Timeout
    from httpx import HTTPError

    if isinstance(error, HTTPError):  # MLflow's and a webhook's failures are explained where they happen
        return "The Prefect server failed or stopped answering. Is the disk full? Run again."
    if isinstance(error, Explained):
        return error.worded(wording)
    if isinstance(error, Timeout):
        return (
            f"Another Eigenline process still holds {error.lock_file}, so this one gave up waiting. Nothing was lost; "
            "run again once that has ended."
        )
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"A file could not be read or written. {where}{error.strerror or error}. Nothing was lost; run again."
    if isinstance(error, ImportError) and not isinstance(error.__cause__ or error, Exception):
        return "Stopped."  # a compiled library wraps the interrupt that falls in its import
    if isinstance(error, MemoryError):
        return "The machine ran out of memory. Use fewer columns, or a larger machine."
    where = "Pass --verbose to see where." if wording is as_option else "The run's log in Prefect says where."
    return f"Eigenline failed unexpectedly ({type(error).__name__}: {error}). {where}"
