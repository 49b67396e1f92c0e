"""A saved model as an MLflow pyfunc. It is the model's own arrays and JSON, loaded by this module: no pickle."""

from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd

from eigenline import __version__
from eigenline.core.lags import with_lags
from eigenline.errors import InputError
from eigenline.model.model import Model
from eigenline.sources.names import Lookup
from eigenline.words import listing, quoted


class Scorer:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, rows: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """The reduced table of a frame's rows. Columns are matched by name, and missing cells take the mean."""
        model, columns = self.model, self.model.columns
        frame = pd.DataFrame(rows)
        positions = Lookup(list(map(str, frame.columns)), "The input").find_all(columns.inputs)
        needed = set(columns.input_of_feature.tolist())
        if absent := [columns.inputs[index] for index in sorted(needed) if positions[index] is None]:
            raise InputError(f"The input is missing {listing(map(quoted, absent))}.")
        found = [positions[index if index in needed else min(needed)] for index in range(len(positions))]
        values = frame.iloc[:, found].to_numpy(np.float64, na_value=np.nan)
        if np.isinf(values).any():
            raise InputError("The input holds an infinity.")
        features = with_lags(values, columns.lags)[:, columns.feature_positions]
        return pd.DataFrame(model.output.of(features, model.scaling), frame.index, model.output.names)


def save(model_folder: Path, destination: Path) -> None:
    requirements = [f"eigenline=={__version__}"]
    environment = {"name": "eigenline", "dependencies": ["python", "pip", {"pip": requirements}]}
    mlflow.pyfunc.save_model(
        str(destination), loader_module=__name__, data_path=str(model_folder), conda_env=environment
    )


def _load_pyfunc(path: str) -> Scorer:
    return Scorer(Model.load(Path(path)))
