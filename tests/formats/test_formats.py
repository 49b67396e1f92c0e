"""What a released version stored still opens. `formats/1` was written by the first release and is never rewritten."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT, drop, output

STORED = ROOT / "tests" / "formats" / "1"


@pytest.fixture
def stored(cli):
    shutil.copytree(STORED, cli.home, dirs_exist_ok=True)
    return cli


def test_a_result_of_format_1_gives_its_scores_again(apply):
    result = STORED / "result"
    again, then = (
        output(apply({"result": str(result)}, STORED / "inbox" / "1.csv"), "scores.parquet"),
        pd.read_parquet(result / "scores.parquet"),
    )
    pd.testing.assert_frame_equal(again[list(then)], then, atol=1e-9)


def test_a_data_set_of_format_1_goes_on(stored):
    assert [night["status"] for night in stored.json("status")[0]["nights"]] == ["ok", "ok", "rejected"]
    for path in stored.home.glob("inbox/*"):
        drop(path.read_text(), path)
    drop(pd.read_csv(STORED / "inbox" / "1.csv")[:100], stored.home / "inbox" / "4.csv")
    (summary,) = stored.json("nightly", "plant")
    assert (summary["night"], summary["drift"]["normal_nights"]) == (4, 1)
    first = pd.read_parquet(STORED / "result" / "scores.parquet")
    np.testing.assert_allclose(output(summary, "scores.parquet")["PC1"], first["PC1"][:100], atol=1e-9)
    assert stored.json("promote", "plant", "--night", 1, "--night", 2)["rows"] == 240


@pytest.mark.parametrize("file", ["result/model/model.json", "datasets/plant/ledger.json", "datasets/plant.toml"])
def test_a_newer_format_is_refused(stored, file):
    path = stored.home / file
    text = path.read_text()
    path.write_text(
        text.replace("format = 1", "format = 3")
        if path.suffix == ".toml"
        else json.dumps(json.loads(text) | {"format": 3})
    )
    done = stored("apply", stored.home / "result", STORED / "inbox" / "1.csv") if "model" in file else stored("status")
    assert (done.returncode, "has format 3, and this Eigenline reads up to 2" in done.stderr) == (2, True)
