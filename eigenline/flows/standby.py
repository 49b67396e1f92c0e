"""A process that has loaded the libraries and waits, so that the runner's next flow run starts at once."""

import json
import subprocess
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from prefect.runner import _starter_engine
from prefect.utilities.processutils import open_process

from eigenline.runtime import startup


class Standby:
    """Takes the place of the runner's ``python -m prefect.engine``. Each process serves one flow run, and ends."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Any, AsyncExitStack]] = []
        self._running = 0
        self.processes: dict[int, Any] = {}  # of the flow runs under way, by their id
        _starter_engine.run_process = self._run  # type: ignore[assignment]

    async def replenish(self) -> None:
        """Start a waiting process if there is none, unless a flow run is at work and has more need of the cores."""
        if not self._waiting and not self._running:
            self._waiting.append(await _started())

    async def _run(
        self, env: Mapping[str, str], task_status: Any, task_status_handler: Callable[[Any], Any], **_: Any
    ) -> None:
        """Hand a flow run's environment to the waiting process, or to a new one, and wait until it ends."""
        self._running += 1
        try:
            process, ending = self._waiting.pop() if self._waiting else await _started()
            if process.returncode is not None:
                await ending.aclose()
                process, ending = await _started()
            async with ending:
                await process.stdin.send(json.dumps(env).encode() + b"\n")
                task_status.started(task_status_handler(process))
                self.processes[process.pid] = process
                ending.callback(self.processes.pop, process.pid)
                await process.wait()
        finally:
            self._running -= 1


async def _started() -> tuple[Any, AsyncExitStack]:
    ending = AsyncExitStack()
    opening = open_process(startup.command("flow"), stdin=subprocess.PIPE, stdout=None, stderr=None)
    return await ending.enter_async_context(opening), ending
