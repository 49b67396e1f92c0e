"""Nightly data sets, through the real flow."""

import os
import shutil
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from eigenline.datasets.references.promotion import current, nights_to_promote, promote
from eigenline.datasets.store import DataSetStore
from eigenline.errors import InputError, Unfinished
from eigenline.schemas.dataset import DataSet
from tests.datasets.feeds import Feed
from tests.in_process import InProcessCli, without_engine
from tests.support import Plant, drop, factor_table, output


class Site:
    """A data set whose nights are run by the real flow, which is a plain call unless ``in_prefect`` is set."""

    in_prefect = False

    def __init__(self, flows, folder):
        self.flows, self.inbox, self.store = flows, folder / "inbox", DataSetStore(folder.name)
        self.inbox.mkdir()
        self.define()

    def define(self, **settings):
        self.store.define(DataSet(inbox=str(self.inbox), **settings), replace=True)

    def nightly(self, *batches):
        for batch in batches:
            number = len(list(self.inbox.iterdir())) + 1
            drop(batch, self.inbox / f"batch{number}.csv", minutes_ago=500 - number)
        return self._run()

    def _run(self):
        with nullcontext() if self.in_prefect else without_engine():
            self.state = self.flows.nightly(self.store.name, return_state=True)
        outcome = self.state.result(raise_on_failure=False)
        return outcome.handled if isinstance(outcome, Unfinished) else outcome


class BareSite(Site):
    """The same nights with no flow, so with no state, no notification, no MLflow and no pictures."""

    def __init__(self, folder):
        super().__init__(None, folder)

    def _run(self):
        return Feed(None, self.store.name).nightly(with_report=True)


@pytest.fixture
def bare(own_home, tmp_path):
    return BareSite(tmp_path)


@pytest.fixture
def site(flows, tmp_path):
    return Site(flows, tmp_path)


def batches(handled):
    return [(summary["batch"], summary["status"]) for summary in handled]


def test_each_batch_is_handled_once_by_its_content_oldest_first(site):
    site.in_prefect = True
    plant = Plant(rows=150)
    drop(plant.night(), site.inbox / "z.csv", 90)
    drop("s00,s01\n1,2\n", site.inbox / "bad.csv", 80)
    drop(plant.night(), site.inbox / "parts" / "1.csv", 70)
    drop(plant.night(), site.inbox / "parts" / "2.csv", 70)
    for name in (".hidden.csv", "~$lock.xlsx", "half.csv.part"):
        drop("junk", site.inbox / name)
    drop(plant.night(), site.inbox / "fresh.csv", 0.2)
    before = {path: (path.read_bytes(), path.stat().st_mtime) for path in site.inbox.rglob("*") if path.is_file()}
    handled = site.nightly()
    assert batches(handled) == [("z.csv", "ok"), ("bad.csv", "rejected"), ("parts", "ok")]
    assert (handled[2]["rows"], site.state.name) == (300, "Rejected")
    assert before == {
        path: (path.read_bytes(), path.stat().st_mtime) for path in site.inbox.rglob("*") if path.is_file()
    }
    assert Path(site.store.describe(1)["latest"]).resolve() == Path(handled[2]["result"])

    shutil.copy2(site.inbox / "z.csv", site.inbox / "renamed.csv")
    assert (site.nightly(), site.state.name) == ([], "Rejected")
    assert site.state.message.startswith("Still rejected: bad.csv. ")
    shutil.copytree(site.inbox / "parts", site.inbox / "archive")
    shutil.copy2(site.inbox / "z.csv", site.inbox / "archive")
    drop(plant.night(), site.inbox / "bad.csv")
    assert batches(site.nightly()) == [("bad.csv", "ok")]
    assert site.state.name == "Completed"


def test_a_folder_is_read_without_the_files_that_were_handled_elsewhere(bare):
    plant = Plant(rows=150)
    bare.nightly(plant.night(), plant.night())
    (archive := bare.inbox / "done").mkdir()
    for path in bare.inbox.glob("*.csv"):
        path.rename(archive / path.name)
    drop(plant.night(), archive / "3.csv")
    (summary,) = bare.nightly()
    assert summary["rows"] == 150
    assert "Left out as handled on an earlier night: batch1.csv and batch2.csv." in summary["notes"]
    drop(plant.night(), archive / "4.csv")
    assert bare.nightly()[0]["rows"] == 300
    assert nights_to_promote(bare.store.ledger(), [], 9) == [1, 2, 4]


