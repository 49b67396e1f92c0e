"""Small pieces of English shared by messages, notes and the report."""

from collections.abc import Iterable

_METRIC_WORDS = {
    "neg_log_loss": "log loss",
    "neg_root_mean_squared_error": "RMSE",
    "neg_reconstruction_rmse": "reconstruction error",
    "r2": "R²",
}


def count(number: int, noun: str, plural: str = "") -> str:
    """``1 row``, ``1,200 rows``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Iterable[str], most: int = 6) -> str:
    """``a, b and c``, or ``a, b and 7 more``."""
    items = list(names)
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(text: object, most: int = 60) -> str:
    """A user's text inside a message: in quotes, on one line, and not endless."""
    value = str(text)
    return repr(value if len(value) <= most else value[:most] + "…")


def size(number: float) -> str:
    """A number of bytes."""
    return f"{number / 1e9:,.1f} GB" if number >= 1e9 else f"{number / 1e6:,.0f} MB"


def metric_name(metric: str) -> str:
    return _METRIC_WORDS.get(metric, metric.removeprefix("neg_").replace("_", " "))


def shown(metric: str, score: float) -> str:
    """A score as people say it: a loss without scikit-learn's minus sign."""
    return f"{-score if metric.startswith('neg_') else score:.{'4g' if metric.startswith('neg_') else '3f'}}"
