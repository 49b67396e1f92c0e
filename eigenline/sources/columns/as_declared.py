"""A file's cells as the pandas frame that a user's schema expects, with each column in its declared type."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import frozen

from eigenline.core import Mask
from eigenline.schemas.user_schema import Breach, Kind, UserSchema, expects_words
from eigenline.sources.columns.convert import Binding
from eigenline.sources.columns.profile import profiles_of
from eigenline.sources.messy import dates
from eigenline.sources.messy.numbers import Style
from eigenline.sources.source import Cells, Source, is_text

_TYPES = {"whole": "a whole number", "number": "a number", "flag": "true or false", "time": "a date", "day": "a date"}
_BY_CONTENT: dict[str, Kind] = {"number": "number", "date": "time", "text": "text"}


@frozen
class Declared:
    """How to read one column for a schema."""

    position: int
    kind: Kind
    is_demanded: bool  # whether the schema gives that kind, and not the column's first cells
    style: Style
    zone: Any = None


def declared_columns(schema: UserSchema, columns: Mapping[str, tuple[int, Any]], source: Source) -> dict[str, Declared]:
    """Return how to read each column, given its position and its pandera column, if it has one."""
    profiles, found = profiles_of(source, False), {}
    for name, (position, column) in columns.items():
        kind, profile = schema.kind_of(column), profiles[position]
        is_demanded = kind not in ("", "category")
        if not is_demanded:
            is_words = column is not None and expects_words(column)
            kind = "text" if is_words else _BY_CONTENT.get(profile.kind, "") if source.hand_made else ""
        zone = getattr(column and column.dtype, "tz", None)
        found[name] = Declared(position, kind, is_demanded, profile.style, zone)
    return found


def frame_of(
    cells: Cells, columns: Mapping[str, Declared], binding: Binding, start: int
) -> tuple[pd.DataFrame, list[Breach]]:
    """Return some rows, numbered from ``start``, and the cells that are not of their column's declared type."""
    converted, mistyped = {}, []
    for name, column in columns.items():
        converted[name], bad = _converted(cells, column, binding)
        if column.is_demanded and bad.any():
            mistyped.append(Breach(name, f"that it is {_TYPES[column.kind]}", (start + np.flatnonzero(bad)).tolist()))
    frame = pd.DataFrame(converted, pd.RangeIndex(len(cells.table)))
    return frame.set_axis(frame.index + start), mistyped


def _converted(cells: Cells, column: Declared, binding: Binding) -> tuple[pd.Series, Mask]:
    """Return one column's values, and a mask of the cells that are not of its kind."""
    written, none_bad = cells.column(column.position), np.zeros(len(cells.table), bool)
    if column.kind in ("time", "day"):
        return _times(binding.text_of(cells, column.position) if is_text(written.type) else written, column, binding)
    if column.kind == "text":
        text = binding.text_of(cells, column.position) if binding.source.hand_made else written.cast(pa.string())
        return text.to_pandas(), none_bad
    if not column.kind:
        return written.to_pandas(), none_bad
    values, bad = binding.numbers_of(written, column.style)
    present = ~np.isnan(values)
    if column.kind == "flag":
        bad = bad | (present & ~np.isin(values, (0, 1)))
        return pd.Series(values == 1, dtype=bool if present.all() else "boolean").where(present), bad
    if column.kind == "whole":
        bad = bad | (present & (values != values.round())) | np.isinf(values)
        if present.all() and not bad.any():
            return _integers(written, values), bad
    return pd.Series(values), bad


def _integers(written: pa.Array, values: np.ndarray) -> pd.Series:
    """Return whole numbers, from their digits if possible: a float cannot tell long ids apart."""
    try:
        return written.cast(pa.int64()).to_pandas()
    except pa.ArrowException:
        return pd.Series(values.astype(np.int64))


def _times(written: pa.Array, column: Declared, binding: Binding) -> tuple[pd.Series, Mask]:
    if pa.types.is_timestamp(written.type):
        times = written.to_pandas()
    else:
        order = binding.source.read_options.get("dates") if binding.settings.dates == "auto" else binding.settings.dates
        if not order and is_text(written.type):
            order = dates.order_shown(written)[0]
        seconds = pd.Series(dates.to_seconds(written, order))
        times = pd.to_datetime((seconds * 1000).round(), unit="ms", utc=bool(column.zone))
    bad = times.isna().to_numpy() & written.is_valid().to_numpy(zero_copy_only=False)
    return times.dt.date if column.kind == "day" else times, bad
