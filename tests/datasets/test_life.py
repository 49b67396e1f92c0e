"""A data set from its backfill to its removal, through the real flow."""

import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eigenline.cli import datasets as commands
from eigenline.datasets.nights import history
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError
from tests.datasets.test_datasets import BareSite, Site
from tests.postgres import PASSWORD
from tests.support import ROOT, Plant, drop, factor_table, output


def history_of(site):
    return pd.read_parquet(site.store.describe(1)["history"])


def command(site, name, **options):
    defaults = {"json": False, "back": False, "night": None, "last": None, "adopt": None, "drop": None, "yes": False}
    arguments = Namespace(command=name, name=site.store.name, **defaults | options)
    getattr(commands, "pause" if name == "resume" else name)(arguments)


def test_a_table_is_backfilled_and_each_row_is_written_back_once(flows, tmp_path, postgres, monkeypatch, webhook):
    monkeypatch.setattr("eigenline.flows.datasets._IN_FULL", 1)
    times = pd.date_range("2026-03-01", periods=5 * 96, freq="15min", tz="UTC")
    rows = Plant(rows=len(times), columns=5).night().assign(id=np.arange(len(times)), at=times)
    rows.loc[96:191, "s01"] = 1.5
    postgres.put("readings", rows[:384].drop(200))
    site = Site(flows, tmp_path)
    options = {"table": "readings", "since": "at", "to": postgres.url, "timezone": "UTC", "notify": webhook[0]}
    commands.define(site.store.name, postgres.url, options | {"keep": 1}, replace=True)

    handled = site.nightly()
    assert [(each["date"][-2:], each["rows"]) for each in handled] == [("01", 96), ("02", 96), ("03", 95), ("04", 96)]
    assert (handled[1]["alarm_columns"], webhook[1]) == (["s01"], []), "what ended long ago is no news"
    assert ["scree.png" in each["files"] for each in handled] == [False, False, False, True]

    postgres.put("readings", rows.loc[[200, *range(384, 480)]], "append")
    postgres.execute("ALTER TABLE eigenline_scores ADD CONSTRAINT full_up CHECK (night < 0) NOT VALID")
    again, newest = site.nightly()
    assert (again["rows"], again["replaces"], site.state.name) == (96, 3, "Failed")
    assert "Night 3 (2026-03-03) was run again, whole: 1 row came late." in again["notes"]
    assert len(postgres.frame("SELECT id FROM eigenline_scores")) == 383, "a failed write changes nothing"
    postgres.execute("ALTER TABLE eigenline_scores DROP CONSTRAINT full_up")
    assert (site.nightly(), site.state.name, Path(again["result"]).exists()) == ([], "NothingNew", False)

    written, kept = postgres.frame("SELECT * FROM eigenline_scores ORDER BY id"), history_of(site).sort_values("id")
    for each in (written, kept):
        assert each["id"].tolist() == rows["id"].tolist()
        assert each["night"].tolist() == np.repeat([1, 2, 3, 4, 6], 96).tolist()
        assert each["night_date"].tolist() == times.date.tolist()
    np.testing.assert_allclose(kept["score"], written["PC1"])
    assert kept["at"].tolist() == times.tz_localize(None).tolist()
    assert kept["rank"].tolist() == written.groupby("night")["PC1"].rank(ascending=False).tolist()
    assert written["flagged"][384:].tolist() == output(newest, "scores.parquet")["flagged"].tolist()
    home = site.store.folder.parent.parent
    assert not [path for path in home.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()]


