"""The workarounds that make a short run short. Nothing else in the package depends on them.

Stock Prefect imports its server twice, one import after the other, and loses task records when it stops. Here the
API starts in a child while this process imports, and is stopped only once it holds every record.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from typing import Any, NoReturn
from uuid import UUID

from packaging.version import Version

from eigenline.errors import ServiceError
from eigenline.runtime import environment, home, tuning

started_tasks: list[UUID] = []
_START_SECONDS, _RECORD_SECONDS, _OLDER_SERVER_SECONDS = 180, 20, 3
_OLDER_SERVER = (
    "The Prefect server did not record this run's tasks, as it is older than the Prefect that is installed here. "
    "Install the server's version of Prefect beside Eigenline, or upgrade the server."
)


def command(role: str) -> list[str]:
    """Return the command line that starts a child process in this role."""
    return [sys.executable, "-P", "-m", "eigenline.cli.child", role]


def spawn(role: str, listener: socket.socket) -> "subprocess.Popen[bytes]":
    """Start one of our servers on the listening socket, and return its process.

    It is out of Ctrl-C's reach, and ends when this process does, however that happens.
    """
    with (home.folder("logs") / f"{role}.log").open("ab" if role != "api" else "wb") as log:
        return subprocess.Popen(
            [*command(role), str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            cwd=home.home(),
            env=os.environ | {"EIGENLINE_HOME": str(home.home())},
            start_new_session=True,
        )


def end_with_parent() -> None:
    """Kill this child's process group once its parent is gone, which closes the pipe on standard input."""
    lifeline = os.dup(0)

    def watch() -> None:
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def stop(child: "subprocess.Popen[bytes]", patience: float = 0) -> None:
    """End a spawned child and whatever it started."""
    with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
        if patience:
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(patience)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def wait_until_ready(child: "subprocess.Popen[bytes]", role: str, port: int, path: str) -> None:
    """Wait until a child's server answers at ``path``. Raises ServiceError if it dies or takes too long."""
    from http.client import HTTPConnection

    deadline = time.monotonic() + _START_SECONDS
    while child.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), closing(HTTPConnection(environment.HOST, port, timeout=1)) as connection:
            connection.request("GET", path)  # waits in the socket's queue until the child accepts
            connection.getresponse().close()
            return
        time.sleep(0.05)
    raise ServiceError(f"The {role} server did not start. See {home.home() / 'logs' / role}.log; is the disk full?")


@contextmanager
def prefect_api(meanwhile: Callable[[], object] = object) -> Iterator[None]:
    """Make a Prefect API available: the user's, that of `up`, or one that starts ``meanwhile``."""
    child, port, is_older = None, 0, False
    environment.take_login_out_of_api_url()
    try:
        if not os.environ.get("PREFECT_API_URL"):
            if environment.is_up():
                environment.use_own_prefect(environment.ports()["prefect"])
            else:
                with socket.create_server((environment.HOST, 0)) as listener:
                    environment.use_own_prefect(port := listener.getsockname()[1])
                    child = spawn("api", listener)
        with tuning.importing():
            meanwhile()
        if child:
            wait_until_ready(child, "api", port, "/api/health")
        else:
            is_older = _check_server()
        try:
            yield
        finally:
            if not _wait_for_records(_OLDER_SERVER_SECONDS if is_older else _RECORD_SECONDS) and is_older:
                print(_OLDER_SERVER, file=sys.stderr)
    finally:
        if child:
            stop(child)


def _is_older(client: Any) -> bool:
    """Return whether the server's version of Prefect is below ours. Prefect Cloud tells none."""
    with suppress(Exception):
        return Version(client.api_version()) < Version(version("prefect"))
    return False


def _check_server() -> bool:
    """Raise unless the server in PREFECT_API_URL answers, and return whether it is too old to be sure of."""
    from prefect import get_client

    with get_client(sync_client=True) as client:
        if problem := client.api_healthcheck():
            raise ServiceError(
                f"The Prefect server in PREFECT_API_URL does not answer ({environment.without_login(str(problem))}). "
                "Start it, or unset that."
            )
        return _is_older(client)


def _wait_for_records(seconds: float) -> bool:
    """Send the log, wait until the server has every task's last state, and return whether it has.

    Those states travel as events, which the server writes some time after it has taken them.
    """
    recorded = threading.Event()

    def wait() -> None:
        from prefect import get_client
        from prefect.client.schemas.filters import TaskRunFilter
        from prefect.logging.handlers import APILogHandler

        last, started_tasks[:] = started_tasks[-100:], []
        wanted = TaskRunFilter.model_validate({"id": {"any_": last}})
        with suppress(Exception), get_client(sync_client=True) as client:
            APILogHandler().flush()
            while last and time.monotonic() < deadline:
                runs = client.read_task_runs(task_run_filter=wanted)
                if sum(bool(run.state and run.state.is_final()) for run in runs) == len(last):
                    break
                time.sleep(0.03)
        if time.monotonic() < deadline:
            recorded.set()

    deadline = time.monotonic() + seconds
    threading.Thread(target=wait, daemon=True).start()
    return recorded.wait(seconds)


def leave(status: int) -> NoReturn:
    """Exit at once. An orderly shutdown of these libraries takes over a second, and nothing is left to do."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(status)
