"""Writing that outlasts a crash or a power cut."""

import os
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """Replace a file so that a crash or a full disk leaves either the old text or the new."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(0o600)
        draft.write_text(text, encoding="utf-8")
        flush_one(draft)
        draft.replace(path)
        flush_one(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def flush(tree: Path) -> None:
    """Make a new folder outlast a power cut, before anything records it as done."""
    for path in (*tree.rglob("*"), tree, tree.parent):
        flush_one(path)


def flush_one(path: Path) -> None:
    """Force one file, or one folder's list of names, onto the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
