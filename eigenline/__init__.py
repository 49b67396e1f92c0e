"""Eigenline: PCA as a nightly pipeline, and as a scikit-learn estimator."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eigenline.estimator import AutoPCA, choose_k

__version__ = "0.1.0"
__all__ = ["AutoPCA", "choose_k"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line does not wait for scikit-learn.
    if name in __all__:
        from eigenline import estimator

        return getattr(estimator, name)
    raise AttributeError(f"module 'eigenline' has no attribute {name!r}")
