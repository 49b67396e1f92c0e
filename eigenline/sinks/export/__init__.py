"""A model for those who score without Eigenline: arrays in an ``.npz`` file, or one SELECT in an ``.sql`` file."""

from pathlib import PurePath

from eigenline.errors import InputError
from eigenline.model.model import Model
from eigenline.schemas.urls import without_secret
from eigenline.sinks.export.arrays import as_arrays
from eigenline.sinks.export.query import as_query
from eigenline.sources.files.opening import absolute, filesystem

FORMS = {".npz": as_arrays, ".sql": as_query}


def export_model(model: Model, path: str) -> list[str]:
    """Write the model in the form that the path's ending names, and return what its user must know, in sentences."""
    if (ending := PurePath(without_secret(path)).suffix.lower()) not in FORMS:
        raise InputError(f"{path} does not end in .npz or .sql. Give a name such as model.npz or scores.sql.")
    content, notes = FORMS[ending](model)
    system, inner_path = filesystem(absolute(path))
    system.makedirs(inner_path.rpartition("/")[0], exist_ok=True)
    system.pipe_file(inner_path, content)
    return notes
