"""A vector is scaled and reported as one column; --whiten; and k by the neighbours that are kept."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import eigenline
from eigenline.core.neighbours import Neighbours
from eigenline.errors import InputError
from eigenline.formats.model import read_model, write_model
from eigenline.pipeline.score.applying import transform

RNG = np.random.default_rng(0)
MATRIX = RNG.normal(size=(200, 4)) @ RNG.normal(size=(4, 16)) + RNG.normal(size=(200, 16))
MATRIX[:, 3] *= 1e-9  # a dead dimension
MATRIX[:, 5] = 0
FRAME = pd.DataFrame({"name": [f"text {number}" for number in range(200)], "v": list(MATRIX)})


def kept(before, after):
    found = (NearestNeighbors(n_neighbors=10).fit(rows).kneighbors()[1] for rows in (before, after))
    return np.mean([len(set(first) & set(second)) for first, second in zip(*found, strict=True)]) / 10


def scores_of(result):
    return result.scores.filter(regex=r"^PC\d").to_numpy()


def signed_like(found, expected):
    return found * np.sign((found * expected).sum(0))


def test_the_elements_share_a_scale_in_analyze_and_autopca():
    expected = PCA(3).fit(MATRIX)
    result, estimator = eigenline.analyze(FRAME, k=3), eigenline.AutoPCA(3).fit(FRAME[["v"]])
    assert_allclose(result.summary["shares"][:3], expected.explained_variance_ratio_)
    assert_allclose(estimator.transform(FRAME[["v"]][:9]), scores_of(result)[:9])
    assert estimator.components_.shape == (3, 16)


def test_a_vector_has_its_own_scale_beside_plain_columns():
    frame = FRAME.assign(price=1000 * RNG.normal(size=200), w=list(MATRIX[:, :2] / 50))
    scaled = [frame[["price"]] / frame["price"].std()]
    scaled += [own / np.sqrt(own.var(0, ddof=1).mean()) for own in (np.delete(MATRIX, 5, 1), MATRIX[:, :2])]
    expected = PCA(5).fit(np.hstack(scaled)).explained_variance_
    assert_allclose(eigenline.analyze(frame).summary["eigenvalues"][:5], expected)


def test_folds_do_not_scale_up_a_dead_dimension():
    target = MATRIX[:, 0] + RNG.normal(size=200)
    as_vector = eigenline.AutoPCA(cv=4, max_components=8).fit(FRAME[["v"]], target)
    unscaled = eigenline.AutoPCA(cv=4, max_components=8, standardize=False).fit(MATRIX, target)
    assert_allclose(as_vector.cv_scores_, unscaled.cv_scores_)


def test_banking_keeps_the_known_shares_of_neighbours(real_tables):
    rows = np.stack(pd.read_parquet(real_tables / "banking.parquet")["embedding"]).astype(float)
    neighbours, scores = Neighbours.of(rows), PCA(96, svd_solver="full").fit_transform(rows)
    assert [round(neighbours.share_kept(scores[:, :k]), 3) for k in (32, 64, 96)] == [0.751, 0.857, 0.907]


@pytest.mark.parametrize("share", [0.5, 0.8, 1])
def test_k_is_the_smallest_that_keeps_the_neighbours(share):
    scores = PCA().fit_transform(MATRIX)
    k = next(k for k in range(1, 17) if kept(MATRIX, scores[:, :k]) >= share)
    summary = eigenline.analyze(FRAME, k=f"neighbours={share}").summary
    assert (summary["k"], summary["k_rule"]) == (k, "neighbours")
    assert summary["neighbours"]["kept"] == pytest.approx(kept(MATRIX, scores[:, :k]))
    assert eigenline.AutoPCA(f"neighbours={share}", standardize=False).fit(MATRIX).n_components_ == k


def test_too_few_rows_have_no_neighbours_to_keep():
    with pytest.raises(InputError, match="more than 11 rows"):
        _ = eigenline.analyze(FRAME[:11], k="neighbours=0.9").summary
    assert eigenline.analyze(FRAME, k="neighbours=0.9").apply(FRAME[:2]).summary["neighbours"] is None


def test_whitened_scores_are_those_of_scikit_learn_in_every_way_in(tmp_path):
    result, expected = eigenline.analyze(FRAME, k=3, whiten=True), PCA(3, whiten=True).fit_transform(MATRIX)
    scores = scores_of(result)
    assert_allclose(signed_like(scores, expected), expected, atol=1e-9)
    assert result.summary["neighbours"]["kept"] == pytest.approx(kept(MATRIX, expected))
    np.save(tmp_path / "new.npy", MATRIX[:5])
    assert_allclose(scores_of(result.apply(tmp_path / "new.npy")), scores[:5])
    write_model(result._model[0], tmp_path)
    for rows in (FRAME[:5], MATRIX[:5]):  # as the MLflow model scores them
        assert_allclose(transform(read_model(tmp_path), rows), scores[:5])


def test_whitening_changes_no_rank_and_no_prediction():
    frame = pd.DataFrame(MATRIX[:, 6:]).add_prefix("x").assign(y=np.where(MATRIX[:, 0] > 0, "a", "b"))
    plain, white = (eigenline.analyze(frame, target="y", k=3, rank_by="index", whiten=own) for own in (False, True))
    pd.testing.assert_frame_equal(*(own.scores.drop(columns=["PC1", "PC2", "PC3"]) for own in (plain, white)))


@pytest.mark.parametrize("more", [{}, {"segments": "3", "rotate": "varimax", "higher_is_better": "v", "k": 3}])
@pytest.mark.parametrize("plain", [{}, {"price": MATRIX[:, 0] + MATRIX[::-1, 1]}])
def test_no_element_is_named_in_the_report(plain, more, monkeypatch):
    monkeypatch.setattr("eigenline.report.pages.run.chart_script", lambda cache: "")
    frame = FRAME.assign(v=[None, 4 * MATRIX[1], *MATRIX[2:]], **plain)
    result = eigenline.analyze(frame, **more)
    assert not re.findall(r"\bv\[\d+\]", result.report + repr(result))
    assert result.summary["excluded"]["1 of the 16 numbers in v"] == "constant at 0"
    assert result.summary["filled"] == {"v": 1}
    assert result.scores["blamed"][1].split(", ").count("v") == 1
    assert "v unusual" in result.summary["verdict"]
