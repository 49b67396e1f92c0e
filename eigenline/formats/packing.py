"""Frozen records of arrays as a folder: ``NAME.json`` for the structure and ``NAME.npz`` for the arrays."""

import json
import zipfile
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from eigenline.errors import InputError

FORMAT = 1


def check_format(found: object, where: object) -> None:
    if not isinstance(found, int):
        raise InputError(f"{where} has no format version, so Eigenline did not write it.")
    if found > FORMAT:
        raise InputError(f"{where} has format {found}, and this Eigenline reads up to {FORMAT}. Upgrade Eigenline.")


def read_json(path: Path) -> dict[str, Any]:
    """A stored JSON file whose format this release knows."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a back-up.") from error
    check_format(content.get("format") if isinstance(content, dict) else None, path)
    return dict(content)


def save(record: object, folder: Path, name: str) -> None:
    arrays: dict[int, tuple[str, np.ndarray]] = {}  # by identity, so that a shared array is stored once

    def plain(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            return {"$array": arrays.setdefault(id(value), (path, value))[0]}
        if attrs.has(type(value)):
            fields = {
                field.name: plain(getattr(value, field.name), f"{path}.{field.name}")
                for field in attrs.fields(type(value))
            }
            return {"$record": type(value).__name__, **fields}
        if isinstance(value, tuple):
            return [plain(item, f"{path}.{index}") for index, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    folder.mkdir(parents=True, exist_ok=True)
    text = json.dumps({"format": FORMAT, **plain(record, name)}, indent=1, ensure_ascii=False)
    np.savez(folder / f"{name}.npz", allow_pickle=False, **dict(arrays.values()))
    (folder / f"{name}.json").write_text(text, encoding="utf-8")


def load(folder: Path, name: str, *records: type) -> Any:
    """Rebuild a saved record. Only the given classes can be made."""
    content = read_json(folder / f"{name}.json")
    del content["format"]
    classes = {record.__name__: record for record in records}

    def rebuild(value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], dict):
            return tuple(map(rebuild, value))
        if isinstance(value, dict) and set(value) == {"$array"}:
            return arrays[value["$array"]]
        if isinstance(value, dict) and value.get("$record") in classes:
            return classes[value["$record"]](**{key: rebuild(item) for key, item in value.items() if key != "$record"})
        return value

    try:
        with np.load(folder / f"{name}.npz", allow_pickle=False) as stored:
            arrays = dict(stored)
        return rebuild(content)
    except (KeyError, TypeError, ValueError, EOFError, FileNotFoundError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder} is damaged ({error!r}). Restore it from a back-up, or run again.") from error
