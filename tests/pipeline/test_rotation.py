import json

import numpy as np
import pandas as pd
import pytest

from eigenline import analyze


@pytest.mark.parametrize(("name", "k"), [("spi", 5), ("cope", 2)])
def test_promax_is_that_of_r(real_tables, name, k):
    expected = json.loads((real_tables / "expected" / f"{name}.json").read_text())["pearson"]["promax"]
    result = analyze(pd.read_csv(real_tables / f"{name}.csv").dropna(ignore_index=True), k=k, rotate="promax")
    loadings = result.table("rotated_loadings").iloc[:, 1:].to_numpy()
    signs = np.sign((loadings * expected["loadings"]).sum(0))
    np.testing.assert_allclose(loadings * signs, expected["loadings"], atol=0.005)
    correlations = result.table("factor_correlations").iloc[:, 1:]
    np.testing.assert_allclose(correlations * np.outer(signs, signs), expected["phi"], atol=0.005)
    scores = result.scores.filter(like="RC")
    np.testing.assert_allclose(scores[:50] * signs, expected["scores"], atol=0.02)
    np.testing.assert_allclose(scores.cov(), correlations, atol=1e-9)
    shares = [each["share"] for each in result.summary["components"] if each["rotated"]]
    np.testing.assert_allclose(np.array(shares) * len(loadings), expected["ss_loadings"], atol=0.005)
