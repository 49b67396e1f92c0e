"""The page for the morning: where each data set stands, the worst first."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

from attrs import frozen

from eigenline.formats.last_run import LastRun
from eigenline.formats.ledger import IncidentEntry, Ledger, NightEntry
from eigenline.report.pages.templating import templates
from eigenline.report.sentences.remedies import with_command
from eigenline.words import about_batch, count, quoted

TROUBLE = ("Damaged", "Hung", "Failed", "Rejected", "Alarm", "Overdue", "Late", "Still open")
STATES = (*TROUBLE, "OK", "Waiting", "Paused")
_CLASSIC = "workflowType=machine_learning"  # or MLflow opens on its pages for language models
_HUNG_SECONDS, _LATE_SECONDS = 300, 900


@frozen
class Problem:
    """Something to act on that is not an incident, and the Prefect run that met it."""

    state: str
    sentence: str
    flow_run_id: str = ""


@frozen
class Cell:
    """A night in the strip. ``mark`` is its status, or ``open`` if an earlier incident lasted through it."""

    night: NightEntry
    mark: str
    when: str
    verdict: str


@frozen
class DataSetStatus:
    """What the page says of one data set."""

    name: str
    state: str
    problems: Sequence[Problem] = ()
    incidents: Sequence[IncidentEntry] = ()
    last: Cell | None = None  # the last night that was not rejected
    strip: Sequence[Cell] = ()
    results: str = ""
    experiment: str = ""  # in MLflow
    next_run: str = ""
    accepted: Sequence[IncidentEntry] = ()  # since the last night, whose sentence still tells of them
    muted: Sequence[str] = ()


@frozen
class Links:
    """The two UIs. If the page is ``served``, so are its reports; otherwise they are linked to as files."""

    prefect: str
    mlflow: str
    served: bool = False
    mlflow_view: str = ""  # the saved view of a table of runs that has their verdicts, if there is one

    def report(self, of: DataSetStatus, night: NightEntry) -> str:
        """Return the address of a night's report; empty if it has no result that a browser could open."""
        if night.result and self.served:
            return report_path(of.name, night.number)
        return Path(of.results, night.result, "report.html").as_uri() if night.result and of.results[0] == "/" else ""

    def page(self, name: str) -> str:
        """Return the address of a data set's own page, or nothing if the overview is a file."""
        return f"/datasets/{quote(name)}" if self.served else ""

    def flow_run(self, identifier: str) -> str:
        """Return the address of a flow run in Prefect's UI."""
        return f"{self.prefect}/runs/flow-run/{quote(identifier)}"

    def mlflow_run(self, of: DataSetStatus, night: NightEntry) -> str:
        """Return the address of a night's run in MLflow."""
        return run_page_url(self.mlflow, of.experiment, night.mlflow_run_id)

    def mlflow_runs(self, of: DataSetStatus) -> str:
        """Return the address of a data set's table of runs, or nothing if it has no experiment yet."""
        return of.experiment and runs_table_url(self.mlflow, of.experiment, self.mlflow_view)


def run_page_url(mlflow: str, experiment_id: str, run_id: str) -> str:
    """Return the address of a run's page in the MLflow UI at ``mlflow``, which can also look the experiment up."""
    experiment = experiment_id and f"/experiments/{quote(experiment_id)}"
    return f"{mlflow}/#{experiment}/runs/{quote(run_id)}?{_CLASSIC}"


def runs_table_url(mlflow: str, experiment_id: str, view: str) -> str:
    """Return the address of an experiment's runs, in any saved ``view``. MLflow's own link leads to its traces."""
    url = f"{mlflow}/#/experiments/{quote(experiment_id)}/runs?{_CLASSIC}"
    return f"{url}&viewStateShareKey={view}" if view else url


def report_path(name: str, number: int) -> str:
    """Return the path at which `up` serves a night's report."""
    return f"/reports/{quote(name)}/{number}"


def standing(
    name: str,
    ledger: Ledger,
    last_run: LastRun | None,
    *,
    results: str,
    missed: datetime | None,
    next_run: datetime | None,
    paused: bool,
    nights: int,
    under_way: Sequence[Mapping[str, Any]] = (),
    expected: datetime | None = None,
    muted: Sequence[str] = (),
) -> DataSetStatus:
    """Return a data set's status: its worst state, its problems, and the strip of its last ``nights``.

    ``missed`` is a due time for which no batch was handled. ``under_way`` has the facts of the run at work, and
    ``expected`` is when a scheduler should have started the next.
    """
    problems = _delays(under_way, None if paused or missed else expected)
    problems += _problems(ledger, last_run, None if paused else missed)
    states = {problem.state for problem in problems} | {"Paused" if paused else "OK" if ledger.nights else "Waiting"}
    states |= {"Still open"} if ledger.open_incidents else set()
    last = _cell(ledger.latest, ledger.incidents) if ledger.latest else None
    if last and last.mark == "alarm":
        opened = {incident.state for incident in ledger.incidents if incident.night == last.night.number}
        states |= {"Alarm"} if opened != {"accepted"} else set()
    as_last_sent = {night.place or night.number: night for night in ledger.nights}
    in_order = sorted(as_last_sent.values(), key=lambda night: night.period_key)
    strip = [_cell(night, ledger.incidents) for night in in_order[-nights:]]
    problems += [Problem("Note", sentence) for sentence in (*ledger.unscored, ledger.mlflow_fault) if sentence]
    upcoming = "Paused" if paused else f"Next run {_when(next_run.timestamp())}" if next_run else "Scheduled in Prefect"
    state, experiment = min(states, key=STATES.index), ledger.mlflow_experiment
    return DataSetStatus(
        name,
        state,
        problems,
        ledger.open_incidents,
        last,
        strip,
        results,
        experiment,
        upcoming,
        ledger.just_accepted,
        muted,
    )


