"""The entry point of each `startup.command`: ``api``, ``prefect``, ``mlflow``, ``runner`` or ``flow``."""

import asyncio
import json
import os
import runpy
import socket
import sys
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from eigenline.cli.readiness import get_ready
from eigenline.formats import durable
from eigenline.report.painter import painter
from eigenline.runtime import environment, home, startup, tuning
from eigenline.runtime.guard import Application, guarded

_USED_BY_EVERY_RUN = {"/admin", "/csrf-token", "/flows", "/flow_runs", "/task_runs", "/events", "/logs", "/artifacts"}
_WHILE_RUNNING, _EVERY_3_SECONDS = ".state_type===`RUNNING`&&5e3", ".state_type&&3e3"  # in its minified script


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
        application = make() if role == "mlflow" else _prefect(with_ui=role == "prefect")
    application = guarded(application, listener.getsockname()[1], ask_password=role == "mlflow")
    uvicorn.Server(uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=2)).run([listener])


def _run_a_flow() -> None:
    """Wait for the runner to send a flow run's environment, and then be Prefect's engine."""
    tuning.before_imports()
    with tuning.importing():
        get_ready()
    if line := sys.stdin.readline():
        os.environ.update(json.loads(line))
        sys.argv[1:] = []
        del sys.modules["prefect.engine"]  # or runpy would warn
        with closing(painter):
            painter.start()
            runpy.run_module("prefect.engine", run_name="__main__")


def _prefect(with_ui: bool) -> Application:
    folder = home.folder("prefect")
    os.environ.update(
        {
            "PREFECT_SERVER_DATABASE_MIGRATE_ON_START": "false",  # done below, under a lock
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": str(with_ui),
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(folder / "ui"),
        }
    )
    from prefect.server.api import collections, server

    # FastAPI prepares each router when a request first has to pass it.
    routers = sorted(server.API_ROUTERS, key=lambda router: router.prefix not in _USED_BY_EVERY_RUN)
    server.API_ROUTERS = tuple(routers)  # type: ignore[assignment]
    # These would be fetched from GitHub. Given no address, Prefect reads its own copy.
    collections.KNOWN_VIEWS.update(dict.fromkeys(collections.KNOWN_VIEWS, ""))
    _let_writers_queue()
    database, migrated = folder / "prefect.db", folder / "migrated"
    with environment.creating(database):
        if not (database.exists() and migrated.exists() and migrated.read_text() == version("prefect")):
            asyncio.run(_migrate())
            durable.write_whole(migrated, version("prefect"))
    application = server.create_app(ephemeral=not with_ui)
    if with_ui:
        _keep_logs_fresh(folder / "ui")
    return application


def _keep_logs_fresh(pages: Path) -> None:
    """Make a run's page, in our copy of Prefect's UI, go on reading the log.

    It does so only while it sees the run as Running, which it misses in a short run, and then says there is no log.
    """
    for script in pages.glob("v2/assets/flow-run*.js"):
        if _WHILE_RUNNING in (code := script.read_text(encoding="utf-8")):
            durable.write_whole(script, code.replace(_WHILE_RUNNING, _EVERY_3_SECONDS))


def _let_writers_queue() -> None:
    """Make each of Prefect's transactions take SQLite's write lock when it begins, and wait for it.

    One that reads first and then finds another writer fails at once. That is a 503, which a browser does not retry.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration
    from prefect.server.database.dependencies import set_database_config

    class QueueingWriters(AioSqliteConfiguration):
        def begin_transaction(self, session: Any, with_for_update: bool = False) -> Any:
            return super().begin_transaction(session, with_for_update=True)

    set_database_config(QueueingWriters(os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"]))


async def _migrate() -> None:
    from prefect.server.database import provide_database_interface

    await provide_database_interface().create_db()


if __name__ == "__main__":
    tuning.in_a_large_frame(lambda: main(*sys.argv[1:]))
