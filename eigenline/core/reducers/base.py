"""What every reducer offers. All of them work on scaled rows, and are fitted by being made."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from attrs import define

from eigenline.core import Array, Indices
from eigenline.core.cross_validation.target import Target


@define
class Budget:
    """The seconds that one fit of a slow method may take, and whether any fit ran out of them."""

    seconds: float
    reached: bool = False

    def deadline(self, share: float) -> float:
        return time.monotonic() + self.seconds * share

    def allows(self, deadline: float) -> bool:
        in_time = time.monotonic() < deadline
        self.reached |= not in_time
        return in_time


class Reducer(ABC):
    needs_target = False
    nested = True  # whether the reduction to k is the first k columns of a larger one
    prefix = ""  # of the new columns' names; empty if original columns are kept

    def __init__(self, scaled: Array, target: Target | None, sizes: Sequence[int], budget: Budget) -> None:
        self.sizes, self.budget = sizes, budget
        self.fit(scaled, target)

    @classmethod
    def why_not(cls, scaled: Array) -> str:
        """Why the method does not suit these rows; empty if it does."""
        return ""

    @classmethod
    def sizes_among(cls, sizes: Sequence[int]) -> list[int]:
        return list(sizes)

    @abstractmethod
    def fit(self, scaled: Array, target: Target | None) -> None: ...

    @abstractmethod
    def encode(self, scaled: Array, k: int) -> Array: ...

    def rebuild(self, scaled: Array, k: int) -> Array:
        """The rows as they come back from k numbers. Methods that need a target are never asked."""
        raise NotImplementedError

    def columns(self, k: int) -> Indices | None:
        """The original columns that are kept, for a method that keeps any."""
        return None
