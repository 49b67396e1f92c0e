"""``ledger.json``: what a data set has done. Replacing the file is what commits a night.

Each field names the key that it is stored under, so a field can be renamed and a key cannot. A new key needs a default,
which is what older ledgers get. Format 1 also has ``registered``, which is ignored.
"""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json

from eigenline.errors import SetupError
from eigenline.formats import durable
from eigenline.formats.packing import FORMAT, read_json


def _key(name: str, default: Any = ...) -> Any:
    return Field(default, alias=name)


class _Stored(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class Span(_Stored):
    """The rows of a night that was cut by `since`: those from one value of that column to another."""

    column: str = _key("column")
    first: float = _key("first")  # times are seconds since 1970
    last: float = _key("last")
    shown: str = _key("shown")  # the last, as people write it
    rows: int = _key("rows")
    day: int | None = _key("day", None)  # of the last row, counted from 1970
    first_night: int = _key("first_night", 0)  # the night that first had this span, if this is a later one


class Night(_Stored):
    """One batch that was handled."""

    number: int = _key("number")
    batch: str = _key("batch")
    key: str = _key("key")  # of its content
    parts: list[str] = _key("parts", [])  # the hashes of its files, if it is a folder
    status: Literal["ok", "alarm", "rejected"] = _key("status")
    verdict: str = _key("verdict")
    handled: float = _key("handled")
    settings: str = _key("settings")  # a hash: a rejected batch is tried again when it changes
    mlflow_run_id: str = _key("mlflow_run_id")
    flow_run_id: str = _key("flow_run_id")
    rows: int = _key("rows", 0)
    k: int = _key("k", 0)
    flagged: int = _key("flagged", 0)
    first_share: float = _key("first_share", 0)  # PC1's share of the variance
    reference: int = _key("reference", 0)
    corrects: int = _key("corrects", 0)  # the earlier night of this name whose rows it mostly repeats
    result: str = _key("result", "")  # the folder's name; empty if there is none, or no longer
    announced: bool = _key("announced", False)
    broken: bool = _key("broken", False)  # whether it had broken data, new or not
    date: str = _key("date", "")  # the day that its rows are about, if that is known
    place: int = _key("place", 0)  # `night` in its scores: its number, or that of the night which it replaces
    span: Span | None = _key("span", None)
    is_whole: bool = _key("is_whole", True)  # False for some rows of a table or file, which follow another night's
    extent: tuple[int, str] | None = _key("extent", None)  # the bytes or rows of its file or table, and their hash
    backfilled: bool = _key("backfilled", False)  # whether it was one of a backlog's older nights
    again: bool = _key("again", False)  # whether the user has asked for it to be run again
    in_history: bool = _key("in_history", False)
    delivered: str = _key("delivered", "")  # a hash of the database and table that its scores were written to
    withdrawn: bool = _key("withdrawn", False)  # whether it was rejected, and its content has left the inbox


class Incident(_Stored):
    """Something that alarmed on one night, and what became of it."""

    id: int = _key("id")
    kind: str = _key("kind")
    columns: list[str] = _key("columns")
    since: str = _key("since")  # the date of its first night, or else that batch's name
    state: Literal["open", "ended", "absorbed", "accepted"] = _key("state")
    what: str = _key("what")  # in words
    night: int = _key("night")  # the number of the night that opened it
    last_night: int = _key("last_night")  # and of the one that closed it, or saw it last
    end_announced: bool = _key("end_announced", False)


class Reference(_Stored):
    """One version of the model that nights are scored with."""

    version: int = _key("version")
    nights: list[int] = _key("nights")  # that it was fitted to
    settings: str = _key("settings")  # a hash of those that shape the fit
    replaced: int = _key("replaced", 0)  # the version that `promote --back` returns to


class Ledger(_Stored):
    created: float = _key("created")
    nights: list[Night] = _key("nights", [])
    incidents: list[Incident] = _key("incidents", [])
    references: list[Reference] = _key("references", [])
    reference: int = _key("reference", 0)  # the version in use
    hashes: dict[str, tuple[str, str]] = _key("hashes", {})  # a file's path in the inbox to its version and SHA-256
    attempt: str = _key("attempt", "")  # the result being written, which is taken back if no night comes to name it
    overdue: float = _key("overdue", 0)  # the last due time that was reported missed
    unscored: list[str] = _key("unscored", [])  # what the last run said of rows that no night can take
    mlflow_experiment: str = _key("mlflow_experiment", "")  # its id, for links

    @property
    def open_incidents(self) -> list[Incident]:
        return [incident for incident in self.incidents if incident.state == "open"]

    @property
    def accepted(self) -> list[Night]:
        return [night for night in self.nights if night.status != "rejected"]

    def spans(self, column: str) -> list[tuple[Span, Night]]:
        """In order, each with the night that had it last. The last one ends at the watermark."""
        own = ((night.span, night) for night in self.nights if night.span and night.span.column == column)
        last = {span.first_night or night.number: (span, night) for span, night in own}
        return sorted(last.values(), key=lambda pair: pair[0].first)

    def last_accepted_of(self, span: Span) -> int:
        """The number of the accepted night that had this span last, or 0."""
        own = (each for each in reversed(self.accepted) if each.span)
        return next((e.number for e in own if e.span and (e.span.first_night or e.number) == span.first_night), 0)

    @property
    def unfixed(self) -> list[Night]:
        """The rejected batches that are still in the inbox as they were."""
        last = {night.key: night for night in self.nights}
        return [night for night in last.values() if night.status == "rejected" and not night.withdrawn]


def read_ledger(path: Path) -> Ledger:
    """The ledger in a file of this format or an earlier one."""
    try:
        return Ledger.model_validate(read_json(path), by_name=False)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise SetupError(f"{path} is damaged (at {where}). Restore it from a back-up.") from None


def write_ledger(ledger: Ledger, path: Path) -> None:
    """Replace the file whole, in the current format."""
    durable.write_whole(path, to_json({"format": FORMAT} | ledger.model_dump(), indent=1).decode())
