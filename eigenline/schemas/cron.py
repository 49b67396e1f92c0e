"""Cron schedules, read by croniter, of which Prefect's scheduler runs a copy."""

import re
from collections.abc import Iterator
from datetime import datetime

from croniter import croniter


def check_cron(expression: str) -> str:
    """Return the expression if Prefect can run it, and otherwise raise a ValueError that says what is wrong."""
    example = "'0 2 * * *' is 02:00 every day"
    if len(expression.split()) > 5:  # some schedulers put the seconds first, and Prefect puts them last
        raise ValueError(f"give five fields, without seconds or years; {example}")
    try:
        next(due_times_before(expression, datetime.now()))
    except (ValueError, LookupError):
        raise ValueError(f"not a cron schedule that Prefect can run; {example}") from None
    if re.search(r"\b[rh]\b", expression, re.IGNORECASE):
        raise ValueError(f"a random time cannot be overdue, so give a fixed one; {example}")
    return expression


def due_times_before(expression: str, moment: datetime) -> Iterator[datetime]:
    """Yield the schedule's times before a moment, latest first, by the wall clock of the moment's time zone."""
    times = croniter(expression, moment.replace(tzinfo=None))
    while True:
        yield times.get_prev(datetime).replace(tzinfo=moment.tzinfo)


def due_time_after(expression: str, moment: datetime) -> datetime:
    """Return the schedule's first time after a moment, by the wall clock of the moment's time zone."""
    return croniter(expression, moment.replace(tzinfo=None)).get_next(datetime).replace(tzinfo=moment.tzinfo)
