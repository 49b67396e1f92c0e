"""The manual's commands and Python examples run as they are written."""

import re
import subprocess
from pathlib import Path

import pytest

from eigenline.cli.demo import write_wine
from eigenline.schemas.dataset import Schedule
from eigenline.schemas.settings import Applying, Comparing
from tests.support import ROOT, clean_environment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.stem)
def test_commands(page, cli, tmp_path):
    write_wine(tmp_path)
    script = "\n".join(blocks(page, "sh"))
    done = subprocess.run(
        ["bash", "-ec", script],
        cwd=tmp_path,
        env=clean_environment(EIGENLINE_HOME=cli.home),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "report.html" in done.stdout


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
