"""Deleting a data set: what the ledger says that it made, and nothing else."""

import shutil
from contextlib import suppress
from pathlib import Path

from attrs import frozen

from eigenline.datasets.nights.recovery import stage_for
from eigenline.datasets.references.promotion import registry_key
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, SetupError
from eigenline.formats.ledger import Ledger
from eigenline.schemas.dataset import DataSet
from eigenline.sinks import history
from eigenline.sinks.folder import Stage, remove
from eigenline.sources.files.opening import filesystem, is_remote
from eigenline.tracking.tracker import Tracker
from eigenline.words import count

_STATE = ("nights", "references", "history", "rows", "marks", "cache", "scratch")


@frozen(eq=False)
class Removal:
    """The plan for deleting a data set, which can be shown to the user before it is carried out."""

    store: DataSetStore
    dataset: DataSet
    ledger: Ledger
    results: list[str]  # the nights' folders
    spared: list[str]  # those that hold somebody else's files too

    @classmethod
    def of(cls, store: DataSetStore) -> "Removal":
        """Return the plan for this data set. Raises SetupError if its inbox lies among the files to delete."""
        dataset, ledger = store.read(), store.ledger()
        if any(Path(dataset.inbox.removeprefix("sqlite:///")).is_relative_to(store.folder / name) for name in _STATE):
            raise SetupError(f"{dataset.inbox} is among the data set's own files in {store.folder}. Move it first.")
        found = [f"{store.results(dataset)}/{night.result}" for night in ledger.nights if night.result]
        found = [result for result in (*found, *filter(None, [ledger.attempt])) if _exists(result)]
        ours = [result for result in found if _is_only_ours(result)]
        return cls(store, dataset, ledger, ours, [result for result in found if result not in ours])

    @property
    def deletes(self) -> list[str]:
        """Return a phrase for each kind of thing that will be deleted."""
        results, nights = self.store.results(self.dataset), count(len(self.ledger.nights), "night")
        return [
            f"its settings and schedule, {self.store.definition}",
            f"its {nights}, references and incidents, in {self.store.folder}",
            f"{count(len(self.results), 'result')}, {history.NAME} and the link to the latest, in {results}",
            "its runs in MLflow with their files, and its versions of the registered model",
        ]

    @property
    def keeps(self) -> list[str]:
        """Return a phrase for each thing that will be left: inputs, scores in a database, and spared results."""
        scores = [f"its scores in {self.dataset.to}"] if self.dataset.to else []
        spared = [f"{result}, which holds a file that is not Eigenline's" for result in self.spared]
        return [f"the inputs in {self.dataset.inbox}", *scores, *spared]

    def carry_out(self) -> None:
        """Delete the data set.

        The ledger and the definition go last, so that an interrupted removal can be repeated.
        """
        if self.ledger.nights:
            references = [registry_key(self.ledger, reference.version) for reference in self.ledger.references]
            Tracker(self.store.name).forget([night.mlflow_run_id for night in self.ledger.nights], references)
        if self.ledger.attempt:
            stage_for(self.ledger.attempt).discard()
        for result in self.results:
            remove(result)
        if self.ledger.accepted:
            self._remove_history_and_latest(self.store.results(self.dataset))
        for name in _STATE:
            shutil.rmtree(self.store.folder / name, ignore_errors=True)
        for name in ("ledger.json", "last_run.json", "lock"):
            (self.store.folder / name).unlink(missing_ok=True)
        self.store.definition.unlink()
        with suppress(OSError):
            self.store.folder.rmdir()

    def _remove_history_and_latest(self, results: str) -> None:
        system, path = filesystem(results)
        files = [f"{path}/{history.NAME}/{history.file_name(night.number)}" for night in self.ledger.accepted]
        pointer = [f"{path}/latest.txt"] if is_remote(results) else []
        for file in filter(system.exists, files + pointer):
            system.rm_file(file)
        if not is_remote(results):
            if Path(path, "latest").is_symlink():
                Path(path, "latest").unlink()
            for folder in (Path(path, history.NAME), Path(path)):
                with suppress(OSError):  # unless it is empty
                    folder.rmdir()


def _exists(location: str) -> bool:
    system, path = filesystem(location)
    return bool(system.exists(path))


def _is_only_ours(result: str) -> bool:
    with suppress(InputError):
        Stage(result).check()
        return True
    return False
