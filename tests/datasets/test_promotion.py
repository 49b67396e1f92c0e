"""Columns that `promote` takes in or leaves out, and taking that back."""

import pytest

from tests.datasets.feeds import Feed, readings
from tests.datasets.test_life import command


@pytest.fixture
def feed(inbox, monkeypatch):
    monkeypatch.setattr(
        "eigenline.datasets.nights.recovery.reconcile", lambda *_, **__: None
    )  # which would open MLflow
    inbox.put("1.csv", readings("2026-03-01", 48).drop(index=7))
    feed = Feed(inbox.folder, since="time", exclude=["serial"])
    feed.nightly()
    return feed


def with_new(rows):
    return rows.assign(new=rows["a"] + rows["b"] ** 2)


def test_going_back_undoes_a_drop(feed, inbox):
    command(feed, "promote", drop=["c", "serial"])
    inbox.put("2.csv", readings("2026-03-02", 48, first=48))
    assert feed.nightly()[0]["features"] == ["a", "b", "d"]
    command(feed, "promote", back=True)
    inbox.put("3.csv", readings("2026-03-03", 48, first=96))
    (night,) = feed.nightly()
    assert (night["features"], night["reference"], feed.store.read().exclude) == (list("abcd"), 1, ["serial"])


@pytest.fixture
def adopted(feed, inbox):
    inbox.put("2.csv", with_new(readings("2026-03-02", 48, first=48)))
    feed.nightly()
    command(feed, "promote", adopt=["new"], last=1)
    return feed


def test_late_rows_of_a_day_before_an_adopted_column_are_scored_with_a_gap(adopted, inbox):
    inbox.put("late.csv", readings("2026-03-01", 48)[7:8])
    (night,) = adopted.nightly()
    assert (night["status"], night["rows"], night["replaces"], night["filled"]["new"]) == ("ok", 48, 1, 48)
    assert adopted.history()["score"].count() == 96


def test_a_new_day_needs_the_adopted_column_until_that_is_taken_back(adopted, inbox):
    inbox.put("3.csv", readings("2026-03-03", 48, first=96))
    (night,) = adopted.nightly()
    assert (night["status"], "is missing 'new'" in night["verdict"], adopted.nightly()) == ("rejected", True, [])
    command(adopted, "promote", back=True)
    assert [(each["status"], each["rows"]) for each in adopted.nightly()] == [("ok", 48)]
    assert adopted.store.ledger().unfixed == []
