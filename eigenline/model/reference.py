"""What new rows are held against."""

from collections.abc import Sequence
from typing import Any

from attrs import frozen

from eigenline.core.monitoring.alarms import Measures
from eigenline.model.model import Model
from eigenline.schemas.contract import Contract


@frozen(eq=False)
class Reference:
    """A model, the contract that its rows met and, in a data set, its past."""

    model: Model
    contract: Contract
    history: list[Measures] | None = None
    trend: Sequence[dict[str, Any]] = ()
    notes: Sequence[str] = ()