def test_a_correction_new_columns_a_pause_and_the_removal(flows, tmp_path, monkeypatch, capsys):
    site, out = Site(flows, tmp_path), tmp_path / "out"
    site.define(out=str(out))
    days = [factor_table(40, 6, seed=0) + factor_table(40, 6, seed=seed) / 9 for seed in range(1, 5)]
    days = [day.assign(shop=[f"shop {n}" for n in range(40)]) for day in days]
    drop(days[0].drop(columns="x5"), site.inbox / "2026-03-01.csv")
    drop(days[1], site.inbox / "2026-03-02.csv")
    site.nightly()
    command(site, "pause")
    drop(days[0].drop(columns="x5")[:30], site.inbox / "2026-03-01.csv")
    assert (site.nightly(), site.state.name, site.store.describe(1)["paused"]) == ([], "Paused data set", True)
    command(site, "resume")
    (corrected,) = site.nightly()
    assert set(output(corrected, "scores.parquet")["night"]) == {1}
    before = history_of(site)
    assert before.groupby("night").size().to_dict() == {1: 30, 2: 40}

    with pytest.raises(InputError, match="has numbers in 'x9'"):
        command(site, "promote", adopt=["x9"])
    command(site, "promote", adopt=["x5"], drop=["x0"], last=3)
    drop(days[2].drop(columns="x0"), site.inbox / "2026-03-03.csv")
    (summary,) = site.nightly()
    assert (summary["features"], summary["status"]) == (["x1", "x2", "x3", "x4", "x5"], "ok")
    known, loadings = days[1][summary["features"]], output(summary, "loadings.csv")["PC1"].to_numpy()
    scores = (days[2][summary["features"]] - known.mean()) / known.std() @ loadings
    np.testing.assert_allclose(history_of(site)["score"][70:], scores, atol=1e-9)
    pd.testing.assert_frame_equal(history_of(site)[:70], before)

    commands.ask_again(site.store.name, [4])
    assert ([each["replaces"] for each in site.nightly()], site.nightly(), len(history_of(site))) == ([4], [], 110)

    theirs = [drop("mine", out / "notes.txt"), drop("mine", Path(summary["result"], "notes.txt"))]
    monkeypatch.setattr("builtins.input", lambda: "")
    with pytest.raises(InputError, match="Nothing was deleted"):
        command(site, "remove")
    assert f"4 results, history.parquet and the link to the latest, in {out}" in capsys.readouterr().out
    monkeypatch.setattr("builtins.input", lambda: "y")
    command(site, "remove")
    assert set(out.iterdir()) == {theirs[0], theirs[1].parent}
    assert (len(list(site.inbox.iterdir())), site.store.folder.exists(), site.store.definition.exists()) == (3, 0, 0)
    from eigenline.tracking.tracker import Tracker

    client = (tracker := Tracker(site.store.name)).client
    assert not client.search_runs([tracker.experiment_id])
    assert not client.search_registered_models(f"name = '{site.store.name}'")


def test_a_data_set_of_the_first_release_gets_the_history_of_the_results_that_it_holds(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path))
    shutil.copytree(ROOT / "tests/formats/1/datasets", tmp_path / "datasets")
    ledger = (store := DataSetStore("plant")).ledger()
    shutil.copytree(result := ROOT / "tests/formats/1/result", tmp_path / "results" / ledger.nights[1].result)
    history.update(store, ledger, str(tmp_path / "results"))
    found = pd.read_parquet(tmp_path / "results" / "history.parquet").sort_values("rank", ignore_index=True)
    wanted = pd.read_csv(result / "ranking.csv").assign(night=2)[["night", "unit", "score", "rank"]]
    pd.testing.assert_frame_equal(found.iloc[:, :4], wanted)


def test_the_history_stays_one_table_when_ids_stop_being_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("EIGENLINE_HOME", str(tmp_path))
    shutil.copytree(ROOT / "tests/formats/1/datasets", tmp_path / "datasets")
    store = DataSetStore("plant")
    for number, ids in ((1, [7, 8]), (2, ["007", "8"])):
        ranks = pd.DataFrame({"unit": ids, "score": [0.5, 0.1], "rank": [1, 2]})
        ranks.to_parquet(store.night_folder(number) / history.NAME)
    history.update(store, store.ledger(), str(tmp_path))
    assert pd.read_parquet(tmp_path / history.NAME)["unit"].tolist() == ["7", "8", "007", "8"]


def test_a_day_is_corrected_under_another_name_and_a_correction_is_taken_back(own_home, tmp_path):
    site = BareSite(tmp_path)
    day = factor_table(40, 5).assign(shop=[f"shop {n}" for n in range(40)])
    corrected = day.assign(x0=day["x0"].mask(day.index == 3, 0.5))
    for content, name in ((day, "2026-03-01.csv"), (corrected, "2026-03-01.csv"), (day, "2026-03-01.csv")):
        drop(content, site.inbox / name)
        (summary,) = site.nightly()
    assert (summary["replaces"], site.nightly()) == (1, [])
    drop(day.assign(x1=day["x1"].mask(day.index == 4, 0.5)), site.inbox / "2026-03-01_v2.csv")
    assert [(each["status"], each["replaces"]) for each in site.nightly()] == [("ok", 1)]
    assert len(history_of(site)) == 40


def test_a_muted_column_that_does_not_exist_fails_the_run_and_rejects_no_batch(flows, tmp_path):
    site = Site(flows, tmp_path)
    site.define(mute=["x9"])
    assert site.nightly(factor_table(40, 5)) == []
    assert "x9" in site.store.describe(1)["failed"]
    site.define()
    assert [each["status"] for each in site.nightly()] == ["ok"]
