"""Arrays and sparse matrices in the forms that the pipeline's steps take."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from attrs import evolve
from scipy.sparse import csr_array

from eigenline.core import AnyArray, Array, rules, sparse
from eigenline.core.cross_validation import folds
from eigenline.core.gaps.incomplete import MOST_FACTORS
from eigenline.pipeline.fit.assembly import Fit
from eigenline.pipeline.fit.decomposition import AllRows
from eigenline.pipeline.validate.scanning import Scanner
from eigenline.pipeline.validate.transforming import with_transforms
from eigenline.prepare.columns import Columns
from eigenline.schemas.settings import Settings
from eigenline.sources.block import Block
from eigenline.sources.read_log import ReadLog
from eigenline.sources.visiting import Visitor

NOT_FINITE = "X contains infinity or a value too large to square."
# The moments reveal an infinity.
AS_NUMBERS: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": False, "accept_sparse": "csr"}


def as_block(values: Array) -> Block:
    """Return an array as a `Block`, with its rows numbered from 0."""
    return Block(values, np.arange(len(values)))


def as_sparse(values: Any, missing: Any = None) -> sparse.Sparse:
    """Return a CSR array with each cell stored once, and NaN for the ``missing`` codes.

    The caller's arrays stay as they are.
    """
    table = csr_array(values, copy=missing is not None or not values.has_canonical_format)
    table.sum_duplicates()
    if missing is not None:
        if np.isin(0, missing):
            raise ValueError("0 cannot stand for a missing cell in a sparse X, which does not store its zeros.")
        table.data[np.isin(table.data, missing)] = np.nan
    return table


def sparse_rows(table: sparse.Sparse) -> sparse.SparseRows:
    """Return the digest of a sparse table. Raises ValueError if it holds an infinity."""
    rows = sparse.SparseRows((table,))
    with np.errstate(invalid="ignore", over="ignore"):
        if not np.isfinite(rows.variance).all():
            raise ValueError(NOT_FINITE)
    return rows


def beside(y: AnyArray, groups: Any) -> dict[str, pa.Array]:
    """Return the side columns for ``y`` and ``groups``, as numbers or text in the way that a file's are read."""
    target = pa.array(y, from_pandas=True)
    is_text = pa.types.is_string(target.type) or pa.types.is_large_string(target.type)
    target = target.cast(pa.string() if is_text else pa.float64(), safe=False)
    if len(target) - target.null_count < folds.LEAST_FOLDS or pc.min(target) == pc.max(target):
        raise ValueError("y needs at least three values, and more than one class or number.")
    if not is_text and np.isinf(target.drop_null().to_numpy()).any():
        raise ValueError("y contains infinity.")
    return {"target": target} | ({} if groups is None else {"group": pa.array(np.asarray(groups).astype(str))})


def fit_of(
    table: Block,
    standardize: bool,
    fill: str,
    request: rules.Request,
    linear_target: bool = False,
    with_vectors: Columns | None = None,
    robust: bool = False,
    preprocess: str = "none",
) -> Fit:
    """Return the pipeline's fit of an array. Constant columns stay, with no weight, so that shapes follow ``X``."""
    rows, columns = table.values.shape
    names = with_vectors.inputs if with_vectors else [f"x{number}" for number in range(columns)]
    with np.errstate(invalid="ignore", over="ignore"):
        stats = Scanner(columns, rows, True, linear_target).scan(table.blocks(), ReadLog()).stats(names)
        if not np.isfinite(stats.digest.variance).all():
            raise ValueError(NOT_FINITE)
    settings = Settings.model_validate(
        {"standardize": bool(standardize), "fill": fill, "k": str(request), "robust": robust, "transform": preprocess}
    )
    most = max(request, MOST_FACTORS) if isinstance(request, int) else None
    features = with_vectors or Columns(names, names)
    if preprocess != "none":
        transforms = with_transforms(features, settings, stats, "X").without_constants(stats).transforms
        features = evolve(features, transforms=transforms)
    return Fit(features, stats, settings, AllRows(table, Visitor()), most_components=most)