def test_a_corrected_old_file_is_not_last_night_and_a_reused_name_is_no_correction(bare):
    days = [factor_table(30, seed=seed).assign(shop=[f"shop {n}" for n in range(30)]) for seed in range(5)]
    newest = bare.nightly(*days[:2])[1]
    days[0].iloc[0, 0] += 1
    drop(days[0], bare.inbox / "batch1.csv")
    bare.nightly()
    handled = []
    for day in days[2:]:
        drop(day, bare.inbox / "export.csv")
        handled += bare.nightly()
    moves, ranks = (output(each, "ranking.csv").set_index("shop").sort_index() for each in (handled[0], newest))
    assert moves["previous_rank"].tolist() == ranks["rank"].tolist()
    assert nights_to_promote(bare.store.ledger(), [], 9) == [3, 2, 4, 5, 6]


def test_checks_reject_a_batch_until_the_settings_change(bare):
    table = factor_table(30).assign(name=[f"n{n}" for n in range(30)])
    bare.define(checks={"X1": {"max": 50}, "name": {"unique": True}})
    bad = table.copy()
    bad.loc[4, ["x1", "name"]] = 99, "n0"
    reason = bare.nightly(table, bad)[1]["reason"]
    assert "line 6, column 'x1': '99.0' is not at most 50" in reason
    assert "data row 5, column 'name': 'n0' is a repeat" in reason
    bare.define()
    assert [summary["batch"] for summary in bare.nightly()] == ["batch2.csv"]


def test_nights_are_scored_in_the_references_basis_and_remember_how_it_was_read(bare):
    handled = bare.nightly("a;b\n2;-1,99\n-2;1,99\n0;0", "B;A\n-2,010;2\n2,010;-2\n0;0")
    first, second = (output(summary, "scores.parquet")["PC1"] for summary in handled)
    np.testing.assert_allclose(first, second, rtol=0.01, atol=1e-12)
    own, fixed = (output(handled[1], name)["PC1"] for name in ("own_loadings.csv", "loadings.csv"))
    assert own @ fixed > 0.99


def test_whole_numbers_on_the_first_night_do_not_fix_the_type(bare):
    assert bare.nightly("a,b\n20,1\n21,3\n20,2", "a,b\n20.9,1\n20.9,2")[1]["means"] == [20.9, 1.5]


def test_each_rows_move_since_last_night(bare):
    table = factor_table(20, 4, factors=1, noise=0.1)
    table = (table * np.sign(table.corr()["x0"])).sort_values("x0").assign(shop=[f"shop {n}" for n in range(20)])
    later = table.assign(x1=table["x1"] + 5000)  # which moves nobody
    later.iloc[0, 2] += 1000
    moves = output(bare.nightly(table, later)[1], "ranking.csv").iloc[0]
    assert (moves["shop"], moves["move"], moves["moved_by"][:4]) == ("shop 0", moves["previous_rank"] - 1, "x2 +")
    assert moves["move"] > 15


def test_moves_ignore_a_bad_file_that_was_corrected_and_rows_that_are_absent(bare):
    table = factor_table(30).assign(shop=[f"shop {n}" for n in range(30)])
    short, bad = table[10:], table[10:].copy()
    bad.iloc[0, :8] *= -100
    bare.nightly(table, bad)
    drop(short, bare.inbox / "batch2.csv")
    (summary,) = bare.nightly()
    assert (output(summary, "ranking.csv")["move"] == 0).all()
    assert summary["ranking"]["moves_since"] == "batch1.csv"
    assert any("(10 gone, 0 new)" in note for note in summary["notes"])


def test_a_weekday_that_comes_round_again_corrects_nothing(bare):
    table = factor_table(30).assign(shop=[f"shop {n}" for n in range(30)])
    for number, day in enumerate(("mon", "tue", "mon")):
        table.iloc[number, 0] += 1
        drop(table, bare.inbox / f"{day}.csv")
        (summary,) = bare.nightly()
    assert summary["ranking"]["moves_since"] == "tue.csv"


