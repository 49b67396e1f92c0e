"""The manual's commands and Python examples run as they are written, but for a shorter time to compare in."""

import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from eigenline.cli.demo import write_wine
from eigenline.schemas.dataset import Schedule
from eigenline.schemas.settings import Applying, Comparing
from tests.support import ROOT, Plant, clean_environment, drop

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def write_arrivals(folder):
    """What the recipes for data sets start from."""
    year = Plant(rows=365 * 48, columns=4).night()
    year.insert(0, "time", pd.date_range("2025-01-01", periods=len(year), freq="30min"))
    drop(year.to_parquet(), folder / "year.parquet")
    drop(day := year[:48], folder / "readings/year=2025/month=1/day=1/part-0.csv")
    drop(day, folder / "log.csv")
    drop(day.melt("time", var_name="sensor"), folder / "tags.csv")
    with closing(sqlite3.connect(folder / "plant.db")) as connection:
        day.to_sql("readings", connection, index=False)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.stem)
def test_commands(page, quick_cli, tmp_path):
    write_wine(tmp_path)
    write_arrivals(tmp_path)
    script = "\n".join(blocks(page, "sh")).replace("eigenline compare ", "eigenline compare --budget 1 ")
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=clean_environment(EIGENLINE_HOME=quick_cli.home, **quick_cli.environment),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "report.html" in done.stdout
    if page.stem == "nightly":
        histories = {
            path.parent.name: pd.read_parquet(path) for path in quick_cli.home.glob("results/*/history.parquet")
        }
        sizes = {name: history.groupby("night").size().tolist() for name, history in histories.items()}
        assert sizes == {"vineyard": [178], "archive": [48, 48]} | {
            n: [48] for n in ("lake", "logger", "plant", "tags")
        }


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem)
def test_python_examples(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), names := {})
    assert names.keys() & {"eigenline", "AutoPCA", "Watch"}


def test_the_demo_has_a_mixed_table_an_index_and_an_incident_that_ends(cli):
    done = cli("demo")
    assert done.returncode == 0, done.stderr
    nights = cli.json("status")[0]["nights"]
    assert [night["number"] for night in nights if night["status"] != "ok"] == [6, 10]
    assert "ended: s05 stuck" in nights[7]["verdict"]
    assert nights[9]["verdict"] == "20 rows, 01:40-01:59, s09 high; structure unchanged"
    assert "predicts left" in done.stdout
    assert "rent works against it" in done.stdout
    pages = re.findall(r"(?m)^/.*\.html$", done.stdout)
    assert [Path(page).exists() for page in pages] == [True] * 4


def test_every_setting_is_in_the_reference_and_every_link_leads_somewhere():
    listed = set(re.findall(r"--(?:no-)?([a-z-]+)", (ROOT / "docs" / "reference.md").read_text()))
    assert {
        name.replace("_", "-") for model in (Schedule, Applying, Comparing) for name in model.model_fields
    } <= listed
    for page in PAGES:
        for target, heading in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
            titles = re.findall(r"(?m)^#+ (.*)", (page.parent / target).read_text()) if heading else []
            assert not heading or heading in [
                re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
            ]
