"""What the overview shows of the data sets. It waits for no run: each file that it reads is replaced whole."""

import os
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from attrs import frozen

from eigenline.datasets.store import DataSetStore
from eigenline.errors import as_key, explain
from eigenline.formats.last_run import read_last_run
from eigenline.formats.ledger import Ledger
from eigenline.report.pages import overview
from eigenline.runtime import environment, liveness
from eigenline.schemas.cron import due_time_after, due_times_before
from eigenline.schemas.dataset import DataSet
from eigenline.sources.files.opening import filesystem, is_remote

NIGHTS = 14  # in a data set's strip
_GRACE_SECONDS = 1800  # that a run has, before its batch counts as overdue without its word


@frozen
class Timetable:
    """When a data set runs. ``cron`` is empty for a schedule of another kind, which only Prefect can tell."""

    cron: str
    timezone: str


def links(served: bool = False) -> overview.Links:
    """Return the addresses of the Prefect and MLflow UIs: the user's own servers, or else the embedded ones."""
    prefect = environment.own_prefect_ui()
    if os.environ.get("PREFECT_API_URL"):
        from prefect.settings import get_current_settings

        prefect = environment.without_login(get_current_settings().ui_url or "")
    return overview.Links(prefect, environment.mlflow_ui_url(), served, environment.mlflow_view())


def standings(
    stores: Iterable[DataSetStore], nights: int = NIGHTS, in_prefect: Mapping[str, Timetable] | None = None
) -> list[overview.DataSetStatus]:
    """Return each data set's status for the overview; one that cannot be read is shown as damaged.

    ``in_prefect`` has the schedules as they are there, where they may have been edited.
    """
    found = []
    for store in stores:
        try:
            found.append(_standing(store, nights, (in_prefect or {}).get(store.name)))
        except Exception as error:  # whatever is wrong with one, the others are shown
            found.append(overview.damaged(store.name, explain(error, as_key)))
    return found


def status_of(store: DataSetStore, nights: int) -> dict[str, Any]:
    """Return a data set as `status` prints it: its description, its state, and the sentences on what is late."""
    (standing,) = standings([store])
    late = [problem.sentence for problem in standing.problems if problem.state in ("Hung", "Late", "Overdue")]
    return store.describe(nights) | {"state": standing.state, "late": late}


def _standing(store: DataSetStore, nights: int, timetable: Timetable | None) -> overview.DataSetStatus:
    """Return one data set's status, from its files. Without a ``timetable`` its TOML file gives the schedule."""
    dataset, ledger, last_run = store.read(), store.ledger(), read_last_run(store.folder)
    timetable = timetable or Timetable(dataset.cron, dataset.zone)
    grace = 0 if last_run and last_run.state == "Overdue" else _GRACE_SECONDS
    # Somebody who starts the runs in another way keeps to no schedule of ours.
    scheduled = timetable.cron and ((last_run and last_run.scheduled) or environment.is_up())
    zone, idle_since = (
        ZoneInfo(timetable.timezone),
        max(store.definition.stat().st_mtime, last_run.ended if last_run else 0),
    )
    return overview.standing(
        store.name,
        ledger,
        last_run,
        results=store.results(dataset),
        missed=missed_due_time(dataset, ledger, grace),
        next_run=due_time_after(timetable.cron, datetime.now(zone)) if timetable.cron else None,
        paused=dataset.paused,
        nights=nights,
        muted=dataset.mute,
        under_way=[facts for facts in liveness.under_way() if facts["dataset"] == store.name],
        expected=due_time_after(timetable.cron, datetime.fromtimestamp(idle_since, zone)) if scheduled else None,
    )


def missed_due_time(dataset: DataSet, ledger: Ledger, grace: float = 0) -> datetime | None:
    """Return the latest due time at least ``grace`` seconds ago, if no batch has come for it.

    One handled soon after a due time counts for that one.
    """
    if dataset.paused:
        return None
    zone = ZoneInfo(dataset.zone)
    times = due_times_before(dataset.cron, datetime.fromtimestamp(time.time() + 15 - grace, zone))
    due, before = next(times), next(times)
    if due.timestamp() <= ledger.created:
        return None
    covered_from = before.timestamp() + (due.timestamp() - before.timestamp()) / 4
    return None if ledger.nights and ledger.nights[-1].handled >= covered_from else due


def report_of(store: DataSetStore, number: int) -> bytes:
    """Return the HTML report of the night with this number.

    Raises FileNotFoundError unless it lies in the data set's results.
    """
    results = store.results(store.read())
    folder = next((night.result for night in store.ledger().nights if night.number == number), "")
    if folder and is_remote(results):
        system, path = filesystem(f"{results}/{Path(folder).name}/report.html")
        with system.open(path) as file:
            return bytes(file.read())
    report = Path(results, folder, "report.html").resolve()
    if not folder or not report.is_relative_to(Path(results).resolve()):
        raise FileNotFoundError(number)
    return report.read_bytes()
