"""The overview and each data set's page as a web application, in the runner: the one process that `up` always has."""

import hmac
import secrets
import socket
from collections.abc import Callable, Mapping
from threading import Thread
from urllib.parse import parse_qsl

import uvicorn
from attrs import Factory, frozen
from filelock import Timeout
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from eigenline.datasets.overview import Timetable, links, report_of, standings
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, ServiceError, explain
from eigenline.oncall import actions
from eigenline.oncall.details import details_of
from eigenline.report.pages import dataset as dataset_page
from eigenline.report.pages import overview
from eigenline.runtime.guard import guarded

_PRIVATE = {"Cache-Control": "no-store", "X-Frame-Options": "DENY", "X-Content-Type-Options": "nosniff"}
# A report runs scripts, and anybody who can write to a results folder can change it. So it gets no part in our login.
_SANDBOXED = _PRIVATE | {"Content-Security-Policy": "sandbox allow-scripts allow-modals"}
_PATIENCE_SECONDS = 3  # for a data set's lock


def start(
    listener: socket.socket, timetables: Callable[[], Mapping[str, Timetable]], run_now: Callable[[str], str]
) -> uvicorn.Server:
    """Return a server that runs in a thread, behind the password.

    ``timetables`` gives the schedules as Prefect has them, and ``run_now`` starts a data set's run there.
    """
    pages = _Pages(timetables, run_now)
    routes = [
        Route("/", pages.overview),
        Route("/datasets/{name}", pages.dataset),
        Route("/datasets/{name}/{action}", pages.act, methods=["POST"]),
        Route("/reports/{name}/{number:int}", _report),
    ]
    behind_guard = guarded(Starlette(routes=routes), listener.getsockname()[1], ask_password=True)
    server = uvicorn.Server(uvicorn.Config(behind_guard, log_config=None, access_log=False, interface="asgi3"))
    Thread(target=server.run, args=([listener],), daemon=True).start()
    return server


@frozen(eq=False)
class _Pages:
    timetables: Callable[[], Mapping[str, Timetable]]
    run_now: Callable[[str], str]
    # The browser sends the password with another site's form too. That site cannot read this from our pages.
    token: str = Factory(secrets.token_urlsafe)
    # What each action did, or why it was refused. An address holds only its key, so no link can put words on a page.
    outcomes: dict[str, tuple[list[str], str]] = Factory(dict)

    def overview(self, _request: Request) -> Response:
        found = standings(DataSetStore.every(), in_prefect=self.timetables())
        return HTMLResponse(overview.render(found, links(served=True)), headers=_PRIVATE)

    def dataset(self, request: Request) -> Response:
        """Return a data set's page, with the outcome of the action that led here, if any."""
        asked = request.query_params
        series = int(asked["series"]) if asked.get("series", "").isdecimal() else None
        try:
            store = DataSetStore(request.path_params["name"])
            details = details_of(
                store, standings([store], in_prefect=self.timetables())[0], series, asked.get("id", "")
            )
        except (InputError, ServiceError, OSError) as error:
            return PlainTextResponse(f"{explain(error)}\n", 404, _PRIVATE)
        outcome = self.outcomes.pop(asked.get("after", ""), ([], ""))
        return HTMLResponse(dataset_page.render(details, links(served=True), self.token, *outcome), headers=_PRIVATE)

    async def act(self, request: Request) -> Response:
        """Carry out a button's form if it has our token, and return a redirect to the data set's page."""
        form, name = dict(parse_qsl((await request.body()).decode(errors="replace"))), request.path_params["name"]
        if not hmac.compare_digest(form.get("token", "").encode(), self.token.encode()):
            return PlainTextResponse("Nothing was changed. Load the page again, and repeat that.\n", 403, _PRIVATE)
        key = secrets.token_urlsafe(8)
        try:
            self.outcomes[key] = await run_in_threadpool(self._carry_out, name, request.path_params["action"], form), ""
        except Timeout:
            self.outcomes[key] = [], "A run of this data set is at work. Try again when it has ended."
        except (InputError, ServiceError, OSError) as error:
            self.outcomes[key] = [], explain(error)
        return RedirectResponse(f"{links(served=True).page(name)}?after={key}", 303, _PRIVATE)

    def _carry_out(self, name: str, action: str, form: Mapping[str, str]) -> list[str]:
        """Return the sentences on what was done."""
        store, nights = DataSetStore(name), form.get("nights", "").split(",")
        if action == "accept" and form.get("incident", "").isdecimal():
            return actions.ack(store, int(form["incident"]), patience=_PATIENCE_SECONDS).sentences
        if action == "columns" and form.keys() & {"mute", "unmute"}:
            mute, unmute = ([form[key]] if key in form else [] for key in ("mute", "unmute"))
            return actions.ack(store, None, mute, unmute, _PATIENCE_SECONDS).sentences
        if action == "promote" and all(map(str.isdecimal, nights)):  # those that the page has named
            return actions.promote(store, list(map(int, nights)), patience=_PATIENCE_SECONDS).sentences
        if action == "run":
            self.run_now(name)
            return ["A run has started. Load this page again in a minute to see what it found."]
        raise InputError("The page has no such button.")


def _report(request: Request) -> Response:
    try:
        store, number = DataSetStore(request.path_params["name"]), request.path_params["number"]
        report = overview.with_news(report_of(store, number), store.ledger(), number, store.read().mute)
    except (InputError, ServiceError, OSError):
        return PlainTextResponse("This night has no report, or its result is gone or cannot be read.\n", 404, _PRIVATE)
    return HTMLResponse(report, headers=_SANDBOXED)
