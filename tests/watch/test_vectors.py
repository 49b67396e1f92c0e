"""A vector is watched as one column."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import eigenline
from eigenline.formats.watch import read_memory, write_memory

TOPICS = np.random.default_rng(0).normal(size=(30, 24))


def night(seed, rows=120, new=0.0):
    """Return rows about the first 20 topics, of which a share is about the other ten."""
    rng = np.random.default_rng(seed)
    topics = np.where(np.arange(rows) < new * rows, rng.integers(20, 30, rows), rng.integers(0, 20, rows))
    vectors = TOPICS[topics] + rng.normal(size=(rows, 24))
    return pd.DataFrame({"text": [f"text {seed} {row}" for row in range(rows)], "meaning": list(vectors)})


@pytest.fixture(scope="module")
def watch():
    watch = eigenline.Watch()
    assert [watch.observe(night(seed)).status for seed in range(8)] == ["ok"] * 8
    return watch


def test_new_topics_alarm_and_unchanged_nights_do_not(watch):
    assert [watch.judge(night(seed)).status for seed in range(10, 16)] == ["ok"] * 6
    verdict = watch.judge(night(20, new=0.3))
    assert (verdict.status, verdict.columns) == ("alarm", ["meaning"])
    assert verdict.verdict.startswith("meaning has rows of a new kind")
    assert verdict.flagged[:36].sum() > 3 * verdict.flagged[36:].sum()


def test_one_earlier_night_is_enough_and_a_stream_with_new_themes_every_night_settles():
    watch, statuses = eigenline.Watch(), []
    for seed in range(10):
        rows, rng = night(seed), np.random.default_rng([seed, 1])
        theme = rng.normal(size=24) + rng.normal(size=(40, 24))
        statuses.append(watch.observe(rows.assign(meaning=[*theme, *rows["meaning"][40:]])).status)
    assert statuses[1] == "alarm"
    assert statuses[4:] == ["ok"] * 6


def test_a_known_topic_that_floods_a_night_alarms(watch):
    rows = night(21)
    rows["meaning"] = [*(TOPICS[0] + np.random.default_rng(1).normal(size=(50, 24))), *rows["meaning"][50:]]
    assert watch.judge(rows).verdict.startswith("meaning has many rows of a kind that was rare")


@pytest.mark.parametrize(
    ("filler", "words"), [(None, "meaning missing in 25%"), (np.zeros(24), "meaning is one and the same list in 24%")]
)
def test_lists_that_are_missing_or_all_alike_are_one_finding(watch, filler, words):
    rows = night(22)
    verdict = watch.judge(rows.assign(meaning=[*[filler] * 30, *rows["meaning"][30:]]))
    assert verdict.columns == ["meaning"]
    assert verdict.verdict.startswith(words)


def test_the_vectors_are_remembered_on_disk_and_in_a_pickle(watch, tmp_path):
    write_memory(watch._memory, tmp_path)
    reopened, rows = copy.copy(watch), night(20, new=0.3)
    reopened._memory = read_memory(tmp_path)
    assert reopened.judge(rows).verdict == pickle.loads(pickle.dumps(watch)).judge(rows).verdict
    assert reopened.judge(rows).status == "alarm"


def test_every_row_of_a_long_night_is_judged(watch, monkeypatch):
    monkeypatch.setattr("eigenline.core.sampling._ROWS", 50)
    monkeypatch.setattr("eigenline.core.sampling._LEAST_ROWS", 50)
    rows = night(23)
    far = [9 + vector if row % 40 == 0 else vector for row, vector in enumerate(rows["meaning"])]
    verdict = watch.judge(rows.assign(meaning=far))
    assert verdict.flagged[::40].all()
    assert verdict.flagged.sum() < 8


def test_apply_holds_new_rows_against_the_fitted_ones():
    fitted = eigenline.analyze(night(0, 600))
    assert fitted.apply(night(1)).summary["status"] == "ok"
    summary = fitted.apply(night(2, new=0.3)).summary
    assert summary["alarm_columns"] == ["meaning"]
    assert "meaning[" not in summary["verdict"]
