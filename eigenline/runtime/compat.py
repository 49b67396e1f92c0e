"""Every use of what Prefect and MLflow do not document.

Each is tested on one version of its library, and is used only there and only for our own servers. Callers ask
`is_tested` first, and otherwise take a public way, which gives the same results and may be slower.
"""

import asyncio
import json
import os
import runpy
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from eigenline.formats import durable

TESTED = {"prefect": "3.9.9", "mlflow": "3.19.0"}
PUBLIC_ONLY = "EIGENLINE_PUBLIC_ONLY"  # set this variable to take the public way on any version

_USED_BY_EVERY_RUN = {"/admin", "/csrf-token", "/flows", "/flow_runs", "/task_runs", "/events", "/logs", "/artifacts"}
_WHILE_RUNNING, _EVERY_3_SECONDS = ".state_type===`RUNNING`&&5e3", ".state_type&&3e3"  # in Prefect's minified script
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
# On a laptop, little beyond a run's name is in view in MLflow's table of runs.
_WIDTHS = {"attributes.`Run Name`": 190, "tags.`verdict`": 520, "tags.`status`": 80, "metrics.`k`": 70}
_VIEW = {"selectedColumns": list(_WIDTHS)[1:], "columnOrder": list(_WIDTHS), "columnWidths": _WIDTHS}
_OUR_FIRST_VIEW = '{"selectedColumns": ["metrics.`k`", '  # as 0.2.0 stored it, with the verdict out of sight
VIEW_NAME = "eigenline"


def is_tested(library: str) -> bool:
    """Return whether this module may be used on the installed ``prefect`` or ``mlflow``."""
    return not os.environ.get(PUBLIC_ONLY) and version(library) == TESTED[library]


def prefect_application(with_ui: bool, pages: Path) -> Any:
    """Return Prefect's server as an ASGI application, with its UI in ``pages``. It neither migrates nor goes online.

    `prefect server start` imports the server twice, and needs a proxy for our guard.
    """
    os.environ["PREFECT_SERVER_DATABASE_MIGRATE_ON_START"] = "false"
    from prefect.server.api import collections, server

    # FastAPI prepares each router when a request first has to pass it.
    routers = sorted(server.API_ROUTERS, key=lambda router: router.prefix not in _USED_BY_EVERY_RUN)
    server.API_ROUTERS = tuple(routers)  # type: ignore[assignment]
    # These would be fetched from GitHub. Given no address, Prefect reads its own copy.
    collections.KNOWN_VIEWS.update(dict.fromkeys(collections.KNOWN_VIEWS, ""))
    _let_writers_queue()
    application = server.create_app(ephemeral=not with_ui)
    if with_ui:
        _keep_logs_fresh(pages)
    return application


def migrate_prefect() -> None:
    """Create Prefect's database, or bring it up to date."""
    from prefect.server.database import provide_database_interface

    asyncio.run(provide_database_interface().create_db())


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


def set_run_limit(runner: Any, limit: int) -> None:
    """Change how many flow runs a Prefect runner that has started may have under way."""
    if runner._limiter:
        runner._limiter.total_tokens = limit


class Standby:
    """Keeps a process waiting with the libraries loaded, in place of the runner's ``python -m prefect.engine``.

    Each process is started by ``command``, reads one flow run's environment from its input, and ends with that run.
    """

    def __init__(self, command: Sequence[str]) -> None:
        from prefect.runner import _starter_engine

        self._command = list(command)
        self._waiting: list[tuple[Any, AsyncExitStack]] = []
        self._running = 0
        self.pids: set[int] = set()  # of the flow runs under way
        _starter_engine.run_process = self._run  # type: ignore[assignment]

    async def replenish(self) -> None:
        """Start a process if none waits, but not beside a flow run, which has more need of the cores."""
        if not self._waiting and not self._running:
            self._waiting.append(await self._started())

    async def _run(
        self, env: Mapping[str, str], task_status: Any, task_status_handler: Callable[[Any], Any], **_: Any
    ) -> None:
        self._running += 1
        try:
            process, ending = self._waiting.pop() if self._waiting else await self._started()
            if process.returncode is not None:
                await ending.aclose()
                process, ending = await self._started()
            async with ending:
                await process.stdin.send(json.dumps(env).encode() + b"\n")
                task_status.started(task_status_handler(process))
                self.pids.add(process.pid)
                ending.callback(self.pids.discard, process.pid)
                await process.wait()
        finally:
            self._running -= 1

    async def _started(self) -> tuple[Any, AsyncExitStack]:
        from prefect.utilities.processutils import open_process

        ending = AsyncExitStack()
        opening = open_process(self._command, stdin=subprocess.PIPE, stdout=None, stderr=None)
        return await ending.enter_async_context(opening), ending


def run_prefect_engine() -> None:
    """Carry out the flow run that the environment names, as ``python -m prefect.engine`` does."""
    sys.argv[1:] = []
    del sys.modules["prefect.engine"]  # or runpy would warn
    runpy.run_module("prefect.engine", run_name="__main__")


def mlflow_application(store: str, artifact_root: str) -> Any:
    """Return MLflow's server as an ASGI application. `mlflow server` takes more processes, and a proxy."""
    from mlflow.server import constants

    os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = store
    os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifact_root
    from mlflow.server.fastapi_app import create_fastapi_app

    return create_fastapi_app()


def move_mlflow_paths(database: Path, old: str, new: str) -> None:
    """Rewrite the absolute paths in MLflow's database, which a moved home would leave pointing at nothing."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        for table, column in _PATH_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": new},
            )


def store_mlflow_view(client: Any, experiment: Any) -> None:
    """Save a view of an experiment's runs with their verdicts, as the Share button does. One of the user's stays."""
    tag = f"mlflow.sharedViewState.{VIEW_NAME}"
    if experiment.tags.get(tag, _OUR_FIRST_VIEW).startswith(_OUR_FIRST_VIEW):
        client.set_experiment_tag(experiment.experiment_id, tag, json.dumps(_VIEW))
