"""What new rows are held against."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from attrs import frozen

from eigenline.core import Array
from eigenline.model.model import Model
from eigenline.prepare.columns import Columns
from eigenline.schemas.contract import Contract
from eigenline.sources.block import Block


@frozen(eq=False)
class InputSchema:
    """What a first batch fixed, which is all that reading a later one needs."""

    columns: Columns
    read_options: dict[str, str]
    contract: Contract
    latest: pd.DataFrame | None = None  # as in `Reference`


@frozen(eq=False)
class FittedRows:
    """A sample of the rows that a model was fitted to, in their order."""

    block: Block
    severity: Array  # of each, by the model's limits
    rows: int  # of the whole table


@frozen(eq=False)
class Reference:
    """A model, the contract that its rows met and, in a data set, its past."""

    model: Model
    contract: Contract
    trend: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()
    fitted: FittedRows | None = None  # for `apply`, which has no other past
    latest: pd.DataFrame | None = None  # each series' last values before a night, if the model reads changes

    @property
    def columns(self) -> Columns:
        """Return the columns that new rows must have, as the model reads them."""
        return self.model.columns

    @property
    def read_options(self) -> dict[str, str]:
        """Return what the model's files showed of how to read them, such as the decimal mark."""
        return self.model.read_options
