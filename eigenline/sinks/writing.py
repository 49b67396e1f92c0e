"""JSON and CSV as a result folder holds them."""

import csv
import io
import json
import math
import re
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

SUMMARY = "summary.json"
_FORMULA = r"^(\s*[=@]|[\t\r]|\s*[-+].*[^0-9.\s])"
_MARKED = "^'" + _FORMULA[1:]


def plain(value: Any) -> Any:
    """Return a value as JSON can hold it: no NumPy types, and None for NaN and infinity."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_summary(summary: dict[str, Any], folder: Path) -> None:
    """Write summary.json in the folder, replacing any that is there."""
    (folder / SUMMARY).unlink(missing_ok=True)  # an earlier one may be a read-only link into MLflow's store
    (folder / SUMMARY).write_text(json.dumps(summary, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a CSV for a spreadsheet: text cannot become a formula, and the encoding is marked if it matters."""
    names = [re.sub(_FORMULA, r"'\1", str(name)) for name in frame.columns]
    columns, ascii_only = [], "".join(names).isascii()
    for _, column in frame.items():
        if pd.api.types.is_string_dtype(column):
            column = column.str.replace(_FORMULA, r"'\1", regex=True)
            ascii_only = ascii_only and "".join(column.dropna()).isascii()
        columns.append(pa.array(column))
    with path.open("wb") as stream:
        stream.write(b"" if ascii_only else b"\xef\xbb\xbf")
        header = ('"' + name.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', name) else name for name in names)
        stream.write((",".join(header) + "\n").encode())
        pyarrow.csv.write_csv(pa.table(columns, names=names), stream, pyarrow.csv.WriteOptions(include_header=False))


def _holds_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def read_csv(stream: BinaryIO) -> pd.DataFrame:
    """Return the frame that `write_csv` wrote.

    It quotes all text and no number, so an id such as 007 stays what it was.
    """
    lines = stream.read().decode("utf-8-sig")
    names, masked = next(csv.reader(io.StringIO(lines))), re.sub(r'"[^"]*"', "text", lines)
    kinds = pd.read_csv(io.StringIO(masked), header=0, names=names, low_memory=False)
    text = {name: "str" for name, column in kinds.items() if _holds_text(column)}
    frame = pd.read_csv(io.StringIO(lines), dtype=text, keep_default_na=False, na_values="")
    unmarked = {name: frame[name].str.replace(_MARKED, r"\1", regex=True) for name in text}
    return frame.assign(**unmarked).rename(columns=lambda name: re.sub(_MARKED, r"\1", name))
