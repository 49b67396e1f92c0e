"""The entry point of each `startup.command`: ``api``, ``prefect``, ``mlflow``, ``runner`` or ``flow``."""

import asyncio
import json
import os
import socket
import sys
from contextlib import closing

from eigenline.cli.readiness import get_ready
from eigenline.report.painter import painter
from eigenline.runtime import compat, prefect_server, startup, tuning
from eigenline.runtime.guard import guarded


def main(role: str, descriptor: str = "") -> None:
    """Play one role until stopped. A server listens on the socket whose ``descriptor`` its parent passed down."""
    if role == "flow":
        _run_a_flow()
        return
    startup.end_with_parent()
    listener = socket.socket(fileno=int(descriptor))
    listener.set_inheritable(False)  # or the runner's flow runs would hold its port
    if role == "runner":
        with tuning.importing():
            from eigenline.flows.serving import serve
        asyncio.run(serve(listener))
        return
    with tuning.importing(unused=("pandas", "pyarrow", "scipy")):
        import uvicorn

        if role == "mlflow":
            from eigenline.tracking.server import application as make
        application = make() if role == "mlflow" else prefect_server.application(with_ui=role == "prefect")
    application = guarded(application, listener.getsockname()[1], ask_password=role == "mlflow")
    uvicorn.Server(uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=2)).run([listener])


def _run_a_flow() -> None:
    """Wait for the runner to send a flow run's environment, and then be Prefect's engine."""
    tuning.before_imports()
    with tuning.importing():
        get_ready()
    if line := sys.stdin.readline():
        os.environ.update(json.loads(line))
        with closing(painter):
            painter.start()
            compat.run_prefect_engine()


if __name__ == "__main__":
    tuning.in_a_large_frame(lambda: main(*sys.argv[1:]))
