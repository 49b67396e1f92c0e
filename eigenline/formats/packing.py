"""Records of arrays as two files: ``NAME.json`` for the structure and ``NAME.npz`` for the arrays."""

import json
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from eigenline.errors import InputError

FORMAT = 3

# A stored tag, with its class and its stored keys. A key whose field has another name is written ``key:field``.
Layout = Mapping[str, tuple[type, str]]
Migration = Callable[[dict[str, Any]], dict[str, Any]]


def check_format(found: object, where: object) -> None:
    """Raise InputError unless ``found`` is a format version that this release can read."""
    if not isinstance(found, int):
        raise InputError(f"{where} has no format version, so Eigenline did not write it.")
    if found > FORMAT:
        raise InputError(f"{where} has format {found}, and this Eigenline reads up to {FORMAT}. Upgrade Eigenline.")


def read_json(path: Path) -> dict[str, Any]:
    """Return the content of a stored JSON file. Raises InputError if it is damaged, or of an unknown format."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Restore it from a back-up.") from error
    check_format(content.get("format") if isinstance(content, dict) else None, path)
    return dict(content)


def fields_of(keys: str) -> dict[str, str]:
    """Return the field's name for each stored key of a layout entry."""
    return {key.partition(":")[0]: key.rpartition(":")[2] for key in keys.split()}


def save(content: object, folder: Path, name: str, layout: Layout) -> None:
    """Write a record, or a dict of them, by the tags and keys of ``layout``."""
    arrays: dict[int, tuple[str, np.ndarray]] = {}  # by identity, so that a shared array is stored once
    tags = {kind: (tag, fields_of(keys)) for tag, (kind, keys) in layout.items()}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return {"$array": arrays.setdefault(id(value), (str(len(arrays)), value))[0]}
        if type(value) in tags:
            tag, fields = tags[type(value)]
            return {"$record": tag, **{key: plain(getattr(value, field)) for key, field in fields.items()}}
        if isinstance(value, tuple | list):
            return [plain(item) for item in value]
        return value.item() if isinstance(value, np.generic) else value

    top = {key: plain(item) for key, item in content.items()} if isinstance(content, dict) else plain(content)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / f"{name}.npz", allow_pickle=False, **dict(arrays.values()))
    text = json.dumps({"format": FORMAT, **top}, indent=1, ensure_ascii=False)
    (folder / f"{name}.json").write_text(text, encoding="utf-8")


def load(folder: Path, name: str, layout: Layout, from_format_1: Migration = dict) -> Any:
    """Return what `save` wrote. Only the classes of ``layout`` can be made; a key that is absent takes its default."""

    def rebuild(value: Any) -> Any:
        if isinstance(value, list):
            return [rebuild(item) for item in value]
        if isinstance(value, dict) and set(value) == {"$array"}:
            return arrays[value["$array"]]
        if isinstance(value, dict) and value.get("$record") in layout:
            kind, keys = layout[value["$record"]]
            return kind(**{field: rebuild(value[key]) for key, field in fields_of(keys).items() if key in value})
        return value

    try:
        content = read_json(folder / f"{name}.json")
        content = from_format_1(content) if content.pop("format") == 1 else content
        with np.load(folder / f"{name}.npz", allow_pickle=False) as stored:
            arrays = dict(stored)
        return rebuild(content) if content.get("$record") in layout else {k: rebuild(v) for k, v in content.items()}
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, EOFError, FileNotFoundError, zipfile.BadZipFile) as error:
        raise InputError(f"{folder} is damaged ({error!r}). Restore it from a back-up, or run again.") from error
