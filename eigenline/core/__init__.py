"""The mathematics, on arrays. Nothing here reads a file, prints, or knows Prefect or MLflow."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
AnyArray = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)
