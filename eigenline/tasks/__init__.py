"""The pipeline's steps as Prefect tasks, for our flows and for your own. See docs/your-own-stack.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigenline.tasks.public import choose_k, decompose, rank, score, standardize, track, validate

__all__ = ["choose_k", "decompose", "rank", "score", "standardize", "track", "validate"]


def __getattr__(name: str) -> Any:
    """Load the tasks on first use. Importing Prefect fixes its settings, and some modules here need none of it."""
    if name in __all__:
        return getattr(import_module("eigenline.tasks.public"), name)
    raise AttributeError(f"module 'eigenline.tasks' has no attribute {name!r}")
