"""A stock server that runs as a command of its own, seen as an ASGI application, so that our guard can front it."""

import asyncio
import os
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import httpx
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from eigenline.runtime.environment import HOST

_OF_ONE_CONNECTION = {b"connection", b"keep-alive", b"transfer-encoding", b"date", b"server"}


class Proxy:
    """Starts a server that listens on a loopback ``port`` or a Unix ``socket``, and passes everything on to it.

    This process ends if the server does, so that whoever watches it starts both again.
    """

    def __init__(self, command: Sequence[str], port: int = 80, socket: str | None = None) -> None:
        self._address = f"{HOST}:{port}"
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        threading.Thread(target=lambda: os._exit(server.wait() or 1), daemon=True).start()
        with httpx.Client(transport=httpx.HTTPTransport(uds=socket)) as client:
            while not self._answers(client):
                time.sleep(0.1)
        # A connection that is kept open may be closed by the server just as a request goes out on it.
        limits = httpx.Limits(max_keepalive_connections=0)
        self._client = httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(uds=socket, limits=limits))

    def _answers(self, client: httpx.Client) -> bool:
        with suppress(httpx.TransportError):
            return bool(client.get(f"http://{self._address}/health"))
        return False

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        """Pass on one request, or one WebSocket."""
        if scope["type"] == "lifespan":
            return
        target = self._address + (scope["raw_path"] + b"?" + scope["query_string"]).decode().removesuffix("?")
        if scope["type"] == "websocket":
            await _relay(WebSocket(scope, receive, send), f"ws://{target}")
            return
        body = await Request(scope, receive).body()
        request = httpx.Request(scope["method"], f"http://{target}", headers=_passed_on(scope["headers"]), content=body)
        answer = await self._client.send(request, stream=True)
        response = StreamingResponse(answer.aiter_raw(), answer.status_code, background=BackgroundTask(answer.aclose))
        response.raw_headers = _passed_on(answer.headers.raw)
        await response(scope, receive, send)


def _passed_on(headers: Sequence[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in headers if name.lower() not in _OF_ONE_CONNECTION]


async def _relay(caller: WebSocket, url: str) -> None:
    """Copy text between a caller and the server, until either hangs up. Prefect's events travel this way."""
    async with connect(url, subprotocols=caller.scope["subprotocols"] or None, proxy=None, max_size=None) as server:
        await caller.accept(server.subprotocol)
        answering = asyncio.ensure_future(_answer(server, caller))
        with suppress(ConnectionClosed):
            async for message in caller.iter_text():
                await server.send(message)
        answering.cancel()


async def _answer(server: ClientConnection, caller: WebSocket) -> None:
    with suppress(ConnectionClosed):
        async for message in server:
            await caller.send_text(str(message))
    with suppress(WebSocketDisconnect):
        await caller.close()
