"""The level that a given share of new values will exceed, from values whose tail may be of any weight."""

import numpy as np
from scipy.special import chdtri

from eigenline.core import Array

_DOUBT = 60  # a limit from few independent values is too low more often than it is too high


def upper_limit(values: Array, share: float, freedom: float, independent: float | None = None) -> float:
    """Return the level that ``share`` of new values will exceed.

    It is the observed quantile of the positive ``values``, or the one that their tail leads to where that is higher.

    The tail is that of a chi-square with ``freedom`` degrees, raised to whatever power fits the highest values.
    The power is 1 for normal rows. ``independent`` is how many values serial ones are worth.
    """
    count, falling = len(values), np.sort(values)[::-1]
    independent = independent or count
    share /= 1 + _DOUBT / independent
    top = int(min(max(3 * np.sqrt(count), 4 * share * count), count // 2))
    seen = np.log(falling[: top + 1])
    highest = 0.56 * np.sqrt(count / independent)  # the expected rank, which is less extreme in a series
    normal = np.log(chdtri(freedom, (np.arange(top + 1) + highest) / count))
    wanted = np.log(chdtri(freedom, share))
    power = max((seen - seen[-1]).sum() / (normal - normal[-1]).sum(), 1)
    # A tail that looks heavy beyond chance is mostly heavier still past the highest value.
    error = 1 / np.sqrt(top)
    power += max(power - 1 - error, 0) * 5 * error * max(1 - 2 * share * count, 0)
    fitted = min(seen[-1] + power * (wanted - normal[-1]), seen[0] + power * max(wanted - normal[0], 0))
    return float(max(np.exp(fitted), np.quantile(values, 1 - share, method="weibull")))


def independent_values(series: Array) -> float:
    """Return how many independent values a series is worth, by its lag-1 correlation."""
    centred = series - series.mean()
    following = np.clip(centred[1:] @ centred[:-1] / (centred @ centred + 1e-300), 0, 0.99)
    return float(len(series) * (1 - following) / (1 + following))
