"""`choose_k`: one rule's answer for an array."""

from typing import Any

from scipy.sparse import issparse
from sklearn.utils import check_array

from eigenline.core import rules
from eigenline.core.rules import sparse as sparse_rules
from eigenline.estimator.inputs import AS_NUMBERS, as_block, as_sparse, fit_of, sparse_rows


def choose_k(X: Any, rule: str | float = "auto", standardize: bool = True) -> int:
    """Return the number of components in ``X`` (rows by columns), by a named rule or a share of the variance.

    The answer is 0 when the columns share no structure. A rule that cannot apply raises ``ValueError``.
    """
    request = rules.parse_request(rule)
    values = check_array(X, ensure_min_samples=2, **AS_NUMBERS)
    if issparse(values):
        return rules.insist(request, sparse_rules.answer(request, sparse_rows(as_sparse(values)), standardize)[0])
    evidence = fit_of(as_block(values), standardize, "model", request).evidence
    return rules.insist(request, rules.answer(request, evidence))
