"""A model as four arrays, for a service that has NumPy."""

import io
import warnings

import numpy as np

from eigenline.errors import InputError
from eigenline.model.model import Model
from eigenline.sinks.export.linear import LinearMap, missing_codes, scope_notes
from eigenline.words import listing, quoted


def as_arrays(model: Model) -> tuple[bytes, list[str]]:
    """Return an ``.npz`` file of ``columns``, ``mean``, ``scale`` and ``components``, and notes on its use.

    Raises InputError unless ``(x - mean) / scale @ components.T`` gives the scores of a row that has no gap.
    """
    columns, linear = model.columns, LinearMap.of(model)
    steps = {
        "encodes the levels of": [category.name for category in columns.categories],
        "transforms": list({**columns.transforms, **columns.changes}),
        "uses earlier rows of": columns.inputs if columns.lags else [],
        "learns from the gaps in": columns.telling_gaps,
    }
    if found := [f"{step} {listing(map(quoted, names))}" for step, names in steps.items() if names]:
        raise InputError(
            f"An .npz file can only centre, scale and multiply, and this model also {', and '.join(found)}. "
            "Export it to an .sql file, or score with `eigenline apply`."
        )
    notes = [
        f"(x - mean) / scale @ components.T gives {listing(model.output.names)}, where x has `columns` in their order.",
        "A row with a gap gets NaN, where `eigenline apply` would fill the gap.",
    ]
    if coded := missing_codes(model):
        described = (
            f"{' or '.join(f'{code:.10g}' for code in listed)} in {quoted(name)}" for name, listed in coded.items()
        )
        notes.append(f"Replace the missing codes with NaN first, or their rows get wrong scores: {listing(described)}.")
        warnings.warn(notes[-1], stacklevel=4)
    content = io.BytesIO()
    names, mean = np.array(columns.features), linear.mean.value
    np.savez(content, columns=names, mean=mean, scale=linear.scale, components=linear.weights.T)
    return content.getvalue(), notes + scope_notes(model)
