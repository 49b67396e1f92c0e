"""The published rules that compare the spectrum with what noise would give."""

import numpy as np
from scipy.special import gammaln

from eigenline.core import Array
from eigenline.core.rules.classic import PARTIAL
from eigenline.core.rules.evidence import Answer, Evidence
from eigenline.core.threads import one_blas_thread

_FEW = 16  # leading eigenvalues that Horn's rule tries before it simulates them all


def horn(evidence: Evidence) -> Answer:
    """Return the number of leading components that beat 95% of seeded random tables (Horn's parallel analysis)."""
    if evidence.spectrum.partial or not (evidence.categories or evidence.observed is not None):
        values, columns = evidence.standardized.eigenvalues, evidence.columns
    else:
        values, columns = evidence.structure.eigenvalues, evidence.structure.columns
    for leading in (_FEW, len(values)):
        chance = np.quantile(_null_spectra(evidence.rows - 1, columns, leading), 0.95, axis=0)[: len(values)]
        k = int(np.cumprod(values[: len(chance)] > chance + 1e-9).sum())
        if k < len(chance):
            break
    return Answer(k, "components larger than in 95% of random tables of this shape")


def _null_spectra(freedom: int, columns: int, leading: int) -> Array:
    """Return at least the ``leading`` eigenvalues of some random tables (tables by eigenvalues)."""
    rng = np.random.default_rng(0)
    short, long = sorted((freedom, columns))
    if short > 100 or short * columns > 30_000:
        from scipy.linalg import eigvalsh_tridiagonal

        # Dumitriu and Edelman's bidiagonal model has a Wishart spectrum, which at this size is a correlation's.
        spectra = []
        for _ in range(int(np.clip(20_000 // short, 5, 100))):
            main, side = rng.chisquare(long - np.arange(short)), rng.chisquare(np.arange(short - 1, 0, -1))
            diagonal, beside = main + np.append(0, side), np.sqrt(main[:-1] * side)
            few = {"select": "i", "select_range": (short - leading, short - 1), "tol": 1e-5 * long}
            values = eigvalsh_tridiagonal(diagonal, beside, **few if 12 * leading < short else {})[::-1]
            spectra.append(values * columns / diagonal.sum())
        return np.array(spectra)
    # Bartlett's triangular factor stands for the table, so the cost does not grow with the rows.
    roots = np.triu(rng.standard_normal((200 if short <= 40 else 100, short, columns)), 1)
    roots[:, range(short), range(short)] = np.sqrt(rng.chisquare(freedom - np.arange(short), (len(roots), short)))
    roots /= np.linalg.norm(roots, axis=1, keepdims=True)
    with one_blas_thread():
        return np.asarray(np.linalg.eigvalsh(roots @ roots.transpose(0, 2, 1))[:, ::-1], np.float64)


def gavish_donoho(evidence: Evidence) -> Answer:
    """Return the number of components above the best hard threshold for unknown noise (Gavish and Donoho 2014)."""
    if evidence.spectrum.partial:
        return PARTIAL
    aspect = min(evidence.rows, evidence.dimensions) / max(evidence.rows, evidence.dimensions)
    singular = np.sqrt(evidence.scree)
    threshold = np.polyval([0.56, -0.95, 1.82, 1.43], aspect) * np.median(singular)
    return Answer(int((singular > threshold).sum()), "components above the best threshold for denoising")


def minka(evidence: Evidence) -> Answer:
    """Return the k with the greatest evidence under probabilistic PCA, by Laplace's approximation (Minka 2000)."""
    values, rows, columns = evidence.scree, evidence.rows, evidence.dimensions
    if evidence.spectrum.rank < columns or columns < 2:
        return Answer(None, "it needs more rows than columns, and at least two columns that no others add up to")
    k = np.arange(1, columns)
    noise = np.cumsum(values[::-1])[::-1][1:] / (columns - k)
    free = columns * k - k * (k + 1) / 2

    def log(differences: Array) -> Array:
        return np.log(np.maximum(differences, 1e-300))

    to_later = np.cumsum(np.triu(log(values[:, None] - values), 1).sum(1))[:-1]
    among_kept = np.cumsum(np.triu(log(1 / values - 1 / values[:, None]), 1).sum(0))[:-1]
    to_noise = (columns - k) * np.tril(log(1 / noise[:, None] - 1 / values[:-1])).sum(1)
    halves = (columns - k + 1) / 2
    prior = np.cumsum(gammaln(halves) - np.log(np.pi) * halves) - k * np.log(2)
    fit = -rows / 2 * (np.cumsum(np.log(values))[:-1] + (columns - k) * np.log(noise))
    volume = (free + k) / 2 * np.log(2 * np.pi / rows) - (to_later + among_kept + to_noise) / 2
    return Answer(int(k[np.argmax(prior + fit + volume)]), "the most probable k if all columns have equal noise")


def onatski(evidence: Evidence) -> Answer:
    """Return the number of components before the last eigenvalue gap that noise cannot make (Onatski 2010)."""
    values = evidence.scree[: evidence.spectrum.rank]
    most = min(len(values) - 5, len(values) // 2, 30)
    if most < 1:
        return Answer(None, "it needs at least six components")
    k = most
    for _ in range(20):
        slope = np.polyfit(np.arange(k, k + 5) ** (2 / 3), values[k : k + 5], 1)[0]
        wide = np.flatnonzero(-np.diff(values[: most + 1]) >= 2 * abs(slope))
        k, before = int(wide[-1]) + 1 if len(wide) else 0, k
        if k == before:
            break
    return Answer(k, "the components before the last gap that noise cannot explain")