def damaged(name: str, reason: str) -> DataSetStatus:
    """Return the status of a data set whose files cannot be read, with the reason."""
    return DataSetStatus(name, "Damaged", [Problem("Damaged", reason)])


def with_news(report: bytes, ledger: Ledger, number: int, muted: Sequence[str]) -> bytes:
    """Return a night's report under a line on what has been accepted or muted of its incidents since it was written."""
    accepted = [
        incident
        for incident in ledger.incidents
        if incident.state == "accepted" and incident.night <= number <= incident.last_night
    ]
    if not accepted:
        return report
    banner = templates.get_template("accepted.html").render(incidents=accepted, muted=muted)
    return report.replace(b"<main>", b"<main>" + banner.encode(), 1)


def _delays(under_way: Sequence[Mapping[str, Any]], expected: datetime | None) -> list[Problem]:
    """Return a problem for a run that makes no progress, or for one that should have started and has not."""
    problems = []
    for run in under_way:
        if time.time() > min(run["moved"] + _HUNG_SECONDS, run["deadline"]):
            sentence = (
                f"A run has made no progress since {_when(run['moved'])}, at the step {quoted(run['doing'])}. "
                f"Its time limit ends on {_when(run['deadline'])}."
            )
            problems.append(Problem("Hung", sentence, run["flow_run"]))
    if expected and not under_way and time.time() > expected.timestamp() + _LATE_SECONDS:
        sentence = f"The run of {_when(expected.timestamp())} has not started. Is `eigenline up` running?"
        problems.append(Problem("Late", sentence))
    return problems


def _problems(ledger: Ledger, last_run: LastRun | None, missed: datetime | None) -> list[Problem]:
    """Return a problem for a failed last run, for each batch that is still rejected, and for a missed one."""
    problems = []
    if last_run and last_run.failed:
        sentence = f"The run of {_when(last_run.ended)} failed. {last_run.message}"
        problems.append(Problem("Failed", sentence, last_run.flow_run_id))
    for night in reversed(ledger.unfixed):
        sentence = f"Rejected: {about_batch(night.batch, night.verdict)}"
        problems.append(Problem("Rejected", sentence, night.flow_run_id))
    if missed:
        looked = (
            last_run if last_run and last_run.state == "Overdue" and last_run.ended > missed.timestamp() - 60 else None
        )
        sentence = f"No batch {'came' if looked else 'has been handled'} for {_when(missed.timestamp())}."
        problems.append(Problem("Overdue", sentence, looked.flow_run_id if looked else ""))
    return problems


def _cell(night: NightEntry, incidents: Sequence[IncidentEntry]) -> Cell:
    # An incident that has ended was already over on its last night.
    lasts = any(
        incident.night < night.number <= incident.last_night - (incident.state == "ended") for incident in incidents
    )
    mark = "open" if lasts and night.status == "ok" else night.status
    return Cell(night, mark, _when(night.handled), night.verdict)


def _when(moment: float) -> str:
    """Return a moment as text, in this machine's time zone, which the page names."""
    local = datetime.fromtimestamp(moment)
    return f"{local:%a} {local.day} {local:%b %H:%M}"


def headline(standings: Sequence[DataSetStatus]) -> str:
    """Return the page's title, which says how many data sets need attention."""
    total, troubled = len(standings), sum(status.state in TROUBLE for status in standings)
    if not total:
        return "There is no data set yet"
    if not troubled:
        return "Nothing needs attention"
    return f"{troubled} of {count(total, 'data set')} {'needs' if troubled == 1 else 'need'} attention"


def render(standings: Sequence[DataSetStatus], links: Links) -> str:
    """Return the overview as HTML, with the data sets in the worst state first."""
    ordered, now = sorted(standings, key=lambda status: STATES.index(status.state)), datetime.now().astimezone()
    return templates.get_template("overview.html").render(
        headline=headline(standings),
        standings=ordered,
        tally=Counter(status.state for status in ordered),
        links=links,
        with_command=with_command,
        now=f"{_when(now.timestamp())} {now:%Z}",
    )
