"""`eigenline up`: start the servers and the runner, restart one that dies, and stop them all together."""

import errno
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from filelock import FileLock, Timeout

from eigenline.errors import InputError, ServiceError
from eigenline.runtime import environment, home, startup

_HEALTH = {"prefect": "/api/health", "mlflow": "/health"}
_MOST_RESTARTS, _WITHIN_SECONDS = 3, 300


def serve(ports: dict[str, int], say: Callable[[str], None]) -> None:
    """Run until interrupted. A server that the user's environment names is used, and not started."""
    environment.take_login_out_of_api_url()
    theirs = {"prefect": "PREFECT_API_URL", "mlflow": "MLFLOW_TRACKING_URI"}
    embedded = [role for role, variable in theirs.items() if not os.environ.get(variable)]
    children: dict[str, subprocess.Popen[bytes]] = {}
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(home.folder() / "up.lock").acquire(timeout=0))
        except Timeout:
            raise InputError(
                f"`eigenline up` is already running for {home.home()}, at {environment.own_url('overview')}."
            ) from None
        listeners = {role: stack.enter_context(_listen(role, ports[role])) for role in embedded}
        listeners["runner"] = stack.enter_context(_listen_for_overview(ports))
        ports = environment.ports() | {role: ports[role] for role in embedded}
        ports["overview"] = listeners["runner"].getsockname()[1]
        environment.remember_ports(ports)
        if "prefect" in embedded:
            environment.use_own_prefect(ports["prefect"])
        stack.callback(_stop_all, children)
        for role in embedded:
            children[role] = startup.spawn(role, listeners[role])
        for role in embedded:
            startup.wait_until_ready(children[role], role, ports[role], _HEALTH[role])
        if "prefect" in embedded:
            stack.enter_context(environment.serving_lock())
        say(_welcome(_start_runner(children, listeners["runner"]), embedded))
        deaths: list[float] = []
        while True:
            time.sleep(0.5)
            for role in [role for role, child in children.items() if child.poll() is not None]:
                deaths = [
                    *(moment for moment in deaths if time.monotonic() - moment < _WITHIN_SECONDS),
                    time.monotonic(),
                ]
                if len(deaths) > _MOST_RESTARTS:
                    raise ServiceError(f"The {role} process keeps stopping. See {home.home() / 'logs' / role}.log.")
                say(f"The {role} process stopped, and is being started again.")
                startup.stop(children[role])
                children[role] = startup.spawn(role, listeners[role])


def _listen(role: str, port: int) -> socket.socket:
    try:
        return socket.create_server((environment.HOST, port))
    except (OSError, OverflowError) as error:
        cause = "is in use" if getattr(error, "errno", 0) == errno.EADDRINUSE else f"cannot be used ({error.args[-1]})"
        raise InputError(f"Port {port} {cause}. Stop what uses it, or pass --{role}-port with another.") from error


def _listen_for_overview(ports: dict[str, int]) -> socket.socket:
    """Return the overview's socket: on the port asked for, else Prefect's plus 100, else any that is free."""
    if not ports["overview"]:
        with suppress(InputError):
            return _listen("overview", ports["prefect"] + 100)
    return _listen("overview", ports["overview"])


def _start_runner(children: dict[str, subprocess.Popen[bytes]], listener: socket.socket) -> dict[str, str]:
    """Start the runner, and return the links to what it serves. It is ready once it has written those."""
    links = environment.links_file()
    links.unlink(missing_ok=True)
    children["runner"] = startup.spawn("runner", listener)
    while not links.exists():
        if children["runner"].poll() is not None:
            raise ServiceError(f"The runner did not start. See {home.home() / 'logs' / 'runner.log'}.")
        time.sleep(0.1)
    return dict(json.loads(links.read_text(encoding="utf-8")))


def _welcome(links: dict[str, str], embedded: list[str]) -> str:
    """Return what `up` prints once it is ready: the links, and how to log in."""
    width = max(map(len, links))
    lines = [f"{name:{width}}  {link}" for name, link in links.items()]
    kept_in = home.home() / "password"
    if sys.stdout.isatty():
        lines.append(f"\nLog in as {home.USER} with the password {home.password()}, which is in {kept_in}.")
        in_one_field = f"{home.USER}:{home.password()}"
    else:  # a service manager would copy the password to its journal
        lines.append(f"\nLog in as {home.USER} with the password that is in {kept_in}.")
        in_one_field = f"{home.USER}, a colon, and the password."
    if "prefect" in embedded:
        lines.append(f"Prefect takes both in one field: {in_one_field}")
    return "\n".join([*lines, "Eigenline is up. Ctrl-C stops it."])


def _stop_all(children: dict[str, subprocess.Popen[bytes]]) -> None:
    for child in reversed(children.values()):  # the runner first, while it can still report
        startup.stop(child, patience=10)
