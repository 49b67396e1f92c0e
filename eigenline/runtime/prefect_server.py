"""Prefect's server on the home's database, as an ASGI application."""

import os
import socket
import sys
from importlib.metadata import version

from eigenline.formats import durable
from eigenline.runtime import compat, environment, home
from eigenline.runtime.guard import Application


def application(with_ui: bool) -> Application:
    """Return the server, with its database up to date. Without its UI it is the API that one command needs."""
    folder = home.folder("prefect")
    os.environ["PREFECT_SERVER_REGISTER_BLOCKS_ON_START"] = str(with_ui)
    os.environ["PREFECT_SERVER_UI_API_URL"] = "/api"
    os.environ["PREFECT_SERVER_UI_STATIC_DIRECTORY"] = str(folder / "ui")
    database, migrated = folder / "prefect.db", folder / "migrated"
    if not compat.is_tested("prefect"):
        with environment.creating(database):  # it migrates as it starts
            migrated.unlink(missing_ok=True)
            return _stock_server(with_ui)
    server: Application = compat.prefect_application(with_ui, folder / "ui")
    with environment.creating(database):
        if not (database.exists() and migrated.exists() and migrated.read_text() == version("prefect")):
            compat.migrate_prefect()
            durable.write_whole(migrated, version("prefect"))
    return server


def _stock_server(with_ui: bool) -> Application:
    """Return a proxy to `prefect server start`, run on any free port. It asks for the password there too."""
    from eigenline.runtime.proxy import Proxy

    with socket.create_server((environment.HOST, 0)) as free:
        port = free.getsockname()[1]
    options = ["--host", environment.HOST, "--port", str(port), "--analytics-off"]
    options += ["--ui"] if with_ui else ["--no-ui", "--no-scheduler", "--no-late-runs"]
    return Proxy([sys.executable, "-P", "-m", "prefect", "server", "start", *options], port)
