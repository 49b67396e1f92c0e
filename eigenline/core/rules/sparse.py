"""The rules on a sparse table. With few columns they see what they would see of a dense one."""

import numpy as np
from attrs import evolve

from eigenline.core import rules
from eigenline.core.moments import MOST_COLUMNS_FOR_MOMENTS
from eigenline.core.rules.evidence import Answer, Evidence
from eigenline.core.rules.factors import noise_edge
from eigenline.core.sampling import sample_capacity, sample_positions
from eigenline.core.scaling import Scaling
from eigenline.core.sparse import Sparse, SparseRows, decompose_sparse, leading
from eigenline.core.spectrum import PARTIAL_COMPONENTS, Spectrum, decompose

_FIRST_TRY, _FLIPS, _ROUGH = 12, 3, 1e-2  # components computed at first; draws of random signs; the solver's tolerance
_MOST_COLUMNS_WHEN_WIDE = 2000


def answer(request: rules.Request, rows: SparseRows, standardize: bool) -> tuple[Answer, Spectrum]:
    """Return the k that a request comes to, and the spectrum behind it, which may lack loadings or be rough."""
    scaling, width = Scaling.fit(rows, standardize), len(rows.variance)
    if not isinstance(request, int) and width <= np.clip(rows.count, _MOST_COLUMNS_WHEN_WIDE, MOST_COLUMNS_FOR_MOMENTS):
        table: Sparse = rows.parts[0]
        sample = table[sample_positions(rows.count, sample_capacity(width))].toarray()
        evidence = Evidence(rows.moments, scaling, decompose(rows.moments, scaling), sample)
        return rules.answer(request, evidence), evidence.spectrum

    def evidence_of(spectrum: Spectrum) -> Evidence:
        return Evidence(rows, scaling, spectrum, np.empty((0, width)))

    if isinstance(request, int):
        spectrum = decompose_sparse(rows, scaling, min(request, rows.count, width))
        return rules.answer(request, evidence_of(spectrum)), spectrum
    if against_chance := request in ("auto", "horn"):
        scaling = Scaling.fit(rows)
    edge = _flipped_edge(rows, scaling) if request == "auto" else np.inf
    for most in [_FIRST_TRY, 4 * _FIRST_TRY, PARTIAL_COMPONENTS] if against_chance else [PARTIAL_COMPONENTS]:
        spectrum = decompose_sparse(rows, scaling, most, whole=request != "auto", tolerance=_ROUGH)
        if request == "auto":
            found = Answer(int((spectrum.eigenvalues > edge).sum()), "components larger than with random signs")
        else:
            found = rules.answer(request, evidence_of(spectrum))
        if not spectrum.partial or (found.k or 0) < most:
            return found, spectrum
    return evolve(found, reason=f"{found.reason}; no more were computed"), spectrum


def _flipped_edge(rows: SparseRows, scaling: Scaling) -> float:
    """Return the largest eigenvalue that noise gives, by sign-flip parallel analysis (Hong, Sheng and Dobriban).

    Random signs undo the factors, but keep the table sparse and keep each row's and column's share of the noise.
    """
    table, centre = rows.scaled(scaling)
    if not table.nnz:
        return np.inf
    table.data /= np.sqrt(1 + centre**2)[table.indices]  # the signs turn each column's mean into variance
    rng, largest = np.random.default_rng(0), 0.0
    for _ in range(_FLIPS):
        table.data *= rng.choice([-1.0, 1.0], table.nnz)
        largest = max(largest, leading(table, np.zeros_like(centre), 1, _ROUGH)[0][0] / (rows.count - 1))
    # From the Tracy-Widom law's mean to its upper 1% point, and a little for the rough solver.
    usual, rare = (noise_edge(rows.count, len(centre), 0, quantile) for quantile in (-1.2, 2.0))
    return 1.01 * largest * rare / usual
