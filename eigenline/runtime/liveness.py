"""Which flow runs are alive. Each holds a lock on a file, and a file with no lock marks one that was killed."""

import json
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from eigenline.formats import durable
from eigenline.runtime import home


class Liveness:
    """The lock and file of a new run, or of the one with this ``token``. ``facts`` say what there is to clean up."""

    def __init__(self, token: str = "") -> None:
        self.token = token or f"process-{secrets.token_hex(4)}"
        self._path = home.folder("running") / f"{self.token}.json"
        self._lock = FileLock(self._path.with_suffix(".lock"), thread_local=False)
        self._lock.acquire(timeout=0)
        self.facts: dict[str, Any] = {}
        if token:
            with suppress(ValueError, TypeError):  # if it is damaged, the token still finds the runs
                self.facts = dict(json.loads(self._path.read_text()))
        self.record()

    def record(self, **facts: object) -> None:
        """Add to the run's facts, and write them all to its file."""
        self.facts |= facts
        durable.write_whole(self._path, json.dumps(self.facts))

    def end(self, clean: bool = True) -> None:
        """Release the lock. Unless the end is ``clean`` the file stays, and the next run finishes the job."""
        if clean:
            self._path.unlink(missing_ok=True)
            Path(self._lock.lock_file).unlink(missing_ok=True)
        self._lock.release()


def under_way() -> list[dict[str, Any]]:
    """Return the facts of each run that has its turn at a data set, or was killed in it. This takes no lock.

    They are ``dataset``, ``flow_run``, ``pid``, what it is ``doing``, when that last ``moved``, and its ``deadline``.
    """
    found = []
    for path in (home.home() / "running").glob("process-*.json"):
        with suppress(OSError, ValueError, TypeError):
            found.append(dict(json.loads(path.read_text())))
    return [facts for facts in found if facts.get("dataset") and "moved" in facts]


def abandoned() -> Iterator[Liveness]:
    """Yield the liveness of each run whose process is gone, with its lock now held by this one."""
    for path in sorted(home.folder("running").glob("process-*.json")):
        with suppress(Timeout, FileNotFoundError):
            yield Liveness(path.stem)
