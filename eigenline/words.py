"""Small pieces of English shared by messages, notes and the report."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

_METRIC_WORDS = {
    "neg_log_loss": "log loss",
    "neg_root_mean_squared_error": "RMSE",
    "neg_reconstruction_rmse": "reconstruction error",
    "r2": "R²",
    "auc": "AUC",
    "roc_auc": "AUC",
}


def count(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun: ``1 row``, ``1,200 rows``."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listing(names: Iterable[str], most: int = 6, conjunction: str = "and") -> str:
    """Return the names as a phrase: ``a, b and c``, or after ``most`` of them, ``a, b and 7 more``."""
    items = list(names)
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def quoted(text: object, most: int = 60) -> str:
    """Return a user's text for a message: in quotes, on one line, and cut after ``most`` characters."""
    value = str(text)
    return repr(value if len(value) <= most else value[:most] + "…")


def about_batch(batch: str, sentence: str) -> str:
    """Return the sentence, led by the batch's name unless it has that already."""
    return sentence if re.search(rf"(^|/){re.escape(batch)}[:,/ ]", sentence) else f"{batch}: {sentence}"


def shortened(names: Sequence[str], most: int = 24) -> list[str]:
    """Return a label of at most ``most`` characters for each name.

    Names that start alike lose what they share, and not what differs.
    """
    labels, seen = _cut(list(names), most), Counter[str]()
    sizes = Counter(labels)
    for at, label in enumerate(labels):
        if sizes[label] > 1 and label != names[at]:
            seen[label] += 1
            labels[at] = f"{label[: most - 4]} #{seen[label]}"
    return labels


def _cut(names: list[str], most: int) -> list[str]:
    """Return the names cut to ``most`` characters, dropping the shared middle of those that would then be alike."""
    head, alike, labels = max(most // 5, 2), defaultdict(list), dict[str, str]()
    for name in dict.fromkeys(names):
        alike[name[:head]].append(name)
    for start, group in alike.items():
        labels |= {name: name if len(name) <= most else name[: most - 1] + "…" for name in group}
        if len({labels[name] for name in group}) < len(group) and most > head + 3:
            first, last = min(group), max(group)
            shared = first[: next((at for at, letter in enumerate(first) if letter != last[at]), len(first))]
            word = len(shared) - len(shared.rstrip("0123456789"))  # a number stays whole
            skip = min(len(shared) - word, max(map(len, group)) - (most - head - 1))
            if skip > head:
                rests = [start + "…" + rest for rest in _cut([name[skip:] for name in group], most - head - 1)]
            else:  # they differ early, and again late
                rests = [name[: most // 2] + "…" + name[most // 2 + 1 - most :] for name in group]
            labels |= {name: rest for name, rest in zip(group, rests, strict=True) if len(name) > most}
    return [labels[name] for name in names]


def size(number: float) -> str:
    """Return a number of bytes as text, in MB or GB."""
    return f"{number / 1e9:,.1f} GB" if number >= 1e9 else f"{number / 1e6:,.0f} MB"


def metric_name(metric: str) -> str:
    """Return a metric's name as people say it, such as "RMSE" for ``neg_root_mean_squared_error``."""
    return _METRIC_WORDS.get(metric, metric.removeprefix("neg_").replace("_", " "))


def shown(metric: str, score: float) -> str:
    """Return a score as text, with a loss shown without scikit-learn's minus sign."""
    if not metric.startswith("neg_"):
        return f"{score:z.3f}"
    return f"{-score:,.0f}" if 1000 <= abs(score) < 1e12 else f"{-score:z.4g}"
