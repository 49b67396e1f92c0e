"""A model on disk: ``model.json`` and ``model.npz``, and its pandera contract as ``contract.json``."""

from pathlib import Path
from typing import Any

from attrs import evolve

from eigenline.core.cross_validation.predictors import Coefficients, PackedEstimator, TrainingRows
from eigenline.core.gaps.imputation import Imputer
from eigenline.core.moments import Mean
from eigenline.core.outliers.detector import Detector, QuadraticForm
from eigenline.core.outliers.events import RareEvents
from eigenline.core.outliers.monitor import Monitor, ReferenceNoise
from eigenline.core.outliers.series import Series
from eigenline.core.ranking.composite import Level
from eigenline.core.scaling import Coding, Scaling
from eigenline.core.spectrum import Spectrum
from eigenline.errors import InputError
from eigenline.formats import durable, packing
from eigenline.model.index import CompositeIndex, Structure
from eigenline.model.model import Model, Output, Segments
from eigenline.model.predictor import Predictor
from eigenline.prepare.categories import Category
from eigenline.prepare.columns import Columns
from eigenline.prepare.preparation import Encoding, Preparation
from eigenline.prepare.transforms import Counts, Log, Power, Rank, Snv
from eigenline.schemas.contract import Contract
from eigenline.sources.columns.decided import with_codes_for_ranges

LAYOUT: packing.Layout = {
    "Model": (
        Model,
        "preparation spectrum k k_rule k_reason output mixture directions index segments "
        "monitor known_outliers settings settled:read_options predictor",
    ),
    "Preparation": (Preparation, "encoding imputer scaling robust"),
    "Encoding": (Encoding, "columns transforms"),
    "Columns": (
        Columns,
        "inputs features constants side excluded lags categories transforms telling_gaps vectors changes is_panel",
    ),
    "Category": (Category, "name levels rare shares steps predicts"),
    "Log": (Log, "columns lowest:parameters"),
    "Rank": (Rank, "columns sorted:parameters"),
    "Power": (Power, "columns powers:parameters"),
    "Snv": (Snv, "columns parameters"),
    "Counts": (Counts, "columns total:parameters"),
    "Imputer": (Imputer, "mean deviation lowest highest precision loadings ridge"),
    "Scaling": (Scaling, "mean scale deviation standardize coding"),
    "Coding": (Coding, "indicators pairs vectors"),
    "Mean": (Mean, "origin offset"),
    "Spectrum": (Spectrum, "eigenvalues loadings total rows solver"),
    "Output": (Output, "method k names weights columns whitened_by"),
    "CompositeIndex": (CompositeIndex, "structure normalize mean deviation lowest highest"),
    "Structure": (Structure, "indicators directions pillars subindices levels"),
    "Level": (Level, "groups weights"),
    "Segments": (Segments, "centres labels islands feature"),
    "Predictor": (Predictor, "target learner fitted classes rows held_out"),
    "Coefficients": (Coefficients, "weights classes"),
    "PackedEstimator": (PackedEstimator, "name packed classes"),
    "TrainingRows": (TrainingRows, "name features target weights classes"),
    "Monitor": (Monitor, "detector limits watched method rate set_aside baseline events series"),
    "Detector": (Detector, "scaling spectrum k"),
    "Baseline": (ReferenceNoise, "serial"),
    "RareEvents": (RareEvents, "columns usual lowest highest partners"),
    "Series": (Series, "row window jump pause"),
    "Index": (QuadraticForm, "loadings weights outside"),
}


def write_model(model: Model, folder: Path) -> None:
    """Write model.json and model.npz in the folder, which is created if need be."""
    packing.save(model, folder, "model", LAYOUT)


def read_model(folder: Path) -> Model:
    """Return the model in a folder, of any released format. Raises InputError if it is missing or damaged."""
    if not (folder / "model.json").is_file():
        raise InputError(f"{folder.parent} holds no model. Give the result folder that `eigenline run` printed.")
    model: Model = packing.load(folder, "model", LAYOUT, _from_format_1)
    return evolve(model, read_options=with_codes_for_ranges(model.read_options))


def _from_format_1(model: dict[str, Any]) -> dict[str, Any]:
    """Return a stored model of format 1 in today's shape.

    Format 1 has ``columns`` and ``scaling`` beside the spectrum, and no imputer: its gaps take the mean.
    """
    for scaling in (model["scaling"], model["monitor"]["detector"]["scaling"]):
        scaling["standardize"] = model["settings"]["standardize"]
    encoding = {"$record": "Encoding", "columns": model["columns"]}
    preparation = {"$record": "Preparation", "encoding": encoding, "imputer": None, "scaling": model["scaling"]}
    return model | {"preparation": preparation, "settings": model["settings"] | {"fill": "mean"}}


def write_contract(contract: Contract, folder: Path) -> None:
    """Write the contract as contract.json in the folder, in pandera's own form."""
    durable.write_whole(folder / "contract.json", contract.to_json())
    if contract.schema:
        durable.write_whole(folder / "schema.json", contract.schema.to_json())
    else:
        (folder / "schema.json").unlink(missing_ok=True)


def read_contract(folder: Path, model: Model) -> Contract:
    """Return the stored contract, laid over what the model's columns demand. A result of format 1 stores none."""
    path, implied = folder / "contract.json", model.columns.contract
    try:
        stored = Contract.from_json(path.read_text(encoding="utf-8")) if path.exists() else implied
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Delete it, and it is made again from the model.") from error
    schema = None
    if (path := folder / "schema.json").exists():
        from eigenline.schemas.user_schema import UserSchema  # which loads pandera

        schema = UserSchema.parse(path.read_bytes(), str(path))
    return Contract({**implied.columns, **stored.columns}, schema)
