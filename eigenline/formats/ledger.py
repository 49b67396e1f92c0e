"""``ledger.json``: what a data set has done. Replacing the file is what commits a night.

Each field names the key that it is stored under, so a field can be renamed and a key cannot. A new key needs a default,
which is what older ledgers get. Format 1 also has ``registered``, which is ignored. The nights of formats 1 and 2 have
no period until `periods_upgrade` gives them one.
"""

from collections import Counter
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


CursorValue = int | float  # a serial number, or a time in seconds since 1970


class Part(_Stored):
    """The rows that one source brought to a period."""

    source: str = _key("source")  # the batch's name in the inbox, or a block of the table
    key: str = _key("key")  # of all that the source held then
    folder: str = _key("folder", "")  # under `rows`; empty if the source could not be read as rows
    rows: int = _key("rows", 0)
    fingerprint: int = _key("fingerprint", 0)
    files: list[str] = _key("files", [])  # their paths in the inbox, if these are all their rows
    digests: list[str] = _key("digests", [])  # the SHA-256 of each of the source's files
    fault: str = _key("fault", "")  # why the source could not be cut into periods
    notes: list[str] = _key("notes", [])
    scored: bool = _key("scored", False)  # whether an accepted night has these rows
    sealed: bool = _key("sealed", False)  # whether that night stands as it is, because its rows are no longer held


class Period(_Stored):
    """A night's key, `series` and `name`, and the rows that have come for it."""

    series: int = _key("series")
    name: str = _key("name")  # which sorts: a date, or for other rows the date before them and a number
    date: str = _key("date", "")  # the day that its rows are about, if there is one
    column: str = _key("column", "")  # that it was cut by
    first: CursorValue | None = _key("first", None)
    last: CursorValue | None = _key("last", None)
    shown: tuple[str, str] = _key("shown", ("", ""))  # those two, as people write them
    parts: list[Part] = _key("parts", [])  # in order of arrival
    seen: dict[str, list[int]] = _key("seen", {})  # each fingerprint that a source has shown for it, the latest last
    again: bool = _key("again", False)  # whether the user has asked for it to be run again

    @property
    def key(self) -> tuple[str, int]:
        """Return (name, series), which identifies the period and sorts in time."""
        return self.name, self.series


class SourceEntry(_Stored):
    """A batch in the inbox or a block of the table, as it was last taken in."""

    key: str = _key("key")  # the hash of its files, or the database's checksum of its rows
    without_cursor: int = _key("unmarked", 0)  # rows with no value in the column that periods are cut by


class NightEntry(_Stored):
    """One batch that was handled. Keys that only earlier formats have are kept, for the upgrade to read."""

    model_config = ConfigDict(extra="allow")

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
    own_k: int | None = _key("own_k", None)  # that it would keep by itself
    distance: float | None = _key("distance", None)  # of the column that is furthest from the reference, in deviations
    id_column: str = _key("id_column", "")
    broken_features: list[str] = _key("broken_features", [])
    reference: int = _key("reference", 0)
    result: str = _key("result", "")  # the folder's name; empty if there is none, or no longer
    announced: bool = _key("announced", False)
    broken: bool = _key("broken", False)  # whether it had broken data, new or not
    date: str = _key("date", "")  # the day that its rows are about, if that is known
    place: int = _key("place", 0)  # `night` in its scores: its number, or that of the night which it replaces
    series: int = _key("series", 0)
    period: str = _key("period", "")  # its name
    fingerprint: int | None = _key("fingerprint", None)  # of its rows
    is_whole: bool = _key("is_whole", True)  # whether its rows were all those of some files
    backfilled: bool = _key("backfilled", False)  # whether it was one of a backlog's older nights
    tracked: bool = _key("tracked", True)  # False while MLflow lacks any of it
    zone: str = _key("zone", "UTC")  # that the times in its scores are in
    in_history: bool = _key("in_history", False)
    delivered: str = _key("delivered", "")  # a hash of the database and table that its scores were written to
    withdrawn: bool = _key("withdrawn", False)  # whether it was rejected, and has been corrected or taken away

    @property
    def period_key(self) -> tuple[str, int]:
        """Return the `Period.key` of the period whose rows it had."""
        return self.period, self.series

    def older(self, key: str, default: Any = None) -> Any:
        """Return the value of a key that only formats 1 and 2 have."""
        return (self.model_extra or {}).get(key) or default


class IncidentEntry(_Stored):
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
    series: int = _key("series", 0)
    remedy: Literal["resend", "accept", "look", "promote"] = _key("remedy", "accept")


