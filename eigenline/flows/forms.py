"""What people type into Prefect's forms: a run's name, and text with a stray line break."""

import re
import time
from typing import Any

from prefect.context import FlowRunContext

# Prefect makes up names such as amber-fox, and its form such as Tasty-Lion. Nothing marks them as made up.
_PERHAPS_MADE_UP = re.compile(r"[a-z]+-[a-z]+|[A-Z][a-z]+-[A-Z].{0,5}")


def given_name_or(default: str) -> str:
    """Return the name for the flow run that is starting: the one that somebody gave it, or else ``default``.

    A name that may have been typed or made up is kept beside ours.
    """
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if not run or not run.deployment_id or run.auto_scheduled:
        return default
    return f"{default} ({run.name})" if _PERHAPS_MADE_UP.fullmatch(run.name) else run.name


def nightly_run_name(dataset: str) -> str:
    """Return the name for a run of this data set that starts now."""
    return given_name_or(f"{dataset} {time.strftime('%Y-%m-%d %H:%M')}")


def trimmed(value: Any) -> Any:
    """Return a form's value without blanks and line breaks around any text in it. Enter in a field adds a line."""
    if isinstance(value, str):
        return value.strip() or value.strip("\r\n")  # a delimiter may be a blank or a tab
    if isinstance(value, list):
        return [trimmed(item) for item in value]
    if isinstance(value, dict):
        return {key: trimmed(item) for key, item in value.items()}
    return value
