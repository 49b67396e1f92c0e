"""What stands between a web page in the user's browser, or another user of the machine, and our servers."""

import base64
import hmac
from collections.abc import Awaitable, Callable
from typing import Any

from eigenline.runtime import home
from eigenline.runtime.environment import HOST

Application = Callable[[Any, Any, Any], Awaitable[None]]


def guarded(application: Application, port: int, ask_password: bool) -> Application:
    """Return the ASGI application behind a guard that refuses a foreign Host or Origin.

    With ``ask_password`` it also demands the password, for an application that does not do so itself.
    """
    hosts = {f"{name}:{port}".encode() for name in (HOST, "localhost")}
    origins = {b"http://" + host for host in hosts}
    expected = b"Basic " + base64.b64encode(f"{home.USER}:{home.password()}".encode())

    async def guard(scope: Any, receive: Any, send: Any) -> None:
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "lifespan":
            status = 0
        elif headers.get(b"host") not in hosts or (b"origin" in headers and headers[b"origin"] not in origins):
            status = 403
        else:
            status = (
                401 if ask_password and not hmac.compare_digest(headers.get(b"authorization", b""), expected) else 0
            )
        if not status:
            await application(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            challenge = [(b"www-authenticate", b'Basic realm="Eigenline"')] if status == 401 else []
            await send({"type": "http.response.start", "status": status, "headers": challenge})
            await send({"type": "http.response.body", "body": b"Refused by Eigenline.\n"})

    return guard
