"""A nightly data set on disk: its TOML file, and the ledger that says what has been done."""

import hashlib
import json
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import tomli_w
from filelock import FileLock
from pydantic import BaseModel

from eigenline.errors import InputError, SetupError
from eigenline.formats import durable
from eigenline.formats.packing import FORMAT, check_format, read_json
from eigenline.runtime import home
from eigenline.schemas.settings import DataSet, build, read_toml
from eigenline.sources.files import is_remote
from eigenline.words import listing, quoted

_CHECKS_EXAMPLE = """
# To demand more of a column:
#
# [checks."temperature"]
# min = -40
# max = 150
# unique = false
"""


class Night(BaseModel):
    """One batch that was handled."""

    number: int
    batch: str
    key: str  # of its content
    parts: list[str] = []  # the hashes of its files, if it is a folder
    status: Literal["ok", "alarm", "rejected"]
    verdict: str
    handled: float
    settings: str  # a key: a rejected batch is tried again when it changes
    mlflow_run_id: str
    flow_run_id: str
    rows: int = 0
    k: int = 0
    flagged: int = 0
    first_share: float = 0  # PC1's share of the variance
    reference: int = 0
    corrects: int = 0  # the earlier night of this name whose rows it mostly repeats
    result: str = ""  # the folder's name; empty if there is none, or no longer
    announced: bool = False


class Reference(BaseModel):
    version: int
    nights: list[int]
    settings: str  # a key of those that shape the fit
    replaced: int = 0  # the version that `promote --back` returns to


class Ledger(BaseModel):
    """Replacing this file is what commits a night."""

    format: int = FORMAT
    created: float
    nights: list[Night] = []
    references: list[Reference] = []
    reference: int = 0  # the version in use
    registered: int = 0  # the version that MLflow's alias is known to point at
    hashes: dict[str, tuple[str, str]] = {}  # a file's path in the inbox to its version and SHA-256
    attempt: str = ""  # the result being written, which is taken back if no night comes to name it
    overdue: float = 0  # the last due time that was reported missed

    @property
    def accepted(self) -> list[Night]:
        return [night for night in self.nights if night.status != "rejected"]


class DataSetStore:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"\w[\w -]{0,62}", name) or name != name.strip():
            raise InputError(f"{quoted(name)} cannot name a data set. Use up to 63 letters, digits, spaces, - and _.")
        self.name = name
        self.definition = home.home() / "datasets" / f"{name}.toml"
        self.folder = home.home() / "datasets" / name

    @classmethod
    def every(cls) -> list["DataSetStore"]:
        paths = sorted((home.home() / "datasets").glob("*.toml"))
        return [cls(path.stem) for path in paths if re.fullmatch(r"\w([\w -]{0,61}[\w-])?", path.stem)]

    def define(self, dataset: DataSet, replace: bool = False) -> None:
        if self.definition.exists() and not replace:
            raise InputError(f"The data set {quoted(self.name)} exists. Edit {self.definition}, or pass --replace.")
        self.check_places(dataset)
        always = dataset.model_dump(include={"format", "inbox", "cron", "timezone"})
        values = {key: always[key] for key in ("format", "inbox", "cron", "timezone")} | dataset.model_dump(
            exclude_defaults=True
        )
        self.write_ledger(self.ledger())
        durable.write_whole(self.definition, tomli_w.dumps(values) + _CHECKS_EXAMPLE * (not dataset.checks))

    def read(self) -> DataSet:
        if not self.definition.exists():
            known = listing(quoted(store.name) for store in self.every())
            hint = f"There is {known}." if known else "Create it with `eigenline add`."
            raise InputError(f"There is no data set {quoted(self.name)}. {hint}")
        values = read_toml(self.definition)
        check_format(values.get("format", FORMAT), self.definition)
        dataset = build(DataSet, values, str(self.definition))
        for place in ("inbox", "out"):
            if (location := getattr(dataset, place)) and "://" not in location:
                setattr(dataset, place, str(self.definition.parent / Path(location).expanduser()))
        return dataset

    def check_places(self, dataset: DataSet) -> None:
        """Results must not become batches, nor meet those of another data set."""
        results = self.results(dataset)
        if f"{results}/".startswith(f"{dataset.inbox.rstrip('/')}/"):
            raise SetupError(f"The results ({results}) would be inside the inbox. Choose another inbox or --out.")
        for other in self.every():
            theirs = None
            with suppress(InputError):
                theirs = other.results(other.read())
            if other.name != self.name and theirs == results:
                raise SetupError(
                    f"The data set {quoted(other.name)} keeps its results in {results}. Choose another --out."
                )

    def lock(self) -> FileLock:
        """The kernel drops this lock when its process ends, however it ends."""
        return FileLock(home.folder("datasets", self.name) / "lock")

    def ledger(self) -> Ledger:
        path = self.folder / "ledger.json"
        return build(Ledger, read_json(path), str(path)) if path.exists() else Ledger(created=time.time())

    def write_ledger(self, ledger: Ledger) -> None:
        durable.write_whole(home.folder("datasets", self.name) / "ledger.json", ledger.model_dump_json(indent=1))

    def night_folder(self, number: int) -> Path:
        return self.folder / "nights" / f"{number:05}"

    def reference_folder(self, version: int) -> Path:
        return self.folder / "references" / f"{version:03}"

    def results(self, dataset: DataSet) -> str:
        return dataset.out.rstrip("/") or str(home.home() / "results" / self.name)

    def describe(self, last: int) -> dict[str, Any]:
        """What `status` shows."""
        dataset, ledger = self.read(), self.ledger()
        results, handled = self.results(dataset), ledger.nights[-1].handled if ledger.nights else 0
        return {
            "name": self.name,
            **dataset.model_dump(include={"inbox", "cron", "timezone"}),
            "reference": ledger.reference,
            "latest": f"{results}/latest{'.txt' * is_remote(results)}",
            "overdue": ledger.overdue if ledger.overdue > handled else None,
            "nights": [
                night.model_dump(exclude={"settings", "announced", "parts"})
                | {"result": night.result and f"{results}/{night.result}"}
                for night in ledger.nights[-last:]
            ],
        }


def emptied(folder: Path) -> Path:
    """A folder that the ledger does not name yet, without what an interrupted attempt left in it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def key_of(values: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
