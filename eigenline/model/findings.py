"""Something that a step noticed. `report.notes` has the sentence for each kind."""

from collections.abc import Mapping, Sequence
from typing import Any

from attrs import Factory, frozen


@frozen
class Finding:
    kind: str
    columns: Sequence[str] = ()
    figures: Mapping[str, Any] = Factory(dict)
