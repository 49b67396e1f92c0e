"""The overview as a web application. The runner serves it, as the one process that `up` always has."""

import socket
from collections.abc import Callable, Mapping
from threading import Thread

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from eigenline.datasets.overview import Timetable, links, report_of, standings
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, ServiceError
from eigenline.report.overview import render
from eigenline.runtime.guard import guarded

_PRIVATE = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}
# A report runs scripts, and anybody who can write to a results folder can change it. So it gets no part in our login.
_SANDBOXED = _PRIVATE | {"Content-Security-Policy": "sandbox allow-scripts allow-modals"}


def start(listener: socket.socket, timetables: Callable[[], Mapping[str, Timetable]]) -> uvicorn.Server:
    """Serve in a thread, behind the password. ``timetables`` gives the schedules as Prefect has them."""

    def page(_request: Request) -> Response:
        found = standings(DataSetStore.every(), in_prefect=timetables())
        return HTMLResponse(render(found, links(served=True)), headers=_PRIVATE)

    application = Starlette(routes=[Route("/", page), Route("/reports/{name}/{number:int}", _report)])
    behind_guard = guarded(application, listener.getsockname()[1], ask_password=True)
    server = uvicorn.Server(uvicorn.Config(behind_guard, log_config=None, access_log=False, interface="asgi3"))
    Thread(target=server.run, args=([listener],), daemon=True).start()
    return server


def _report(request: Request) -> Response:
    try:
        report = report_of(DataSetStore(request.path_params["name"]), request.path_params["number"])
    except (InputError, ServiceError, OSError):
        return PlainTextResponse("This night has no report, or its result is gone or cannot be read.\n", 404, _PRIVATE)
    return HTMLResponse(report, headers=_SANDBOXED)
