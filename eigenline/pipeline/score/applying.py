"""Using a saved model on new rows."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pyarrow as pa
from attrs import evolve

from eigenline.core.lags import with_lags
from eigenline.errors import InputError
from eigenline.model.model import Model
from eigenline.model.reference import FittedRows, Reference
from eigenline.pipeline.score.naming import distinct_names
from eigenline.pipeline.validate.changing import as_changes
from eigenline.schemas.building import build
from eigenline.schemas.contract import Contract
from eigenline.schemas.settings import REMEMBERED, Reading, Settings, marked
from eigenline.sources.block import join
from eigenline.sources.read_log import ReadLog
from eigenline.sources.table import open_table
from eigenline.sources.visiting import Visitor

_REMEMBERED = marked(REMEMBERED)


def settings_for(model: Model, given: Mapping[str, Any]) -> Settings:
    """Return the settings that the model was fitted with, overridden by the ``given`` ones.

    New rows need no id, group or time.
    """
    fitted = {
        name: value for name, value in model.settings.items() if name in _REMEMBERED or name not in Reading.model_fields
    }
    if fitted["max_missing"] == Reading().max_missing:  # only a cap that was asked for refuses new rows
        del fitted["max_missing"]
    fitted |= dict.fromkeys(("id", "group") if model.columns.lags else ("id", "group", "time"), "")
    return build(Settings, fitted | {"period": "", "schema": "", "to": "", "to_table": ""} | dict(given))


def as_reference(model: Model, contract: Contract, fitted: FittedRows | None) -> Reference:
    """Return the model as the reference for `apply`. It reads no group column, since no folds are dealt."""
    unwanted = ("group",) if model.predictor else ("group", "target")
    side = {role: name for role, name in model.columns.side.items() if role not in unwanted}
    if contract.schema:
        contract = evolve(contract, schema=contract.schema.for_new_rows(model.columns.names, model.settings["target"]))
    return Reference(model.with_columns(evolve(model.columns, side=side)), contract, fitted=fitted)


def transform(model: Model, frame: Any) -> pd.DataFrame:
    """Return the outputs and predictions alone, for a frame that is read as `apply` reads it.

    They have the frame's index, unless it is long. Lags follow its order, and changes its time column.
    """
    reading = {name: value for name, value in model.settings.items() if name in _REMEMBERED}
    if reading["transpose"] and isinstance(frame, pd.DataFrame) and model.columns.names[0] in frame:
        reading["transpose"] = False  # it has the model's columns already
    columns, findings = model.columns, ReadLog()
    side = {role: name for role, name in columns.side.items() if columns.changes and role in ("time", "id")}
    table = open_table(frame, Settings(**reading), evolve(columns.roles, side=side), model.read_options)
    blocks = [block for piece in table.pieces for block in piece.blocks(findings)]
    if problems := findings.messages(findings.faults):
        raise InputError("\n".join(problems))
    predicted = model.predictor.names if model.predictor else []
    if not blocks:
        return pd.DataFrame(columns=[*output_headings(model), *model.placing_names, *predicted], dtype=float)
    if columns.changes:
        blocks = [block for piece in as_changes(table, columns, None, Visitor())[0].pieces for block in piece.blocks()]
    block = join(blocks)
    features = model.preparation.features(evolve(block, values=with_lags(block.values, model.columns.lags)))
    scores = model.output.of(features, model.scaling)
    outputs = pd.DataFrame(scores, columns=output_headings(model)).assign(**model.placings(block, features))
    if model.predictor:
        outputs = outputs.join(pa.table(model.predictor.columns(model.predict(scores))).to_pandas())
    if block.counts is not None:  # a series' first row has no change, and nothing else here would say so
        outputs = outputs.where(pd.Series(block.counts > 0), axis=0)
    return outputs.set_axis(frame.index) if isinstance(frame, pd.DataFrame) and len(frame) == len(outputs) else outputs


def output_headings(model: Model) -> list[str]:
    """Return the names that `transform` gives the outputs. A kept column named like one of ours is marked."""
    return distinct_names(
        [*model.placing_names, *(model.predictor.names if model.predictor else ())], model.output.names
    )
