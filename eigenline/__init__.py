"""Eigenline: PCA as a nightly pipeline, as a library, and as a scikit-learn estimator."""

from importlib import import_module
from typing import Any

from eigenline.version import __version__

# Loaded on first use, so that the command line does not wait for pandas or scikit-learn.
_HOMES = {
    "analyze": "library.result",
    "load": "library.result",
    "Result": "library.result",
    "Watch": "library.watch",
    "AutoPCA": "estimator.pca",
    "choose_k": "estimator.choosing",
}
__all__ = ["__version__", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"eigenline.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'eigenline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
