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
        """Return the `time.monotonic` reading at which ``share`` of the budget will be spent, counting from now."""
        return time.monotonic() + self.seconds * share

    def allows(self, deadline: float) -> bool:
        """Return whether the deadline is still ahead, and set `reached` if it is not."""
        in_time = time.monotonic() < deadline
        self.reached |= not in_time
        return in_time


class Reducer(ABC):
    """A way to reduce scaled rows to k columns, for each k in `sizes`. The constructor fits it."""

    needs_target = False
    nested = True  # whether the reduction to k is the first k columns of a larger one
    prefix = ""  # of the new columns' names; empty if original columns are kept

    def __init__(self, scaled: Array, target: Target | None, sizes: Sequence[int], budget: Budget) -> None:
        self.sizes, self.budget = sizes, budget
        self.fit(scaled, target)

    @classmethod
    def why_not(cls, scaled: Array) -> str:
        """Return why the method does not suit these rows, or an empty string if it does."""
        return ""

    @classmethod
    def sizes_among(cls, sizes: Sequence[int]) -> list[int]:
        """Return those values of k that the method should be tried at."""
        return list(sizes)

    @abstractmethod
    def fit(self, scaled: Array, target: Target | None) -> None:
        """Learn the reduction from the training rows, for every k in `sizes`."""

    @abstractmethod
    def encode(self, scaled: Array, k: int) -> Array:
        """Return the rows reduced to k numbers each (rows by k)."""

    def rebuild(self, scaled: Array, k: int) -> Array:
        """Return the scaled rows as they come back from k numbers each. Methods that need a target are never asked."""
        raise NotImplementedError

    def columns(self, k: int) -> Indices | None:
        """Return the k original columns that are kept, or None if the method makes new ones."""
        return None
