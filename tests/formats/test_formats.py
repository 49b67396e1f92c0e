"""What a released version stored still opens. `formats/1` was written by the first release and is never rewritten."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT, Cli, Plant, drop, output

STORED = ROOT / "tests" / "formats" / "1"


@pytest.fixture
def stored(command):
    shutil.copytree(STORED, command.home, dirs_exist_ok=True)
    return command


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
    assert (summary["night"], summary["drift"]["normal_nights"]) == (4, 2)
    first = pd.read_parquet(STORED / "result" / "scores.parquet")
    np.testing.assert_allclose(output(summary, "scores.parquet")["PC1"], first["PC1"][:100], atol=1e-9)
    assert stored.json("promote", "plant", "--night", 1, "--night", 2)["rows"] == 240


@pytest.mark.parametrize("file", ["result/model/model.json", "datasets/plant/ledger.json", "datasets/plant.toml"])
def test_a_newer_format_is_refused(stored, file):
    path = stored.home / file
    text = path.read_text()
    path.write_text(
        text.replace("format = 1", "format = 4")
        if path.suffix == ".toml"
        else json.dumps(json.loads(text) | {"format": 4})
    )
    done = stored("apply", stored.home / "result", STORED / "inbox" / "1.csv") if "model" in file else stored("status")
    assert (done.returncode, "has format 4, and this Eigenline reads up to 3" in done.stderr) == (2, True)


@pytest.fixture
def first_release(tmp_path):
    """The command of 0.1.0, from this repository's history."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", "950716d", "eigenline"], capture_output=True)
    if archive.returncode:
        pytest.skip("the history of 0.1.0 is absent")
    (folder := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return Cli(tmp_path / "home", PYTHONPATH=folder)


def test_a_whole_home_of_the_first_release_goes_on(first_release, tmp_path):
    import mlflow

    plant, inbox = Plant(rows=200), tmp_path / "inbox"
    nights = [plant.night().assign(line=["a", "b"] * 100) for _ in range(3)]
    nights[2].iloc[3, 1] = np.nan
    for number, night in enumerate(nights[:2]):
        drop(night, inbox / f"{number}.csv", 50 - number)
    assert first_release("add", "plant", inbox, "--missing=-999").returncode == 0
    before = first_release.json("nightly", "plant")
    assert [summary["eigenline"] for summary in before] == ["0.1.0"] * 2

    drop(nights[2], inbox / "2.csv")
    (summary,) = Cli(first_release.home).json("nightly", "plant")
    assert (summary["night"], summary["status"], summary["reference"], summary["k"]) == (3, "ok", 1, before[0]["k"])
    first, loadings = nights[0][plant.names], output(before[0], "loadings.csv").iloc[:, 1:].to_numpy()
    wanted = ((nights[2][plant.names] - first.mean()) / first.std()).fillna(0) @ loadings
    np.testing.assert_allclose(output(summary, "scores.parquet")[summary["outputs"]], wanted, atol=1e-9)
    mlflow.set_tracking_uri(uri := f"sqlite:///{first_release.home}/mlflow/mlflow.db")
    mlflow.set_registry_uri(uri)
    try:
        served = mlflow.pyfunc.load_model("models:/plant@reference").predict(nights[2].fillna(-999))
    finally:
        mlflow.set_tracking_uri(None)
        mlflow.set_registry_uri(None)
    np.testing.assert_allclose(served, wanted, atol=1e-9)
