"""A nightly data set on disk: its TOML file, and the ledger that says what has been done."""

import hashlib
import json
import re
import shutil
import time
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli_w
from filelock import FileLock

from eigenline.errors import InputError, SetupError, option
from eigenline.formats import durable
from eigenline.formats.last_run import read_last_run
from eigenline.formats.ledger import Ledger, read_ledger, write_ledger
from eigenline.formats.packing import FORMAT, check_format
from eigenline.runtime import home
from eigenline.runtime.environment import LOCK_SECONDS
from eigenline.schemas.building import build, read_toml
from eigenline.schemas.dataset import DataSet, Schedule
from eigenline.schemas.settings import Settings
from eigenline.schemas.urls import is_sqlite, sqlite_path
from eigenline.sources.files.opening import filesystem, is_remote
from eigenline.words import count, listing, quoted

_BOOKKEEPING = {
    *("settings", "announced", "parts", "withdrawn", "fingerprint", "is_whole", "in_history", "delivered"),
    *("tracked", "zone"),
    *("span", "extent", "again"),  # of format 2
}
_CHECKS_EXAMPLE = """
# To demand more of a column:
#
# [checks."temperature"]
# min = -40
# max = 150
# unique = false
"""


class DataSetStore:
    """The files of the data set with this name, in the home folder."""

    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"\w[\w -]{0,62}", name) or name != name.strip():
            raise InputError(f"{quoted(name)} cannot name a data set. Use up to 63 letters, digits, spaces, - and _.")
        self.name = name
        self.definition = home.home() / "datasets" / f"{name}.toml"
        self.folder = home.home() / "datasets" / name
        self.scratch = self.folder / "scratch"  # for working files, while a run lasts
        self.rows = self.folder / "rows"

    @classmethod
    def every(cls) -> list["DataSetStore"]:
        """Return a store for each data set that has a TOML file, valid or not."""
        paths = sorted((home.home() / "datasets").glob("*.toml"))
        return [cls(path.stem) for path in paths if re.fullmatch(r"\w([\w -]{0,61}[\w-])?", path.stem)]

    def define(self, dataset: DataSet, replace: bool = False) -> None:
        """Write the TOML file. Only with ``replace`` may the name have a definition, or nights, already."""
        if self.definition.exists() and not replace:
            raise InputError(f"The data set {quoted(self.name)} exists. Edit {self.definition}, or pass --replace.")
        if not replace and (nights := self.ledger().nights):
            raise InputError(
                f"An earlier data set {quoted(self.name)} left {count(len(nights), 'night')}. Do you want to go on "
                f"from there? Then pass --replace. {self._fresh_start}"
            )
        self.check_places(dataset)
        given = dataset.model_dump(exclude_unset=True)  # a default that was asked for stays, should defaults change
        values = {key: getattr(dataset, key) for key in ("format", "inbox", "cron", "timezone")}
        values |= {key: value for key, value in given.items() if value != ""}
        self.write_ledger(self.ledger())
        durable.write_whole(self.definition, tomli_w.dumps(values) + ("" if dataset.checks else _CHECKS_EXAMPLE))

    def edit(self, key: str, value: Any) -> None:
        """Set one key in the TOML file, and leave the user's comments and layout as they are."""
        lines = self.definition.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        others = {name: setting for name, setting in tomllib.loads("".join(lines)).items() if name != key}
        start = next((at for at, line in enumerate(lines) if re.match(rf"""\s*["']?{key}["']?\s*=""", line)), 0)
        for end in range(start, len(lines) + 1):  # its present value may take up several lines
            text = "".join([*lines[:start], tomli_w.dumps({key: value}), *lines[end:]])
            with suppress(tomllib.TOMLDecodeError):
                if tomllib.loads(text) == others | {key: value}:
                    return durable.write_whole(self.definition, text)
        raise InputError(f"{self.definition} could not be edited. Set {key} there yourself.")

    def check_exists(self) -> None:
        """Raise InputError, naming the data sets that there are, unless this one has a TOML file."""
        if not self.definition.exists():
            known = listing(quoted(store.name) for store in self.every())
            hint = f"There is {known}." if known else "Create it with `eigenline add`."
            raise InputError(f"There is no data set {quoted(self.name)}. {hint}")

    def read(self) -> DataSet:
        """Return the settings in the TOML file, with absolute paths. Raises InputError if any is invalid."""
        self.check_exists()
        values = read_toml(self.definition)
        check_format(values.get("format", FORMAT), self.definition)
        dataset = build(DataSet, values, str(self.definition))
        for place in ("inbox", "out"):
            if (location := getattr(dataset, place)) and "://" not in location:
                setattr(dataset, place, str(self.definition.parent / Path(location).expanduser()))
        for place in ("inbox", "to"):
            if is_sqlite(url := getattr(dataset, place)):
                setattr(dataset, place, f"sqlite:///{sqlite_path(url, self.definition.parent)}")
        return dataset

    def read_schedule(self) -> Schedule:
        """Return when to run and whom to notify, as far as the TOML file still says.

        It may be invalid in any other way.
        """
        values: dict[str, Any] = {}
        try:
            values = read_toml(self.definition)
        except InputError:
            with suppress(OSError):
                for line in self.definition.read_text(encoding="utf-8-sig", errors="replace").splitlines():
                    with suppress(tomllib.TOMLDecodeError):
                        values |= tomllib.loads(line)
        valid: dict[str, Any] = {}
        for name in values.keys() & {"cron", "timezone", "notify", "notify_on", "time_limit"}:
            with suppress(InputError):
                valid[name] = getattr(build(Schedule, {name: values[name]}), name)
        return Schedule(**valid)

    def check_places(self, dataset: DataSet) -> None:
        """Raise SetupError if results would be written inside the inbox, or among another data set's."""
        results = self.results(dataset)
        if f"{results}/".startswith(f"{dataset.inbox.rstrip('/')}/"):
            raise SetupError(
                f"The results ({results}) would be inside the inbox. Choose another inbox or {option('out')}."
            )
        if is_sqlite(dataset.to) and str(sqlite_path(dataset.to)).startswith(f"{dataset.inbox.rstrip('/')}/"):
            raise SetupError(f"{dataset.to} would be inside the inbox. Choose another {option('to')}.")
        for other in self.every():
            theirs = None
            with suppress(InputError):
                theirs = other.results(other.read())
            if other.name != self.name and theirs == results:
                raise SetupError(
                    f"The data set {quoted(other.name)} keeps its results in {results}. Choose another {option('out')}."
                )

    def lock(self) -> FileLock:
        """Return the data set's lock, not yet acquired. The kernel drops it when its process ends, however it ends."""
        return FileLock(home.folder("datasets", self.name) / "lock", timeout=LOCK_SECONDS)

    def ledger(self) -> Ledger:
        """Return the stored ledger, or an empty one if the data set has stored nothing yet."""
        path = self.folder / "ledger.json"
        if path.exists():
            return read_ledger(path)
        if any(self.folder.glob("references/*")) or any(self.folder.glob("nights/*")):
            raise SetupError(
                f"{path} is missing, and {quoted(self.name)} has nights that a run would overwrite. "
                f"Restore it from a back-up. {self._fresh_start}"
            )
        return Ledger(created=time.time())

    @property
    def _fresh_start(self) -> str:
        return f"To start afresh, move {self.folder} and the data set's results away."

    def write_ledger(self, ledger: Ledger) -> None:
        """Replace ledger.json in one step, which commits whatever has changed in it."""
        write_ledger(ledger, home.folder("datasets", self.name) / "ledger.json")

    def night_folder(self, number: int) -> Path:
        """Return the folder of a night's own state, such as its moments. Its result is elsewhere."""
        return self.folder / "nights" / f"{number:05}"

    def reference_folder(self, version: int) -> Path:
        """Return the folder that holds one version of the reference: its model and contract."""
        return self.folder / "references" / f"{version:03}"

    def results(self, dataset: DataSet) -> str:
        """Return the path or URL of the folder that holds a result for each night."""
        return dataset.out.rstrip("/") or str(home.home() / "results" / self.name)

    def describe(self, last: int) -> dict[str, Any]:
        """Return the schedule, the reference and the ``last`` nights, as `status --json` prints them."""
        dataset, ledger = self.read(), self.ledger()
        results, handled = self.results(dataset), ledger.nights[-1].handled if ledger.nights else 0
        return {
            "name": self.name,
            **dataset.model_dump(include={"inbox", "cron", "timezone", "paused", "since"}),
            "watermark": _watermark(ledger) if dataset.since else None,
            "history": f"{results}/history.parquet",
            "reference": ledger.reference,
            "latest": f"{results}/latest.txt" if is_remote(results) else f"{results}/latest",
            "overdue": ledger.overdue if ledger.overdue > handled else None,
            "failed": run.message if (run := read_last_run(self.folder)) and run.failed else None,
            "unscored": ledger.unscored,
            "mlflow_fault": ledger.mlflow_fault or None,
            "incidents": [incident.model_dump(exclude={"end_announced"}) for incident in ledger.open_incidents],
            "nights": [
                night.model_dump(exclude=_BOOKKEEPING) | {"result": night.result and f"{results}/{night.result}"}
                for night in ledger.nights[-last:]
            ],
        }


def _watermark(ledger: Ledger) -> str | None:
    """Return the last time or serial number of the latest night, as people write it."""
    shown, night = {period.key: period.shown[1] for period in ledger.periods}, ledger.latest
    return shown.get(night.period_key, night.older("span", {}).get("shown")) if night else None


def settings_key(dataset: DataSet) -> str:
    """Return a hash of the settings on which a rejection can depend, with what the schema's file holds."""
    settings = dataset.model_dump(include={*Settings.model_fields, "checks"}, exclude_defaults=True)
    if dataset.schema:
        system, path = filesystem(dataset.schema)
        with suppress(OSError):  # the night tells of one that cannot be read
            settings["schema"] = hashlib.sha256(system.cat_file(path)).hexdigest()
    return key_of(settings)


def emptied(folder: Path) -> Path:
    """Return the folder, made anew and empty of what an interrupted attempt left. The ledger must not name it yet."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def key_of(values: dict[str, Any]) -> str:
    """Return a short hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