class ReferenceEntry(_Stored):
    """One version of the model that nights are scored with."""

    version: int = _key("version")
    nights: list[int] = _key("nights")  # that it was fitted to
    settings: str = _key("settings")  # a hash of those that shape the fit
    replaced: int = _key("replaced", 0)  # the version that `promote --back` returns to
    dropped: list[str] = _key("dropped", [])  # what `promote --drop` added to `exclude`, and `--back` takes out again
    by_window: bool = _key("by_window", False)  # once the window has moved on, its `nights` are emptied


class Ledger(_Stored):
    """All that a data set has done: its nights, incidents, references, and what it has taken in."""

    created: float = _key("created")
    nights: list[NightEntry] = _key("nights", [])
    incidents: list[IncidentEntry] = _key("incidents", [])
    references: list[ReferenceEntry] = _key("references", [])
    reference: int = _key("reference", 0)  # the version in use
    hashes: dict[str, tuple[str, str]] = _key("hashes", {})  # a file's path in the inbox to its version and SHA-256
    periods: list[Period] = _key("periods", [])
    arrivals: int = _key("arrivals", 0)  # how many periods have been numbered for want of a date
    sources: dict[str, SourceEntry] = _key("sources", {})
    taken: dict[str, str] = _key("taken", {})  # the SHA-256 of every file that was taken in, and its first source
    read_options: dict[str, str] = _key("settled", {})  # what files have shown, such as the date order
    blocks: list[CursorValue | str] = _key("blocks", [])  # the values of `since` at which the table is cut into sources
    blocks_of: str = _key("blocks_of", "")  # a hash of the settings that they hold for
    next_block: int = _key("next_block", 0)  # the older block whose turn it is to be checked
    attempt: str = _key("attempt", "")  # the result being written, which is taken back if no night comes to name it
    overdue: float = _key("overdue", 0)  # the last due time that was reported missed
    unscored: list[str] = _key("unscored", [])  # what the last run said of rows that no night can take
    mlflow_experiment: str = _key("mlflow_experiment", "")  # its id, for links
    mlflow_fault: str = _key("mlflow_fault", "")  # why MLflow is behind, if it is

    @property
    def open_incidents(self) -> list[IncidentEntry]:
        """Return the incidents that are still open, in every series."""
        return [incident for incident in self.incidents if incident.state == "open"]

    @property
    def just_accepted(self) -> list[IncidentEntry]:
        """Return the incidents that were accepted since their series' latest night."""
        latest = {night.series: night.number for night in self.standing.values()}
        return [
            incident
            for incident in self.incidents
            if incident.state == "accepted" and incident.last_night >= latest[incident.series]
        ]

    @property
    def accepted(self) -> list[NightEntry]:
        """Return the nights that were not rejected, in the order handled, including those replaced since."""
        return [night for night in self.nights if night.status != "rejected"]

    @property
    def standing(self) -> dict[int, NightEntry]:
        """Return the accepted nights that no later one replaces, by their place, in the order of their periods."""
        latest = {night.place: night for night in self.accepted}
        return dict(sorted(latest.items(), key=lambda item: item[1].period_key))

    @property
    def latest(self) -> NightEntry | None:
        """Return the accepted night of the last period, if any. An older night sent again does not displace it."""
        return next(reversed(self.standing.values()), None)

    @property
    def is_cut(self) -> bool:
        """Return whether any night was cut out of its source by a time or a serial number."""
        spans = (night.older("span") for night in self.nights)
        return any(period.first is not None for period in self.periods) or any(spans)

    @property
    def unfixed(self) -> list[NightEntry]:
        """Return the rejected nights whose rows have been neither corrected nor taken away."""
        return [night for night in self.nights if night.status == "rejected" and not night.withdrawn]


def read_ledger(path: Path) -> Ledger:
    """Return the ledger in a file of this format or an earlier one."""
    try:
        return _with_places(Ledger.model_validate(read_json(path), by_name=False))
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise SetupError(f"{path} is damaged (at {where}). Restore it from a back-up.") from None


def _with_places(ledger: Ledger) -> Ledger:
    """Return the ledger with a place for each night, which format 1 lacks.

    There a night replaces the one that it corrects, unless one export has most nights.
    """
    uses = Counter(night.batch for night in ledger.accepted)
    for night in (night for night in ledger.accepted if not night.place):
        corrected = night.older("corrects") if 2 * uses[night.batch] <= uses.total() else None
        night.place = ledger.nights[corrected - 1].place if corrected else night.number
    return ledger


def write_ledger(ledger: Ledger, path: Path) -> None:
    """Replace the file whole, in the current format."""
    durable.write_whole(path, to_json({"format": FORMAT} | ledger.model_dump(), indent=1).decode())