def test_a_night_without_its_targets_is_promoted_too(bare):
    nights = [factor_table(40, seed=seed) for seed in range(2)]
    bare.define(target="x0")
    bare.nightly(nights[0], nights[1].drop(columns="x0"))
    model = promote(bare.store, bare.store.ledger(), [1, 2], bare.store.read().settings())
    np.testing.assert_allclose(model.scaling.mean.value, pd.concat(nights).mean()[1:])


def test_an_alarm_says_the_same_everywhere(site, webhook):
    from eigenline.tracking.tracker import Tracker

    plant = Plant()
    site.define(notify=webhook[0])
    site.nightly(plant.night(), plant.night())
    (alarm,) = site.nightly(plant.night().assign(s03=1.5))
    verdict = alarm["verdict"]
    assert verdict.startswith("s03 stuck")
    assert "still calibrating (2 of 7" in verdict
    assert (site.state.name, site.state.is_failed(), site.state.message) == ("Alarm", True, verdict)
    assert [(sent["event"], sent["verdict"]) for sent in webhook[1]] == [("alarm", verdict)]
    run = Tracker(site.store.name).client.get_run(alarm["mlflow_run_id"])
    assert (run.data.tags["verdict"], run.data.metrics["drift_changed"]) == (verdict, 1)
    assert verdict in Path(alarm["result"], "report.html").read_text()


def test_a_giant_among_the_stores_is_flagged_but_alarms_only_when_it_is_new_or_grows(bare):
    rng = np.random.default_rng(0)
    usual = rng.lognormal(0, 0.3, (40, 1)) * rng.lognormal(0, 0.2, (40, 6))

    def night(**times):
        table = pd.DataFrame(usual * rng.lognormal(0, 0.05, usual.shape), [f"store{n}" for n in range(40)])
        table = table.mul(pd.Series(times), axis=0).fillna(table).add_prefix("x")
        return table.sample(frac=1, random_state=rng).reset_index(names="store")

    handled = bare.nightly(night(store3=30), night(store3=30), night(store3=90), night(store3=30, store7=20))
    assert [summary["status"] for summary in handled] == ["ok", "ok", "alarm", "alarm"]
    assert output(handled[1], "scores.parquet").set_index("store")["flagged"]["store3"]
    assert "(store3)" in handled[2]["verdict"]
    assert handled[3]["verdict"].startswith("store7: x")
    promote(bare.store, ledger := bare.store.ledger(), [4], bare.store.read().settings())
    bare.store.write_ledger(ledger)
    assert bare.nightly(night(store3=30, store7=20))[0]["status"] == "ok"


def test_bad_data_a_crash_and_an_empty_inbox_each_notify_once(site, webhook):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    block = CustomWebhookNotificationBlock(
        name="ours", url=webhook[0], json_data={"text": "{{subject}}"}, allow_private_urls=True
    )
    block.save("operators", overwrite=True)
    site.define(notify="custom-webhook/operators")
    site.nightly("a,b\n")
    ledger = site.store.ledger()
    ledger.created = ledger.nights[0].handled = time.time() - 3 * 86400
    site.store.write_ledger(ledger)
    for _ in range(2):
        assert (site.nightly(), site.state.name) == ([], "Overdue")
    shutil.rmtree(site.inbox)
    assert (site.nightly(), site.state.name) == ([], "Failed")
    assert [sent["text"].rpartition(": ")[2] for sent in webhook[1]] == ["rejected", "overdue", "crashed"]


def test_editing_the_settings_refits_the_reference(site):
    plant = Plant(rows=150)
    assert batches(site.nightly(plant.night(), plant.night().drop(columns="s00")))[1][1] == "rejected"
    site.define(exclude=["s00"], k="2")
    (summary,) = site.nightly()
    assert (summary["status"], summary["reference"], summary["k"], len(summary["features"])) == ("ok", 2, 2, 9)
    assert current(site.store.ledger()).replaced == 0, "`promote --back` must not return to the edited settings"
    site.define(exclude=["s00", "s011"])
    assert site.nightly(plant.night()) == []
    assert "no column 's011' (exclude). Did you mean" in site.state.message


