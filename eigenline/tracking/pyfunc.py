"""A saved model as an MLflow pyfunc. It is the model's own arrays and JSON, loaded by this module: no pickle."""

import platform
import shutil
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
import yaml
from mlflow.models import ModelSignature
from mlflow.types.schema import ColSpec, Schema

from eigenline.formats.model import read_model
from eigenline.model.model import SEGMENT, Model
from eigenline.model.predictor import PREDICTION
from eigenline.pipeline.score.applying import output_headings, transform
from eigenline.version import __version__

_DATA = "data/model"
_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}


class Scorer:
    """The object that MLflow loads for a logged model, and calls to score rows."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, rows: Any, params: Any = None) -> pd.DataFrame:
        """Return what `apply` would write for a frame's rows, without the ranks and flags."""
        return transform(self.model, rows if isinstance(rows, np.ndarray) else pd.DataFrame(rows))


class _Description(mlflow.models.Model):
    def to_yaml(self, stream: Any = None) -> Any:
        """Return or write the YAML with the C writer: the one in Python takes seconds for a wide table's signature."""
        return yaml.dump(self.to_dict(), stream, yaml.CSafeDumper, default_flow_style=False)


def save(model_folder: Path, destination: Path) -> None:
    """Write an MLflow pyfunc model to ``destination``, with a copy of the model folder as its data."""
    model = read_model(model_folder)
    types = dict.fromkeys([*output_headings(model), *model.placing_names], "double")
    types |= {SEGMENT: "long"} if model.segments else {}
    types |= dict.fromkeys(model.predictor.names if model.predictor else (), "double")
    if model.predictor and model.predictor.classes:
        types[PREDICTION] = _TYPES[type(model.predictor.classes[0])]
    # MLflow would hold a frame to named inputs exactly, where the model matches names and reads cells as `apply` does.
    signature = ModelSignature(None, Schema([ColSpec(kind, name) for name, kind in types.items()]))
    description = _Description(signature=signature, metadata={"columns": model.columns.names})
    requirement = f"eigenline=={__version__}"
    # `save_model` would list every installed package, and copy a uv project's files from the working directory.
    shutil.copytree(model_folder, destination / _DATA)
    mlflow.pyfunc.add_to_model(description, __name__, _DATA, conda_env="conda.yaml", python_env="python_env.yaml")
    description.model_size_bytes = sum(file.stat().st_size for file in model_folder.iterdir())
    description.save(destination / "MLmodel")
    python = platform.python_version()
    environments = {
        "conda.yaml": {"name": "eigenline", "dependencies": [f"python={python}", "pip", {"pip": [requirement]}]},
        "python_env.yaml": {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]},
    }
    for name, environment in environments.items():
        (destination / name).write_text(yaml.safe_dump(environment))
    (destination / "requirements.txt").write_text(requirement)


def _load_pyfunc(path: str) -> Scorer:
    return Scorer(read_model(Path(path)))
