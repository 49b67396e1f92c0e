"""A nightly run's turn at its data set, and the time limit on that turn."""

import os
import sys
import threading
import time
from collections.abc import Iterator, Sized
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from prefect.runtime import deployment

from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError
from eigenline.flows.crashes import end_in_prefect, report_crash
from eigenline.progress import progress
from eigenline.runtime import home
from eigenline.runtime.liveness import Liveness
from eigenline.words import quoted

_LOOK_SECONDS = 1.0


class AlreadyQueued(InputError):
    """Another scheduled run is waiting for the data set, and will handle all that this one would."""


@contextmanager
def own_turn(store: DataSetStore, liveness: Liveness, handled: Sized) -> Iterator[None]:
    """Hold the data set's lock, and end this process if it adds no batch to ``handled`` within the time limit."""
    minutes, lock = store.read_schedule().time_limit, store.lock()
    with _only_one_waiting(store):
        lock.acquire(timeout=60 * minutes)
    ended = threading.Event()
    watchdog = threading.Thread(target=_watch, args=(liveness, handled, minutes, ended), daemon=True)
    watchdog.start()
    try:
        yield
    finally:
        ended.set()
        watchdog.join()
        lock.release()


@contextmanager
def _only_one_waiting(store: DataSetStore) -> Iterator[None]:
    """Keep a frequent schedule from piling up processes behind a slow run."""
    queue = FileLock(home.folder("running") / f"{store.name}.queue")
    if deployment.id:
        try:
            queue.acquire(timeout=0)
        except Timeout:
            raise AlreadyQueued(f"Another run is waiting for {store.name} already, and does this one's work.") from None
    try:
        yield
    finally:
        queue.release()


def _watch(liveness: Liveness, handled: Sized, minutes: float, ended: threading.Event) -> None:
    """Record each sign of progress for the overview, and stop the run at its deadline."""
    doing, batches, deadline = "", -1, 0.0
    while not ended.is_set():
        if (doing, batches) != (str(progress), len(handled)):
            if batches != len(handled):
                deadline = time.time() + 60 * minutes
            doing, batches = str(progress), len(handled)
            with suppress(OSError):
                liveness.record(doing=doing, moved=time.time(), deadline=deadline, pid=os.getpid())
        if time.time() > deadline:
            _stop(
                liveness,
                f"The run was stopped at its `time_limit` of {minutes:g} minutes, at the step {quoted(doing)}.",
            )
        ended.wait(_LOOK_SECONDS)


def _stop(liveness: Liveness, reason: str) -> None:
    """Say why, and end the process. Nothing gentler interrupts a wait inside a driver, and a kill loses nothing."""
    try:
        report_crash(liveness, reason)
        print(reason, file=sys.stderr, flush=True)
        end_in_prefect(liveness, reason)
    finally:
        os._exit(1)