def test_a_role_cannot_slip_away_or_turn_a_feature_into_the_target(site):
    table = factor_table(60).assign(lot=[f"lot {n // 3}" for n in range(60)])
    site.define(group="lot")
    assert "is missing 'lot'" in site.nightly(table, table.rename(columns={"lot": "lot_no"}))[1]["reason"]
    site.define(group="lot", target="x0")
    assert site.nightly(table[:50]) == []
    assert "Add a new data set" in site.state.message


def test_a_fault_outside_the_data_loses_no_batch_and_a_dead_link_blocks_none(site, tmp_path):
    (obstacle := tmp_path / "out").touch()
    site.define(out=str(obstacle))
    assert (site.nightly(factor_table()), site.state.name) == ([], "Failed")
    obstacle.unlink()
    (site.inbox / "link.csv").symlink_to(tmp_path / "gone")
    os.utime(site.inbox / "link.csv", (1e9, 1e9), follow_symlinks=False)
    assert batches(site.nightly()) == [("batch1.csv", "ok"), ("link.csv", "rejected")]
    with pytest.raises(InputError, match="keeps its results in"):
        DataSetStore("another").define(DataSet(inbox=str(site.inbox), out=str(obstacle)))


def test_only_the_last_results_are_kept_if_asked(site):
    plant = Plant(rows=150)
    site.define(keep=2)
    handled = site.nightly(*(plant.night() + 9 * shift for shift in range(4)))
    assert all(site.store.night_folder(number).exists() for number in range(1, 5)), "`promote --last` needs these"
    assert [Path(summary["result"]).exists() for summary in handled] == [False, False, True, True]
    assert site.nightly() == []


def test_the_commands_add_promote_go_back_and_follow_a_moved_home(command, tmp_path):
    import mlflow

    cli, plant = command, Plant(rows=200)
    nights = [plant.night(), plant.night() + 5, plant.night() + 5]
    for number, night in enumerate(nights):
        drop(night, tmp_path / "inbox" / f"{number}.csv", 50 - number)
    assert cli("add", "공장 1", "inbox", "--cron", "30 3 * * *", "--timezone", "Asia/Seoul", "--k", 3).returncode == 0
    assert cli("add", "공장 1", "inbox").returncode == 2
    assert [summary["status"] for summary in cli.json("nightly", "공장 1")] == ["ok", "alarm", "ok"]
    assert cli.json("promote", "공장 1", "--last", 2) == {"reference": 2, "nights": [2, 3], "rows": 400, "k": 3}
    cli = InProcessCli(cli.home.rename(tmp_path / "moved"))
    drop(tonight := plant.night() + 5, tmp_path / "inbox" / "3.csv")
    drop("nothing", tmp_path / "inbox" / "4.csv", 4)
    summary, _ = cli.json("nightly", "공장 1", status=2)
    pooled = pd.concat(nights[1:])
    loadings = output(summary, "loadings.csv").iloc[:, 1:].to_numpy()
    scores = output(summary, "scores.parquet")[["PC1", "PC2", "PC3"]]
    assert summary["status"] == "ok"
    np.testing.assert_allclose(
        np.diag(loadings.T @ pooled.corr() @ loadings), np.linalg.eigvalsh(pooled.corr())[:-4:-1]
    )
    np.testing.assert_allclose(scores, (tonight - pooled.mean()) / pooled.std() @ loadings, atol=1e-9)

    client = mlflow.MlflowClient(uri := f"sqlite:///{cli.home}/mlflow/mlflow.db", uri)
    location = client.get_model_version_download_uri(
        "공장 1", client.get_model_version_by_alias("공장 1", "reference").version
    )
    np.testing.assert_allclose(mlflow.pyfunc.load_model(location).predict(tonight), scores, atol=1e-9)
    assert cli.json("promote", "공장 1", "--back")["reference"] == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["inbox", "moved"]
    assert int(client.get_model_version_by_alias("공장 1", "reference").version) == 1
    assert [night["status"] for night in cli.json("status")[0]["nights"]] == ["ok", "alarm", "ok", "ok", "rejected"]
