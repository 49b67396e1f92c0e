"""A data set's watch and incidents, through the real flow and the commands."""

import json

import numpy as np
import pandas as pd
import pytest

from eigenline.datasets.nights import incidents
from eigenline.datasets.references.promotion import nights_to_promote
from eigenline.errors import InputError
from eigenline.pipeline.monitor.replay import replay
from eigenline.report.sentences.alarms import night_record
from eigenline.schemas.settings import Settings
from eigenline.watch.judging import Options
from tests.datasets.test_datasets import Site
from tests.streams import Sensors
from tests.support import drop, output


@pytest.fixture
def site(flows, tmp_path):
    return Site(flows, tmp_path)


def told(nights):
    """What each night says, but for the commands, which only a data set has."""
    return [
        (night["status"], night["verdict"], [each | {"command": ""} for each in night["incidents"]]) for night in nights
    ]


def test_nightly_says_what_replay_says_across_restarts(site, save, webhook):
    stream = Sensors(rows=96)
    nights = [stream.night() for _ in range(7)]
    nights[0]["f"] = np.nan
    nights[2]["c"] = nights[3]["c"] = np.nan
    nights[5].loc[40:45, "d"] += 40
    site.define(time="time", notify=webhook[0])
    handled = site.nightly(*nights[:3])
    handled += site.nightly(*nights[3:5]) + site.nightly(*nights[5:])

    history = str(save(pd.concat(nights).sample(frac=1, random_state=0), "history.csv"))
    replayed = list(map(night_record, replay([history], Settings(time="time"), "1d", Options())))
    assert told(handled) == told(replayed)
    assert [night["alarm_columns"] for night in handled] == [[], [], ["c"], [], [], ["d"], []]
    assert "still open: c empty (since 2026-03-04)" in handled[3]["verdict"]
    assert [sent["event"] for sent in webhook[1]] == ["alarm", "ended", "alarm", "ended"]
    assert webhook[1][1]["verdict"] == "c empty (since 2026-03-04) has ended"
    scores = output(handled[5], "scores.parquet")
    assert scores["flagged"].sum() == replayed[5]["flagged"] and set(scores["blamed"][40:46].str[0]) == {"d"}
    np.testing.assert_allclose(scores["expected"][40:46], nights[5]["d"][40:46] - 40, atol=2)
    assert nights_to_promote(site.store.ledger(), [], 0) == [1, 2, 5, 7]
    assert [path.parent.name for path in site.store.folder.glob("nights/*/watch.json")] == ["00007"]


def test_a_night_sent_again_replaces_the_first_and_an_acceptance_outlasts_the_state(site):
    stream = Sensors(rows=96)
    first, second, third, fourth = (stream.night() for _ in range(4))
    site.define(time="time")
    handled = site.nightly(first, pd.concat([second, second])) + site.nightly(second, third.eval("a = a * 1000"))
    assert [night["status"] for night in handled] == ["ok", "alarm", "ok", "alarm"]
    ledger = site.store.ledger()
    assert nights_to_promote(ledger, [], 9) == [1, 3, 4]
    assert [(each["id"], each["kind"]) for each in site.store.describe(1)["incidents"]] == [(2, "unit")]
    with pytest.raises(InputError, match=r"no open incident 1\. Open: 2 \(a at [\d,]+ times"):
        incidents.accept(site.store.name, ledger, 1)
    incidents.accept(site.store.name, ledger, 2)
    site.store.write_ledger(ledger)
    (site.store.night_folder(4) / "watch.npz").write_bytes(b"damaged")
    (summary,) = site.nightly(fourth.eval("a = a * 1000"))
    assert (summary["status"], summary["incidents"], summary["drift"]["normal_nights"]) == ("ok", [], 3)


def test_the_commands_replay_start_from_a_history_show_accept_and_mute(command, tmp_path, save):
    stream = Sensors(rows=48)
    nights = [stream.night() for _ in range(12)]
    nights[9]["b"] *= 10
    history = save(pd.concat(nights).iloc[:-30], "history.parquet")
    replayed = command.json("replay", history, "--time", "time")
    assert [(each["night"], each["columns"]) for each in replayed if each["status"] == "alarm"] == [
        ("2026-03-11", ["b"]),
        ("2026-03-13", []),
    ]
    drop(nights[11].assign(c=30.0, d=np.nan).fillna({"d": nights[11].d[:20]}), tmp_path / "inbox" / "1.csv")
    command.json("add", "plant", tmp_path / "inbox", "--time", "time", "--history", history, "--max-missing", "1")
    (night,) = command.json("nightly", "plant")
    assert (night["alarm_columns"], night["drift"]["calibrating"]) == (["c", "d"], False)
    assert "Open since 2026-03-13: incident 1, c stuck" in command("status", "plant").stdout

    definition = command.home / "datasets" / "plant.toml"
    definition.write_text('# Ours\nmute = [\n "a",\n]\n' + definition.read_text())
    assert command.json("ack", "plant", "1", "--mute", "D") == {"accepted": [1, 2], "muted": ["a", "d"]}
    assert definition.read_text().startswith("# Ours\n")
    ledger = json.loads((command.home / "datasets" / "plant" / "ledger.json").read_text())
    assert [each["state"] for each in ledger["incidents"]] == ["accepted", "accepted"]


def test_replay_takes_a_file_for_a_night_and_says_what_it_cannot_cut(save):
    stream = Sensors(rows=30)
    nights = [stream.night().drop(columns="time") for _ in range(3)]
    paths = [str(save(night, f"{name}.csv")) for name, night in zip("abc", [*nights[:2], nights[0]], strict=True)]
    replayed = list(map(night_record, replay(paths, Settings(), "1d", Options())))
    assert [(each["night"], each["status"]) for each in replayed] == [
        ("a.csv", "ok"),
        ("b.csv", "ok"),
        ("c.csv", "alarm"),
    ]
    dated = [str(save(stream.night()))]
    assert len(list(replay(dated, Settings(time="time"), "6h", Options()))) == 4
    for paths, settings, every, words in (
        (dated, {}, "1d", "Give time="),
        (dated, {"time": "a"}, "1d", "holds no dates"),
        (dated, {"time": "time"}, "daily", "no length of time"),
    ):
        with pytest.raises(InputError, match=words):
            list(replay(paths, Settings(**settings), every, Options()))
