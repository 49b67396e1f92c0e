"""Stata, SPSS and SAS files, read whole. What they declare missing is missing."""

import io
from collections import Counter

from eigenline.errors import InputError
from eigenline.schemas.settings import Reading
from eigenline.sources.files.opening import File, kind_of, opened
from eigenline.sources.frames import Frame
from eigenline.sources.source import ReadOptions

READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat", "SAS transport": "read_xport"}
_LEAST_ITEMS = 3  # with the same labels, to be a rating scale


def statistical_file(file: File, settings: Reading, earlier: ReadOptions) -> Frame:
    """Return a Stata, SPSS or SAS file as a source in memory.

    A column whose values all have labels is read as those words, unless it is ordered or shares a rating scale.
    """
    import pyreadstat

    kind = kind_of(file)
    with opened(file.location) as stream:
        content = io.BytesIO(stream.read())
    try:
        frame, about = getattr(pyreadstat, READERS[kind])(content, encoding=settings.encoding or None)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as error:
        raise InputError(
            f"{file.location} cannot be read as a {kind} file ({error}). Save or copy it again."
        ) from error
    scales = Counter(tuple(labels.items()) for labels in about.variable_value_labels.values())
    for name, labels in about.variable_value_labels.items():
        ordered = about.variable_measure.get(name) in ("ordinal", "scale") or scales[*labels.items()] >= _LEAST_ITEMS
        if not ordered and frame[name].dropna().isin(list(labels)).all():
            frame[name] = frame[name].map(labels).astype("string")
    return Frame(frame, settings, earlier, file.location, kind)
