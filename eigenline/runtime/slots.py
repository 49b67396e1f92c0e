"""How many flow runs may be under way. Two compute at once, and one that waits or takes long holds up no other."""

import time
from collections.abc import Iterable
from contextlib import suppress

import psutil
from attrs import define

AT_ONCE = 2
FIXED_LIMIT = 4  # for a runner whose limit cannot be changed while it runs
_MOST = 8  # each is a process with the libraries loaded
_IDLE_SECONDS, _TURN_SECONDS = 10, 600
_BUSY_SHARE = 0.05  # of one core


@define
class _Run:
    started: float
    last_busy: float
    measured: float
    cpu_seconds: float = 0.0


class RunSlots:
    """Follows the runs' processes from one look to the next."""

    def __init__(self) -> None:
        self._runs: dict[int, _Run] = {}

    def allowed(self, pids: Iterable[int]) -> int:
        """Return how many runs may be under way, given the processes of those that are."""
        now = time.monotonic()
        self._runs = {pid: self._runs.get(pid) or _Run(now, now, now) for pid in pids}
        for pid, run in self._runs.items():
            used = _cpu_seconds(pid)
            if used - run.cpu_seconds > _BUSY_SHARE * (now - run.measured):
                run.last_busy = now
            run.cpu_seconds, run.measured = used, now
        aside = sum(
            now - run.last_busy > _IDLE_SECONDS or now - run.started > _TURN_SECONDS for run in self._runs.values()
        )
        return min(AT_ONCE + aside, _MOST)


def _cpu_seconds(pid: int) -> float:
    """Return the processor time of a process and its living children, such as Dask's workers."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(sum(member.cpu_times()[:2]) for member in (process, *process.children(recursive=True)))
    return 0.0
