"""Mark a flow run as alive, and close what was left open by those that were killed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from filelock import Timeout
from prefect import get_client, tags
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import StateType
from prefect.context import TagsContext
from prefect.runtime import flow_run
from prefect.states import Cancelled, Crashed

from eigenline.datasets.nights.notifications import notify
from eigenline.datasets.nights.recovery import reconcile
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError
from eigenline.formats.last_run import LastRun, write_last_run
from eigenline.runtime.liveness import Liveness, abandoned
from eigenline.sinks.folder import Stage
from eigenline.tracking.faults import try_again
from eigenline.tracking.tracker import ON_DEMAND, Tracker

PROCESS_TAG = "eigenline.process"
_KILLED = "The process was killed before it finished."
_expected: ContextVar[Liveness | None] = ContextVar("expected", default=None)


@contextmanager
def marked_as_ours() -> Iterator[None]:
    """Tag the run of a flow that is called in the block as this process's, from the moment that Prefect creates it."""
    liveness, returned = Liveness(), False
    token = _expected.set(liveness)
    try:
        with tags(liveness.token):
            yield
        returned = True
    finally:
        _expected.reset(token)
        liveness.end(clean=returned and liveness.facts.get("finished", False))


@contextmanager
def crash_recorded(dataset: str = "") -> Iterator[Liveness]:
    """Yield the current flow run's liveness, after closing the runs of killed processes.

    A run that ends in any way but a result or a refusal is looked at again by the next.
    """
    liveness, started_here, finished = _expected.get() or Liveness(), _expected.get() is None, False
    liveness.record(dataset=dataset, flow_run=flow_run.id)
    try_again()
    try:
        if started_here:
            with get_client(sync_client=True) as client:
                client.update_flow_run(flow_run.id, tags=[*flow_run.tags, liveness.token])
        close_killed_runs()
        with TagsContext():  # a tag on a task costs a call to the server
            yield liveness
        finished = True
    except InputError:
        finished = True
        raise
    finally:
        with suppress(OSError):
            liveness.record(finished=finished, dataset="")
        if started_here:
            liveness.end(clean=finished)


def close_killed_runs() -> None:
    """End the Prefect and MLflow runs of each killed process, remove what it staged, and notify."""
    for liveness in abandoned():
        clean = False
        try:
            with suppress(Exception):  # tried again by the next run; it is no reason for this one to fail
                _close(liveness)
                clean = True
        finally:
            liveness.end(clean)


def _close(liveness: Liveness) -> None:
    """End one killed process's runs, discard its stage, and bring its data set into line with the ledger."""
    end_in_prefect(liveness, _KILLED)
    if stage := liveness.facts.get("stage"):
        Stage(*stage).discard()
        tracker = Tracker(ON_DEMAND)
        for run_id in tracker.unfinished(PROCESS_TAG, liveness.token):
            tracker.finish(run_id, "KILLED")
    if name := liveness.facts.get("dataset"):
        report_crash(liveness, _KILLED)
        store = DataSetStore(name)
        with suppress(InputError, Timeout):  # whoever holds the lock reconciles anyway
            dataset = store.read()
            with store.lock().acquire(timeout=0):
                reconcile(store, dataset)


def report_crash(liveness: Liveness, reason: str) -> None:
    """Tell the overview, and whoever is notified, why a data set's run did not finish. That is done once."""
    store, message = DataSetStore(liveness.facts["dataset"]), f"{reason} Its batch is handled again by the next run."
    flow_run_id = liveness.facts.get("flow_run", "")
    write_last_run(LastRun(state="Crashed", message=message, ended=time.time(), flow_run_id=flow_run_id), store.folder)
    notify(store.name, store.read_schedule(), "crashed", message)
    liveness.record(dataset="")


def end_in_prefect(liveness: Liveness, reason: str) -> None:
    """End a process's flow runs and tasks as crashed."""
    with get_client(sync_client=True) as client:
        _end(client, {"tags": {"all_": [liveness.token]}}, reason)


def _end(client: SyncPrefectClient, which: dict[str, Any], reason: str, cancelled: bool = False) -> None:
    """End these flow runs and all that is below them, as crashed unless they were being cancelled."""
    for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(which)):
        on_purpose = cancelled or run.state_type in (StateType.CANCELLING, StateType.CANCELLED)
        state = Cancelled if on_purpose else partial(Crashed, message=reason)
        _end(client, {"parent_flow_run_id": {"any_": [run.id]}}, reason, on_purpose)
        for task in client.read_task_runs(flow_run_filter=FlowRunFilter.model_validate({"id": {"any_": [run.id]}})):
            if not (task.state and task.state.is_final()):
                client.set_task_run_state(task.id, state(), force=True)
        if not (run.state and run.state.is_final()):
            client.set_flow_run_state(run.id, state(), force=True)
