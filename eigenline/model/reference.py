"""What new rows are held against."""

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from eigenline.model.model import Model
from eigenline.prepare.columns import Columns
from eigenline.schemas.contract import Contract


@frozen(eq=False)
class InputSchema:
    """What a first batch fixed, which is all that reading a later one needs."""

    columns: Columns
    settled: dict[str, str]
    contract: Contract


@frozen(eq=False)
class Reference:
    """A model, the contract that its rows met and, in a data set, its past."""

    model: Model
    contract: Contract
    trend: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()

    @property
    def columns(self) -> Columns:
        return self.model.columns

    @property
    def settled(self) -> dict[str, str]:
        return self.model.settled
