"""``last_run.json``: how a data set's last run ended. The ledger knows only of the runs that handled a batch.

It is for display alone, and a missing or damaged one is as good as none.
"""

import json
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from eigenline.formats import durable
from eigenline.formats.packing import FORMAT

_NAME = "last_run.json"


class LastRun(BaseModel):
    """How a data set's last run ended. The fields' names are the stored keys."""

    state: str  # its name in Prefect
    message: str
    ended: float
    flow_run_id: str = ""
    scheduled: bool = False  # whether a deployment started it, so that more can be expected

    @property
    def failed(self) -> bool:
        """Return whether the run failed or crashed."""
        return self.state in ("Failed", "Crashed")


def read_last_run(folder: Path) -> LastRun | None:
    """Return the record in a data set's folder, or None if it is missing or damaged."""
    with suppress(OSError, ValueError):
        return LastRun.model_validate_json((folder / _NAME).read_bytes())
    return None


def write_last_run(run: LastRun, folder: Path) -> None:
    """Replace the record in a data set's folder. A failure to write it is ignored."""
    with suppress(OSError):  # the run may have failed for a full disk, or for want of this data set
        durable.write_whole(folder / _NAME, json.dumps({"format": FORMAT} | run.model_dump(), indent=1))
