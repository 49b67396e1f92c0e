"""The manual's commands and Python examples run as they are written."""

import re
import subprocess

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


def test_the_demo_finds_its_one_fault(cli):
    done = cli("demo")
    assert done.returncode == 0, done.stderr
    alarms = [night["verdict"] for night in cli.json("status")[0]["nights"] if night["status"] != "ok"]
    assert alarms == ["20 rows, 01:40-01:59, s09 high; structure unchanged"]
    assert len(re.findall(r"(?m)^/.*report\.html$", done.stdout)) == 3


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
