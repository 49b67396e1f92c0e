import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

from eigenline import analyze
from eigenline.core.clustering import hcpc, islands, matched_labels, most_parted
from eigenline.formats.model import read_model, write_model
from eigenline.pipeline.score.applying import transform


def blobs(rows, seed=0, shares=(0.5, 0.3, 0.2)):
    rng = np.random.default_rng(seed)
    truth = rng.choice(len(shares), rows, p=shares)
    centres = 3 * np.random.default_rng(1).normal(size=(4, 8))
    return pd.DataFrame(centres[truth] + rng.normal(size=(rows, 8))).add_prefix("x"), truth


@pytest.mark.parametrize("name", ["usarrests", "decathlon"])
def test_segments_and_v_tests_are_those_of_hcpc(real_tables, reference, name):
    answers = json.loads((real_tables / "expected" / f"{name}_hcpc.json").read_text())
    table, expected = pd.read_csv(reference / f"{name}.csv")[answers["variables"]], answers["auto"]
    result = analyze(table.set_axis(answers["row_ids"]), k=answers["n_components"], segments="auto")
    assert adjusted_rand_score(result.scores["segment"], expected["clusters"]) == 1
    theirs, profiles = dict(zip(result.scores["segment"], expected["clusters"], strict=True)), result.table("segments")
    for each in result.summary["segments"]["each"]:
        own, label = profiles[profiles["segment"] == each["segment"]], theirs[each["segment"]]
        assert dict(zip(own["column"], own["v_test"], strict=True)) == pytest.approx(expected["v_tests"][str(label)])
        assert (each["typical"], each["rows"]) == (expected["paragons"][label - 1], expected["sizes"][label - 1])


def test_a_long_table_is_segmented_through_its_sample_and_described_in_levels():
    table, truth = blobs(50_000)
    result = analyze(table.assign(plan=np.array(["basic", "plus", "pro"])[truth]), segments="auto", k=2)
    labels, found = result.scores["segment"], result.summary["segments"]
    assert adjusted_rand_score(labels, truth) > 0.99
    assert found["real"]
    assert [each["rows"] for each in found["each"]] == labels.value_counts().sort_index().tolist()
    assert {each["traits"][0]["level"] for each in found["each"]} == {"basic", "plus", "pro"}
    assert result.apply(table[:3]).scores["segment"].tolist() == labels[:3].tolist()


def test_the_order_of_the_rows_changes_no_label():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 4))).add_prefix("x")
    first, second = (
        analyze(own, segments=4, k=2) for own in (table, table.sample(frac=1, random_state=0).reset_index(names="id"))
    )
    assert second.scores.sort_values("id")["segment"].tolist() == first.scores["segment"].tolist()
    assert "no real clusters" in first.summary["answer"][0]


@pytest.mark.parametrize("cloud", ["normal", "uniform", "lognormal"])
def test_one_cloud_has_no_real_clusters_whatever_its_shape(cloud):
    draw = getattr(np.random.default_rng(0), cloud)
    clouds = [draw(size=(rows, width)) for rows in (60, 300, 1000) for width in (1, 2, 5)]
    assert [islands(points, hcpc(points)).max() for points in clouds] == [0] * 9
    assert [most_parted(points) for points in clouds] == [None] * 9


def test_two_clusters_are_two_segments_unless_more_are_asked_for():
    table, truth = blobs(600, shares=(0.6, 0.4))
    result = analyze(table, segments="auto")
    assert adjusted_rand_score(result.scores["segment"], truth) == 1
    assert any("only the 1 kept component" in note for note in result.summary["notes"])
    assert "in 2 real clusters" in analyze(table, segments=3).summary["answer"][0]


@pytest.mark.parametrize("groups", [2, 3, 4])
def test_clusters_in_a_column_that_shares_nothing_are_found_and_never_denied(groups, tmp_path):
    rng = np.random.default_rng(groups)
    truth = rng.integers(0, groups, 450)
    table = pd.DataFrame(rng.normal(size=(450, 1)) + 0.6 * rng.normal(size=(450, 4))).add_prefix("x")
    table["e"] = 12 * truth + rng.normal(size=450)
    result = analyze(table, segments="auto")
    assert adjusted_rand_score(result.scores["segment"], truth) == 1
    assert result.summary["segments"]["real"]
    write_model(result._model[0], tmp_path)
    assert transform(read_model(tmp_path), table[:9])["segment"].tolist() == result.scores["segment"][:9].tolist()
    assert "The rows do fall into groups by e." in analyze(table, segments="auto", k=1).summary["answer"][0]


def test_a_new_cluster_gets_a_label_that_was_never_used():
    overlap = np.array([[0, 9], [1, 0], [8, 1]])
    assert matched_labels(overlap, np.array([2, 5])).tolist() == [5, 6, 2]


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="only 4 different rows"):
        _ = analyze(blobs(4)[0], segments=5).scores
